// The one walk over a caller's value. It checks that all of it can come back, and makes its tree.
import { CacheError } from '../machine/errors.js'
import { byteLength, type Bytes, bytesToText } from './bytes.js'
import { HOLES, type Kind, MAX_DEPTH, showPath, uncopiedPartOf, unusualKindOf, usualKindOf } from './kinds.js'
import { type TypeRegistry, unregistered } from './registry.js'
import { type Shape, shapeOf } from './shapes.js'
import { MAX_VALUE_BYTES, Tree } from './tree.js'

/** From this length on, a string is kept out of the JSON, where it would be escaped and scanned. */
const LONG_STRING = 512
/** A part of this size is walked once however often it occurs, so that a value which doubles at each level fails fast. */
const LARGE_PART = 4096
/** The text has at most this many bytes for each unit of a tree's size. */
const MOST_BYTES_PER_UNIT = 9

const tooLarge = (): CacheError =>
  new CacheError('InvalidValue', 'The value is larger than the limit of 16 MiB. Cache it in parts.')

/** Throws `InvalidValue`. */
export function flatten(value: unknown, types: TypeRegistry): Tree {
  const walk = new Walk(types)
  const tree = new Tree(walk.node(value), walk.shapes, walk.strings, walk.size)
  if (tree.size > MAX_VALUE_BYTES) throw tooLarge()
  if (tree.size * MOST_BYTES_PER_UNIT > MAX_VALUE_BYTES && byteLength(tree.text) > MAX_VALUE_BYTES)
    throw tooLarge()
  return tree
}

class Walk {
  readonly shapes: Shape[] = []
  readonly strings: string[] = []
  size = 1
  readonly #types: TypeRegistry
  readonly #shapeNumbers = new Map<string, number>()
  readonly #ancestors: object[] = []
  readonly #path: (string | number)[] = []
  #largeParts:
    Map<object, { readonly node: unknown; readonly size: number; readonly depth: number }> | undefined

  constructor(types: TypeRegistry) {
    this.#types = types
  }

  /** `step` leads from the parent to the value. */
  node(value: unknown, step?: string | number): unknown {
    // Most of a row is short text, flags and ordinary numbers, which need no path.
    if (typeof value === 'string') {
      if (value.length >= LONG_STRING && value.isWellFormed()) return ['L', this.#longString(value)]
      this.size += value.length + 3
      return value
    }
    if (typeof value === 'number') {
      this.size += Number.isInteger(value) ? 2 : 8
      if (Object.is(value, -0)) return ['N', '-0']
      return Number.isFinite(value) ? value : ['N', String(value)]
    }
    this.size += 4
    if (typeof value === 'boolean' || value === null) return value
    if (value === undefined) return ['U']
    if (typeof value === 'bigint') return ['I', this.node(String(value))]

    if (step !== undefined) this.#path.push(step)
    if (typeof value !== 'object') throw this.#refusal(`is a ${typeof value}, which cannot be stored`)
    const node = this.#object(value)
    if (step !== undefined) this.#path.pop()
    return node
  }

  #object(value: object): unknown {
    const ancestors = this.#ancestors
    if (ancestors.includes(value)) throw this.#refusal('is circular: it is one of the objects that hold it')
    if (this.size > MAX_VALUE_BYTES) throw tooLarge()
    const depth = ancestors.length
    const seen = this.#largeParts?.get(value)
    if (seen && depth <= seen.depth) {
      if ((this.size += seen.size) > MAX_VALUE_BYTES) throw tooLarge()
      return seen.node
    }
    const before = this.size
    ancestors.push(value)
    const node = this.#contents(value)
    ancestors.pop()
    const size = this.size - before
    if (size >= LARGE_PART) (this.#largeParts ??= new Map()).set(value, { node, size, depth })
    return node
  }

  #contents(value: object): unknown {
    const usual = usualKindOf(value)
    const type = usual ? undefined : this.#types.of(value)
    const kind = usual ?? (type ? 'instance' : unusualKindOf(value))
    if (this.#ancestors.length > MAX_DEPTH && kind !== 'Date' && kind !== 'bytes')
      throw this.#refusal(`is nested deeper than the limit of ${MAX_DEPTH} levels`)
    if (type) return ['T', this.node(type.name), this.node(type.encode(value))]
    if (kind === 'instance') throw this.#refusal(unregistered(value))
    if (sizeHintOf(value, kind) > MAX_VALUE_BYTES) throw tooLarge()
    const uncopied = uncopiedPartOf(value, kind)
    if (uncopied) throw this.#refusal(`${uncopied}, which cannot be stored. Use plain objects and arrays`)

    switch (kind) {
      case 'object':
        return this.#record(value)
      case 'array':
        return this.#list(0, value as unknown[])
      case 'Set':
        return this.#list('S', [...(value as Set<unknown>)])
      case 'Map':
        return this.#map(value as Map<unknown, unknown>)
      case 'Date':
        return ['D', this.node((value as Date).getTime())]
      case 'bytes': {
        const [name, base64] = bytesToText(value as Bytes)
        return ['B', name, this.#longString(base64)]
      }
    }
  }

  #record(value: object): unknown[] {
    const shape = shapeOf(value)
    const { names, text } = shape
    let number = this.#shapeNumbers.get(text)
    if (number === undefined) {
      this.#shapeNumbers.set(text, (number = this.shapes.push(shape)))
      this.size += text.length
    }
    const values = Object.values(value)
    if (values.length !== names.length) throw this.#refusal('changed while it was read')
    const row: unknown[] = [number]
    for (let index = 0; index < values.length; index++) row.push(this.node(values[index], names[index]))
    return row
  }

  #list(tag: 0 | 'S', items: readonly unknown[]): unknown[] {
    const row: unknown[] = [tag]
    for (let index = 0; index < items.length; index++) {
      const item = items[index]
      if (item === undefined && !(index in items)) throw this.#refusal(`${HOLES}, which cannot be stored`)
      row.push(this.node(item, index))
    }
    return row
  }

  #map(map: Map<unknown, unknown>): unknown[] {
    const row: unknown[] = ['M']
    let index = 0
    for (const [key, value] of map) row.push(this.node(key, index), this.node(value, index++))
    return row
  }

  #longString(text: string): number {
    if ((this.size += text.length + 8) > 2 * MAX_VALUE_BYTES) throw tooLarge()
    return this.strings.push(text) - 1
  }

  #refusal(problem: string): CacheError {
    return new CacheError('InvalidValue', `${showPath('value', this.#path)} ${problem}.`)
  }
}

/** The least that the value's own items take, where that is known without looking at them. */
const sizeHintOf = (value: object, kind: Kind): number =>
  kind === 'array' ? 2 * (value as unknown[]).length : kind === 'bytes' ? (value as Bytes).byteLength : 0
