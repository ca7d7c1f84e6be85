// Values from their trees: a mutable copy for one reader, or a shared value for any number of them.
import { bytesFromText, copyBytes } from './bytes.js'
import { flatten } from './flatten.js'
import type { TypeRegistry } from './registry.js'
import { MAX_VALUE_BYTES, type Tree } from './tree.js'

/**
 * A shared value is the value itself, deep-frozen, or else a function that makes each reader its own copy of the
 * parts that freezing cannot protect. No value is a function, so the two cannot be confused.
 */
type Maker = () => unknown

/** One reader's view of a shared value. */
export const unshare = (shared: unknown): unknown =>
  typeof shared === 'function' ? (shared as Maker)() : shared

/** The tree's shared value. Throws if the tree is damaged, or names a type that is not registered. */
export const share = (tree: Tree, types: TypeRegistry): unknown =>
  new Builder(tree, types, true).read(tree.root)

/** A mutable copy of the tree's value. It throws as `share` does. */
export const copyOf = (tree: Tree, types: TypeRegistry): unknown =>
  new Builder(tree, types, false).read(tree.root)

/** A deep copy. Throws `InvalidValue`. */
export const clone = <A>(value: A, types: TypeRegistry): A =>
  typeof value === 'object' ? (copyOf(flatten(value, types), types) as A) : value

const damaged = (): TypeError => new TypeError('The stored value is damaged.')

class Builder {
  readonly #tree: Tree
  readonly #types: TypeRegistry
  readonly #sharing: boolean
  /** A container holds a maker if this has risen while its children were built. */
  #makers = 0
  #decodedChars = 0

  constructor(tree: Tree, types: TypeRegistry, sharing: boolean) {
    this.#tree = tree
    this.#types = types
    this.#sharing = sharing
  }

  read(node: unknown): unknown {
    if (typeof node !== 'object' || node === null) return node
    if (!Array.isArray(node)) throw damaged()
    const tag: unknown = node[0]
    if (typeof tag !== 'number') return this.#special(node)
    const makers = this.#makers
    const shape = tag === 0 ? undefined : this.#tree.shapes[tag - 1]
    if (tag !== 0 && shape?.names.length !== node.length - 1) throw damaged()
    const built = shape ? shape.construct(node, this) : this.#items(node)
    if (!this.#sharing) return built
    if (this.#makers === makers) return Object.freeze(built)
    return Array.isArray(built) ? arrayMaker(built) : recordMaker(built)
  }

  #items(node: readonly unknown[]): unknown[] {
    const items = node.slice(1)
    for (let index = 0; index < items.length; index++) {
      const item = items[index]
      if (typeof item === 'object') items[index] = this.read(item)
    }
    return items
  }

  #special(node: readonly unknown[]): unknown {
    const [tag, first, second] = node
    switch (tag) {
      case 'U':
        return undefined
      case 'P':
        return this.read(first)
      case 'N':
        return Number(first)
      case 'I':
        return BigInt(this.read(first) as string)
      case 'L':
        return this.#longString(first)
      case 'D':
        return this.#perReader(dateMaker(Number(this.read(first))))
      case 'B': {
        const bytes = bytesFromText(String(first), this.#longString(second))
        return this.#sharing ? this.#perReader(bytesMaker(bytes)) : bytes
      }
      case 'S':
        return this.#perReader(setMaker(this.#items(node)))
      case 'M':
        return this.#perReader(mapMaker(this.#items(node)))
      case 'T': {
        const make = instanceMaker(this.#tree, this.#types, first, second)
        // Decoding it once now makes a failure a miss, and not an error in some later read.
        if (this.#sharing) make()
        return this.#perReader(make)
      }
      default:
        throw damaged()
    }
  }

  #longString(index: unknown): string {
    const text = this.#tree.strings[index as number]
    if (typeof text !== 'string' || (this.#decodedChars += text.length) > MAX_VALUE_BYTES) throw damaged()
    return text
  }

  #perReader(make: Maker): unknown {
    this.#makers++
    return this.#sharing ? make : make()
  }
}

// These are made outside the builder, so that a cached value does not keep its tree alive.
const dateMaker =
  (time: number): Maker =>
  () =>
    new Date(time)
const bytesMaker =
  (bytes: Parameters<typeof copyBytes>[0]): Maker =>
  () =>
    copyBytes(bytes)
const setMaker =
  (members: readonly unknown[]): Maker =>
  () =>
    new Set(members.map(unshare))

const mapMaker =
  (items: readonly unknown[]): Maker =>
  () => {
    const map = new Map<unknown, unknown>()
    for (let index = 0; index < items.length; index += 2)
      map.set(unshare(items[index]), unshare(items[index + 1]))
    return map
  }

/** Methods may change what an instance holds, so all of it is the reader's own. */
function instanceMaker(tree: Tree, types: TypeRegistry, name: unknown, data: unknown): Maker {
  const type = types.named(name)
  return () => type.decode(new Builder(tree, types, false).read(data))
}

const arrayMaker =
  (items: readonly unknown[]): Maker =>
  () =>
    Object.freeze(items.map(unshare))

function recordMaker(record: Record<string, unknown>): Maker {
  const names: string[] = []
  for (const name in record)
    if (typeof record[name] === 'function' && Object.hasOwn(record, name)) names.push(name)
  const makers = names.map((name) => record[name] as Maker)
  return () => {
    // V8 freezes a plain spread's result at twice the cost.
    const copy: typeof record = { __proto__: Object.prototype, ...record }
    for (let index = 0; index < names.length; index++)
      copy[names[index] as string] = (makers[index] as Maker)()
    return Object.freeze(copy)
  }
}
