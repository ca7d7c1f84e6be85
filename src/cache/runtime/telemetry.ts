import { Observable, Subject } from 'rxjs'
import type { CacheEvent, Counts } from '../api/events.js'
import { snapshot } from './async-context.js'

const MOST_WARNINGS = 100
const SHORTEST_LOAD_MS = 0.1
const LOAD_TIME_STEP = 1.2
/** The keys, names and numbers that a message quotes. Warnings that differ only in these have one cause. */
const PARTICULARS = /"(?:[^"\\]|\\.)*"|(?<!\w)'.*?'(?!\w)|\d+/g

/** A browser has no `process`. */
const host: Partial<typeof globalThis> = globalThis

export const noCounts = (): Counts => ({
  localHits: 0,
  storeHits: 0,
  staleHits: 0,
  misses: 0,
  loads: 0,
  failedLoads: 0,
  leaseWaits: 0,
  refusedCommits: 0,
  writes: 0,
  evictions: 0,
  undecodable: 0,
  audited: 0,
  mismatches: 0,
})

/** The source of `events$`. Callers look at `observed` before they build an event. */
export class Telemetry {
  observed = false
  readonly #events = new Subject<CacheEvent>()
  /** The first message for each cause. */
  readonly #warnings = new Map<string, string>()
  readonly #printed = new Set<string>()
  readonly #undelivered: CacheEvent[] = []

  readonly events$ = new Observable<CacheEvent>((subscriber) => {
    for (const message of this.#warnings.values()) subscriber.next({ _tag: 'Warning', message })
    const own = snapshot()
    const subscription = this.#events.subscribe({
      next: (event) => own.runInAsyncScope(() => subscriber.next(event)),
      complete: () => own.runInAsyncScope(() => subscriber.complete()),
    })
    this.observed = this.#events.observed
    subscription.add(() => (this.observed = this.#events.observed))
    return subscription
  })

  /** Subscribers run a microtask later, so one that calls the cache never finds it in the middle of a change. */
  emit(event: CacheEvent): void {
    if (this.observed && this.#undelivered.push(event) === 1) void Promise.resolve().then(this.#deliver)
  }

  readonly #deliver = (): void => {
    for (const event of this.#undelivered.splice(0)) this.#events.next(event)
  }

  warn(message: string, cause = message.replace(PARTICULARS, '')): void {
    if (this.#warnings.has(cause) || this.#warnings.size >= MOST_WARNINGS) return
    this.#warnings.set(cause, message)
    this.emit({ _tag: 'Warning', message })
    this.warnUnobserved(message, cause)
  }

  /** Makes it a warning of the process, once for each cause, if nobody listens to `events$`. */
  warnUnobserved(message: string, cause = message.replace(PARTICULARS, '')): void {
    if (this.observed || this.#printed.has(cause) || this.#printed.size >= MOST_WARNINGS) return
    this.#printed.add(cause)
    host.process?.emitWarning?.(message, 'FreshetWarning')
  }

  complete(): void {
    this.#deliver()
    this.#events.complete()
  }
}

/** Kinds of key that have counts of their own, besides their resource's. */
interface CountedKinds {
  countsOf(key: string | number): Counts | undefined
}

function countHit(counts: Counts, tier: 'local' | 'store', stale: boolean): void {
  if (tier === 'local') counts.localHits++
  else counts.storeHits++
  if (stale) counts.staleHits++
}

/** One resource's counts, and its events about keys. */
export class Meter {
  readonly counts = noCounts()
  /** How many loads took each duration, rounded to a step of a fifth. */
  readonly loadTimes = new Map<number, number>()
  readonly #telemetry: Telemetry
  readonly #resource: string
  readonly #kinds: CountedKinds | undefined

  constructor(telemetry: Telemetry, resource: string, kinds?: CountedKinds) {
    this.#kinds = kinds
    this.#telemetry = telemetry
    this.#resource = resource
  }

  hit(key: string | number, tier: 'local' | 'store', stale: boolean): void {
    const ofKind = this.#kinds?.countsOf(key)
    countHit(this.counts, tier, stale)
    if (ofKind) countHit(ofKind, tier, stale)
    if (this.#telemetry.observed)
      this.#telemetry.emit({ _tag: 'Hit', resource: this.#resource, key: String(key), tier, stale })
  }

  count(field: keyof Counts, key: string | number): void {
    const ofKind = this.#kinds?.countsOf(key)
    this.counts[field]++
    if (ofKind) ofKind[field]++
  }

  timeLoad(durationMs: number): void {
    const step = Math.round(Math.log(Math.max(durationMs, SHORTEST_LOAD_MS)) / Math.log(LOAD_TIME_STEP))
    const roundedMs = Math.round(100 * LOAD_TIME_STEP ** step) / 100
    this.loadTimes.set(roundedMs, (this.loadTimes.get(roundedMs) ?? 0) + 1)
  }

  /** Counts an event about a key, and emits it with `details`. */
  note<T extends keyof typeof COUNTED>(tag: T, key: string | number, details?: Details<T>): void {
    this.count(COUNTED[tag], key)
    if (!this.#telemetry.observed) return
    this.#telemetry.emit({ _tag: tag, resource: this.#resource, key: String(key), ...details } as CacheEvent)
  }
}

type Details<T> = Omit<Extract<CacheEvent, { _tag: T; key: string }>, '_tag' | 'resource' | 'key'>

const COUNTED = {
  Miss: 'misses',
  Load: 'loads',
  LeaseWait: 'leaseWaits',
  CommitRefused: 'refusedCommits',
  Write: 'writes',
  Eviction: 'evictions',
  Undecodable: 'undecodable',
  Mismatch: 'mismatches',
} as const
