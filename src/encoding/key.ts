// The canonical text of a key. Text and numbers stand for themselves, and everything else starts with `~`.
import { CacheError } from '../machine/errors.js'
import { byteLength, classOf, kindOf, MAX_DEPTH, showPath } from './kinds.js'

export const MAX_KEY_BYTES = 4096
const TILDE = '~'.charCodeAt(0)
/** Braces would choose the Cluster slot, and lone surrogates do not survive UTF-8. */
const NEEDS_QUOTING = /^~|[{}]|\p{Surrogate}/u
const NEEDS_ESCAPING = /[^ !#-[\]-z]/
const BRACES = /[{}]/g

/** The one text of a key. Throws `InvalidKey`. */
export function keyId(key: unknown): string {
  if (typeof key === 'number' && Number.isFinite(key)) return String(key)
  if (key == null) throw refusal([], `is ${key}`)
  const plain = typeof key === 'string' && !NEEDS_QUOTING.test(within(key))
  const id = plain ? key : `~${write(key, [])}`
  if (id.length * 3 > MAX_KEY_BYTES && byteLength(id) > MAX_KEY_BYTES) throw tooLong()
  return id
}

/**
 * What to look a key up by, without checking it: whatever this finds is the key's, since text that is not its
 * own id can only be mistaken for one if it starts with `~`.
 */
export const probableId = (key: unknown): string =>
  typeof key === 'string' && key.charCodeAt(0) !== TILDE ? key : keyId(key)

function write(part: unknown, path: (string | number)[]): string {
  switch (typeof part) {
    case 'string':
      return quote(within(part))
    case 'number':
      if (!Number.isFinite(part)) throw refusal(path, `is ${part}`)
      return `"${part}"`
    case 'bigint':
      return `${part}n`
    case 'boolean':
      return String(part)
    case 'object':
      return part === null ? 'null' : writeObject(part, path)
    default:
      throw refusal(path, part === undefined ? 'is undefined' : `is a ${typeof part}`)
  }
}

function writeObject(part: object, path: (string | number)[]): string {
  if (path.length >= MAX_DEPTH)
    throw refusal(path, `is circular, or nested deeper than the limit of ${MAX_DEPTH} levels`)
  const kind = kindOf(part)
  if (kind === 'Date') {
    if (Number.isNaN((part as Date).getTime())) throw refusal(path, 'is an invalid Date')
    return (part as Date).toISOString()
  }
  if (kind !== 'array' && kind !== 'object') throw refusal(path, `is an instance of ${classOf(part)}`)

  let text = ''
  for (const step of kind === 'array' ? (part as unknown[]).keys() : Object.keys(part).sort()) {
    const child = (part as Record<string | number, unknown>)[step]
    const named = typeof step === 'string'
    if (named && child === undefined) continue
    path.push(step)
    text = within(`${text}${text && ','}${named ? `${quote(step)}:` : ''}${write(child, path)}`)
    path.pop()
  }
  return kind === 'array' ? `[${text}]` : `(${text})`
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
