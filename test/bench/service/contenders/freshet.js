import { createCache } from '../../../../dist/cjs/src/index.js'
import { follow } from '../../../../dist/cjs/src/postgres/index.js'
import { redisStore } from '../../../../dist/cjs/src/redis/index.js'
import { connect } from '../../connect.js'
import { compose, FRESH_MS, HOT_FRESH_MS, LOCAL_ENTRIES, STALE_MS } from '../shop.js'

export async function open({ redisPort, queries, databaseUrl, slot }) {
  const cache = createCache({ store: redisStore(await connect([redisPort])), maxEntries: LOCAL_ENTRIES })
  const lifetimes = { freshFor: FRESH_MS, staleFor: STALE_MS }
  const batched = (name, loadMany) => cache.define(name, { loadMany, batchAcrossCallers: true, ...lifetimes })
  const products = batched('product', queries.products)
  const categories = batched('category', queries.categories)
  const pages = cache.define('page', {
    load: (id) => compose(id, products.getMany, categories.get),
    ...lifetimes,
  })
  const hot = cache.define('bestsellers', { load: queries.bestsellers, ...lifetimes, freshFor: HOT_FRESH_MS })
  const invalidate = (row) => Promise.all([products.invalidate(row.id), categories.invalidate(row.category)])
  if (slot) await follow(cache, { connection: databaseUrl, slot, tables: { product: invalidate } })
  return { page: pages.get, bestsellers: () => hot.get('all'), written: slot ? () => undefined : invalidate }
}
