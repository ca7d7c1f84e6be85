// Decides what the words of a command mean by what Redis holds.
import { GET_OR_SET } from '../../cache/get-or-set.js'
import { DEFAULT_PREFIX } from '../command.js'
import type { Keyspace } from '../keyspace.js'
import { type CacheName, listeningCaches } from '../names/census.js'
import { type FoundRecord, isInUse, keyAt, outlinesOf, reachableOutlinesOf, stemOf } from '../records.js'
import { adHocKeysLike, type GivenKey, type Meaning, type Reading } from './meanings.js'
import { labelOf } from './spelling.js'

export interface LookUp {
  /** The records of the meanings that explain the most. */
  readonly meant: readonly FoundRecord[]
  /** The records of every reading, beginning with those. */
  readonly found: readonly FoundRecord[]
  /** The readings without a record. */
  readonly absent: readonly Reading[]
  /** The keys without any record, in the meaning that explains the most. */
  readonly missing: readonly GivenKey[]
  /** Whether it found more records than there are keys. */
  readonly ambiguous: boolean
}

export async function lookUp(
  keyspace: Keyspace,
  stem: string,
  meanings: readonly Meaning[],
  read = outlinesOf,
): Promise<LookUp> {
  const readings = new Map<string, Reading>()
  for (const reading of meanings.flat(2)) {
    const key = keyAt(stem, reading)
    if (readings.get(key)?.asCall !== false) readings.set(key, reading)
  }
  const outlines = await read(keyspace, [...readings.keys()])
  const found = new Map<string, FoundRecord>()
  const absent: Reading[] = []
  for (const [index, [key, reading]] of [...readings].entries()) {
    const outline = outlines[index]
    if (isInUse(outline)) found.set(key, { resource: reading.resource, id: reading.id, outline })
    else absent.push(reading)
  }
  const recordsOf = (key: GivenKey) => key.flatMap((reading) => found.get(keyAt(stem, reading)) ?? [])
  const missingOf = (keys: Meaning) => keys.filter((key) => recordsOf(key).length === 0)
  const shares = meanings.map((keys) => missingOf(keys).length / keys.length)
  const best = meanings.filter((_, index) => shares[index] === Math.min(...shares)) as [Meaning, ...Meaning[]]
  const meant = new Set(best.flat().flatMap(recordsOf))
  const missing = missingOf(best[0])
  return {
    meant: [...meant],
    found: [...new Set([...meant, ...found.values()])],
    absent,
    missing,
    ambiguous: found.size > best[0].length - missing.length,
  }
}

/** For when the resource of a missing key is unknown: `user:7` and `user 7` may be meant for `getOrSet`. */
export async function adHocHint(
  keyspace: Keyspace,
  stem: string,
  words: readonly string[],
  [likeliest, ...others]: GivenKey,
): Promise<string | undefined> {
  if (likeliest.resource === GET_OR_SET) return undefined
  const readings = adHocKeysLike(words)
  const outlines = await reachableOutlinesOf(
    keyspace,
    readings.map((reading) => keyAt(stem, reading)),
  )
  const meant = readings.find((_, index) => isInUse(outlines[index]))
  if (meant) return `Or did you mean ${labelOf(meant)}?`
  const wasTried = others.some(({ resource }) => resource === GET_OR_SET)
  return wasTried ? 'As a key of getOrSet it has no record either.' : undefined
}

/** Every way in which a key can begin with a `keyPrefix` and a prefix, and still have a resource. The shortest is first. */
function splitsOf(key: string, keyPrefix: string | undefined): CacheName[] {
  const names = key.slice(keyPrefix?.length).split(':').slice(0, -2)
  return names
    .slice(0, keyPrefix === undefined ? undefined : 1)
    .map((prefix, count) => ({
      prefix,
      keyPrefix: keyPrefix ?? (count ? `${names.slice(0, count).join(':')}:` : undefined),
    }))
    .filter(({ prefix }) => prefix !== '')
}

/** The cache that the flags name. Without `--prefix`, a whole Redis key names its own. */
export async function cacheOf(
  keyspace: Keyspace,
  { prefix, keyPrefix }: Partial<Record<keyof CacheName, string | undefined>>,
  word: string | undefined,
): Promise<CacheName> {
  const given = { prefix: prefix ?? DEFAULT_PREFIX, keyPrefix }
  if (prefix !== undefined || word === undefined) return given
  const keys = keyPrefix && word.startsWith(keyPrefix) ? [word, keyPrefix + word] : [(keyPrefix ?? '') + word]
  for (const key of keys) {
    const cache = await cacheOfKey(keyspace, key, keyPrefix)
    if (cache) return cache
  }
  return given
}

async function cacheOfKey(keyspace: Keyspace, key: string, keyPrefix: string | undefined) {
  const splits = splitsOf(key, keyPrefix)
  if (splits.length === 0) return undefined
  const listening = await listeningCaches(keyspace)
  // A user who is confined to a prefix is refused the keys of the other splits.
  const exists = (own: string) => keyspace.at(own, (client) => client.exists(own)).catch(() => 0)
  for (const split of splits.toReversed()) {
    const running = listening.find((cache) => stemOf(cache) === stemOf(split))
    if (running) return running
  }
  for (const trace of [':started', ':tags'])
    for (const split of splits.toReversed()) if (await exists(stemOf(split) + trace)) return split
  const [outline] = await reachableOutlinesOf(keyspace, [key])
  return outline && splits[0]
}
