// The catalogue on SQLite. A write invalidates its product, and the values built from that follow.
import { type Cache, CacheError } from 'freshet-cache'
import * as t from 'io-ts'
import { type Catalog, loadedNow, type Server } from './catalog.js'
import { openDatabase } from './sqlite-database.js'

export function onSqlite(cache: Cache, file: string, { name, log }: Server): Catalog {
  const db = openDatabase(file)

  const categories = cache.define('categories', {
    key: t.literal('all'),
    load: (_key: 'all') => db.categories().map((category) => ({ name: category, ids: db.idsIn(category) })),
    freshFor: '10m',
  })

  const products = cache.define('product', {
    key: t.number,
    async loadMany(ids: number[], { signal }) {
      log(`querying products ${ids.join(', ')}`)
      const rows = await db.products(ids, signal)
      return new Map(rows.map((row) => [row.id, { ...row, loaded: loadedNow(name) }]))
    },
    // The loader is the same for every caller, so keys that expire together may share a query.
    batchAcrossCallers: true,
    freshFor: '40s',
    jitter: 0.5,
    staleFor: '2m',
    tags: (product) => [`category:${product.category}`],
  })

  // Nothing invalidates this resource. Its loader reads products, so it follows every write to one of them.
  const priceRanges = cache.define('priceRange', {
    key: t.string,
    async load(category: string) {
      const found = await products.getMany(db.idsIn(category))
      const prices = found.flatMap((product) => product?.cents ?? [])
      return prices.length > 0 ? { lowest: Math.min(...prices), highest: Math.max(...prices) } : undefined
    },
    freshFor: '10m',
  })

  /** If Redis does not take an invalidation, Freshet sends it again later. So it is delayed, and has not failed. */
  async function isDelayed(invalidation: Promise<void>): Promise<boolean> {
    try {
      await invalidation
      return false
    } catch (error) {
      const replayed =
        error instanceof CacheError && ['StoreUnavailable', 'StoreRefused'].includes(error._tag)
      if (!replayed) throw error
      log(error.message)
      return true
    }
  }

  return {
    categories,
    products,
    priceRanges,
    async setPrice(id, change) {
      const price = db.setPrice(id, change)
      // Write to the database first. If a load has read the old price, the invalidation stops it from being stored.
      return price && { price, delayed: await isDelayed(products.invalidate(id)) }
    },
    invalidateCategory: async (category) => ({
      delayed: await isDelayed(cache.invalidateTag(`category:${category}`)),
    }),
    close: () => cache.close().finally(db.close),
  }
}
