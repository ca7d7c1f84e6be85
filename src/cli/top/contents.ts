// An estimate of what fills Redis, from a sample of each primary's keys.
//
// SCAN goes through keys in the order of their hashes, so its first pages are a fair sample, and each costs little.
// RANDOMKEY is not used: it deletes expired keys until it finds a live one, however long that takes.
import type { Redis } from 'ioredis'
import { noticeChannel } from '../../redis/connections/notices.js'
import { tagTableKey } from '../../redis/records/format.js'
import type { Target } from '../cache.js'
import { ifAllowed } from '../doctor/finding.js'
import { readInfo } from '../doctor/server.js'
import { type Keyspace, withKeyspace } from '../keyspace.js'
import { type CacheName, listeningCaches } from '../names/census.js'
import { addressIn, stemOf } from '../records.js'
import { sum } from './figures.js'

const SAMPLED_KEYS = 2000
const PAGE = 100
/** After a mass deletion, pages may be nearly empty. */
const MOST_PAGES = 60
const RECORD_START = /^F\d[\da-f]{13}/
const RECORD_START_LENGTH = 15

/** No resource has a colon in its name. */
export const OTHER_KEYS = ':other'
export const OWN_KEYS = ':freshet'

export interface Share {
  /** A resource, `OWN_KEYS` for the tag table and heartbeats, or `OTHER_KEYS`. */
  readonly name: string
  readonly keys: number
  /** `null` if Redis would not measure any of them. */
  readonly bytes: number | null
}

/** A figure is `null` if Redis does not tell it. */
export interface Contents {
  readonly usedBytes: number | null
  /** Also `null` without a limit. */
  readonly maxBytes: number | null
  readonly evictedKeys: number | null
  readonly keys: number | null
  readonly sampledKeys: number
  /** Whether the sample is every key. */
  readonly exact: boolean
  /** Largest first. */
  readonly shares: readonly Share[]
  /** The commands that Redis has refused. */
  readonly denied: readonly string[]
  /** The caches that hear this prefix's notices, including those of commands. */
  readonly listeners: number | null
  /** The caches that listen under other prefixes. */
  readonly otherCaches: readonly CacheName[]
}

type Place = Target

const figure = (told: unknown): number | null => (told == null ? null : Number(told))

const totalOf = (figures: readonly (number | null)[]): number | null =>
  figures.includes(null) ? null : sum(figures, Number)

class Sampler {
  readonly denied = new Set<string>()
  readonly #client: Redis
  readonly #stem: string
  /** The names under which a record was found. What follows the prefix in another program's key may be a secret. */
  readonly #resources = new Set<string>()

  constructor(client: Redis, stem: string) {
    this.#client = client
    this.#stem = stem
  }

  async allowed<A>(command: string, reply: Promise<A>): Promise<A | undefined> {
    const answer = await ifAllowed(reply)
    if (answer === undefined) this.denied.add(command)
    return answer
  }

