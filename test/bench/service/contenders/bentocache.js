import { BentoCache, bentostore } from 'bentocache'
import { memoryDriver } from 'bentocache/drivers/memory'
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis'
import { connect, HOST } from '../../connect.js'
import { STALE_MS } from '../settings.js'
import { byHand } from './by-hand.js'

export async function open(settings) {
  const { redisPort, localEntries, peers } = settings
  // Without Redis a read goes on to the database at once.
  const connection = await connect([redisPort], { enableAutoPipelining: true, enableOfflineQueue: false })
  connection.on('error', () => undefined)
  // A message that fails goes to the bus's retry queue. ioredis would send it before the others have subscribed again.
  const bus = { host: HOST, port: redisPort, enableAutoPipelining: true, maxRetriesPerRequest: 0 }
  const shop = bentostore()
    // With `serialize: false`, version 1.6.1 throws when its bus brings a message.
    .useL1Layer(memoryDriver({ maxItems: localEntries, serialize: true }))
    .useL2Layer(redisDriver({ connection }))
    .useBus(redisBusDriver({ connection: bus }))
  const cache = new BentoCache({ default: 'shop', stores: { shop } }).use()
  // The bus connects by itself, and a first write waits for that.
  await cache.delete({ key: 'ready' })
  return byHand(settings, {
    read(key, factory, freshMs) {
      const ttl = freshMs()
      // Its default `timeout` of 0 serves an expired value at once.
      return cache.getOrSet({ key, factory, ttl, grace: ttl + STALE_MS, skipBusNotify: !peers.announceFills })
    },
    // Not `deleteByTag`: under a grace period, it lets the old value be served once more, however late.
    remove: (keys) => cache.deleteMany({ keys }),
    // The relay drops the reply to its QUIT, as Redis has closed the connection by then.
    close: () => cache.disconnect().catch(() => undefined),
  })
}
