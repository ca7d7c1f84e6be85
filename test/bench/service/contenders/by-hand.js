// What a peer's user writes by hand: batching of loads, and invalidation of every page that shows a product.
import DataLoader from 'dataloader'
import { compose, FRESH_MS, HOT_FRESH_MS, pagesShowing } from '../shop.js'

function batched(query) {
  const loadMany = (ids) => query(ids).then((found) => ids.map((id) => found.get(id)))
  return new DataLoader(loadMany, { cache: false })
}

/** `read(key, load, freshMs)` and `remove(keys)` are the peer's. */
export function byHand(queries, { read, remove }) {
  const [products, categories] = [batched(queries.products), batched(queries.categories)]
  const product = (id) => read(`product:${id}`, () => products.load(id), FRESH_MS)
  const category = (id) => read(`category:${id}`, () => categories.load(id), FRESH_MS)
  return {
    page: (id) =>
      read(`page:${id}`, () => compose(id, (ids) => Promise.all(ids.map(product)), category), FRESH_MS),
    bestsellers: () => read('bestsellers', queries.bestsellers, HOT_FRESH_MS),
    async written(row) {
      // The parts go first, or a page could be built again from the old ones.
      await remove([`product:${row.id}`, `category:${row.category}`])
      await remove(pagesShowing(row.id).map((id) => `page:${id}`))
    },
  }
}
