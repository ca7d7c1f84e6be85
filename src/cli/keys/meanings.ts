// Everything that the words of a command can mean. `findUser 7 8` is one call or two, and `[7]` an array or text.
import { isName } from '../../cache/api/settings.js'
import { GET_OR_SET } from '../../cache/get-or-set.js'
import { keyId, MAX_KEY_BYTES } from '../../encoding/key.js'
import { CacheError } from '../../index.js'
import type { CacheName } from '../names/census.js'
import { messageOf, UsageError } from '../outcome.js'
import { quoted } from '../printable.js'
import { type Address, addressIn, stemOf } from '../records.js'
import { ANY_TYPES } from './any-types.js'
import { argumentsIn, valuesIn } from './literal.js'

/** A record that a key may stand for. */
export interface Reading extends Address {
  /** Whether it takes what was written as the arguments of a call, whose key is the list of them. */
  readonly asCall: boolean
}

/** What was written for one key. The likeliest reading comes first. */
export type GivenKey = readonly [Reading, ...Reading[]]

/** One way to divide the words into keys. */
export type Meaning = readonly GivenKey[]

const CALL = /^([^()]*)\((.*)\);?$/s

function reading(resource: string, key: unknown, asCall: boolean): Reading[] {
  try {
    return [{ resource, id: keyId(key, ANY_TYPES), asCall }]
  } catch (error) {
    if (error instanceof CacheError) return []
    throw error
  }
}

const asKey = (resource: string, key: unknown): Reading[] => reading(resource, key, false)

/** `f(1, undefined)` is `f(1)`. */
const asCall = (resource: string, args: readonly unknown[]): Reading[] =>
  reading(resource, args.slice(0, args.findLastIndex((arg) => arg !== undefined) + 1), true)

/** `product(7)` may also be a read of a resource, or a method with a `key` of its own. */
const ofArguments = (resource: string, text: string): Reading[] =>
  argumentsIn(text).flatMap((args) => [
    ...asCall(resource, args),
    ...(args.length <= 1 ? asKey(resource, args[0]) : []),
  ])

const isContainer = (text: string): boolean => /^[[{]/.test(text) && valuesIn(text).length > 0

function wholeKey(word: string, cache: CacheName): Reading[] {
  const address = addressIn(stemOf(cache), word) ?? addressIn(stemOf({ prefix: cache.prefix }), word)
  return address && isName(address.resource) ? [{ ...address, asCall: false }] : []
}

function ofWord(resource: string, word: string, cache: CacheName): Reading[] {
  const literals = valuesIn(word).flatMap((value) => asKey(resource, value))
  const text = asKey(resource, word)
  return [
    ...wholeKey(word, cache).filter((each) => each.resource === resource),
    ...(word.startsWith('~') ? [{ resource, id: word, asCall: false }] : []),
    ...(/^[[{'"]/.test(word) ? [...literals, ...text] : [...text, ...literals]),
    ...ofArguments(resource, /^\((.*)\)$/s.exec(word)?.[1] ?? word),
    ...asCall(resource, [word]),
  ]
}

/** The words as one key: a literal that the shell has split, or the arguments of one call. */
function ofAllWords(resource: string, words: readonly string[], cache: CacheName): Reading[] {
  const joined = words.join(' ')
  if (joined.length > 2 * MAX_KEY_BYTES) return []
  const whole = ofWord(resource, joined, cache)
  if (isContainer(joined)) return whole
  const values = words.map((word) => [...valuesIn(word), word][0])
  return [...asCall(resource, values), ...asCall(resource, words), ...whole]
}

/** A word that needs no resource before it: a whole Redis key, `product:7`, a call, or a key of `getOrSet`. */
function ofLoneWord(word: string, cache: CacheName): Reading[] {
  if (isContainer(word)) return ofWord(GET_OR_SET, word, cache)
  const [, called = '', args = ''] = CALL.exec(word) ?? []
  const call = isName(called.trim()) ? ofArguments(called.trim(), args) : []
  if (call.length > 0 || !word.includes(':')) return call
  const whole = wholeKey(word, cache)
  const named = addressIn('', word)
  return [
    ...whole,
    ...(whole[0] ? ofWord(whole[0].resource, whole[0].id, cache) : []),
    ...(named && isName(named.resource) ? ofWord(named.resource, named.id, cache) : []),
    ...asKey(GET_OR_SET, word),
  ]
}

/** `7,8` as two keys. */
function ofList(resource: string, words: readonly string[]): Reading[][] {
  const [items = []] = words.length === 1 ? argumentsIn(words[0] as string) : []
  return items.length > 1 ? items.map((item) => [...asKey(resource, item), ...asCall(resource, [item])]) : []
}

function ofJson(resource: string, json: string): Reading[] {
  let key: unknown
  try {
    key = JSON.parse(json)
  } catch (error) {
    throw new UsageError(`--json-key is not JSON: ${messageOf(error)}`)
  }
  return [key, ...valuesIn(json)].flatMap((each) => [...asKey(resource, each), ...asCall(resource, [each])])
}

const isKey = (readings: readonly Reading[]): readings is GivenKey => readings.length > 0
const isMeaning = (keys: readonly (readonly Reading[])[]): keys is Meaning =>
  keys.length > 0 && keys.every(isKey)

/** Whether the word is the name of a resource, and says nothing about a key. */
export const isOnlyName = (word: string): boolean =>
  isName(word) && ofLoneWord(word, { prefix: '', keyPrefix: undefined }).length === 0

/** The likeliest comes first. Throws `UsageError` if there is none. */
export function meaningsOf(
  words: readonly string[],
  jsonKeys: readonly string[],
  cache: CacheName,
): Meaning[] {
  const [resource = '', ...rest] = words
  const meanings: (readonly (readonly Reading[])[])[] = []
  if (jsonKeys.length === 0) {
    const joined = words.join(' ')
    if (words.length > 1 && (isContainer(joined) || CALL.test(joined)))
      meanings.push([ofLoneWord(joined, cache)])
    if (!isOnlyName(resource)) meanings.push(words.map((word) => ofLoneWord(word, cache)))
  }
  if (isName(resource)) {
    const json = jsonKeys.map((text) => ofJson(resource, text))
    const apart = [...rest.map((word) => ofWord(resource, word, cache)), ...json]
    const together = rest.length > 1 ? [ofAllWords(resource, rest, cache), ...json] : []
    meanings.push(
      ...(isContainer(rest.join(' ')) ? [together, apart] : [apart, together]),
      ofList(resource, rest),
    )
  }
  const possible = meanings.filter(isMeaning)
  if (possible.length > 0) return possible
  throw new UsageError(
    isName(resource)
      ? 'A key must be shorter than 4 KiB.'
      : `${quoted(resource)} is not the name of a resource. Give a resource and then its keys, or put each whole key in quotes.`,
  )
}

/** The keys of `getOrSet` that a resource and its key, such as `user 7`, may have been meant for. */
export const adHocKeysLike = (words: readonly string[]): Reading[] => [
  ...asKey(GET_OR_SET, words.join(':')),
  ...asKey(
    GET_OR_SET,
    words.flatMap((word) => word.split(':')),
  ),
  ...asKey(GET_OR_SET, words),
]
