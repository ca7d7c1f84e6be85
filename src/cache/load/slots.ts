import { PRIORITIES, type Priority } from './batches.js'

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
  /** Gives a slot to its first load of that priority, if there is room. */
  admitOne(priority: Priority): boolean
}

/** The slots that the resources of one cache share, and the order in which those get them. */
export class CacheSlots extends Slots {
  /** The cache's `maxConcurrentLoads`. */
  readonly limit: number | undefined
  readonly contenders = new Set<Contender>()
  #admitting = false

  constructor(limit: number | undefined) {
    super()
    this.limit = limit
  }

  /** Not at once, so that the other replies of a batch can join the same batch. */
  admitSoon(): void {
    if (this.#admitting || this.contenders.size === 0) return
    this.#admitting = true
    void Promise.resolve().then(() => {
      this.#admitting = false
      for (const priority of PRIORITIES)
        for (const contender of this.contenders)
          // It goes to the back, where this loop comes to it again.
          if (contender.admitOne(priority) && this.contenders.delete(contender))
            this.contenders.add(contender)
    })
  }
}
