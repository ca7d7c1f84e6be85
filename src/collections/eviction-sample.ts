const SAMPLES = 128

/** Estimates how many evicted keys came back so soon that LRU would still have held them. A scan's never do. */
export class EvictionSample<K> {
  count = 0
  /** A sample of the latest evictions, oldest first. Together they stand for as many keys as are held. */
  readonly #sample = new Set<K>()
  #weight = 1
  #skipped = 0

  evicted(key: K, held: number): void {
    if (++this.#skipped < this.#weight) return
    this.#skipped = 0
    this.#weight = Math.ceil(held / SAMPLES)
    this.#sample.add(key)
    if (this.#sample.size > Math.min(held, SAMPLES))
      this.#sample.delete(this.#sample.values().next().value as K)
  }

  admitted(key: K): void {
    if (this.#sample.delete(key)) this.count += this.#weight
  }
}
