import { deadAt, doubted, fallbackOf, staleUntil } from './copy.js'
import type {
  Answer,
  Copy,
  Effect,
  Flight,
  KeyState,
  Link,
  Moment,
  Need,
  Phase,
  Policy,
  World,
} from './model.js'
import type { Take } from './protocol.js'
import { isForgotten } from './timing.js'

export const NOBODY: Answer['reach'] = { any: 0, fresh: 0, new: 0 }
/** Tells readers that they have missed, and must wait. */
export const NOT_YET: Answer = {
  final: false,
  value: undefined,
  reach: NOBODY,
  hit: undefined,
  failure: undefined,
}
/** Sends any remaining readers round again. */
export const AGAIN: Answer = { ...NOT_YET, final: true }

const QUEUED: Phase = { _tag: 'Queued' }
const MOST_LOADS_AT_ONCE = 2

export const mainOf = ({ flights }: KeyState): Flight | undefined =>
  flights.find((flight) => flight.role === 'main')

/** For a flight that somebody waits for. A stale entry may end the wait, and its refresh must then queue. */
export const takeFor = (needs: Flight['needs'] | Need): Take => (needs === 'fresh' ? 'stale' : 'miss')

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
  fences: flight.fences,
})

/**
 * One step in the making: a draft of the next state, the effects so far, and the moves that several events
 * share. It replaces the parts that it changes, so the state it began from is left as it was.
 */
export class Turn implements KeyState, World {
  copy: KeyState['copy']
  flights: KeyState['flights']
  launched: number
  trouble: KeyState['trouble']
  clash: KeyState['clash']
  watch: KeyState['watch']
  readonly effects: Effect[] = []
  readonly now: number
  readonly policy: Policy
  readonly link: Link

  constructor({ copy, flights, launched, trouble, clash, watch }: KeyState, { now, policy, link }: World) {
    this.copy = copy && now < deadAt(copy) ? copy : undefined
    this.flights = flights
    this.launched = launched
    this.trouble = trouble && flights.length === 0 && isForgotten(trouble, now) ? undefined : trouble
    this.clash = clash && isForgotten(clash, now) ? undefined : clash
    this.watch = watch
    this.now = now
    this.policy = policy
    this.link = link
  }

  get state(): KeyState {
    const { copy, flights, launched, trouble, clash, watch } = this
    return { copy, flights, launched, trouble, clash, watch }
  }

  get backingOff(): boolean {
    return this.trouble !== undefined && this.now < this.trouble.retryAt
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
    return { at: this.now, era: this.link.era, joined }
  }

  /** Whether somebody has nothing to show until the flight ends. */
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
      fences: 0,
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
    const ask = { take: this.#take(flight, urgent), known: known?.stamp ?? 0, after }
    this.effects.push({ _tag: 'Ask', flight: flight.id, ask, urgent })
    const sent = this.moment(flight)
    return this.put(inPhase(flight, { _tag: 'Asking', sent, cut: undefined, changed: false, known, demand }))
  }

  #take(flight: Flight, urgent: boolean): Take {
    if (flight.role === 'check' || !this.mayLoad) return 'never'
    if (flight.demand > 0) return 'force'
    return urgent ? takeFor(flight.needs) : 'stale'
  }

  /** Starts a refresh that only a value newer than the copy ends. */
  refresh(): void {
    this.ask(this.draft('main', this.copy?.terms.marked === false ? this.copy.stamp : undefined))
  }

  /** Has the store vouch for the copy, unless a request that will do so is under way. */
  check(): void {
    const asking = this.flights.some(({ role, phase }) => role !== 'dropped' && phase._tag === 'Asking')
    if (!asking) this.ask(this.draft('check'))
  }

  doubt(): void {
    this.copy &&= doubted(this.copy, this)
  }

  /** The lease may have become free, so the main flight should look again. */
  stir(): void {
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
    if (role === 'retired' || role === 'dropped') this.stir()
  }
}
