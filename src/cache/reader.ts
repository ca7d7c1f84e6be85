// One caller's read, from the first look at the key to a value, an error, or its own deadline.
import type { Subscription } from 'rxjs'
import { CacheError, thrownFor } from '../machine/errors.js'
import type { Answer, Verdict } from '../machine/model.js'
import type { Alarm, Sleeper } from './alarms.js'
import type { Audience, Listener } from './audience.js'
import type { Boarding, Cell } from './cell.js'
import type { Keyspace } from './keyspace.js'
import type { Lookup } from './lookup.js'
import type { ReadSettings } from './options.js'
import type { Party } from './party.js'
import { onAbort } from './signals.js'

/** How the door that a read came through wants its outcome. */
export interface Door<A> {
  /** Turns the shared value into the result. */
  readonly present: (shared: unknown) => A
  /** Whether a loader's error stays inside its `LoadFailed`. */
  readonly wrapsErrors: boolean
  readonly party?: Party
  /** Ends the read when it is unsubscribed. */
  readonly lifetime?: Subscription
}

export const deadlineMsOf = ({ settings }: Keyspace, { deadlineMs }: ReadSettings): number =>
  deadlineMs ?? 2 * settings.loadTimeoutMs

const AGAIN = Symbol('again')

export async function read<A>(
  keyspace: Keyspace,
  id: string,
  key: unknown,
  settings: ReadSettings,
  door: Door<A>,
  lookup?: Lookup,
): Promise<A> {
  const reader = new Reader(keyspace, id, settings, door, lookup)
  let cell: Cell | undefined
  try {
    // Each round begins in this function, so any load that it starts runs in this caller's async context.
    for (;;) {
      reader.checkIn(cell !== undefined)
      cell = keyspace.cell(id, cell?.key ?? key)
      const verdict = cell.read(settings.need, reader)
      if (verdict._tag === 'Reject') throw verdict.error
      const shared = verdict._tag === 'Serve' ? reader.served(verdict) : await reader.follow(cell, verdict)
      if (shared !== AGAIN) return door.present(shared)
    }
  } catch (error) {
    if (cell) reader.count(undefined)
    throw door.wrapsErrors || !(error instanceof CacheError) ? error : thrownFor(error)
  } finally {
    if (keyspace.hub.waitUntil) cell?.handOver()
  }
}

class Reader implements Boarding, Listener, Sleeper {
  at: number
  lookup: Lookup | undefined
  seat: Subscription | undefined = undefined
  readonly #keyspace: Keyspace
  readonly #id: string
  readonly #settings: ReadSettings
  readonly #door: Door<unknown>
  readonly #deadlineMs: number
  readonly #deadlineAt: number
  /** When a fallback will do. It is `Infinity` once that time has come. */
  #softAt: number
  #soft = false
  #counted = false

  // These belong to the flight that is being followed.
  #cell: Cell | undefined
  #ticket = 0
  #resolve: ((shared: unknown) => void) | undefined
  #reject!: (error: CacheError) => void
  #audience: Audience | undefined
  #alarm: Alarm | undefined
  #stopListening: (() => void) | undefined

  constructor(
    keyspace: Keyspace,
    id: string,
    settings: ReadSettings,
    door: Door<unknown>,
    lookup: Lookup | undefined,
  ) {
    const { softTimeoutMs } = keyspace.settings
    this.at = lookup?.at ?? keyspace.hub.clock.now()
    this.lookup = lookup
    const now = Math.ceil(this.at)
    this.#keyspace = keyspace
    this.#id = id
    this.#settings = settings
    this.#door = door
    this.#deadlineMs = deadlineMsOf(keyspace, settings)
    this.#deadlineAt = now + this.#deadlineMs
    this.#softAt = softTimeoutMs !== undefined && settings.need === 'any' ? now + softTimeoutMs : Infinity
  }

  get party(): Party | undefined {
    return this.#door.party
  }

