// Between values and the store's entries: a value's encoding, lifetimes and tags, by the options of its resource.
import { CacheError, inResource } from '../machine/errors.js'
import type { Copy, Decoded, EncodedValue } from '../machine/model.js'
import { bytesOfParts } from '../machine/parts.js'
import type { Entry } from '../machine/protocol.js'
import { type Jitter, jittered } from '../machine/timing.js'
import { clone } from './deserialize.js'
import { unshare } from './shared.js'
import { FOR_EVER_MS, isTimestamp, toMs } from './duration.js'
import { isPromise } from './kinds.js'
import type { TypeRegistry } from './registry.js'
import { ANY_TAG, tagIds } from './tags.js'
import { invalidValue, type ValueFormat } from './value.js'

type Lifetime = number | ((value: unknown) => unknown)

export interface EntryOptions {
  readonly name: string
  readonly freshFor: Lifetime
  readonly staleFor: Lifetime
  readonly errorMs: number
  readonly missingMs: number
  readonly jitter: Jitter
  readonly tags: ((value: unknown, key: unknown) => unknown) | undefined
  readonly shouldCache: ((value: unknown, key: unknown) => unknown) | undefined
}

/** An entry as this reader takes it: within its own windows, and with its own tags too. */
export interface Opened extends Decoded {
  readonly entry: Entry
}

const UNKNOWN_TAGS: readonly string[] = [ANY_TAG]

export class EntryFormat {
  readonly values: ValueFormat
  readonly tagged: boolean
  readonly #options: EntryOptions
  readonly #types: TypeRegistry
  readonly #random: () => number

  constructor(options: EntryOptions, values: ValueFormat, types: TypeRegistry, random: () => number) {
    this.#options = options
    this.tagged = options.tags !== undefined
    this.values = values
    this.#types = types
    this.#random = random
  }

