// Tells the kinds of data apart, also when they come from another realm, as they do under Jest.

export const MAX_DEPTH = 256

export type Path = readonly (string | number)[]
export type Kind = 'object' | 'array' | 'Date' | 'Map' | 'Set' | 'bytes' | 'instance'

export const BYTES = /^(Buffer|ArrayBuffer|(Big)?(Int|Uint|Float)\d+(Clamped)?Array)$/

const USUAL_KINDS = new Map<unknown, Kind>([
  ['Object', 'object'],
  ['Array', 'array'],
  ['Date', 'Date'],
])

export const isPromise = (value: unknown): value is Promise<unknown> =>
  typeof value === 'object' && Object.prototype.toString.call(value) === '[object Promise]'

export function classOf(node: object): string {
  const { constructor } = node as { constructor?: unknown }
  return (typeof constructor === 'function' && constructor.name) || 'anonymous class'
}

/** The kind of an object whose prototype is one of the three usual ones. No registered type can claim it. */
export function usualKindOf(node: object): Kind | undefined {
  const prototype: unknown = Object.getPrototypeOf(node)
  if (prototype === Object.prototype) return 'object'
  if (prototype === Array.prototype) return 'array'
  return prototype === Date.prototype ? 'Date' : foreignKindOf(prototype)
}

/** The same three in another realm. An application's own class may have one of their names. */
function foreignKindOf(prototype: unknown): Kind | undefined {
  const constructor = (prototype as object | null)?.constructor
  const kind = USUAL_KINDS.get(constructor?.name)
  return kind && constructor?.prototype === prototype && String(constructor).endsWith('[native code] }')
    ? kind
    : undefined
}

/** The kind of any other object. */
export function unusualKindOf(node: object): Kind {
  if (Array.isArray(node)) return 'array'
  const prototype = Object.getPrototypeOf(node) as object | null
  if (prototype === null) return 'object'
  if (Object.getPrototypeOf(prototype) === null)
    return Object.keys(prototype).length > 0 ? 'instance' : 'object'
  const name = classOf(node)
  const builtIn = Object.prototype.toString.call(node).slice('[object '.length, -1)
  // Fake timers replace `Date` with a subclass, so any object that is a date counts as one.
  if (builtIn === 'Date') return 'Date'
  if ((name === 'Map' || name === 'Set') && name === builtIn) return name
  return BYTES.test(name) && BYTES.test(builtIn) ? 'bytes' : 'instance'
}

/** Listing the properties of a byte array lists every index too, which is too slow for one longer than this. */
const MOST_CHECKED_BYTES = 256

/** It only says how to print the object. Prisma adds it to a result that has computed fields. */
const INSPECT = Symbol.for('nodejs.util.inspect.custom')

/** Says what a copy of the object would lack, if anything. Properties that are not enumerable are not data. */
export function uncopiedPartOf(node: object, kind: Kind): string | undefined {
  for (const symbol of Object.getOwnPropertySymbols(node))
    if (symbol !== INSPECT && Object.prototype.propertyIsEnumerable.call(node, symbol))
      return `has the property ${String(symbol)}`
  if (kind === 'object' || kind === 'array') {
    if (typeof (node as { toJSON?: unknown }).toJSON === 'function') return 'has a toJSON method'
    if (kind === 'object') return undefined
  }
  const length = kind === 'array' || ArrayBuffer.isView(node) ? (node as unknown[]).length : 0
  if (kind === 'bytes' && length > MOST_CHECKED_BYTES) return undefined
  const count = Object.values(node).length
  if (count < length) return HOLES
  return count > length ? `has the extra property "${Object.keys(node).at(-1)?.slice(0, 60)}"` : undefined
}

/** Hits pass through here, and each kind has the quickest way to count its properties. */
function hasOnlyData(node: object, kind: Kind): boolean {
  if (kind === 'Date') return Reflect.ownKeys(node).length === 0
  if (typeof (node as { toJSON?: unknown }).toJSON === 'function') return false
  if (kind === 'array') return Reflect.ownKeys(node).length === (node as unknown[]).length + 1
  const hasSymbols = Object.getOwnPropertySymbols(node).length > 0
  return !hasSymbols && Object.getOwnPropertyNames(node).length === Object.keys(node).length
}

/** Says what a key would lack, if anything. Two keys must not differ only there, so hidden properties count too. */
export function unkeyedPartOf(node: object, kind: Kind): string | undefined {
  if (hasOnlyData(node, kind)) return undefined
  const uncopied = uncopiedPartOf(node, kind)
  if (uncopied) return `${uncopied}, which a key cannot hold`
  const isHidden = (name: string | symbol): boolean =>
    name !== INSPECT && !Object.prototype.propertyIsEnumerable.call(node, name)
  // The first of an array's is its length.
  const hidden = Reflect.ownKeys(node).filter(isHidden)[kind === 'array' ? 1 : 0]
  if (hidden === undefined) return undefined
  const label = typeof hidden === 'string' ? `"${hidden.slice(0, 60)}"` : String(hidden)
  return `has the property ${label}, which is not enumerable. Make it enumerable, or use a copy without it`
}

export const HOLES = 'is an array with holes'

export const SHOWN_STEPS = 12

/** A path as one would write it in code, such as `value.items[2].price`. */
export function showPath(root: string, path: Path): string {
  const steps = path
    .slice(0, SHOWN_STEPS)
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${step.slice(0, 60)}`))
  return root + steps.join('') + (path.length > SHOWN_STEPS ? '…' : '')
}
