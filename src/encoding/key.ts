// The canonical text of a key. Text and numbers stand for themselves, and everything else starts with `~`.
import { CacheError } from '../machine/errors.js'
import { byteLength, classOf, kindOf, MAX_DEPTH, showPath } from './kinds.js'

const MAX_KEY_BYTES = 4096
const TILDE = '~'.charCodeAt(0)
/** Braces would choose the Cluster slot, and lone surrogates do not survive UTF-8. */
const NEEDS_QUOTING = /^~|[{}]|\p{Surrogate}/u
const NEEDS_ESCAPING = /[^ !#-[\]-z]/
const BRACES = /[{}]/g

type Steps = (string | number)[]

/** The one text of a key. Throws `InvalidKey`. */
export function keyId(key: unknown): string {
  if (typeof key === 'number' && Number.isFinite(key)) return String(key)
  if (key == null) throw refusal([], `is ${key}`)
  const plain = typeof key === 'string' && !NEEDS_QUOTING.test(within(key))
  const id = plain ? key : append('~', key, [])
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
function append(text: string, part: unknown, path: Steps): string {
  switch (typeof part) {
    case 'string':
      return text + quote(within(part))
    case 'number':
      if (!Number.isFinite(part)) throw refusal(path, `is ${part}`)
      return `${text}"${part}"`
    case 'bigint':
      return `${text}${part}n`
    case 'boolean':
      return text + String(part)
    case 'object':
      return part === null ? `${text}null` : appendObject(text, part, path)
    default:
      throw refusal(path, part === undefined ? 'is undefined' : `is a ${typeof part}`)
  }
}

function appendObject(before: string, part: object, path: Steps): string {
  if (path.length >= MAX_DEPTH)
    throw refusal(path, `is circular, or nested deeper than the limit of ${MAX_DEPTH} levels`)
  const kind = kindOf(part)
  if (kind === 'Date') {
    if (Number.isNaN((part as Date).getTime())) throw refusal(path, 'is an invalid Date')
    return before + (part as Date).toISOString()
  }
  if (kind === 'array') return appendArray(before, part as unknown[], path)
  if (kind === 'object') return appendRecord(before, part as Record<string, unknown>, path)
  throw refusal(path, `is an instance of ${classOf(part)}`)
}

function appendArray(before: string, parts: readonly unknown[], path: Steps): string {
  let text = `${before}[`
  for (let index = 0; index < parts.length; index++)
    text = appendChild(index === 0 ? text : `${text},`, parts[index], index, path)
  return `${text}]`
}

function appendRecord(before: string, parts: Record<string, unknown>, path: Steps): string {
  let text = before
  for (const { name, first, later } of fieldsOf(Object.keys(parts))) {
    const part = parts[name]
    if (part !== undefined) text = appendChild(text + (text === before ? first : later), part, name, path)
  }
  return text === before ? `${before}()` : `${text})`
}

function appendChild(before: string, part: unknown, step: string | number, path: Steps): string {
  path.push(step)
  const text = within(append(before, part, path))
  path.pop()
  return text
}

/** A property's name, and the text that goes before its value if it is the first, or a later one. */
interface Field {
  readonly name: string
  readonly first: string
  readonly later: string
}

/** The keys of a resource nearly always have the same properties. These are found by the first of them. */
const shapes = new Map<string | undefined, { readonly names: string[]; readonly fields: Field[] }>()
const MOST_SHAPES = 100

/** In canonical order. */
function fieldsOf(names: string[]): Field[] {
  const known = shapes.get(names[0])
  if (known?.names.length === names.length && known.names.every((name, index) => name === names[index]))
    return known.fields
  const fields = names.toSorted().map((name) => {
    // A name past the limit is only refused if it has a value, and needs no more than this to be.
    const label = `${quote(name.slice(0, MAX_KEY_BYTES))}:`
    return { name, first: `(${label}`, later: `,${label}` }
  })
  if (shapes.size >= MOST_SHAPES) shapes.clear()
  const size = names.reduce((sum, name) => sum + name.length, 0)
  if (size <= MAX_KEY_BYTES) shapes.set(names[0], { names, fields })
  return fields
}

const quote = (text: string): string =>
  NEEDS_ESCAPING.test(text)
    ? JSON.stringify(text).replace(BRACES, (brace) => (brace === '{' ? '\\u007b' : '\\u007d'))
    : `"${text}"`

function within(text: string): string {
  if (text.length > MAX_KEY_BYTES) throw tooLong()
  return text
}

const tooLong = (): CacheError =>
  new CacheError('InvalidKey', 'The key is longer than the limit of 4 KiB. Use a hash of it instead.')

const refusal = (path: readonly (string | number)[], problem: string): CacheError =>
  new CacheError(
    'InvalidKey',
    `${showPath('key', path)} ${problem}. Keys are strings, finite numbers, bigints, booleans and Dates, ` +
      'or arrays and plain objects of them.',
  )
