import { Cacheable, createKeyv } from 'cacheable'
import { tagsOf } from '../rows.js'
import { keyvRedis } from './keyv-redis.js'
import { readMany } from './read-many.js'

export async function open(settings) {
  const { ports, held, keys, origin, tagged, freshMs, stock, shared } = settings
  const cache = new Cacheable({
    // With one Map in place of sixteen it does not hash each key in JavaScript.
    primary: createKeyv({ lruSize: held, useClone: !shared, ...(!stock && { storeHashSize: 1 }) }),
    secondary: ports && (await keyvRedis(settings)),
    ttl: freshMs,
    tags: tagged,
  })
  return {
    get: tagged
      ? (key) => cache.getOrSet(keys.text(key), () => origin.load(key), { tags: tagsOf(keys.id(key)) })
      : (key) => cache.getOrSet(keys.text(key), () => origin.load(key)),
    getMany: readMany(
      settings,
      (texts) => cache.getMany(texts),
      (entries) => cache.setMany(entries),
    ),
    set: (key, value) => cache.set(keys.text(key), value),
    invalidate: (key) => cache.delete(keys.text(key)),
    invalidateTag: (tag) => cache.tags.invalidateTag(tag),
    close: () => cache.disconnect(),
  }
}
