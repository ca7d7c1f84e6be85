import { buildCache } from '../control/create-cache.js'
import type { Cache, CacheOptions } from '../index.js'
import { redisStore } from '../redis/index.js'
import { messageOf, UsageError } from './outcome.js'

/** The cache that a command works on. */
export interface Target {
  readonly url: string
  readonly cluster: boolean
  readonly prefix: string
  readonly keyPrefix: string | undefined
}

/** Runs `work` with a real cache, and closes it. `problems` collects what the cache reports about its store. */
export async function withCache<A>(
  { url, cluster, prefix, keyPrefix }: Target,
  options: CacheOptions,
  work: (cache: Cache, problems: readonly string[]) => Promise<A>,
): Promise<A> {
  let cache: Cache
  try {
    const store = redisStore({ ...(cluster ? { cluster: [url] } : { url }), keyPrefix })
    cache = buildCache({ ...options, store, prefix }, 'command')
  } catch (error) {
    throw new UsageError(messageOf(error))
  }
  const problems: string[] = []
  cache.events$.subscribe((event) => {
    const message =
      event._tag === 'Warning' ? event.message : event._tag === 'StoreHealth' && event.error?.message
    if (message && !message.includes('noeviction')) problems.push(message)
  })
  try {
    return await work(cache, problems)
  } finally {
    // It rejects only after a write has, which `work` has reported.
    await cache.close({ drain: 0 }).catch(() => {})
  }
}
