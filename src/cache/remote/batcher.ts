import { loadScopes } from '../runtime/async-context.js'

/** Small enough that the store works on one batch while this process handles the replies to another. */
const BATCH_SIZE = 64
/** A flood waits here and not in the socket, where renewals and commits could not overtake it. */
const MOST_IN_FLIGHT = 2048

/** Taken now, since fake timers may replace it. A browser has none. */
const { process } = globalThis as Partial<typeof globalThis>
const nextTick = process ? process.nextTick.bind(process) : queueMicrotask

/** Runs `flush` when the promises of this turn have run as far as they can. */
export const afterMicrotasks = (flush: () => void): void => void Promise.resolve().then(() => nextTick(flush))

/** Gathers the items of a tick and sends them together, in order. `send` never rejects. */
export class Batcher<A> {
  readonly #defer: (flush: () => void) => void
  readonly #send: (items: A[]) => Promise<void>
  readonly #size: number
  #gathering: A[] = []
  readonly #held: A[][] = []
  #inFlight = 0
  #scheduled = false

  constructor(defer: (flush: () => void) => void, send: (items: A[]) => Promise<void>, size = BATCH_SIZE) {
    this.#size = size
    this.#defer = defer
    this.#send = send
  }

  /** An item that is `attached` to the next one does not end its batch. */
  add(item: A, attached = false): void {
    if (this.#gathering.push(item) >= this.#size && !attached) return this.#flush()
    if (this.#scheduled) return
    this.#scheduled = true
    this.#defer(this.#onTickEnd)
  }

  readonly #onTickEnd = (): void => {
    this.#scheduled = false
    if (this.#gathering.length > 0) this.#flush()
  }

  #flush(): void {
    this.#held.push(this.#gathering)
    this.#gathering = []
    // A batch is for many loads. If it belonged to the one that began it, they would take each other's parts.
    loadScopes.without(() => this.#drain())
  }

  #drain(): void {
    while (this.#inFlight < MOST_IN_FLIGHT) {
      const items = this.#held.shift()
      if (!items) return
      this.#inFlight += items.length
      void this.#send(items).then(() => {
        this.#inFlight -= items.length
        this.#drain()
      })
    }
  }
}
