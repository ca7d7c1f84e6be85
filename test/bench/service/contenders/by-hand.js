// What a peer's user writes by hand: batching of loads, jitter, and invalidation of every page that shows a product.
import DataLoader from 'dataloader'
import { compose, pagesShowing } from '../shop.js'

function batched(query) {
  const loadMany = (ids) => query(ids).then((found) => ids.map((id) => found.get(id)))
  return new DataLoader(loadMany, { cache: false })
}

/** `read(key, load, freshMs)`, `remove(keys)` and `close()` are the peer's. `freshMs` is a function. */
export function byHand({ queries, freshFor, peers }, { read, remove, close }) {
  const [pageMs, hotMs] = [freshFor.pages, freshFor.hot].map((lifetime) => () => {
    const ms = typeof lifetime === 'function' ? lifetime() : lifetime
    return Math.ceil(ms * (1 - peers.jitter * Math.random()))
  })
  const [products, categories] = [batched(queries.products), batched(queries.categories)]
  const product = (id) => read(`product:${id}`, () => products.load(id), pageMs)
  const category = (id) => read(`category:${id}`, () => categories.load(id), pageMs)
  return {
    page: (id) =>
      read(`page:${id}`, () => compose(id, (ids) => Promise.all(ids.map(product)), category), pageMs),
    bestsellers: () => read('bestsellers', queries.bestsellers, hotMs),
    close,
    async written(row) {
      // The parts go first, or a page could be built again from the old ones.
      await remove([`product:${row.id}`, `category:${row.category}`])
      await remove(pagesShowing(row.id).map((id) => `page:${id}`))
    },
  }
}
