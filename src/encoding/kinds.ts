// Tells the kinds of data apart, also when they come from another realm, as they do under Jest.

export const MAX_DEPTH = 256

export type Path = readonly (string | number)[]
export type Kind = 'object' | 'array' | 'Date' | 'Map' | 'Set' | 'bytes' | 'instance'

const BYTES = /^(Buffer|ArrayBuffer|(Big)?(Int|Uint|Float)\d+(Clamped)?Array)$/

export const classOf = (node: object): string =>
  (Object.getPrototypeOf(node) as { constructor?: { name?: string } } | null)?.constructor?.name ||
  'anonymous class'

export function kindOf(node: object): Kind {
  if (Array.isArray(node)) return 'array'
  const prototype: unknown = Object.getPrototypeOf(node)
  if (prototype === Object.prototype || prototype === null) return 'object'
  if (prototype === Date.prototype) return 'Date'
  if (Object.getPrototypeOf(prototype) === null) return 'object'
  const name = classOf(node)
  const builtIn = Object.prototype.toString.call(node).slice('[object '.length, -1)
  // Fake timers replace `Date` with a subclass, so any object that is a date counts as one.
  if (builtIn === 'Date') return 'Date'
  if ((name === 'Map' || name === 'Set') && name === builtIn) return name
  return BYTES.test(name) && BYTES.test(builtIn) ? 'bytes' : 'instance'
}

export type Bytes = ArrayBuffer | Uint8Array

/** `Buffer`'s own `slice` shares memory, so the typed arrays' is used. It keeps the class. */
export const copyBytes = (bytes: Bytes): Bytes =>
  ArrayBuffer.isView(bytes) ? Uint8Array.prototype.slice.call(bytes) : bytes.slice(0)

const SHOWN_STEPS = 12

/** A path as one would write it in code, such as `value.items[2].price`. */
export function showPath(root: string, path: Path): string {
  const steps = path
    .slice(0, SHOWN_STEPS)
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${step.slice(0, 60)}`))
  return root + steps.join('') + (path.length > SHOWN_STEPS ? '…' : '')
}

/** A browser has none. */
export const { Buffer } = globalThis as Partial<typeof globalThis>

/** The size of text in UTF-8. */
export const byteLength = (text: string): number => Buffer?.byteLength(text) ?? new Blob([text]).size
