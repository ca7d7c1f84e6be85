import type { Neighbours } from './adaptive-limit.js'

/** How many slots are taken under one limit. */
export class Slots {
  taken = 0
  /** Of those, the ones whose loads are waiting for nested reads. */
  paused = 0

  /** A load that other loads wait for may use the slot of one that is paused, so nested reads cannot deadlock. */
  hasRoom(limit: number, nested: boolean): boolean {
    return this.taken - (nested ? this.paused : 0) < limit
  }
}

/** A resource's limiter, while it has loads that wait for a slot. */
export interface Contender {
  /** Gives a slot to its first load of that rank, if there is room. */
  admitOne(rank: number): boolean
}

/** The slots that the resources of one cache share, and the order in which those get them. */
export class CacheSlots extends Slots implements Neighbours {
  /** The cache's `maxConcurrentLoads`. */
  readonly limit: number | undefined
  measureUntil = -Infinity
  starvedUntil = -Infinity
  readonly contenders = new Set<Contender>()
  readonly #ranks: number
  #admitting = false

  constructor(limit: number | undefined, ranks: number) {
    super()
    this.limit = limit
    this.#ranks = ranks
  }

  /** Not at once, so that the other replies of a batch can join the same batch. */
  admitSoon(): void {
    if (this.#admitting || this.contenders.size === 0) return
    this.#admitting = true
    void Promise.resolve().then(() => {
      this.#admitting = false
      for (let rank = 0; rank < this.#ranks; rank++)
        for (const contender of this.contenders)
          // It goes to the back, where this loop comes to it again.
          if (contender.admitOne(rank) && this.contenders.delete(contender)) this.contenders.add(contender)
    })
  }
}
