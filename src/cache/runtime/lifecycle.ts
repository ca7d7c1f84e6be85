import type { Clock } from '../../time/clock.js'

/** Whether the cache is open, and how much work `close` still has to wait for. */
export class Lifecycle {
  /** While it is `draining`, running loads may finish. */
  state: 'open' | 'draining' | 'closed' = 'open'
  runningLoads = 0
  #work = 0
  readonly #onClosed = new Set<() => void>()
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

  /** Has `giveUp` called when the drain is over, or now if it is. Returns a function that cancels this. */
  onClosed(giveUp: () => void): () => void {
    if (this.state === 'closed') giveUp()
    else this.#onClosed.add(giveUp)
    return () => void this.#onClosed.delete(giveUp)
  }

  endDrain(): void {
    this.state = 'closed'
    for (const giveUp of this.#onClosed) giveUp()
    this.#onClosed.clear()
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
