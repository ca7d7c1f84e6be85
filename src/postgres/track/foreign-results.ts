// Prisma and DataLoader run the queries of one tick in the async context of the first caller. If that is another load,
// the core passes its parts on. If it is no load, nothing was tracked, and this finds the loads that get such a result.
import { promiseHooks } from 'node:v8'
import type { Core } from '../../cache/core.js'
import { isTrackedClient } from './attach.js'

/** A result may reach its promise through a few `process.nextTick`s. */
const TICKS = 4

interface Running {
  readonly number: number
  /** Its promises that were settled outside any load, right after an untracked query had its result. */
  readonly suspects: Set<Promise<unknown>>
}

export class ForeignResults {
  readonly #core: Core
  readonly #running = new Map<object, Running>()
  #begun = 0

  constructor(core: Core) {
    this.#core = core
  }

  /** Runs a load, and gives whether it may have got the result of an untracked query. */
  async during(scope: object, load: () => Promise<unknown>): Promise<boolean> {
    const suspects = new Set<Promise<unknown>>()
    this.#running.set(scope, { number: ++this.#begun, suspects })
    await load().finally(() => this.#running.delete(scope))
    return suspects.size > 0
  }

  /** An untracked query is being sent. Only a load that is running already can have asked for it. */
  onUntracked(): (() => void) | undefined {
    const begun = this.#begun
    return this.#running.size === 0 ? undefined : () => this.#watch(begun)
  }

  #watch(begun: number): void {
    const [oldest] = this.#running.values()
    if (!oldest || oldest.number > begun) return
    const { currentLoad, makerOf } = this.#core
    const stop = promiseHooks.onSettled((promise) => {
      const maker = makerOf(promise)
      const running = maker && this.#running.get(maker)
      if (!running || running.number > begun || currentLoad()) return
      running.suspects.add(promise)
      // A pool that hands on the connection itself, as Sequelize's does, hands on no rows.
      const excuse = (value: unknown): boolean => isTrackedClient(value) && running.suspects.delete(promise)
      promise.then(excuse, () => undefined)
    }) as () => void
    const wait = (ticks: number): void =>
      ticks === 0 ? stop() : queueMicrotask(() => process.nextTick(wait, ticks - 1))
    wait(TICKS)
  }
}
