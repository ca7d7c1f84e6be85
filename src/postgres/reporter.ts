// What a feed tells its application: events, counts and lag.
import { type Observable, Subject } from 'rxjs'
import type { Server } from './database.js'
import type { FeedEvent, FeedStats } from './events.js'

const MOST_SAMPLES = 1000

export class Reporter {
  changes = 0
  readonly #slot: string
  readonly #events = new Subject<FeedEvent>()
  readonly #warned = new Set<string>()
  readonly #invalidatedAll = {
    newSlot: 0,
    skipped: 0,
    setup: 0,
    schema: 0,
    truncate: 0,
    column: 0,
    handler: 0,
  }
  readonly #errors = {
    SetupNeeded: 0,
    DatabaseUnavailable: 0,
    StoreUnavailable: 0,
    HandlerFailed: 0,
    ColumnMissing: 0,
    Closed: 0,
  }
  /** Where the WAL ended at each look, for the ends that are not yet confirmed. */
  #samples: { readonly walEnd: bigint; readonly atMs: number }[] = []
  #blindSinceMs: number | undefined
  #lagBytes = 0
  #consuming = false
  #open!: () => void
  readonly #opened = new Promise<void>((resolve) => (this.#open = resolve))

  constructor(slot: string) {
    this.#slot = slot
  }

  get events$(): Observable<FeedEvent> {
    return this.#events.asObservable()
  }

  /** Events wait until the caller of `follow` has had its turn to subscribe. */
  open(): void {
    setImmediate(this.#open)
  }

  emit(event: FeedEvent): void {
    if (event._tag === 'Consuming') this.#consuming = event.consuming
    if (event._tag === 'InvalidatedAll') this.#invalidatedAll[event.reason]++
    if (event._tag === 'Error') this.#errors[event.error._tag]++
    void this.#opened.then(() => {
      if (this.#events.observed) this.#events.next(event)
      else if (event._tag === 'Error') this.#warn(event.error.message, event.error.cause)
      else if (event._tag === 'Warning') this.#warn(event.message)
    })
  }

  /** Takes the result of a look at the server, which is `undefined` if that failed. */
  measure(server: Server | undefined): void {
    const atMs = performance.now()
    if (server?.walEnd && server.slot?.confirmed) {
      const [walEnd, confirmed] = [BigInt(server.walEnd), BigInt(server.slot.confirmed)]
      const thinned = this.#samples.length >= MOST_SAMPLES
      this.#samples = [...this.#samples, { walEnd, atMs }].filter(
        (sample, index) => sample.walEnd > confirmed && sample.walEnd <= walEnd && !(thinned && index % 2),
      )
      this.#lagBytes = Math.max(0, Number(walEnd - confirmed))
      this.#blindSinceMs = undefined
    } else this.#blindSinceMs ??= atMs
    this.emit({ _tag: 'Lag', lagBytes: this.#lagBytes, lagMs: this.#lagMs })
  }

  stats(): FeedStats {
    return {
      slot: this.#slot,
      consuming: this.#consuming,
      lagBytes: this.#lagBytes,
      lagMs: this.#lagMs,
      changes: this.changes,
      errors: { ...this.#errors },
      invalidatedAll: { ...this.#invalidatedAll },
    }
  }

  complete(): Promise<void> {
    return this.#opened.then(() => this.#events.complete())
  }

  get #lagMs(): number {
    const sinceMs = this.#samples[0]?.atMs ?? this.#blindSinceMs
    return sinceMs === undefined ? 0 : Math.round(performance.now() - sinceMs)
  }

  /** A fault must not pass unseen because nobody subscribed. */
  #warn(message: string, cause?: unknown): void {
    if (this.#warned.has(message)) return
    this.#warned.add(message)
    process.emitWarning(message, {
      type: 'FreshetWarning',
      ...(cause instanceof Error && { detail: cause.stack }),
    })
  }
}
