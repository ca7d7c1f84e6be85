import type { Hash } from './format-1.js'

const FIRST_KEYS = 8
const MOST_KEYS = 500
/** Redis holds replies in its memory until they are read, so large records are asked for a few at a time. */
const MOST_CHARS = 4 * 1024 * 1024

/** Sizes each batch by the records of the one before. */
export class Batches {
  #keys = FIRST_KEYS
  #chars = 0;

  *of<A>(items: readonly A[]): Generator<A[]> {
    for (let at = 0; at < items.length;) {
      const batch = items.slice(at, at + this.#keys)
      at += batch.length
      this.#chars = 0
      yield batch
      const fitting = Math.ceil((MOST_CHARS * batch.length) / (this.#chars + 1))
      this.#keys = Math.min(fitting, 2 * this.#keys, MOST_KEYS)
    }
  }

  /** Notes a record of the current batch. */
  weigh(hash: Hash): void {
    for (const text of Object.values(hash)) this.#chars += text.length
  }
}
