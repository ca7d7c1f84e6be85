// The three ways to say what is invalidated: keys, a resource and tags.
import { adHocHint, lookUp } from '../keys/look-up.js'
import { meaningsOf } from '../keys/meanings.js'
import { isForbidden, type Keyspace } from '../keyspace.js'
import type { CacheName } from '../names/census.js'
import { counted } from '../numbers.js'
import { quoted } from '../printable.js'
import { type Address, type FoundRecord, reachableOutlinesOf, recordsIn, stemOf } from '../records.js'
import { hasTag, isWhole, type Parts } from './find.js'
import type { Sender } from './sender.js'

/** Redis has no index of tags, so counting their records means reading all records. */
const MOST_READ_FOR_TAGS = 100_000
const PROGRESS_EVERY = 25_000

export interface Search {
  readonly keyspace: Keyspace
  readonly cache: CacheName
  /** With `--deep`, it is told of each record that is found. */
  readonly parts: Parts | undefined
  readonly progress: (step: string) => void
}

export interface Selection {
  /** The resources whose `originLag` matters. */
  readonly resources: readonly string[]
  send(sender: Sender): Promise<Sent>
}

export interface Sent {
  /** What was asked for, for scripts. */
  readonly request: object
  /** The same for people, unless it is keys. */
  readonly what?: string
  readonly found: number
  /** Whether some of those were built from other cached values. */
  readonly hasWholes: boolean
  /** Set if the count stopped after this many records. */
  readonly among?: number | undefined
  /** The records of keys. */
  readonly records: readonly Address[]
  readonly ambiguous?: boolean
  /** What else may have been meant, should the resource be unknown. */
  readonly hint?: string | undefined
  /** What the keys without a record were taken for. */
  readonly missing: readonly Address[]
  /** The names that no record has shown to be right. `undefined` is the prefix alone. */
  readonly unconfirmed: readonly (string | undefined)[]
}

const resourcesOf = (addresses: readonly Address[]): string[] => [
  ...new Set(addresses.map(({ resource }) => resource)),
]

/** Every reading that has a record is invalidated, since a load too many costs less than an old value. */
export async function selectKeys(
  { keyspace, cache, parts }: Search,
  words: readonly string[],
  jsonKeys: readonly string[],
): Promise<Selection> {
  const meanings = meaningsOf(words, jsonKeys, cache)
  // A node that is down must not stop the invalidation of a key on another. Its own keys fail when they are sent.
  const { found, absent, missing, ambiguous } = await lookUp(
    keyspace,
    stemOf(cache),
    meanings,
    reachableOutlinesOf,
  )
  for (const record of found) parts?.addThoseOf(record)
  const resources = resourcesOf([...found, ...missing.map(([likeliest]) => likeliest)])
  const confirmed = new Set(resourcesOf(found))
  const keys = [
    ...words.slice(words[0] === resources[0] ? 1 : 0),
    ...jsonKeys.map((json): unknown => JSON.parse(json)),
  ]
  return {
    resources,
    async send(sender) {
      // A key without a record may still have copies.
      await sender.keys([...found, ...absent.filter((reading) => sender.fits(reading))])
      // Where nothing was found, the words may still be one call.
      const calls =
        found.length > 0 ? [] : meanings.slice(1).flatMap((keys) => keys.map(([likeliest]) => likeliest))
      const taken = missing.map((readings) => readings.find((reading) => sender.fits(reading)) ?? readings[0])

      return {
        request: { resource: resources[0], keys },
        ambiguous,
        hint: missing[0] && (await adHocHint(keyspace, stemOf(cache), words, missing[0])),
        found: found.length,
        hasWholes: found.some(isWhole),
        records: found,
        missing: [...taken, ...calls.filter(({ resource }) => sender.takesCalls(resource))],
        unconfirmed: resources.filter((resource) => !confirmed.has(resource)),
      }
    },
  }
}

/** Counts the records that are wanted, and stops once it has read `most`. */
async function count(
  { keyspace, cache, parts, progress }: Search,
  resource: string | undefined,
  isWanted: (record: FoundRecord) => boolean,
  most = Infinity,
) {
  let [read, found, hasWholes] = [0, 0, false]
  for await (const page of recordsIn(keyspace, stemOf(cache), resource)) {
    if (read >= most) return { read, found, hasWholes, among: read }
    for (const record of page.filter(isWanted)) {
      parts?.addThoseOf(record)
      hasWholes ||= isWhole(record)
      found++
    }
    if ((read % PROGRESS_EVERY) + page.length >= PROGRESS_EVERY)
      progress(`Found ${counted(found, 'record')} so far`)
    read += page.length
  }
  return { read, found, hasWholes, among: undefined }
}

export async function selectAll(search: Search, resource: string): Promise<Selection> {
  const { found, hasWholes } = await count(search, resource, () => true)
  return {
    resources: [resource],
    async send(sender) {
      await sender.all(resource)
      const what = `every key of ${quoted(resource)}`
      return {
        request: { resource, all: true },
        what,
        found,
        hasWholes,
        records: [],
        missing: [],
        unconfirmed: found > 0 ? [] : [resource],
      }
    },
  }
}

/** The invalidation of a tag needs no SCAN, so it stands even if the count is forbidden. */
const uncounted = (error: unknown) =>
  isForbidden(error) ? { read: 0, found: 0, hasWholes: false, among: 0 } : Promise.reject(error)

export async function selectTags(search: Search, tags: readonly string[]): Promise<Selection> {
  const wanted = new Set(tags)
  const most = search.parts ? Infinity : MOST_READ_FOR_TAGS
  const counting = () => count(search, undefined, (record) => hasTag(record, wanted), most)
  // The records stay in Redis, so the invalidation need not wait for their count unless it needs their parts.
  const early = search.parts && (await counting())
  return {
    resources: [],
    async send(sender) {
      await sender.tags(tags)
      const { read, found, hasWholes, among } = early ?? (await counting().catch(uncounted))
      const what = counted(tags.length, 'tag')
      return {
        request: { tags },
        what,
        found,
        hasWholes,
        among,
        records: [],
        missing: [],
        unconfirmed: read > 0 ? [] : [undefined],
      }
    },
  }
}
