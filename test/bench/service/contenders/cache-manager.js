import { setTimeout as sleep } from 'node:timers/promises'
import { createCache } from 'cache-manager'
import { Keyv } from 'keyv'
import { LRUCache } from 'lru-cache'
import { connect } from '../../connect.js'
import { keyvRedis } from '../../contenders/keyv-redis.js'
import { STALE_MS } from '../settings.js'
import { byHand } from './by-hand.js'

/** As in bentocache's bus. By then the other processes have subscribed again. */
const RETRY_MS = 2000

export async function open(settings) {
  const ports = [settings.redisPort]
  // Nothing changes a page, so readers can share one object, as Freshet's do.
  const local = new Keyv({ store: new LRUCache({ max: settings.localEntries }), useKeyPrefix: false })
  local.serialize = local.deserialize = undefined
  const cache = createCache({
    // Without Redis a read goes on to the database at once.
    stores: [local, await keyvRedis({ ports, prefix: 'shop', client: { disableOfflineQueue: true } })],
    refreshAllStores: true,
  })
  // It has no bus. Without this one, the other processes would keep their copies until they expire.
  const [publisher, subscriber] = [await connect(ports, { enableOfflineQueue: false }), await connect(ports)]
  for (const client of [publisher, subscriber]) client.on('error', () => undefined)
  await subscriber.on('message', (_, keys) => void local.delete(JSON.parse(keys))).subscribe('removed')
  const announce = (keys) =>
    publisher.publish('removed', JSON.stringify(keys)).catch(() => void sleep(RETRY_MS, keys).then(announce))
  return byHand(settings, {
    read: (key, load, freshMs) => cache.wrap(key, load, () => freshMs() + STALE_MS, STALE_MS),
    remove: (keys) => cache.mdel(keys).then(() => announce(keys)),
    close() {
      for (const client of [publisher, subscriber]) client.disconnect()
      return cache.disconnect()
    },
  })
}
