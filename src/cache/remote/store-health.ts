// Whether the store is of any use: it answers, and does not keep refusing.
import { CacheError } from '../../machine/errors.js'
import type { Refusal, Reply } from '../../store/port.js'
import type { Runtime } from '../runtime/runtime.js'

const UNHEALTHY_AFTER_REFUSALS = 3
/** Refusals are forgotten once the store has accepted for this long. One acceptance says little: it may refuse only some keys. */
const ACCEPTING_MS = 1000
/** A store that is asked nothing more counts as healthy again after this long. */
const QUIET_MS = 30_000

/** Kinds of task are counted apart, since a store may take every value and still refuse every invalidation. */
export type TaskKind = 'storing' | 'invalidating' | 'checking' | 'heartbeat'

interface Refusals {
  count: number
  /** Whether the store has accepted a task since the last refusal. */
  accepting: boolean
  error?: CacheError | undefined
  cancel?: (() => void) | undefined
}

function refusalIn(result: unknown): Refusal | undefined {
  const error =
    (result as Reply | undefined)?._tag === 'Denied' ? (result as { error: Refusal }).error : result
  const refused = error instanceof CacheError && error._tag === 'StoreRefused'
  return refused && !(error as Refusal).keyOnly ? error : undefined
}

/** A hit, or a lease that is held elsewhere, does not show that the store would take anything. */
const isAccepted = (result: unknown): boolean =>
  ((result as Reply | undefined)?._tag ?? 'Granted') === 'Granted'

export class StoreHealth {
  healthy = true
  /** When the store last stopped answering. */
  downAt = -Infinity
  readonly #runtime: Runtime
  readonly #refusals = new Map<TaskKind, Refusals>()
  #outage: CacheError | undefined

  constructor(runtime: Runtime) {
    this.#runtime = runtime
  }

  get reachable(): boolean {
    return this.#outage === undefined
  }

  /** The store has stopped answering. Without an error, it answers again. */
  noteOutage(error: CacheError | undefined): void {
    if (error && this.reachable) this.downAt = this.#runtime.clock.now()
    this.#outage = error
    this.#report()
  }

  /** Takes note of what a task gave: an error, a result, or a list of both. Even a full store takes one that `isExempt`. */
  noteResult(kind: TaskKind, outcome: unknown, isExempt = false): void {
    const results = Array.isArray(outcome) ? outcome : [outcome]
    const error = refusalIn(results.find(refusalIn))
    let refusals = this.#refusals.get(kind)
    if (error) {
      if (!refusals) this.#refusals.set(kind, (refusals = { count: 0, accepting: false }))
      if (++refusals.count >= UNHEALTHY_AFTER_REFUSALS) refusals.error = error
      refusals.accepting = false
      this.#forgetAfter(refusals, QUIET_MS)
      this.#runtime.telemetry.warn(error.message)
      this.#report()
    } else if (refusals?.accepting === false && !isExempt && results.some(isAccepted)) {
      refusals.accepting = true
      this.#forgetAfter(refusals, ACCEPTING_MS)
    }
  }

  stop(): void {
    for (const { cancel } of this.#refusals.values()) cancel?.()
  }

  #forgetAfter(refusals: Refusals, delayMs: number): void {
    const { clock, lifecycle } = this.#runtime
    if (lifecycle.state === 'closed') return
    const forget = (): void => {
      if (refusals.accepting) refusals.count = 0
      refusals.error = undefined
      this.#report()
    }
    refusals.cancel?.()
    refusals.cancel = clock.timer(forget, delayMs, true)
  }

  #report(): void {
    const error = this.#outage ?? [...this.#refusals.values()].find((each) => each.error)?.error
    if (this.healthy === (error === undefined)) return
    this.healthy = error === undefined
    const { telemetry } = this.#runtime
    telemetry.emit({ _tag: 'StoreHealth', healthy: this.healthy, error })
    if (this.#outage) telemetry.warnUnobserved(this.#outage.message)
  }
}
