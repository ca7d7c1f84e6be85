// Between values and the store's entries: a value's encoding, lifetimes and tags, by the options of its resource.
import { CacheError, inResource } from '../../machine/errors.js'
import type { Copy, Decoded, EncodedValue } from '../../machine/model.js'
import { bytesOfParts } from '../../machine/parts.js'
import type { Entry } from '../../machine/protocol.js'
import { type Jitter, jittered } from '../../machine/timing.js'
import { clone } from '../../encoding/deserialize.js'
import type { TypeRegistry } from '../../encoding/registry.js'
import { ANY_TAG, tagIds } from '../../encoding/tags.js'
import { invalidValue, type ValueFormat } from '../../encoding/value.js'
import { callOption } from './callback.js'
import { freshMsLeft, type Lifetime, newMsOf, staleMsLeft } from './lifetimes.js'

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
      !shouldCache || Boolean(callOption('shouldCache', shouldCache, value, clone(key, this.#types)))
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
      // Later steps fill these in, and a spread that adds a field is many times slower than one that replaces it.
      checkpoint: undefined,
      parts: undefined,
      partsConfirmedAt: undefined,
      hasMarkedPart: undefined,
      provisional: undefined,
    }
  }

  /** The entry may be from a release with other options. This reader serves it for no longer than its own allow. */
  #bounded(entry: Entry, key: unknown, value: unknown): Entry {
    const missing = value == null
    const freshMs = Math.min(
      entry.freshMs,
      missing ? this.#options.missingMs - entry.ageMs : freshMsLeft(this.#options.freshFor, entry, value),
    )
    const staleMs = missing ? 0 : Math.min(entry.staleMs, staleMsLeft(this.#options.staleFor, value, freshMs))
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

  #callTags(value: unknown, key: unknown): unknown {
    return callOption(
      'tags',
      this.#options.tags as NonNullable<EntryOptions['tags']>,
      value,
      clone(key, this.#types),
    )
  }
}
