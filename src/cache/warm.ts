import { defer, from, mergeMap, type Observable, scan, startWith, Subscription, finalize } from 'rxjs'
import { Options } from '../encoding/options.js'
import type { CacheError } from '../machine/errors.js'
import type { WarmProgress } from './api.js'
import type { Keyspace } from './keyspace.js'
import { PLAIN_READ } from './options.js'
import { Party } from './party.js'
import { read } from './reader.js'

const DEFAULT_CONCURRENCY = 8
/** A preload may queue behind callers for as long as they keep coming. */
const PRELOAD = { ...PLAIN_READ, need: 'fresh', deadlineMs: Infinity } as const

/** Reads `keys` a loader call at a time. One key's failure is reported, and the rest go on. */
export function warm(
  keyspace: Keyspace,
  listKeys: () => unknown[],
  given: unknown,
): Observable<WarmProgress<unknown>> {
  return defer(() => {
    const { loadMany, maxBatch } = keyspace.settings
    const concurrency =
      new Options(given, 'warm', ['concurrency']).count('concurrency', 1) ?? DEFAULT_CONCURRENCY
    const keys = listKeys()
    const size = loadMany ? maxBatch : 1
    const chunks: unknown[][] = []
    for (let start = 0; start < keys.length; start += size) chunks.push(keys.slice(start, start + size))

    const lifetime = new Subscription()
    const warmChunk = async (chunk: unknown[]) => {
      const door = { present: () => {}, wrapsErrors: true, party: new Party('preload'), lifetime }
      const errors: { key: unknown; error: CacheError }[] = []
      const warmKey = async (key: unknown) => read(keyspace, keyspace.idOf(key), key, PRELOAD, door)
      await Promise.all(
        chunk.map((key) => warmKey(key).catch((error: CacheError) => errors.push({ key, error }))),
      )
      return { count: chunk.length, errors }
    }

    const start: WarmProgress<unknown> = { total: keys.length, done: 0, failed: 0, errors: [] }
    return from(chunks).pipe(
      mergeMap(warmChunk, concurrency),
      scan(
        ({ total, done, failed }, { count, errors }) => ({
          total,
          done: done + count,
          failed: failed + errors.length,
          errors,
        }),
        start,
      ),
      startWith(start),
      finalize(() => lifetime.unsubscribe()),
    )
  })
}
