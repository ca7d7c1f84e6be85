// Each cache with a local tier, Redis, and every feature that it offers for the claims. Values are fresh for `freshMs`.
import { connect, HOST } from '../connect.js'
import { keyvRedis } from '../contenders/keyv-redis.js'

const HOUR_MS = 3_600_000

export const CACHES = {
  async Freshet(port) {
    const { createCache } = await import('../../../dist/cjs/src/index.js')
    const { redisStore } = await import('../../../dist/cjs/src/redis/index.js')
    const cache = createCache({ store: redisStore({ host: HOST, port }) })
    return {
      get: (key, load, freshFor, tags) => cache.getOrSet(key, load, { freshFor, staleFor: HOUR_MS, tags }),
      invalidate: (key) => cache.invalidate(key),
      invalidateTag: (tag) => cache.invalidateTag(tag),
    }
  },

  async bentocache(port) {
    const { BentoCache, bentostore } = await import('bentocache')
    const { memoryDriver } = await import('bentocache/drivers/memory')
    const { redisBusDriver, redisDriver } = await import('bentocache/drivers/redis')
    const connection = await connect([port])
    const store = bentostore()
      .useL1Layer(memoryDriver())
      .useL2Layer(redisDriver({ connection }))
      .useBus(redisBusDriver({ connection }))
    const cache = new BentoCache({ default: 'main', stores: { main: store }, grace: HOUR_MS }).use()
    return {
      get: (key, factory, ttl, tags) => cache.getOrSet({ key, factory, ttl, tags }),
      invalidate: (key) => cache.delete({ key }),
      invalidateTag: (tag) => cache.deleteByTag({ tags: [tag] }),
    }
  },

  async cacheable(port) {
    const { Cacheable } = await import('cacheable')
    const { RedisMessageProvider } = await import('@qified/redis')
    const cache = new Cacheable({
      secondary: await keyvRedis({ ports: [port], prefix: 'claims' }),
      sync: { qified: new RedisMessageProvider({ uri: `redis://${HOST}:${port}` }) },
      tags: true,
    })
    return {
      get: (key, load, ttl, tags) => cache.getOrSet(key, load, { ttl, tags }),
      invalidate: (key) => cache.delete(key),
      invalidateTag: (tag) => cache.tags.invalidateTag(tag),
    }
  },

  async 'cache-manager'(port) {
    const { createCache } = await import('cache-manager')
    const { createKeyv } = await import('cacheable')
    const cache = createCache({
      stores: [createKeyv(), await keyvRedis({ ports: [port], prefix: 'claims' })],
    })
    return {
      get: (key, load, freshMs) => cache.wrap(key, load, freshMs + HOUR_MS, HOUR_MS),
      invalidate: (key) => cache.del(key),
      // It has no tags.
      invalidateTag() {},
    }
  },
}