  /** Makes what a loader returned, or `set` was given, ready to store. */
  encode(source: 'load' | 'set', key: unknown, given: unknown, loadMs: number): EncodedValue | CacheError {
    try {
      const text = source === 'set' ? this.values.encodeForSet(given) : this.values.encode(given)
      return this.#describe(text, key, source === 'load' ? this.#options.shouldCache : undefined, loadMs)
    } catch (cause) {
      return inResource(this.#options.name, invalidValue('Encoding the value threw an error', cause))
    }
  }

  /** `known` is this process's copy of the key, which need not be decoded again. */
  open(entry: Entry, key: unknown, known: Copy | undefined): Opened | CacheError {
    try {
      if (known?.stamp === entry.stamp)
        return { value: known.value, bytes: known.bytes, entry: this.#bounded(entry, key, known.value) }
      const text = entry.text ?? ''
      const value = this.values.decode(text)
      return {
        value,
        bytes: text.length + bytesOfParts(entry.parts),
        entry: this.#bounded(entry, key, value),
      }
    } catch (cause) {
      return inResource(this.#options.name, invalidValue('The stored value does not decode', cause))
    }
  }

  #describe(
    text: string,
    key: unknown,
    shouldCache: EntryOptions['shouldCache'],
    loadMs: number,
  ): EncodedValue {
    const options = this.#options
    const value = this.values.decode(text)
    const cacheable =
      !shouldCache || Boolean(call('shouldCache', shouldCache, value, clone(key, this.#types)))
    let freshMs = cacheable ? options.missingMs : 0
    let staleMs = 0
    let errorMs = 0
    let computedMs = 0
    let tags = options.tags && UNKNOWN_TAGS
    if (cacheable && value != null) {
      const { freshFor, staleFor } = options
      if (typeof freshFor === 'function') computedMs = newMsOf('freshFor', freshFor, value, 0)
      freshMs = jittered(typeof freshFor === 'number' ? freshFor : computedMs, options.jitter, this.#random())
      staleMs = typeof staleFor === 'number' ? staleFor : newMsOf('staleFor', staleFor, value, freshMs)
      errorMs = options.errorMs
      tags &&= tagIds(this.#callTags(value, key))
    }
    return {
      text,
      bytes: text.length,
      value,
      freshMs,
      staleMs,
      errorMs,
      loadMs,
      computedMs,
      tags,
      cacheable,
    }
  }

  /** The entry may be from a release with other options. This reader serves it for no longer than its own allow. */
  #bounded(entry: Entry, key: unknown, value: unknown): Entry {
    const missing = value == null
    const freshMs = Math.min(
      entry.freshMs,
      missing ? this.#options.missingMs - entry.ageMs : this.#freshMsLeft(entry, value),
    )
    const staleMs = missing ? 0 : Math.min(entry.staleMs, this.#staleMs(value, freshMs))
    const errorMs = missing ? 0 : Math.min(entry.errorMs, this.#options.errorMs)
    let { tagging } = entry
    if (tagging && this.#options.tags) {
      const stored = tagging.tags
      const own = missing ? UNKNOWN_TAGS : this.#callTags(value, key)
      const same =
        Array.isArray(own) && own.length === stored.length && own.every((tag, at) => tag === stored[at])
      const tags = same ? stored : [...new Set([...stored, ...(missing ? UNKNOWN_TAGS : tagIds(own))])]
      if (tags.length > stored.length) tagging = { checkpoint: tagging.checkpoint, tags }
    }
    const unchanged = freshMs === entry.freshMs && staleMs === entry.staleMs && errorMs === entry.errorMs
    return unchanged && tagging === entry.tagging ? entry : { ...entry, freshMs, staleMs, errorMs, tagging }
  }

  #freshMsLeft({ ageMs, computedMs }: Entry, value: unknown): number {
    const { freshFor } = this.#options
    if (typeof freshFor === 'number') return freshFor - ageMs
    const result = call('freshFor', freshFor, value)
    const ms = msOf('freshFor', result, 0)
    // `token.expiresAt - Date.now()` has fallen by the entry's age, which must not be taken off twice.
    const countsDown = Math.abs(ms + ageMs - computedMs) < Math.min(2000, computedMs / 20)
    return countsDown || isDate(result) ? ms : ms - ageMs
  }

  #staleMs(value: unknown, freshMs: number): number {
    const { staleFor } = this.#options
    if (typeof staleFor === 'number') return staleFor
    return Math.max(0, msOf('staleFor', call('staleFor', staleFor, value), freshMs))
  }

  #callTags(value: unknown, key: unknown): unknown {
    return call(
      'tags',
      this.#options.tags as NonNullable<EntryOptions['tags']>,
      value,
      clone(key, this.#types),
    )
  }
}

const isDate = (result: unknown): result is Date =>
  typeof result === 'object' && Object.prototype.toString.call(result) === '[object Date]'

const refusal = (option: string, problem: string): CacheError =>
  new CacheError(
    'InvalidValue',
    `The result of \`${option}\` is ${problem}. Return a duration, or the deadline as a Date.`,
  )

const DAY_SECONDS = 86_400

/** The window of a new value. A stored one is not checked for seconds, as its countdown may pass that number. */
function newMsOf(
  option: string,
  lifetime: (value: unknown) => unknown,
  value: unknown,
  startMs: number,
): number {
  const result = call(option, lifetime, value)
  if (typeof result === 'number' && result > 1e9 && Math.abs(result - Date.now() / 1000) < DAY_SECONDS)
    throw refusal(option, 'a time in seconds since 1970')
  return Math.max(0, msOf(option, result, startMs))
}

/** The length of a window that begins in `startMs`. A Date is its end. It is negative if that has passed. */
function msOf(option: string, result: unknown, startMs: number): number {
  if (typeof result === 'number' && result < 0) return Math.floor(result)
  if (isDate(result)) {
    if (Number.isNaN(result.getTime())) throw refusal(option, 'an invalid Date')
    const ms = result.getTime() - Date.now() - startMs
    return ms > FOR_EVER_MS ? Infinity : ms
  }
  if (typeof result === 'number' && isTimestamp(result))
    throw refusal(option, 'a time in milliseconds since 1970')
  return Math.floor(toMs(result, `The result of \`${option}\``))
}

function call(
  option: string,
  run: (value: unknown, key: unknown) => unknown,
  shared: unknown,
  key?: unknown,
): unknown {
  let result: unknown
  try {
    result = run(unshare(shared), key)
  } catch (cause) {
    throw new CacheError('InvalidValue', `The \`${option}\` function threw; see the cause.`, cause)
  }
  if (!isPromise(result)) return result
  result.catch(() => {})
  throw new CacheError('InvalidValue', `The \`${option}\` function must not be async.`)
}
