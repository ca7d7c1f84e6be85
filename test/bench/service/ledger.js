// The writes that the shop has acknowledged, by which its answers are judged.
import { GRACE_MS } from './settings.js'
import { categoryOf, productsOn } from './shop.js'

export class Ledger {
  #writes = new Map()

  note(id, at) {
    for (const name of [`product ${id}`, `category ${categoryOf(id)}`])
      this.#writes.set(name, [...(this.#writes.get(name) ?? []), at])
  }

  /** Each write adds one to the version of its product, and so to that of its category. */
  #isBehind(name, version, askedAt) {
    return !(version >= (this.#writes.get(name) ?? []).filter((at) => at <= askedAt - GRACE_MS).length)
  }

  /** Whether a page is another one, or lacks a write that was acknowledged `GRACE_MS` before it was asked for. */
  isWrong(page, { products, category }, askedAt) {
    return (
      productsOn(page).some(
        (id, n) => products[n]?.id !== id || this.#isBehind(`product ${id}`, products[n].version, askedAt),
      ) ||
      category?.id !== categoryOf(page) ||
      this.#isBehind(`category ${category.id}`, category.version, askedAt)
    )
  }
}
