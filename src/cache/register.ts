/** The room that a flood has needed beyond this is given back when it has passed. */
const KEPT_PLACES = 1024

/**
 * A map for short-lived objects. A Map that sees many deletions keeps moving to a new table, and each table it leaves
 * holds its values until a full collection, so that all of them, and the cached values they lead to, would be promoted.
 */
export class Register<A extends object> {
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

  delete(id: string): void {
    const place = this.#places.get(id)
    if (place === undefined) return
    this.#places.delete(id)
    this.#items[place] = undefined
    this.#vacant.push(place)
    if (this.size === 0 && this.#items.length > KEPT_PLACES) this.#items.length = this.#vacant.length = 0
  }

  /** Oldest first. As with a Map, it may be changed meanwhile. */
  *values(): Generator<A> {
    for (const place of this.#places.values()) yield this.#items[place] as A
  }
}
