import type { Clock } from '../../store/clock.js'

/** Whether the cache is open, and how much work `close` still has to wait for. */
export class Lifecycle {
  /** While it is `draining`, running loads may finish. */
  state: 'open' | 'draining' | 'closed' = 'open'
  runningLoads = 0
  #work = 0
  #onIdle: (() => void) | undefined

  /** A load that `close` lets finish may need other resources. */
  get admitsReads(): boolean {
    return this.state === 'open' || (this.state === 'draining' && this.runningLoads > 0)
  }

  beginWork(): void {
    this.#work++
  }

  endWork(): void {
    if (--this.#work === 0) this.#onIdle?.()
  }

  /** Resolves when there is no work, or after `atMostMs`. */
  async idle(clock: Clock, atMostMs: number): Promise<void> {
    if (this.#work === 0 || atMostMs === 0) return
    let cancel: (() => void) | undefined
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve
      if (atMostMs < Infinity) cancel = clock.timer(resolve, atMostMs)
    })
    cancel?.()
  }
}
