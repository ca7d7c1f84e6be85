import { type Clock, systemClock } from '../time/clock.js'

/** The memory store's time. Like a script's in Redis, it stands still during a task. */
export class Time {
  now = 0
  readonly #clock: Clock
  /** Stamps are positive, and 0 means none, whatever the clock starts from. */
  readonly #originMs: number
  #lastStamp = 0

  constructor(clock: Clock) {
    this.#clock = clock
    const startMs = Math.floor(clock.now()) - 1
    // Tests that set the date can take the system's clock so far that microseconds would no longer be exact.
    this.#originMs = clock === systemClock ? startMs : Math.min(0, startMs)
    this.advance()
  }

  advance(): void {
    this.now = Math.floor(this.#clock.now()) - this.#originMs
  }

  /** Microseconds, and more than any stamp before. */
  stamp(): number {
    return (this.#lastStamp = Math.max(this.#lastStamp + 1, this.now * 1000))
  }
}
