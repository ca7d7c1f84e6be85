import { wantsCheck } from './copy.js'
import { CacheError } from './errors.js'
import { committed, copyOfProduct, drop, failed, loaded, released, renewed, tendLoad } from './loading.js'
import type { Copy, Effect, Flight, KeyEvent, KeyState, Verdict, World } from './model.js'
import { heard, overtakeByTag, written } from './news.js'
import { abandon, giveUp, read } from './reading.js'
import { replied } from './replies.js'
import { mainOf, NOT_YET, Turn } from './turn.js'
import { tendWatch } from './watching.js'

const NO_FLIGHTS: readonly Flight[] = []

/** A key with no flight and no watch. */
export const atRest = (copy: Copy | undefined, past?: Pick<KeyState, 'trouble' | 'clash'>): KeyState => ({
  copy,
  flights: NO_FLIGHTS,
  launched: 0,
  trouble: past?.trouble,
  clash: past?.clash,
  watch: undefined,
})

/** Where every key starts. */
export const UNKNOWN = atRest(undefined)

export interface Step {
  readonly state: KeyState
  readonly effects: Effect[]
  /** What becomes of a `Read`. */
  readonly verdict: Verdict | undefined
}

/** The life of a key. It is pure and total: an event that no longer applies changes nothing. */
export function step(state: KeyState, event: KeyEvent, world: World): Step {
  const turn = new Turn(state, world)
  const verdict = event._tag === 'Read' ? read(turn, event.need, event.chance) : undefined
  if ('flight' in event) {
    const flight = turn.flight(event.flight)
    if (flight) onFlight(turn, flight, event)
  } else if (event._tag !== 'Read') onKey(turn, event)
  tendWatch(turn)
  return { state: turn.state, effects: turn.effects, verdict }
}

function onFlight(turn: Turn, flight: Flight, event: Extract<KeyEvent, { flight: number }>): void {
  const { phase } = flight
  switch (event._tag) {
    case 'Replied':
      if (phase._tag === 'Asking') replied(turn, flight, phase, event)
      return
    case 'Admitted':
      if (phase._tag === 'Queued') turn.ask(flight)
      return
    case 'Shed':
      if (phase._tag === 'Queued' && flight.needs === 'nothing') giveUp(turn, flight)
      return
    case 'Renewed':
      if (phase._tag === 'Loading') renewed(turn, flight, phase, event.standing, event.sent)
      return
    case 'Loaded':
      if (phase._tag === 'Loading') loaded(turn, flight, phase.load, event.product, event.chance)
      return
    case 'Failed':
      if (phase._tag === 'Loading') failed(turn, flight, phase.load, event.error, event.chance)
      return
    case 'Committed':
      if (phase._tag === 'Committing') committed(turn, flight, phase, event.verdict, event.chance)
      return
    case 'Released':
      if (phase._tag === 'Releasing') released(turn, flight, phase.failure, event.standing)
      return
    case 'Overtaken':
      return overtakeByTag(turn, flight)
    case 'Abandoned':
      return abandon(turn, flight)
  }
}

function onKey(turn: Turn, event: Exclude<KeyEvent, { flight: number } | { _tag: 'Read' }>): void {
  switch (event._tag) {
    case 'Heard':
      return heard(turn, event.news)
    case 'Stored':
      return written(turn, copyOfProduct(turn, event.product, event.stamp, event.sent))
    case 'Tick':
      return eachFlight(turn, (flight) => {
        const { phase } = flight
        if (phase._tag === 'Loading') tendLoad(turn, flight, phase, event.chance)
        else if (phase._tag === 'Waiting' && turn.now >= phase.until) turn.ask(flight)
      })
    case 'Gap':
    case 'Unvouched':
      if (event._tag === 'Gap') turn.stir()
      if (turn.copy && wantsCheck(turn.copy, turn)) turn.check()
      return
    case 'Watched':
      turn.watch ??= { blind: true, loadAfter: -Infinity, restUntil: -Infinity }
      // During a backoff no refresh starts, but the store may hold something to show.
      if (turn.backingOff && !turn.copy) turn.check()
      return
    case 'Unwatched': {
      const main = mainOf(turn)
      turn.watch = undefined
      if (main?.needs === 'nothing') giveUp(turn, main)
      return
    }
    case 'Draining':
      turn.watch = undefined
      return eachFlight(turn, (flight) => {
        if (flight.needs !== 'nothing' || flight.phase._tag === 'Loading') return
        drop(turn, flight, () => new CacheError('Closed', 'The cache is closing.'))
      })
    case 'Closed':
      turn.watch = undefined
      return eachFlight(turn, (flight) => {
        turn.answer(flight, { ...NOT_YET, failure: { error: event.error, reach: flight.joined } })
        drop(turn, flight, () => event.error)
      })
  }
}

/** Handling one flight can move another, so each is looked up when its turn comes. */
function eachFlight(turn: Turn, handle: (flight: Flight) => void): void {
  for (const { id } of turn.flights) {
    const flight = turn.flight(id)
    if (flight) handle(flight)
  }
}
