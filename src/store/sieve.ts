import { withRoom } from './column.js'
import { Regrets } from './regrets.js'

export interface Bounds {
  readonly maxEntries: number
  readonly maxBytes: number
}

/**
 * A hand that keeps pace with new entries never returns to the old ones, and they stay although nobody reads them
 * any more. So it moves on once this share of the entries have been evicted only to come back.
 */
const MOST_REGRETTED = 0.5

/** One of the maps that share a sieve's bounds. Read `places` directly, and change it through the sieve. */
export interface Shelf<K> {
  readonly places: Map<K, number>
  /** Called when an entry has left, whose place may then be given to another. */
  readonly onLeave: (key: K, place: number, evicted: boolean) => void
}

/**
 * SIEVE eviction over several maps. A hand moves from the oldest entry to the newest, sparing and clearing
 * those that were visited. A hit moves nothing, and a scan only evicts its own entries. A Map's own order is
 * the queue, and its iterator, which survives changes, is the hand.
 *
 * An entry is no object, but a place in a few arrays. It keeps that place for as long as it is held.
 */
export class Sieve<K, A> {
  entries = 0
  bytes = 0
  readonly #bounds: Bounds
  readonly #shelves: Shelf<K>[] = []
  readonly #items: (A | undefined)[] = []
  #sizes = new Int32Array()
  #visited = new Uint8Array()
  readonly #vacant: number[] = []
  #hand: Iterator<[K, number]> | undefined
  #handShelf = 0
  #deletedSinceSweep = 0
  readonly #regrets = new Regrets<K>()

  constructor(bounds: Bounds) {
    this.#bounds = bounds
  }

  shelf(onLeave: Shelf<K>['onLeave'] = () => {}): Shelf<K> {
    const shelf = { places: new Map<K, number>(), onLeave }
    this.#shelves.push(shelf)
    return shelf
  }

  itemAt(place: number): A {
    return this.#items[place] as A
  }

  bytesAt(place: number): number {
    return this.#sizes[place] as number
  }

  visit(place: number): void {
    this.#visited[place] = 1
  }

  /** The entry's place. If it could never fit, there is none, and nothing is held under `key`. */
  put(shelf: Shelf<K>, key: K, item: A, bytes: number): number | undefined {
    const { maxEntries, maxBytes } = this.#bounds
    if (maxEntries === 0 || bytes > maxBytes) {
      this.delete(shelf, key)
      return undefined
    }
    const held = shelf.places.get(key)
    this.bytes += bytes - (held === undefined ? 0 : this.bytesAt(held))
    if (held === undefined) this.entries++
    while (this.entries > maxEntries || this.bytes > maxBytes) this.#evict(held)

    const place = held ?? this.#occupy(shelf, key)
    this.#items[place] = item
    this.#sizes[place] = bytes
    return place
  }

  delete(shelf: Shelf<K>, key: K): void {
    const place = shelf.places.get(key)
    if (place === undefined) return
    this.#vacate(shelf, key, place, false)
    // An iterator that stands still keeps every table that its Map has outgrown, so an idle hand is let go.
    if (++this.#deletedSinceSweep > this.entries) this.#hand = undefined
  }

  #occupy(shelf: Shelf<K>, key: K): number {
    const place = this.#vacant.pop() ?? this.#items.length
    this.#sizes = withRoom(this.#sizes, place + 1)
    this.#visited = withRoom(this.#visited, place + 1)
    this.#visited[place] = 0
    shelf.places.set(key, place)
    this.#regrets.admitted(key)
    return place
  }

  #vacate(shelf: Shelf<K>, key: K, place: number, evicted: boolean): void {
    shelf.places.delete(key)
    this.entries--
    this.bytes -= this.bytesAt(place)
    this.#items[place] = undefined
    this.#vacant.push(place)
    shelf.onLeave(key, place, evicted)
  }

  #nextShelf(): void {
    this.#hand = undefined
    this.#handShelf = (this.#handShelf + 1) % this.#shelves.length
    this.#regrets.count = 0
  }

  #evict(spared: number | undefined): void {
    this.#deletedSinceSweep = 0
    for (;;) {
      const shelf = this.#shelves[this.#handShelf] as Shelf<K>
      const next = (this.#hand ??= shelf.places.entries()).next()
      if (next.done) {
        this.#nextShelf()
        continue
      }
      const place = next.value[1]
      if (this.#visited[place] === 1 || place === spared) {
        this.#visited[place] = 0
        continue
      }
      this.#regrets.evicted(next.value[0], this.entries)
      if (this.#regrets.count >= MOST_REGRETTED * this.entries) this.#nextShelf()
      return this.#vacate(shelf, next.value[0], place, true)
    }
  }
}
