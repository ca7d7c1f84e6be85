// The id of a key, which is its canonical text. Text and numbers stand for themselves, and the rest starts with `~`.
import { CacheError } from '../machine/errors.js'
import { explain, type Refused } from './advice.js'
import { byteLength } from './bytes.js'
import { classOf, HOLES, MAX_DEPTH, showPath, unkeyedPartOf, unusualKindOf, usualKindOf } from './kinds.js'
import { registryOf, type TypeRegistry } from './registry.js'
import { type Shape, shapeOf } from './shapes.js'
import { isSortOrder } from './sort-order.js'

export const MAX_KEY_BYTES = 4096
const TILDE = '~'.charCodeAt(0)
/** Braces would choose the Cluster slot, and lone surrogates do not survive UTF-8. */
const NEEDS_QUOTING = /^~|[{}]|\p{Surrogate}/u
const NEEDS_ESCAPING = /[^ !#-[\]-z]/
const BRACES = /[{}]/g

/** Throws `InvalidKey`. With `isCall`, the key is a list of arguments, of which a function sees only the items. */
export const keyId = (key: unknown, types: TypeRegistry = registryOf(), isCall = false): string =>
  idOf(key, types, explainFully, isCall)

/** The same with shorter refusals, which keeps the advice out of a browser's bundle. */
export const browserKeyId = (key: unknown, types: TypeRegistry): string => idOf(key, types, explainBriefly)

const explainFully: typeof explain = (refused, types) =>
  `${explain(refused, types)}. Keys are strings, finite numbers, bigints, booleans, Dates and ` +
  'registered types, or arrays and plain objects of them'

const explainBriefly: typeof explain = ({ path, problem }) =>
  `${showPath('key', path)} ${typeof problem === 'string' ? problem : `is an instance of ${classOf(problem)}`}`

function idOf(key: unknown, types: TypeRegistry, describe: typeof explain, isCall = false): string {
  if (typeof key === 'number' && Number.isFinite(key)) return String(key)
  if (key === null) throw new KeyText(key, types, describe).refusal('is null')
  const text = typeof key === 'bigint' ? String(key) : key
  const plain = typeof text === 'string' && !NEEDS_QUOTING.test(within(text))
  let id: string
  try {
    id = plain ? text : new KeyText(key, types, describe, isCall).append('~', key)
  } catch (cause) {
    if (cause instanceof CacheError) throw cause
    throw new CacheError('InvalidKey', 'Reading the key threw an error; see the cause.', cause)
  }
  if (id.length * 3 > MAX_KEY_BYTES && byteLength(id) > MAX_KEY_BYTES) throw tooLong()
  return id
}

/**
 * Whether a key can be looked up as it is, without checking it. Whatever that finds is the key's, since text that
 * is not its own id can only be mistaken for one if it starts with `~`.
 */
export const isProbablyOwnId = (key: unknown): key is string =>
  typeof key === 'string' && key.charCodeAt(0) !== TILDE

/** The text so far is passed down, so that the limit ends the walk of a huge key at any depth. */
class KeyText {
  readonly #key: unknown
  readonly #types: TypeRegistry
  readonly #describe: typeof explain
  readonly #isCall: boolean
  readonly #path: (string | number)[] = []
  #depth = 0

  constructor(key: unknown, types: TypeRegistry, describe: typeof explain, isCall = false) {
    this.#isCall = isCall
    this.#key = key
    this.#describe = describe
    this.#types = types
  }

  append(text: string, part: unknown): string {
    switch (typeof part) {
      case 'string':
        return text + quote(within(part))
      case 'number':
        if (!Number.isFinite(part)) throw this.refusal(`is ${part}`)
        return `${text}"${part}"`
      case 'bigint':
        return `${text}"${part}"`
      case 'boolean':
      case 'undefined':
        return text + String(part)
      case 'object': {
        if (part === null) return `${text}null`
        if (++this.#depth > MAX_DEPTH)
          throw this.refusal(`is circular, or nested deeper than the limit of ${MAX_DEPTH} levels`)
        const whole = this.#appendObject(text, part)
        this.#depth--
        return whole
      }
      default:
        throw this.refusal(`is a ${typeof part}`)
    }
  }

  refusal(problem: Refused['problem']): CacheError {
    const refused: Refused = { place: 'key', root: this.#key, path: this.#path, problem }
    return new CacheError('InvalidKey', `${this.#describe(refused, this.#types)}.`)
  }

  #appendObject(before: string, part: object): string {
    const usual = usualKindOf(part)
    const type = usual ? undefined : this.#types.of(part)
    if (type) return this.append(`${before}<${quote(type.name)}>`, type.encode(part))
    const kind = usual ?? unusualKindOf(part)
    if (kind === 'instance') throw this.refusal(part)
    if (kind !== 'object' && kind !== 'array' && kind !== 'Date')
      throw this.refusal(`is an instance of ${classOf(part)}`)
    if (kind === 'array' && (part as unknown[]).length > MAX_KEY_BYTES) throw tooLong()
    const isArguments = this.#isCall && this.#depth === 1 && kind === 'array'
    const unkeyed = isArguments ? undefined : unkeyedPartOf(part, kind)
    if (unkeyed) throw this.refusal(unkeyed)
    if (kind === 'array') return this.#appendArray(before, part as unknown[])
    if (kind === 'object') return this.#appendRecord(before, part as Record<string, unknown>)
    if (Number.isNaN((part as Date).getTime())) throw this.refusal('is an invalid Date')
    return before + (part as Date).toISOString()
  }

  #appendArray(before: string, parts: readonly unknown[]): string {
    let text = `${before}[`
    for (let index = 0; index < parts.length; index++) {
      if (!(index in parts)) throw this.refusal(HOLES)
      text = this.#appendChild(index === 0 ? text : `${text},`, parts[index], index)
    }
    return `${text}]`
  }

  #appendRecord(before: string, parts: Record<string, unknown>): string {
    const shape = shapeOf(parts)
    const sorted = (shape.keyFields ??= fieldsOf(shape.names.toSorted()))
    // This comes first, because it refuses an object that is too large to look through.
    const text = this.#appendFields(before, parts, sorted)
    const keepsOrder = sorted.length > 1 && isSortOrder(parts, this.#path)
    return keepsOrder ? this.#appendFields(before, parts, fieldsOf(shape.names)) : text
  }

  #appendFields(before: string, parts: Record<string, unknown>, fields: Fields): string {
    let text = before
    for (const { name, first, later } of fields) {
      const part = parts[name]
      if (part !== undefined) text = this.#appendChild(text + (text === before ? first : later), part, name)
    }
    return text === before ? `${before}()` : `${text})`
  }

  #appendChild(before: string, part: unknown, step: string | number): string {
    this.#path.push(step)
    const text = within(this.append(before, part))
    this.#path.pop()
    return text
  }
}

type Fields = NonNullable<Shape['keyFields']>

const fieldsOf = (names: readonly string[]): Fields =>
  names.map((name) => {
    // A name past the limit is only refused if it has a value, and needs no more than this to be.
    const label = `${quote(name.slice(0, MAX_KEY_BYTES))}:`
    return { name, first: `(${label}`, later: `,${label}` }
  })

const quote = (text: string): string =>
  NEEDS_ESCAPING.test(text)
    ? JSON.stringify(text).replace(BRACES, (brace) => (brace === '{' ? '\\u007b' : '\\u007d'))
    : `"${text}"`

function within(text: string): string {
  if (text.length > MAX_KEY_BYTES) throw tooLong()
  return text
}

export const tooLong = (): CacheError =>
  new CacheError('InvalidKey', 'The key is longer than the limit of 4 KiB. Use a hash of it instead.')
