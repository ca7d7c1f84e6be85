import type { Clock } from '../../time/clock.js'
import { type Timer, TimerQueue } from '../../time/timer-queue.js'

export interface TimerTarget {
  onTimer(): void
}

export type PendingTimer = Timer<TimerTarget>

/** Any number of timers on one timer of the clock, which is slow to set and to cancel. */
export class Timers {
  readonly #clock: Clock
  readonly #lingers: boolean
  readonly #queue = new TimerQueue<TimerTarget>()
  #armedAt = Infinity
  #cancel: (() => void) | undefined

  /** If it `lingers`, the clock's timer is kept for the next user, and so does not keep the process alive. */
  constructor(clock: Clock, lingers: boolean) {
    this.#clock = clock
    this.#lingers = lingers
  }

  /** `at` is a reading of the clock. Nothing is set for `Infinity`. */
  set(at: number, target: TimerTarget): PendingTimer | undefined {
    if (at === Infinity) return undefined
    if (at < this.#armedAt) this.#arm(at)
    return this.#queue.add(at, target)
  }

  /** A timer that has fired, or been cleared, may be cleared again. */
  clear(timer: PendingTimer | undefined): void {
    if (!timer) return
    this.#queue.remove(timer)
    if (this.#queue.size === 0 && !this.#lingers) this.stop()
  }

  stop(): void {
    this.#cancel?.()
    this.#cancel = undefined
    this.#armedAt = Infinity
  }

  #arm(at: number): void {
    this.#cancel?.()
    this.#armedAt = at
    this.#cancel = this.#clock.timer(
      this.#fire,
      Math.max(0, Math.ceil(at - this.#clock.now())),
      this.#lingers,
    )
  }

  /** A timer that is set in here waits for the next turn of the event loop, even if it is due. */
  readonly #fire = (): void => {
    const until = Math.max(this.#armedAt, this.#clock.now())
    const queue = this.#queue
    const { added } = queue
    this.stop()
    for (let timer = queue.first; timer && timer.at <= until && timer.order < added; timer = queue.first) {
      queue.remove(timer)
      timer.item.onTimer()
    }
    if (queue.first && queue.first.at < this.#armedAt) this.#arm(queue.first.at)
  }
}
