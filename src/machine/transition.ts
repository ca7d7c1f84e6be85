import { deadAt, unconfirmed, fallbackOf, staleUntil } from './copy.js'
import type {
  Answer,
  Copy,
  Effect,
  Flight,
  KeyState,
  NoticeStatus,
  Moment,
  Phase,
  Policy,
  StepContext,
} from './model.js'
import type { Take } from './protocol.js'
import { isForgotten } from './timing.js'

export const NOBODY: Answer['reach'] = { any: 0, fresh: 0, new: 0 }
/** Tells readers that they have missed, and must wait. */
export const NOT_YET: Answer = {
  final: false,
  value: undefined,
  copy: undefined,
  reach: NOBODY,
  hit: undefined,
  failure: undefined,
}
/** Sends any remaining readers round again. */
export const AGAIN: Answer = { ...NOT_YET, final: true }

const QUEUED: Phase = { _tag: 'Queued' }
export const MOST_LOADS_AT_ONCE = 2

export const mainOf = ({ flights }: KeyState): Flight | undefined =>
  flights.find((flight) => flight.role === 'main')

/** A copy of the flight, in the given phase. It is spelt out, because V8 is slow to spread what was itself made by spreading. */
export const inPhase = (flight: Flight, phase: Phase): Flight => ({
  id: flight.id,
  role: flight.role,
  phase,
  joined: flight.joined,
  needs: flight.needs,
  after: flight.after,
  demand: flight.demand,
  met: flight.met,
  round: flight.round,
  lostRounds: flight.lostRounds,
  waited: flight.waited,
})

/**
 * One step in the making: a draft of the next state, the effects so far, and the moves that several events
 * share. It replaces the parts that it changes, so the state it began from is left as it was.
 */
export class Transition implements KeyState, StepContext {
  copy: KeyState['copy']
  flights: KeyState['flights']
  launched: number
  loadBackoff: KeyState['loadBackoff']
  decodeBackoff: KeyState['decodeBackoff']
  watch: KeyState['watch']
  writes: KeyState['writes']
  readonly effects: Effect[] = []
  readonly now: number
  readonly policy: Policy
  readonly notices: NoticeStatus

  constructor(state: KeyState, { now, policy, notices }: StepContext) {
    const { copy, flights, launched, loadBackoff, decodeBackoff, watch, writes } = state
    this.copy = copy && now < deadAt(copy) ? copy : undefined
    this.flights = flights
    this.launched = launched
    this.loadBackoff =
      loadBackoff && flights.length === 0 && isForgotten(loadBackoff, now) ? undefined : loadBackoff
    this.decodeBackoff = decodeBackoff && isForgotten(decodeBackoff, now) ? undefined : decodeBackoff
    this.watch = watch
    this.writes = writes
    this.now = now
    this.policy = policy
    this.notices = notices
  }

  get state(): KeyState {
    const { copy, flights, launched, loadBackoff, decodeBackoff, watch, writes } = this
    return { copy, flights, launched, loadBackoff, decodeBackoff, watch, writes }
  }

  get backingOff(): boolean {
    return this.loadBackoff !== undefined && this.now < this.loadBackoff.retryAt
  }

  /** The copy, if it may stand in for a load that failed. */
  get fallback(): Copy | undefined {
    return fallbackOf(this.copy, this)
  }

  get mayLoad(): boolean {
    let loads = 0
    for (const { phase } of this.flights) if (phase._tag === 'Loading') loads++
    return loads < MOST_LOADS_AT_ONCE
  }

  flight(id: number): Flight | undefined {
    return this.flights.find((flight) => flight.id === id)
  }

  moment({ joined }: Flight): Moment {
    return { at: this.now, era: this.notices.era, joined }
  }

  /** Whether a reader is waiting for this flight, or a watcher has no value to show. */
  isUrgent(flight: Flight): boolean {
    if (flight.needs !== 'nothing') return true
    return this.watch !== undefined && !(this.copy && this.now < staleUntil(this.copy))
  }

  /** A flight that is not yet part of the state. `ask` sends it off. */
  draft(role: 'main' | 'check', after?: number): Flight {
    const id = this.launched++
    return {
      id,
      role,
      phase: QUEUED,
      joined: 0,
      needs: 'nothing',
      after,
      demand: 0,
      met: 0,
      round: undefined,
      lostRounds: 0,
      waited: undefined,
    }
  }

  put(flight: Flight): Flight {
    const { flights } = this
    const index = flights.findIndex(({ id }) => id === flight.id)
    const alone = flights.length === (index < 0 ? 0 : 1)
    this.flights = alone ? [flight] : index < 0 ? [...flights, flight] : flights.with(index, flight)
    return flight
  }

  ask(flight: Flight): Flight {
    const { copy: known } = this
    const { demand } = flight
    const urgent = this.isUrgent(flight)
    const after = demand > flight.met ? Infinity : flight.after
    this.effects.push({
      _tag: 'Ask',
      flight: flight.id,
      take: this.#take(flight, urgent),
      copy: known,
      after,
      urgent,
    })
    const sent = this.moment(flight)
    return this.put(inPhase(flight, { _tag: 'Asking', sent, cut: undefined, changed: false, known, demand }))
  }

  #take(flight: Flight, urgent: boolean): Take {
    if (flight.role === 'check' || !this.mayLoad) return 'never'
    if (flight.demand > 0) return 'force'
    // A stale entry may end a reader's wait, and its refresh must then queue like any other.
    return urgent && flight.needs !== 'fresh' ? 'miss' : 'stale'
  }

  /** Starts a refresh that only a value newer than the copy ends. */
  refresh(): void {
    this.ask(this.draft('main', this.copy?.meta.marked === false ? this.copy.stamp : undefined))
  }

  /** Asks the store whether the copy is still current, unless a flight is already asking. */
  check(): void {
    const asking = this.flights.some(({ role, phase }) => role !== 'dropped' && phase._tag === 'Asking')
    if (!asking) this.ask(this.draft('check'))
  }

  unconfirm(): void {
    this.copy &&= unconfirmed(this.copy, this)
  }

  /** The lease may have become free, so the main flight should look again. */
  askAgain(): void {
    const main = mainOf(this)
    if (main?.phase._tag === 'Asking') this.put(inPhase(main, { ...main.phase, changed: true }))
    else if (main?.phase._tag === 'Waiting' || (main?.phase._tag === 'Parked' && this.mayLoad)) this.ask(main)
  }

  /** Gives an answer. A final one ends the flight. */
  answer({ id, role }: Flight, answer: Answer): void {
    this.effects.push({ _tag: 'Answer', flight: id, answer })
    if (!answer.final) return
    this.flights = this.flights.filter((flight) => flight.id !== id)
    // A process does not hear of its own commits, and the main flight may be waiting for this one.
    if (role === 'retired' || role === 'dropped') this.askAgain()
  }
}
