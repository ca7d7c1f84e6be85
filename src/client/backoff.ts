import { systemClock } from '../time/clock.js'

const FIRST_RETRY_MS = 250
export const LONGEST_RETRY_MS = 5000

/** How long to wait before the next request. */
export class Backoff {
  #failures = 0
  #retryAt = 0

  /** Counts a failure and returns the delay, which has jitter so that pages do not retry together. */
  fail(): number {
    return Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS) * (0.5 + Math.random() / 2)
  }

  /** Starts again from the shortest delay. A `Retry-After` still applies. */
  reset(): void {
    this.#failures = 0
  }

  setRetryAfter(delayMs: number): void {
    this.#retryAt = systemClock.now() + delayMs
  }

  /** What is left of the server's `Retry-After`. */
  retryAfterMs(): number {
    return Math.max(this.#retryAt - systemClock.now(), 0)
  }
}
