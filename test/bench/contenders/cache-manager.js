import { createCache } from 'cache-manager'
import { createKeyv } from 'cacheable'
import { Keyv } from 'keyv'
import { LRUCache } from 'lru-cache'
import { keyvRedis, PLAIN_JSON } from './keyv-redis.js'
import { readMany } from './read-many.js'

export async function open(settings) {
  const { ports, held, keys, origin, freshMs, staleMs, stock } = settings
  // Its README offers both local tiers. Each gives a reader an object of its own; the second is faster.
  const local = stock
    ? createKeyv({ lruSize: held })
    : new Keyv({ store: new LRUCache({ max: held }), useKeyPrefix: false, ...PLAIN_JSON })
  const cache = createCache({
    stores: ports ? [local, await keyvRedis(settings)] : [local],
    ttl: freshMs + staleMs,
    ...(staleMs > 0 && { refreshThreshold: staleMs }),
  })
  return {
    get: (key) => cache.wrap(keys.text(key), () => origin.load(key)),
    getMany: readMany(settings, cache.mget, cache.mset),
    set: (key, value) => cache.set(keys.text(key), value),
    invalidate: (key) => cache.del(keys.text(key)),
    close: cache.disconnect,
  }
}
