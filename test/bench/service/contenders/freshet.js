import { createCache } from '../../../../dist/cjs/src/index.js'
import { follow } from '../../../../dist/cjs/src/postgres/index.js'
import { redisStore } from '../../../../dist/cjs/src/redis/index.js'
import { connect } from '../../connect.js'
import { STALE_MS } from '../settings.js'
import { compose } from '../shop.js'

/** Freshet retries such an invalidation by itself. The check of answers shows whether that works. */
function unlessRetried(error) {
  if (error._tag !== 'StoreUnavailable') throw error
}

export async function open({ redisPort, queries, pool, databaseUrl, slot, follows, localEntries, freshFor }) {
  const client = (await connect([redisPort])).on('error', () => undefined)
  const cache = createCache({ store: redisStore(client), maxEntries: localEntries })
  const lifetimes = { freshFor: freshFor.pages, staleFor: STALE_MS }
  const tags = follows === 'tables' ? ['product'] : undefined
  const batched = (name, loadMany) =>
    cache.define(name, { loadMany, batchAcrossCallers: true, tags, ...lifetimes })
  const products = batched('product', queries.products)
  const categories = batched('category', queries.categories)
  const pages = cache.define('page', {
    load: (id) => compose(id, products.getMany, categories.get),
    ...lifetimes,
  })
  const hot = cache.define('bestsellers', { load: queries.bestsellers, ...lifetimes, freshFor: freshFor.hot })
  const invalidate = (row) => Promise.all([products.invalidate(row.id), categories.invalidate(row.category)])
  const tables = {
    handlers: { product: invalidate },
    tables: { product: () => cache.invalidateTag('product') },
  }[follows]
  const feed = slot && (await follow(cache, { connection: databaseUrl, slot, tables }))
  if (follows === 'tracked') feed.track(pool)
  return {
    page: pages.get,
    bestsellers: () => hot.get('all'),
    written: slot ? () => undefined : (row) => invalidate(row).catch(unlessRetried),
    close: () => cache.close().finally(() => client.disconnect()),
  }
}
