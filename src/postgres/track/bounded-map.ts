import { Sieve } from '../../collections/sieve.js'

const BOUNDS = { maxEntries: 10_000, maxBytes: 4 * 2 ** 20 }

/** What is known about texts of SQL, of which an application can make any number. Each counts by its length. */
export class BoundedMap<A> {
  readonly #sieve = new Sieve<string, A>(BOUNDS)
  readonly #segment = this.#sieve.segment()

  get(key: string): A | undefined {
    const row = this.#segment.rows.get(key)
    if (row === undefined) return undefined
    this.#sieve.visit(row)
    return this.#sieve.itemAt(row)
  }

  set(key: string, item: A): A {
    this.#sieve.put(this.#segment, key, item, key.length)
    return item
  }
}
