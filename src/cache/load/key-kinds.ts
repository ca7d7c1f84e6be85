// The keys of `getOrSet` come from many queries. Their first word tells those apart, so that each gets its own limit.
//
// A first word may also be an id, such as a user's name, which must not appear in stats or metrics. So a kind counts
// as `other` until the program has used its word as it uses a constant: before many different ids, and with loaders
// that few other words share.
import type { Counts, KindStats, LoadStats } from '../api/events.js'
import { noCounts } from '../runtime/telemetry.js'
import type { LoadLimiter } from './limiter.js'

const MOST_KINDS = 48
const MOST_NAMES = 32
const IDS_FOR_A_NAME = 10
const MOST_WORDS_OF_A_LOADER = 3
const MOST_LOADERS = 1000
const OTHER = 'other'

/** They match the canonical text of a key. A word has no digit, so that most ids are no words at all. */
const FIRST_WORDS = [
  // ['user', 7]
  /^~\["([a-z][a-z_.:/-]{0,39})",/i,
  // 'user:7', 'user/7'
  /^([a-z][a-z_.-]{0,39})[:/|#]/i,
  // 'user-7', 'user_7', but no e-mail address
  /^([a-z][a-z_.-]{0,39})[-_.](?=[a-z]*\d[^@]*$)/i,
]
/** What follows the word: an object or an array to the end, or else one part. */
const NEXT_PART = /^(?:[([].*|[^,:/|#]*)/s

function firstWordOf(id: string): RegExpExecArray | undefined {
  for (const pattern of FIRST_WORDS) {
    const match = pattern.exec(id)
    if (match) return match[1] === OTHER ? undefined : match
  }
  return undefined
}

interface Kind {
  readonly limiter: LoadLimiter
  /** The ids that have followed its word, while it may still get a name. */
  ids: Set<string> | undefined
}

export class KeyKinds {
  readonly #newLimiter: () => LoadLimiter
  /** By word, the least recently used first. */
  readonly #kinds = new Map<string, Kind>()
  readonly #named = new Map<string, Counts>()
  /** How the keys of named kinds begin, longest first. A pattern would make a local hit a quarter slower. */
  #prefixes: { readonly prefix: string; readonly counts: Counts }[] = []
  /** By the source text of the loader, since each call makes a new function. */
  readonly #wordsOfLoaders = new Map<string, Set<string>>()

  constructor(newLimiter: () => LoadLimiter) {
    this.#newLimiter = newLimiter
  }

  /** There is none for a key with no first word, or for a word that finds no room. */
  limiterOf(id: string): LoadLimiter | undefined {
    const word = firstWordOf(id)?.[1]
    if (word === undefined) return undefined
    const kind = this.#kinds.get(word) ?? this.#newKind()
    if (!kind) return undefined
    this.#kinds.delete(word)
    this.#kinds.set(word, kind)
    return kind.limiter
  }

  /** The counts of the key's kind, if that has a name. */
  countsOf(id: string | number): Counts | undefined {
    if (typeof id === 'number') return undefined
    for (const each of this.#prefixes) if (id.startsWith(each.prefix)) return each.counts
    return undefined
  }

  /** Learns from a load whether its key's first word is a name. */
  noteLoad(id: string, loader: object): void {
    const match = firstWordOf(id)
    if (!match) return
    const [prefix, word = OTHER] = match
    const words = this.#wordsOf(loader)
    if (!words) return
    if (words.size <= MOST_WORDS_OF_A_LOADER) words.add(word)
    if (words.size > MOST_WORDS_OF_A_LOADER) return [word, ...words].forEach((each) => this.#hide(each))

    this.#noteId(word, NEXT_PART.exec(id.slice(prefix.length))?.[0] ?? '')
    const counts = this.#named.get(word)
    if (!counts || this.#prefixes.some((each) => each.prefix === prefix)) return
    this.#prefixes.push({ prefix, counts })
    this.#prefixes.sort((a, b) => b.prefix.length - a.prefix.length)
  }

  get limiters(): LoadLimiter[] {
    return Array.from(this.#kinds.values(), ({ limiter }) => limiter)
  }

  /** Shares out the resource's counts. `other` has all that no named kind has, and the `rest`, which limits keys of no kind. */
  stats(
    total: Counts,
    rest: LoadLimiter,
    statsOf: (limiters: readonly LoadLimiter[]) => LoadStats,
  ): Record<string, KindStats> {
    const other = { ...total }
    const unnamed = [rest]
    const named: [string, KindStats][] = []
    for (const [word, { limiter }] of this.#kinds) {
      const counts = this.#named.get(word)
      if (!counts) unnamed.push(limiter)
      else named.push([word, { ...counts, ...statsOf([limiter]) }])
    }
    for (const counts of this.#named.values())
      for (const field of Object.keys(counts) as (keyof Counts)[]) other[field] -= counts[field]
    return Object.fromEntries([...named, [OTHER, { ...other, ...statsOf(unnamed) }]])
  }

  /** When there is no room, it takes the place of an idle kind without a name. */
  #newKind(): Kind | undefined {
    for (const [word, { limiter }] of this.#kinds) {
      if (this.#kinds.size < MOST_KINDS) break
      if (limiter.idle && !this.#named.has(word)) this.#kinds.delete(word)
    }
    return this.#kinds.size < MOST_KINDS ? { limiter: this.#newLimiter(), ids: new Set() } : undefined
  }

  #noteId(word: string, id: string): void {
    const kind = this.#kinds.get(word)
    if (!kind?.ids || kind.ids.add(id).size < IDS_FOR_A_NAME) return
    kind.ids = undefined
    if (this.#named.size < MOST_NAMES) this.#named.set(word, noCounts())
  }

  #wordsOf(loader: object): Set<string> | undefined {
    const source = Function.prototype.toString.call(loader)
    if (!this.#wordsOfLoaders.has(source) && this.#wordsOfLoaders.size < MOST_LOADERS)
      this.#wordsOfLoaders.set(source, new Set())
    return this.#wordsOfLoaders.get(source)
  }

  #hide(word: string): void {
    const kind = this.#kinds.get(word)
    if (kind) kind.ids = undefined
    const hidden = this.#named.get(word)
    if (this.#named.delete(word)) this.#prefixes = this.#prefixes.filter(({ counts }) => counts !== hidden)
  }
}
