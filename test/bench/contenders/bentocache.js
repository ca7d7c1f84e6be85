import { BentoCache, bentostore } from 'bentocache'
import { memoryDriver } from 'bentocache/drivers/memory'
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis'
import { connect } from '../connect.js'
import { tagsOf } from '../rows.js'
import { readMany } from './read-many.js'

export async function open(settings) {
  const { ports, prefix, held, keys, origin, tagged, freshMs, staleMs, pipelined } = settings
  // It keeps each tag's time of invalidation in the local tier too.
  const maxItems = tagged ? held + 101 : held
  const store = bentostore().useL1Layer(memoryDriver({ maxItems, serialize: true }))
  if (ports) {
    const connection = await connect(ports, { enableAutoPipelining: pipelined })
    store.useL2Layer(redisDriver({ connection })).useBus(redisBusDriver({ connection }))
  }
  const cache = new BentoCache({
    default: prefix,
    stores: { [prefix]: store },
    prefix,
    ttl: freshMs,
    grace: staleMs > 0 && freshMs + staleMs,
  }).use()
  // The bus connects by itself, and a first write waits for that.
  await cache.delete({ key: 'ready' })
  const read = (key) => ({ key: keys.text(key), factory: () => origin.load(key) })
  return {
    get: tagged
      ? (key) => cache.getOrSet({ ...read(key), tags: tagsOf(keys.id(key)) })
      : (key) => cache.getOrSet(read(key)),
    getMany: readMany(
      settings,
      (texts) => Promise.all(texts.map((key) => cache.get({ key }))),
      (entries) => Promise.all(entries.map((entry) => cache.set(entry))),
    ),
    set: (key, value) => cache.set({ key: keys.text(key), value }),
    invalidate: (key) => cache.delete({ key: keys.text(key) }),
    invalidateTag: (tag) => cache.deleteByTag({ tags: [tag] }),
    close: () => cache.disconnect(),
  }
}
