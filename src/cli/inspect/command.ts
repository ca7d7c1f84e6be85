import { GET_OR_SET } from '../../cache/get-or-set.js'
import type { Positions } from '../../control/switch/positions.js'
import { checkPrefix } from '../flags.js'
import { cacheOf, lookUp, adHocHint } from '../keys/look-up.js'
import { type GivenKey, isOnlyName, meaningsOf } from '../keys/meanings.js'
import { labelOf } from '../keys/spelling.js'
import { type Keyspace, withKeyspace } from '../keyspace.js'
import type { CacheName } from '../names/census.js'
import { spellingAdvice, unknownName } from '../names/check.js'
import { type Outcome, UsageError } from '../outcome.js'
import { keyAt, stemOf } from '../records.js'
import { describeDisabled, readSwitch } from '../switch.js'
import { Judge } from './judge.js'
import { listKeys, listResources } from './listing.js'
import { problemAt, showRecord } from './record.js'
import { Snapshot } from './snapshot.js'

/** Each is a screen of text. */
const MOST_WORDS = 100

export interface Request {
  readonly prefix?: string | undefined
  readonly keyPrefix?: string | undefined
  readonly jsonKeys?: readonly string[] | undefined
  readonly value?: boolean | undefined
  readonly all?: boolean | undefined
}

/** Shows records, or lists keys or resources. It writes nothing, so it does not ask the processes either. */
export async function inspect(
  url: string,
  words: readonly string[],
  request: Request = {},
): Promise<Outcome> {
  if (words.length > MOST_WORDS)
    throw new UsageError(`Give at most ${MOST_WORDS} keys, or only the resource to list them.`)
  checkPrefix(request.prefix)
  return withKeyspace(url, async (keyspace) => {
    const cache = await cacheOf(keyspace, request, words[0])
    const positions = await readSwitch(keyspace, cache)
    const outcome = await new Inspection(keyspace, cache, positions, request).of(words)
    const disabled = describeDisabled(positions)
    if (!disabled) return outcome
    return {
      ...outcome,
      text: `${outcome.text}\n\nCaching is disabled for ${disabled}, and for what is built from it.`,
    }
  })
}

const failure = (key: string, problem: string): Outcome => ({
  ok: false,
  data: { key, problem },
  text: problem,
})

class Inspection {
  readonly #keyspace: Keyspace
  readonly #cache: CacheName
  readonly #stem: string
  readonly #positions: Positions
  readonly #request: Request

  constructor(keyspace: Keyspace, cache: CacheName, positions: Positions, request: Request) {
    this.#positions = positions
    this.#keyspace = keyspace
    this.#cache = cache
    this.#stem = stemOf(cache)
    this.#request = request
  }

  of(words: readonly string[]): Promise<Outcome> {
    const [first, ...rest] = words
    if (first === undefined) return this.#resources()
    const isAlone = rest.length === 0 && !this.#request.jsonKeys?.length
    return isAlone && isOnlyName(first) ? this.#named(first) : this.#keys(words)
  }

  async #resources(): Promise<Outcome> {
    return (
      (await listResources(this.#keyspace, this.#cache)) ??
      this.#orElse(undefined, 'The cache has no record.')
    )
  }

  /** A resource, or else a key of `getOrSet`. */
  async #named(name: string): Promise<Outcome> {
    const { all = false, value } = this.#request
    const listing = await listKeys(this.#keyspace, () => this.#newJudge(), this.#cache, name, all)
    if (listing)
      return value
        ? { ...listing, text: `${listing.text}\nGive one of these keys to see its value.` }
        : listing
    const adHoc = await this.#keys([GET_OR_SET, name])
    if (adHoc.ok) return adHoc
    return (
      (await this.#problemAmong([this.#asWholeKey(name)])) ??
      this.#orElse(name, 'The resource has no record.')
    )
  }

  async #keys(words: readonly string[]): Promise<Outcome> {
    const { jsonKeys = [], value = false } = this.#request
    const { meant, missing } = await lookUp(
      this.#keyspace,
      this.#stem,
      meaningsOf(words, jsonKeys, this.#cache),
    )
    const judge = this.#newJudge()
    const shown: Outcome[] = []
    for (const record of meant) {
      const outcome = await showRecord(this.#keyspace, judge, this.#stem, record, value)
      shown.push(outcome ?? this.#absent([{ ...record, asCall: false }]))
    }
    const mistake = shown.length === 0 ? await this.#mistakeIn(words, missing[0] as GivenKey) : undefined
    if (mistake) return mistake
    const [first, ...others] = [...shown, ...missing.map((key) => this.#absent(key))] as [
      Outcome,
      ...Outcome[],
    ]
    if (others.length === 0) return first
    return {
      ok: first.ok && others.every(({ ok }) => ok),
      data: { ...first.data, others: others.map(({ data }) => data) },
      text: [first, ...others].map(({ text }) => text).join('\n\n'),
    }
  }

  /** Why no record was found, unless the key is simply not cached. */
  async #mistakeIn(words: readonly string[], readings: GivenKey): Promise<Outcome | undefined> {
    const whole = words.length === 1 ? [this.#asWholeKey(words[0] as string)] : []
    const problem = await this.#problemAmong([
      ...whole,
      ...readings.map((reading) => keyAt(this.#stem, reading)),
    ])
    if (problem) return problem
    const unknown = await unknownName(this.#keyspace, this.#cache, readings[0].resource, undefined)
    if (!unknown) return undefined
    const hint = await adHocHint(this.#keyspace, this.#stem, words, readings)
    return hint ? { ...unknown, text: `${unknown.text}\n${hint}` } : unknown
  }

  #absent([likeliest]: GivenKey): Outcome {
    return failure(
      keyAt(this.#stem, likeliest),
      `${labelOf(likeliest)}: No record. A reader loads a new value.\n` +
        spellingAdvice(this.#cache, likeliest.resource),
    )
  }

  async #problemAmong(keys: readonly string[]): Promise<Outcome | undefined> {
    for (const key of new Set(keys)) {
      // A user who is confined to the prefix is refused the others.
      const problem = await problemAt(this.#keyspace, key).catch(() => undefined)
      if (problem) return failure(key, problem)
    }
    return undefined
  }

  async #orElse(resource: string | undefined, problem: string): Promise<Outcome> {
    const mistake = await unknownName(this.#keyspace, this.#cache, resource, undefined)
    return mistake ?? { ok: false, data: { problem }, text: problem }
  }

  #asWholeKey(word: string): string {
    return (this.#request.keyPrefix ?? '') + word
  }

  #newJudge(): Judge {
    return new Judge(new Snapshot(this.#keyspace, this.#stem), this.#positions)
  }
}
