// Keeps copies confirmed. One heartbeat confirms all of them, and when it cannot, active keys check their own.
import { Subject } from 'rxjs'
import { RECHECK_MS } from '../../machine/copy.js'
import type { Draft, NoticeStatus } from '../../machine/model.js'
import type { Clock } from '../../time/clock.js'
import type { Session } from '../../store/port.js'
import { detached } from '../runtime/async-context.js'

const BEAT_MS = 1000
/** A process that waits for another's load sends nothing, so only a heartbeat can tell it that the store is down. */
const QUICK_BEAT_MS = 100
/** After this long without use, the heartbeat stops. The next read then asks the store. */
const IDLE_MS = 30_000
/** Active keys look at their copies this often even when heartbeats confirm them, since each also needs a check of its own. */
const CONFIRMED_RECHECK_MS = 3000

export interface Waiter {
  readonly waitsForPeer: boolean
}

export class Heartbeat {
  /** Emits when active keys should look whether their copies need a check. */
  readonly recheck$ = new Subject<void>()
  readonly #session: Session
  readonly #notices: Draft<NoticeStatus>
  readonly #clock: Clock
  readonly #usage: () => number
  readonly #waiters = new Set<Waiter>()
  #cancel: (() => void) | undefined
  #stopped: boolean
  #quick = false
  #beating = false
  #requestFailed = false
  #recheckedAt = -Infinity
  #usedAt = 0
  #lastUsage = 0

  constructor(session: Session, notices: Draft<NoticeStatus>, clock: Clock, usage: () => number) {
    this.#session = session
    this.#notices = notices
    this.#clock = clock
    this.#usage = usage
    this.#stopped = !session.direct
  }

  /** Starts it, unless it runs or is not needed. */
  start(): void {
    if (!this.#stopped) return
    this.#stopped = false
    this.#usedAt = this.#clock.now()
    this.#schedule()
  }

  /** Beats more often for as long as the waiter waits. */
  watchOver(waiter: Waiter): void {
    if (this.#session.direct) return
    this.#waiters.add(waiter)
    if (!this.#quick) this.#schedule()
  }

  /** A request that has failed leaves a copy that no heartbeat confirms. */
  noteFailure(): void {
    this.#requestFailed = true
  }

  /** It cannot be started again. */
  stop(): void {
    this.#stopped = false
    this.#cancel?.()
  }

  /** Gives the time until the next tick. */
  #schedule(): number {
    this.#cancel?.()
    this.#quick = this.#waiters.size > 0
    const delayMs = this.#quick ? QUICK_BEAT_MS : BEAT_MS
    this.#cancel = detached(() => this.#clock.timer(() => this.#tick(), delayMs, true))
    return delayMs
  }

  #tick(): void {
    const now = this.#clock.now()
    for (const waiter of this.#waiters) if (!waiter.waitsForPeer) this.#waiters.delete(waiter)
    const usage = this.#usage()
    if (usage !== this.#lastUsage) this.#usedAt = now
    this.#lastUsage = usage
    this.#stopped = now - this.#usedAt >= IDLE_MS
    if (this.#stopped) return

    const nextAt = now + this.#schedule()
    void this.#beat()
    const { era, heartbeatEra, heartbeatAt } = this.#notices
    const confirmsAll = heartbeatEra === era && now < heartbeatAt + RECHECK_MS && !this.#requestFailed
    // The ticks are uneven, so a recheck is left to the next one only if that comes in time.
    if (nextAt < this.#recheckedAt + (confirmsAll ? CONFIRMED_RECHECK_MS : BEAT_MS) + QUICK_BEAT_MS) return
    this.#recheckedAt = now
    this.#requestFailed = false
    this.recheck$.next()
  }

  async #beat(): Promise<void> {
    if (this.#beating) return
    const notices = this.#notices
    const { era } = notices
    const sentAt = Math.floor(this.#clock.now())
    this.#beating = true
    const result = await this.#session.heartbeat()()
    this.#beating = false
    if (result._tag === 'Left' || !result.right || notices.era !== era) return
    notices.heartbeatEra = era
    notices.heartbeatAt = sentAt
  }
}