  /** Throws if the read may not begin another round. */
  checkIn(again: boolean): void {
    const { hub } = this.#keyspace
    if (hub.refusesReads) throw hub.closedError()
    if (this.#settings.signal?.aborted || this.#door.lifetime?.closed) throw this.#aborted()
    if (!again) return
    this.at = hub.clock.now()
    this.lookup = undefined
    if (this.at >= this.#deadlineAt) throw this.#late()
  }

  /** Each read is one hit or one miss, whichever is known first. */
  count(hit: Answer['hit']): void {
    if (this.#counted) return
    this.#counted = true
    if (hit) this.#keyspace.meter.hit(this.#id, hit.tier, hit.stale)
    else this.#keyspace.meter.note('Miss', this.#id)
  }

  served({ value, stale }: Extract<Verdict, { _tag: 'Serve' }>): unknown {
    if (!this.#counted) this.#keyspace.copies.served(this.#id, stale)
    this.#counted = true
    return value
  }

  follow(cell: Cell, { flight, ticket, missed }: Extract<Verdict, { _tag: 'Join' }>): unknown {
    const run = cell.run(flight)
    // A watcher's callback has ended the flight already.
    if (!run) return AGAIN
    const { signal } = this.#settings
    const { lifetime, party } = this.#door
    if (missed) this.count(undefined)
    if (party?.kind !== 'preload') run.joinedByCaller()
    this.#cell = cell
    this.#ticket = ticket
    const outcome = new Promise((resolve, reject) => {
      this.#resolve = resolve
      this.#reject = reject
    })
    this.#setAlarm()
    this.#audience = run.audience
    run.audience.join(this)
    if (signal) this.#stopListening = onAbort(signal, () => this.#fail(this.#aborted()))
    if (lifetime) {
      const leave = (): void => this.#resolve && this.#fail(this.#aborted())
      lifetime.add(leave)
      if (this.#resolve) this.#stopListening = () => lifetime.remove(leave)
    }
    // No answer is due that would prompt this, since the flight is past asking.
    if (this.#soft && missed && this.#resolve) this.#fallBack()
    return outcome
  }

  next({ final, value, reach, hit, failure }: Answer): void {
    if (!this.#resolve) return
    if (this.#ticket <= reach[this.#settings.need]) {
      this.count(hit)
      this.#succeed(value, !final)
    } else if (failure && this.#ticket <= failure.reach) this.#fail(failure.error)
    else if (final) this.#succeed(AGAIN, false)
    else {
      this.count(undefined)
      if (this.#soft) this.#fallBack()
    }
  }

  wake(): void {
    if (this.#softAt >= this.#deadlineAt) return this.#fail(this.#late())
    this.#soft = true
    this.#softAt = Infinity
    this.#setAlarm()
    this.#fallBack()
  }

  /** The reader stays subscribed, so that the load goes on whatever `onAbandon` says. */
  #fallBack(): void {
    const fallback = this.#cell?.fallback
    if (!fallback) return
    this.count(undefined)
    this.#succeed(fallback.value, false)
  }

  #setAlarm(): void {
    const { alarms } = this.#keyspace.hub
    alarms.clear(this.#alarm)
    this.#alarm = alarms.set(Math.min(this.#softAt, this.#deadlineAt), this)
  }

  #succeed(shared: unknown, unsubscribe: boolean): void {
    this.#resolve?.(shared)
    this.#leave(unsubscribe)
  }

  #fail(error: CacheError): void {
    this.#reject(error)
    this.#leave(true)
  }

  #leave(unsubscribe: boolean): void {
    this.#resolve = undefined
    this.#keyspace.hub.alarms.clear(this.#alarm)
    this.#stopListening?.()
    if (unsubscribe) this.#audience?.leave(this)
  }

  #late(): CacheError {
    const { name } = this.#keyspace.settings
    return new CacheError(
      'DeadlineExceeded',
      `A read of "${name}" passed its deadline of ${this.#deadlineMs} ms.`,
    )
  }

  #aborted(): CacheError {
    const { name } = this.#keyspace.settings
    return new CacheError('Aborted', `A read of "${name}" was aborted.`, this.#settings.signal?.reason)
  }
}
