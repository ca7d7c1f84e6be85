import { BentoCache, bentostore } from 'bentocache'
import { memoryDriver } from 'bentocache/drivers/memory'
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis'
import { connect } from '../../connect.js'
import { LOCAL_ENTRIES, STALE_MS } from '../shop.js'
import { byHand } from './by-hand.js'

export async function open({ redisPort, queries }) {
  const connection = await connect([redisPort], { enableAutoPipelining: true })
  const shop = bentostore()
    // With `serialize: false`, version 1.6.1 throws when its bus brings a message.
    .useL1Layer(memoryDriver({ maxItems: LOCAL_ENTRIES, serialize: true }))
    .useL2Layer(redisDriver({ connection }))
    .useBus(redisBusDriver({ connection }))
  const cache = new BentoCache({ default: 'shop', stores: { shop } }).use()
  return byHand(queries, {
    read: (key, factory, ttl) => cache.getOrSet({ key, factory, ttl, grace: ttl + STALE_MS }),
    // Not `deleteByTag`: under a grace period, it lets the old value be served once more, however late.
    remove: (keys) => cache.deleteMany({ keys }),
  })
}