  /** Up to about `most` keys but `skipped`, a page at a time. It is `exact` if they are all. */
  async sample(most: number, skipped: string): Promise<{ keys: Share[]; exact: boolean }> {
    const keys = new Map<string, Share>()
    let cursor = '0'
    for (let pages = 0; pages < MOST_PAGES && keys.size < most; pages++) {
      const page = await this.allowed('SCAN', this.#client.scan(cursor, 'COUNT', PAGE))
      if (!page) break
      const measure = async (key: string) => keys.set(key, await this.measure(key))
      await Promise.all(page[1].filter((key) => key !== skipped).map(measure))
      cursor = page[0]
      if (cursor === '0') return { keys: [...keys.values()], exact: true }
    }
    return { keys: [...keys.values()], exact: false }
  }

  async measure(key: string): Promise<Share> {
    const name = await this.#nameOf(key)
    // An ACL may well keep other keys from this user, which says nothing about the command.
    if (name === OTHER_KEYS) return { name, keys: 1, bytes: figure(await ifAllowed(this.#usageOf(key))) }
    const usage = await this.allowed('MEMORY', this.#usageOf(key))
    const length = usage === undefined ? await ifAllowed(this.#client.strlen(key)) : undefined
    return { name, keys: 1, bytes: figure(length === undefined ? usage : length + Buffer.byteLength(key)) }
  }

  /** It looks at five elements of a collection, however large that is. */
  #usageOf(key: string): Promise<unknown> {
    return this.denied.has('MEMORY') ? Promise.resolve(undefined) : this.#client.memory('USAGE', key)
  }

  async #nameOf(key: string): Promise<string> {
    if (key.startsWith(`${this.#stem}:`)) return OWN_KEYS
    const name = addressIn(this.#stem, key)?.resource
    if (name === undefined) return OTHER_KEYS
    if (this.#resources.has(name)) return name
    const start = await ifAllowed(this.#client.getrange(key, 0, RECORD_START_LENGTH))
    if (!RECORD_START.test(start ?? '')) return OTHER_KEYS
    this.#resources.add(name)
    return name
  }
}

/** Adds up the shares of each name. Keys that could not be measured count as the others of that name do. */
function merged(shares: readonly Share[]): Share[] {
  const byName = new Map<string, Share[]>()
  for (const share of shares) if (!byName.get(share.name)?.push(share)) byName.set(share.name, [share])
  return Array.from(byName, ([name, group]) => {
    const measured = group.filter(({ bytes }) => bytes !== null)
    const keys = sum(group, (share) => share.keys)
    const bytesPerKey = sum(measured, ({ bytes }) => Number(bytes)) / sum(measured, (share) => share.keys)
    return {
      name,
      keys: Math.round(keys),
      bytes: measured.length > 0 ? Math.round(keys * bytesPerKey) : null,
    }
  }).sort((a, b) => Number(b.bytes) - Number(a.bytes) || b.keys - a.keys)
}

async function contentsOf(
  client: Redis,
  { prefix, keyPrefix = '' }: Place,
  most: number,
): Promise<Omit<Contents, 'otherCaches'>> {
  const sampler = new Sampler(client, stemOf({ prefix, keyPrefix }))
  const channel = noticeChannel(prefix, client.options.db ?? 0, keyPrefix)
  // One large key, which a sample would either miss or multiply.
  const tagTable = keyPrefix + tagTableKey(prefix)
  const [info, count, listeners, hasTags] = await Promise.all([
    readInfo(client),
    sampler.allowed('DBSIZE', client.dbsize()),
    ifAllowed(client.pubsub('NUMSUB', channel)),
    ifAllowed(client.exists(tagTable)),
  ])
  const { keys, exact } = await sampler.sample(most, tagTable)
  const tags = hasTags ? [await sampler.measure(tagTable)] : []
  const scale = exact ? 1 : (Number(count) - tags.length) / keys.length
  const scaled = keys.map(({ name, bytes }) => ({
    name,
    keys: scale,
    bytes: bytes === null ? null : bytes * scale,
  }))
  return {
    usedBytes: figure(info.used_memory),
    maxBytes: figure(info.maxmemory) || null,
    evictedKeys: figure(info.evicted_keys),
    keys: exact ? keys.length + tags.length : figure(count),
    sampledKeys: keys.length + tags.length,
    exact,
    shares: Number.isFinite(scale) ? [...scaled, ...tags] : [],
    denied: [...(info.used_memory === undefined ? ['INFO'] : []), ...sampler.denied],
    listeners: figure(listeners?.[1]),
  }
}

async function surveyOf(keyspace: Keyspace, place: Place): Promise<Contents> {
  const clients: Redis[] = []
  for await (const client of keyspace.primaries()) clients.push(client)
  const most = Math.max(PAGE, SAMPLED_KEYS / clients.length)
  const nodes = await Promise.all(clients.map((client) => contentsOf(client, place, most)))
  const caches = await listeningCaches(keyspace)
  return {
    usedBytes: totalOf(nodes.map(({ usedBytes }) => usedBytes)),
    maxBytes: totalOf(nodes.map(({ maxBytes }) => maxBytes)),
    evictedKeys: totalOf(nodes.map(({ evictedKeys }) => evictedKeys)),
    keys: totalOf(nodes.map(({ keys }) => keys)),
    sampledKeys: sum(nodes, ({ sampledKeys }) => sampledKeys),
    exact: nodes.every(({ exact }) => exact),
    shares: merged(nodes.flatMap(({ shares }) => shares)),
    denied: [...new Set(nodes.flatMap(({ denied }) => denied))],
    // A cache listens to every primary.
    listeners: nodes[0]?.listeners ?? null,
    otherCaches: caches.filter(
      ({ prefix, keyPrefix }) => prefix !== place.prefix || keyPrefix !== place.keyPrefix,
    ),
  }
}

/** It rejects if a server cannot be reached. */
export const sampleContents = (place: Place, signal: AbortSignal): Promise<Contents> =>
  withKeyspace(place.url, (keyspace) => {
    const close = (): void => void keyspace.close()
    signal.addEventListener('abort', close)
    return surveyOf(keyspace, place).finally(() => signal.removeEventListener('abort', close))
  })
