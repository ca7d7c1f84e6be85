import { withRoom } from './column.js'
import { EvictionSample } from './eviction-sample.js'

export interface Bounds {
  readonly maxEntries: number
  readonly maxBytes: number
}

/**
 * A hand that keeps pace with new entries never returns to the old ones, and they stay although nobody reads them
 * any more. So it moves on once this share of the entries have been evicted only to come back.
 */
const MOST_RETURNED = 0.5

/** One of the maps that share a sieve's bounds. Read `rows` directly, and change it through the sieve. */
export interface Segment<K> {
  readonly rows: Map<K, number>
  /** Called when an entry has left, whose row may then be given to another. */
  readonly onLeave: (key: K, row: number, evicted: boolean) => void
}

/**
 * SIEVE eviction over several maps. A hand moves from the oldest entry to the newest, sparing and clearing
 * those that were visited. A hit moves nothing, and a scan only evicts its own entries. A Map's own order is
 * the queue, and its iterator, which survives changes, is the hand.
 *
 * An entry is no object, but a row in a few arrays. It keeps that row for as long as it is held.
 */
export class Sieve<K, A> {
  entries = 0
  bytes = 0
  readonly #bounds: Bounds
  readonly #segments: Segment<K>[] = []
  readonly #items: (A | undefined)[] = []
  #sizes = new Int32Array()
  #visited = new Uint8Array()
  readonly #vacant: number[] = []
  #hand: Iterator<[K, number]> | undefined
  #handSegment = 0
  #deletedSinceSweep = 0
  readonly #sample = new EvictionSample<K>()

  constructor(bounds: Bounds) {
    this.#bounds = bounds
  }

  segment(onLeave: Segment<K>['onLeave'] = () => {}): Segment<K> {
    const segment = { rows: new Map<K, number>(), onLeave }
    this.#segments.push(segment)
    return segment
  }

  itemAt(row: number): A {
    return this.#items[row] as A
  }

  bytesAt(row: number): number {
    return this.#sizes[row] as number
  }

  visit(row: number): void {
    this.#visited[row] = 1
  }

  /** The entry's row. If it could never fit, there is none, and nothing is held under `key`. */
  put(segment: Segment<K>, key: K, item: A, bytes: number): number | undefined {
    const { maxEntries, maxBytes } = this.#bounds
    if (maxEntries === 0 || bytes > maxBytes) {
      this.delete(segment, key)
      return undefined
    }
    const held = segment.rows.get(key)
    this.bytes += bytes - (held === undefined ? 0 : this.bytesAt(held))
    if (held === undefined) this.entries++
    while (this.entries > maxEntries || this.bytes > maxBytes) this.#evict(held)

    const row = held ?? this.#occupy(segment, key)
    this.#items[row] = item
    this.#sizes[row] = bytes
    return row
  }

  delete(segment: Segment<K>, key: K): void {
    const row = segment.rows.get(key)
    if (row === undefined) return
    this.#vacate(segment, key, row, false)
    // An unused Map iterator keeps the Map's old hash tables in memory, so it is dropped after many deletions.
    if (++this.#deletedSinceSweep > this.entries) this.#hand = undefined
  }

  #occupy(segment: Segment<K>, key: K): number {
    const row = this.#vacant.pop() ?? this.#items.length
    this.#sizes = withRoom(this.#sizes, row + 1)
    this.#visited = withRoom(this.#visited, row + 1)
    this.#visited[row] = 0
    segment.rows.set(key, row)
    this.#sample.admitted(key)
    return row
  }

  #vacate(segment: Segment<K>, key: K, row: number, evicted: boolean): void {
    segment.rows.delete(key)
    this.entries--
    this.bytes -= this.bytesAt(row)
    this.#items[row] = undefined
    this.#vacant.push(row)
    segment.onLeave(key, row, evicted)
  }

  #nextSegment(): void {
    this.#hand = undefined
    this.#handSegment = (this.#handSegment + 1) % this.#segments.length
    this.#sample.count = 0
  }

  #evict(spared: number | undefined): void {
    this.#deletedSinceSweep = 0
    for (;;) {
      const segment = this.#segments[this.#handSegment] as Segment<K>
      const next = (this.#hand ??= segment.rows.entries()).next()
      if (next.done) {
        this.#nextSegment()
        continue
      }
      const row = next.value[1]
      if (this.#visited[row] === 1 || row === spared) {
        this.#visited[row] = 0
        continue
      }
      this.#sample.evicted(next.value[0], this.entries)
      if (this.#sample.count >= MOST_RETURNED * this.entries) this.#nextSegment()
      return this.#vacate(segment, next.value[0], row, true)
    }
  }
}
