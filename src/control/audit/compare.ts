// Finds the places at which values differ. The order of properties, of a Map's entries and of a Set's members is no difference.
import { classOf, MAX_DEPTH, unusualKindOf, usualKindOf } from '../../encoding/kinds.js'
import type { TypeRegistry } from '../../encoding/registry.js'

/** An index, a property's name, or the text of a Map's key. */
export type Step = number | string | { readonly mapKey: string }

export interface Place {
  readonly path: readonly Step[]
  /** What each of the compared values has there. */
  readonly parts: readonly unknown[]
}

interface Container {
  /** Two containers are compared child by child if this is the same. */
  readonly kind: string
  readonly children: ReadonlyMap<string | number, unknown>
}

/** What a Map or an array has at a key that it lacks. A missing property is `undefined`. */
const ABSENT = Symbol('absent')
const OBJECT = ''
const ARRAY = '[]'
const MAP = 'Map'

const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null

const hexOf = (bytes: object): string => {
  const view = ArrayBuffer.isView(bytes)
    ? new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength)
    : new Uint8Array(bytes as ArrayBuffer)
  return Array.from(view, (byte) => byte.toString(16).padStart(2, '0')).join('')
}

/** A schema may make instances of classes that are not registered. Their state can be private. */
function dataOfUnknown(instance: { toJSON?: unknown }): unknown {
  if (typeof instance.toJSON === 'function') return instance.toJSON()
  return Object.keys(instance).length > 0 ? { ...instance } : `${instance as unknown as string}`
}

/** Its methods throw for a value that is circular, or whose class throws. */
export class Comparer {
  readonly #types: TypeRegistry
  readonly #isIgnored: ((path: readonly Step[]) => boolean) | undefined

  constructor(types: TypeRegistry, isIgnored?: (path: readonly Step[]) => boolean) {
    this.#types = types
    this.#isIgnored = isIgnored
  }

  /** Each place at which the first two values differ. The others are only looked at there. */
  *differences(parts: readonly unknown[], path: readonly Step[] = []): Generator<Place> {
    if (Object.is(parts[0], parts[1]) || this.#isIgnored?.(path)) return
    if (path.length > MAX_DEPTH) throw new RangeError('The value is circular.')
    const containers = parts.map((part) => this.#containerOf(part))
    const [first, second] = containers
    if (!first || first.kind !== second?.kind) {
      if (!this.agree(parts[0], parts[1])) yield { path, parts }
      return
    }
    const { kind } = first
    const lacking = kind === ARRAY || kind === MAP ? ABSENT : undefined
    for (const name of new Set([...first.children.keys(), ...second.children.keys()])) {
      const children = containers.map((each) =>
        each?.kind === kind && each.children.has(name) ? each.children.get(name) : lacking,
      )
      if (Object.is(children[0], children[1])) continue
      yield* this.differences(children, [...path, kind === MAP ? { mapKey: String(name) } : name])
    }
  }

  /** Whether they are equal, or are containers of one kind, whatever those hold. */
  agree(a: unknown, b: unknown): boolean {
    if (!isObject(a) || !isObject(b)) return a === b || Object.is(a, b)
    const kind = this.#containerOf(a)?.kind
    return kind === undefined ? this.textOf(a) === this.textOf(b) : kind === this.#containerOf(b)?.kind
  }

  /** Text for people, which is the same for equal values. */
  textOf(value: unknown, depth = 0): string {
    if (value === ABSENT) return 'nothing'
    if (typeof value === 'string') return JSON.stringify(value)
    if (!isObject(value)) return typeof value === 'bigint' ? `${value}n` : String(value)
    if (depth > MAX_DEPTH) throw new RangeError('The value is circular.')
    const inner = (part: unknown): string => this.textOf(part, depth + 1)
    const { kind, name, data } = this.#open(value)
    if (name) return `${name}(${inner(data)})`
    if (kind === 'Date') return (value as Date).toJSON() ?? 'Invalid Date'
    if (kind === 'bytes') return `${classOf(value)}(${hexOf(value)})`
    if (kind === 'array') return `[${(value as unknown[]).map(inner).join(', ')}]`
    if (kind === 'Set')
      return `Set(${Array.from(value as Set<unknown>, inner)
        .sort()
        .join(', ')})`
    const entries =
      kind === 'Map'
        ? Array.from(value as Map<unknown, unknown>, ([key, part]) => `${inner(key)} => ${inner(part)}`)
        : Object.entries(value).flatMap(([key, part]) =>
            part === undefined ? [] : `${inner(key)}: ${inner(part)}`,
          )
    return `{${entries.sort().join(', ')}}`
  }

  /** An instance has the `name` of its type, and the `data` that stands for it. */
  #open(value: object) {
    const usual = usualKindOf(value)
    const type = usual ? undefined : this.#types.of(value)
    if (type) return { name: type.name, data: type.encode(value) }
    const kind = usual ?? unusualKindOf(value)
    return kind === 'instance' ? { name: classOf(value), data: dataOfUnknown(value) } : { kind }
  }

  /** An instance is one only if its data has named fields, since other data would give paths that mean nothing. */
  #containerOf(value: unknown): Container | undefined {
    if (!isObject(value)) return undefined
    const { kind, name, data } = this.#open(value)
    if (kind === 'object') return { kind: OBJECT, children: new Map(Object.entries(value)) }
    if (kind === 'array') return { kind: ARRAY, children: new Map((value as unknown[]).entries()) }
    if (kind === 'Map') {
      const entries = [...(value as Map<unknown, unknown>)]
      return { kind: MAP, children: new Map(entries.map(([key, part]) => [this.textOf(key), part])) }
    }
    if (!isObject(data) || usualKindOf(data) !== 'object') return undefined
    return { kind: `${name}()`, children: new Map(Object.entries(data)) }
  }
}
