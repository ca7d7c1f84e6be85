/** What a sieve needs to know of an entry. Whoever reads one sets `visited`. */
export interface Sieved {
  readonly bytes: number
  visited: boolean
}

export interface Bounds {
  readonly maxEntries: number
  readonly maxBytes: number
}

/** One of the maps that share a sieve's bounds. Read `entries` directly, and change it through the sieve. */
export interface Shelf<A> {
  readonly entries: Map<string, A>
  readonly onEvict: (id: string, entry: A) => void
}

/**
 * SIEVE eviction over several maps. A hand moves from the oldest entry to the newest, sparing and clearing
 * those that were visited. A hit moves nothing, and a scan only evicts its own entries. A Map's own order is
 * the queue, and its iterator, which survives changes, is the hand.
 */
export class Sieve<A extends Sieved> {
  entries = 0
  bytes = 0
  readonly #bounds: Bounds
  readonly #shelves: Shelf<A>[] = []
  #hand: Iterator<[string, A]> | undefined
  #handShelf = 0
  #deletedSinceSweep = 0

  constructor(bounds: Bounds) {
    this.#bounds = bounds
  }

  shelf(onEvict: Shelf<A>['onEvict'] = () => {}): Shelf<A> {
    const shelf = { entries: new Map<string, A>(), onEvict }
    this.#shelves.push(shelf)
    return shelf
  }

  /** Returns false, and holds nothing under `id`, if the entry could never fit. */
  put(shelf: Shelf<A>, id: string, entry: A): boolean {
    const { maxEntries, maxBytes } = this.#bounds
    if (maxEntries === 0 || entry.bytes > maxBytes) {
      this.delete(shelf, id)
      return false
    }
    const old = shelf.entries.get(id)
    const growth = entry.bytes - (old?.bytes ?? 0)
    if (this.entries + (old ? 0 : 1) > maxEntries || this.bytes + growth > maxBytes) {
      if (old) this.delete(shelf, id)
      while (this.entries >= maxEntries || this.bytes + entry.bytes > maxBytes) this.#evict()
      this.#add(shelf, id, entry, 1, entry.bytes)
    } else this.#add(shelf, id, entry, old ? 0 : 1, growth)
    return true
  }

  delete(shelf: Shelf<A>, id: string): void {
    const entry = shelf.entries.get(id)
    if (!entry) return
    this.#remove(shelf, id, entry)
    // An iterator that stands still keeps every table that its Map has outgrown, so an idle hand is let go.
    if (++this.#deletedSinceSweep > this.entries) this.#hand = undefined
  }

  #add(shelf: Shelf<A>, id: string, entry: A, entries: number, bytes: number): void {
    shelf.entries.set(id, entry)
    this.entries += entries
    this.bytes += bytes
  }

  #remove(shelf: Shelf<A>, id: string, entry: A): void {
    shelf.entries.delete(id)
    this.entries--
    this.bytes -= entry.bytes
  }

  #evict(): void {
    this.#deletedSinceSweep = 0
    for (;;) {
      const shelf = this.#shelves[this.#handShelf] as Shelf<A>
      const next = (this.#hand ??= shelf.entries.entries()).next()
      if (next.done) {
        this.#hand = undefined
        this.#handShelf = (this.#handShelf + 1) % this.#shelves.length
        continue
      }
      const [id, entry] = next.value
      if (!entry.visited) {
        this.#remove(shelf, id, entry)
        return shelf.onEvict(id, entry)
      }
      entry.visited = false
    }
  }
}
