import { createCache, memoryStore } from '../../../dist/cjs/src/index.js'
import { redisStore } from '../../../dist/cjs/src/redis/index.js'
import { connect } from '../connect.js'
import { Money, productCodec, tagsOf } from '../rows.js'
import { PART_READERS } from './parts.js'

export async function open(settings) {
  const { ports, prefix, held, stored, origin, door, data, frozen, codec, tagged, freshMs, staleMs } =
    settings
  const { wayIn, keys } = settings
  const client = ports && (await connect(ports))
  const cache = createCache({
    prefix,
    maxEntries: held,
    // Only the cell with a million entries comes near the default.
    ...(held > 100_000 && { maxBytes: 2 ** 30 }),
    ...(data === 'classes' && { types: { Money } }),
    store: client ? redisStore(client) : memoryStore({ maxEntries: stored }),
  })
  const loadMany = async (keys) => new Map((await origin.loadMany(keys)).map((row, i) => [keys[i], row]))
  const readParts = settings.parts > 0 && PART_READERS[settings.partKind](cache, settings)
  const load = readParts ? (key) => readParts(key).then(() => origin.load(key)) : origin.load
  const resource = cache.define('product', {
    ...(door === 'getMany' ? { loadMany } : { load }),
    ...(door === 'sse' && { key: (await import('io-ts')).number }),
    ...(codec && { value: await productCodec() }),
    ...(tagged && { tags: (row) => tagsOf(row.id) }),
    ...(!frozen && { frozen }),
    freshFor: freshMs,
    staleFor: staleMs,
  })
  const options = { freshFor: freshMs }
  // It has no counts before its first use.
  if (wayIn === 'getOrSet') await cache.invalidate('unused')
  const { get, name } = {
    define: () => ({ get: resource.get, name: 'product' }),
    getOrSet: () => ({
      get: (key) => cache.getOrSet(keys.text(key), () => load(key), options),
      name: 'getOrSet',
    }),
    memoize: () => ({ get: cache.memoize('memoized', (key) => load(key), options), name: 'memoized' }),
  }[wayIn]()
  return {
    resource,
    get,
    getMany: resource.getMany,
    set: resource.set,
    invalidate: resource.invalidate,
    invalidateTag: (tag) => cache.invalidateTag(tag),
    counts: () => cache.stats().resources[name],
    async close() {
      await cache.close()
      client?.disconnect()
    },
  }
}
