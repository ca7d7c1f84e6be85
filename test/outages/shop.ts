import { setTimeout as sleep } from 'node:timers/promises'
import { createCache, type CacheEvent, type CacheOptions, type ResourceOptions } from '../../src/index.js'
import { redisStore, type RedisStoreOptions } from '../../src/redis/index.js'
import { cleanUp, closeNow, until } from '../support/index.js'

/** A table of prices, 100 until changed. A load reads it at its start, which is the worst case for a cache. */
export class Database {
  readonly prices = new Map<string, number>()
  /** The keys of each loader call. */
  readonly calls: string[][] = []
  loadMs = 0
  #gate = Promise.resolve()

  loadsOf(key: string) {
    return this.calls.filter((keys) => keys.includes(key)).length
  }

  /** Keeps loads that start from now on waiting, until the returned function is called. */
  hold() {
    let release!: () => void
    this.#gate = new Promise((resolve) => (release = resolve))
    return release
  }

  async read(keys: string[]) {
    this.calls.push(keys)
    const rows = new Map(keys.map((key) => [key, this.prices.get(key) ?? 100]))
    await this.#gate
    if (this.loadMs > 0) await sleep(this.loadMs)
    return rows
  }
}

export type ShopOptions = Partial<ResourceOptions<string, number>> & {
  cache?: CacheOptions
  store?: RedisStoreOptions
}

/** One process of an application, with a plain, a batched and a tagged resource. Options are the defaults. */
export function openShop<Where extends Parameters<typeof redisStore>[0]>(
  client: Where,
  database: Database,
  options: ShopOptions = {},
) {
  const { cache: cacheOptions, store, ...given } = options
  const cache = createCache({ store: redisStore(client, store), prefix: 'shop', ...cacheOptions })
  cleanUp(() => closeNow(cache))
  const events: CacheEvent[] = []
  cache.events$.subscribe((event) => {
    if (event._tag === 'StoreHealth' || event._tag === 'Warning') events.push(event)
  })
  const shared = { freshFor: '10m', ...given }
  const load = async (key: string) => (await database.read([key])).get(key)!
  const prices = cache.define('price', { ...shared, load })
  return {
    cache,
    client,
    prices,
    batched: cache.define('batched', { ...shared, loadMany: (keys: string[]) => database.read(keys) }),
    tagged: cache.define('tagged', { ...shared, load, tags: (_, key) => [`tag:${key}`, 'every'] }),
    warnings: () => events.flatMap((event) => (event._tag === 'Warning' ? event.message : [])),
    outages: () => events.filter((event) => event._tag === 'StoreHealth' && !event.healthy),
    /** Waits until a write goes through and none is left to replay. */
    recovered: () =>
      until(async () => {
        await prices.set('probe', 1)
        const { healthy, pendingWrites } = cache.stats().store
        return healthy && pendingWrites === 0
      }),
    /** The values that a subscriber to the key has been given so far. */
    watch(key: string, resource = prices) {
      const seen: number[] = []
      resource.value$(key).subscribe((value) => seen.push(value))
      return seen
    },
  }
}

export type Shop = ReturnType<typeof openShop>

export const keys = (count: number, start = 'k') => Array.from({ length: count }, (_, i) => `${start}${i}`)
