import type { Seen } from '../../machine/model.js'
import type { Clock } from '../../time/clock.js'

/** After this long, another process has probably loaded the key, and a plain read is the cheapest way to its value. */
const REMEMBERED_MS = 5000
const MOST_REMEMBERED = 10_000

/** The keys that this process has just seen invalidated. Their next read can ask for the lease at once. */
export class InvalidatedKeys {
  readonly #clock: Clock
  readonly #keys = new Map<string, Seen & { readonly until: number }>()

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** `endedStamp` is for a whole, whose invalid entry stays in the store. */
  add(id: string, endedStamp?: number): void {
    if (this.#keys.size >= MOST_REMEMBERED) this.#keys.clear()
    this.#keys.set(id, { copy: undefined, endedStamp, until: this.#clock.now() + REMEMBERED_MS })
  }

  /** What a plain read would find, if that is known. It is told only once. */
  take(id: string): Seen | undefined {
    const seen = this.#keys.size > 0 ? this.#keys.get(id) : undefined
    return seen && this.#keys.delete(id) && this.#clock.now() < seen.until ? seen : undefined
  }
}
