// Takes a private copy of a caller's data, checking it on the way.
import { CacheError } from '../machine/errors.js'
import { type Bytes, classOf, copyBytes, kindOf, MAX_DEPTH, type Path, showPath } from './kinds.js'

export const MAX_VALUE_BYTES = 16 * 1024 * 1024

/** Data as JSON can hold it, with `null` at each of `paths`, and the `leaves` that belong there. */
export interface Split {
  readonly skeleton: unknown
  readonly paths: readonly Path[]
  readonly leaves: readonly unknown[]
}

export const tooLarge = (): CacheError =>
  new CacheError('InvalidValue', 'The value is larger than the limit of 16 MiB. Cache it in parts.')

/** Throws `InvalidValue`. */
export function split(value: unknown): Split {
  const walk = new Walk()
  const skeleton = walk.copy(value)
  if (walk.bytes > MAX_VALUE_BYTES) throw tooLarge()
  return { skeleton, paths: walk.paths, leaves: walk.leaves }
}

/** Puts the leaves into the skeleton. Paths may come from the store, so they only follow own properties. */
export function join({ skeleton, paths, leaves }: Split): unknown {
  const root = [skeleton]
  paths.forEach((path, index) => {
    let parent = root as unknown as Record<string | number, unknown>
    let last: string | number = 0
    for (const step of path) {
      parent = parent[last] as typeof parent
      if (!Object.hasOwn(parent, step)) throw new TypeError('A path leads outside the value.')
      last = step
    }
    parent[last] = leaves[index]
  })
  return root[0]
}

/** A deep copy. */
export const clone = <A>(value: A): A =>
  typeof value === 'object' || typeof value === 'function' ? (join(split(value)) as A) : value

const isJsonNumber = (n: number): boolean => Number.isFinite(n) && !Object.is(n, -0)

class Walk {
  readonly paths: Path[] = []
  readonly leaves: unknown[] = []
  readonly #path: (string | number)[] = []
  /** A lower bound of the encoded size, which ends the walk of a huge value early. */
  bytes = 0
  /** Inside a Map or a Set everything stays in place, because the whole of it is one leaf. */
  #insideLeaf = 0

  copy(node: unknown): unknown {
    if (typeof node === 'string') this.#count(node.length)
    if (typeof node === 'number') return isJsonNumber(node) ? node : this.#leaf(node)
    if (typeof node === 'string' || typeof node === 'boolean' || node === null) return node
    if (typeof node === 'object') return this.#copyObject(node)
    if (node === undefined || typeof node === 'bigint') return this.#leaf(node)
    throw this.#refusal(`is a ${typeof node}, which cannot be stored`)
  }

  #copyObject(node: object): unknown {
    this.#count(2)
    const kind = kindOf(node)
    if (kind === 'Date') return this.#leaf(new Date((node as Date).getTime()))
    if (kind === 'bytes') {
      this.#count((node as Bytes).byteLength)
      return this.#leaf(copyBytes(node as Bytes))
    }
    if (kind === 'instance') {
      throw this.#refusal(
        `is an instance of ${classOf(node)}. Return plain data, such as \`{ ...row }\`, or give the resource a \`value\` codec that encodes it as such`,
      )
    }
    if (this.#path.length >= MAX_DEPTH) {
      throw this.#refusal(`is circular, or nested deeper than the limit of ${MAX_DEPTH} levels`)
    }
    if (kind === 'array') return this.#copyArray(node as unknown[])
    if (kind === 'object') return this.#copyRecord(node as Record<string, unknown>)

    this.#insideLeaf++
    const collection =
      kind === 'Set'
        ? new Set(this.#copyArray([...(node as Set<unknown>)]))
        : new Map(
            [...(node as Map<unknown, unknown>)].map(([k, v], i) => [this.#child(i, k), this.#child(i, v)]),
          )
    this.#insideLeaf--
    return this.#leaf(collection)
  }

  #copyArray(node: readonly unknown[]): unknown[] {
    this.#count(2 * node.length)
    // An array that grew by `push` would keep its spare room for as long as it is cached.
    const copy = [...node]
    for (let index = 0; index < copy.length; index++) copy[index] = this.#child(index, copy[index])
    return copy
  }

  #copyRecord(node: Record<string, unknown>): Record<string, unknown> {
    const copy: Record<string, unknown> = {}
    for (const name in node) {
      if (!Object.prototype.hasOwnProperty.call(node, name)) continue
      this.bytes += name.length
      const value = this.#child(name, node[name])
      if (name !== '__proto__') copy[name] = value
      else Object.defineProperty(copy, name, { value, enumerable: true, writable: true, configurable: true })
    }
    return copy
  }

  #child(step: string | number, node: unknown): unknown {
    // Most of a row is text, flags and ordinary numbers, which need no path.
    if (typeof node === 'string') this.bytes += node.length
    if (
      typeof node === 'string' ||
      typeof node === 'boolean' ||
      (typeof node === 'number' && isJsonNumber(node))
    )
      return node
    this.#path.push(step)
    const copy = this.copy(node)
    this.#path.pop()
    return copy
  }

  #leaf(leaf: unknown): unknown {
    if (this.#insideLeaf > 0) return leaf
    this.paths.push(this.#path.slice())
    this.leaves.push(leaf)
    return null
  }

  #count(bytes: number): void {
    if ((this.bytes += bytes) > MAX_VALUE_BYTES) throw tooLarge()
  }

  #refusal(problem: string): CacheError {
    return new CacheError('InvalidValue', `${showPath('value', this.#path)} ${problem}.`)
  }
}
