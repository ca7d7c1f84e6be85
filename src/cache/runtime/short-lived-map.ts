/** When the map becomes empty, its arrays are freed if they have grown longer than this. */
const KEPT_PLACES = 1024

/**
 * A map for objects that soon leave it. A Map that sees many deletions keeps moving to a new table, and V8 holds the
 * values of the tables that it left until a full collection. That makes fills a fifth slower, so this Map holds numbers.
 */
export class ShortLivedMap<A extends object> {
  readonly #places = new Map<string, number>()
  readonly #items: (A | undefined)[] = []
  readonly #vacant: number[] = []

  get size(): number {
    return this.#places.size
  }

  has(id: string): boolean {
    return this.#places.has(id)
  }

  get(id: string): A | undefined {
    const place = this.#places.get(id)
    return place === undefined ? undefined : this.#items[place]
  }

  /** `id` must be new. */
  add(id: string, item: A): void {
    const place = this.#vacant.pop() ?? this.#items.length
    this.#items[place] = item
    this.#places.set(id, place)
  }

  delete(id: string): boolean {
    const place = this.#places.get(id)
    if (place === undefined) return false
    this.#places.delete(id)
    this.#items[place] = undefined
    this.#vacant.push(place)
    if (this.size === 0 && this.#items.length > KEPT_PLACES) this.clear()
    return true
  }

  clear(): void {
    this.#places.clear()
    this.#items.length = this.#vacant.length = 0
  }

  /** Oldest first. */
  values(): A[] {
    return Array.from(this.#places.values(), (place) => this.#items[place] as A)
  }
}
