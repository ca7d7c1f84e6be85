import { createCache } from 'cache-manager'
import { Keyv } from 'keyv'
import { LRUCache } from 'lru-cache'
import { connect } from '../../connect.js'
import { keyvRedis } from '../../contenders/keyv-redis.js'
import { LOCAL_ENTRIES, STALE_MS } from '../shop.js'
import { byHand } from './by-hand.js'

export async function open({ redisPort, queries }) {
  const ports = [redisPort]
  // Nothing changes a page, so readers can share one object, as Freshet's do.
  const local = new Keyv({ store: new LRUCache({ max: LOCAL_ENTRIES }), useKeyPrefix: false })
  local.serialize = local.deserialize = undefined
  const cache = createCache({
    stores: [local, await keyvRedis({ ports, prefix: 'shop' })],
    refreshAllStores: true,
  })
  // It has no bus. Without this one, the other processes would keep their copies until they expire.
  const [publisher, subscriber] = [await connect(ports), await connect(ports)]
  await subscriber.on('message', (_, keys) => void local.delete(JSON.parse(keys))).subscribe('removed')
  return byHand(queries, {
    read: (key, load, freshMs) => cache.wrap(key, load, freshMs + STALE_MS, STALE_MS),
    remove: (keys) => cache.mdel(keys).then(() => publisher.publish('removed', JSON.stringify(keys))),
  })
}
