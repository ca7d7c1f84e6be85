import { buildCache } from '../control/create-cache.js'
import type { Cache, CacheOptions } from '../index.js'
import { redisStore } from '../redis/index.js'
import { asUsage } from './outcome.js'

/** The cache that a command works on. */
export interface Target {
  readonly url: string
  readonly prefix: string
  readonly keyPrefix: string | undefined
}

export interface ClusterTarget extends Target {
  /** Whether to connect as to a Cluster. */
  readonly cluster: boolean
}

/** Runs `work` with a real cache, and closes it. `problems` collects what the cache reports about its store. */
export async function withCache<A>(
  { url, cluster, prefix, keyPrefix }: ClusterTarget,
  options: CacheOptions,
  work: (cache: Cache, problems: readonly string[]) => Promise<A>,
): Promise<A> {
  const cache = asUsage(() => {
    const store = redisStore({ ...(cluster ? { cluster: [url] } : { url }), keyPrefix })
    return buildCache({ ...options, store, prefix }, 'command')
  })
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
