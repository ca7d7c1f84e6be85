import { isPlainHit } from '../machine/copy.js'
import type { Copy } from '../machine/model.js'
import type { Shelf } from '../store/sieve.js'
import { type Handle, handleOf } from './handle.js'
import type { Keyspace } from './keyspace.js'
import { TagIndex } from './tags.js'
import type { Tier } from './tier.js'

/** Stands for no value, since `undefined` is one. */
export const NO_HIT = Symbol('no hit')

/**
 * One resource's part of the local tier, and the tags of its copies. A cell keeps a copy of its own, so eviction
 * takes nothing from an active key, and that copy's tags stay in the index until the cell rests.
 */
export class Copies {
  readonly #keyspace: Keyspace
  readonly #tier: Tier
  readonly #shelf: Shelf<Handle>
  readonly #tagIndex = new TagIndex()

  constructor(keyspace: Keyspace) {
    this.#keyspace = keyspace
    this.#tier = keyspace.hub.tier
    this.#shelf = this.#tier.shelf((handle, { tags }) => {
      keyspace.meter.note('Eviction', handle)
      if (tags) this.#unindexIfAtRest(String(handle), tags)
    })
  }

  /** The local hit: a look-up, a reading of the clock, and no machine. It gives a shared value, or `NO_HIT`. */
  hit(handle: Handle): unknown {
    const place = this.#shelf.places.get(handle)
    if (place === undefined) return NO_HIT
    const { policy, hub, meter } = this.#keyspace
    const now = hub.clock.now()
    const copy = this.#tier.glimpse(place)
    if (!isPlainHit(copy, policy, hub.link, now)) return NO_HIT
    this.#tier.countRead(place)
    meter.hit(handle, 'local', false)
    return copy.value
  }

  /** Counts a local hit that the machine has decided on. */
  served(id: string, stale: boolean): void {
    const place = this.#shelf.places.get(handleOf(id))
    if (place !== undefined) this.#tier.countRead(place)
    this.#keyspace.meter.hit(id, 'local', stale)
  }

  has(id: string): boolean {
    return this.#shelf.places.has(handleOf(id))
  }

  get(id: string): Copy | undefined {
    const place = this.#shelf.places.get(handleOf(id))
    return place === undefined ? undefined : this.#tier.copyAt(place)
  }

  taggedWith(tag: string): string[] {
    return this.#tagIndex.idsOf(tag)
  }

  forEachCount(visit: (reads: number, handle: Handle) => void): void {
    this.#shelf.places.forEach((place, handle) => visit(this.#tier.readsAt(place), handle))
  }

  replace(id: string, before: Copy | undefined, after: Copy | undefined): void {
    if (before?.terms.tags !== after?.terms.tags) {
      this.#tagIndex.remove(id, before?.terms.tags)
      this.#tagIndex.add(id, after?.terms.tags)
    }
    if (after && !this.#keyspace.hub.closing) this.#tier.put(this.#shelf, handleOf(id), after)
    else this.#tier.delete(this.#shelf, handleOf(id))
  }

  /** Takes a copy for a key that has neither a cell nor a copy. */
  add(id: string, copy: Copy): void {
    this.replace(id, undefined, copy)
    this.unindexIfLost(id, copy)
  }

  /** For a copy that no cell holds any more, and that the tier may have evicted. */
  unindexIfLost(id: string, copy: Copy | undefined): void {
    if (copy?.terms.tags && !this.has(id)) this.#tagIndex.remove(id, copy.terms.tags)
  }

  dropAll(): void {
    for (const [handle, place] of this.#shelf.places) {
      const { tags } = this.#tier.glimpse(place).terms
      if (tags) this.#unindexIfAtRest(String(handle), tags)
      this.#tier.delete(this.#shelf, handle)
    }
  }

  #unindexIfAtRest(id: string, tags: readonly string[]): void {
    if (!this.#keyspace.cells.has(id)) this.#tagIndex.remove(id, tags)
  }
}
