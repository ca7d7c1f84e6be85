import { wantsCheck } from './copy.js'
import { CacheError, orphanedError } from './errors.js'
import { committed, drop, failed, loaded, released, renewed, tendLoad, withheld } from './loading.js'
import type { Copy, Effect, Flight, KeyEvent, KeyState, ReadDecision, StepContext } from './model.js'
import { heard, overtakeByTag } from './changes.js'
import { abandon, giveUp, read } from './reading.js'
import { replied } from './replies.js'
import { mainOf, NOT_YET, Transition } from './transition.js'
import { tendWatch } from './watching.js'
import { beginWrite, endWrite } from './writing.js'

const NO_FLIGHTS: readonly Flight[] = []

/** A key with no flight, no watch and no write. */
export const atRest = (
  copy: Copy | undefined,
  past?: Pick<KeyState, 'loadBackoff' | 'decodeBackoff'>,
): KeyState => ({
  copy,
  flights: NO_FLIGHTS,
  launched: 0,
  loadBackoff: past?.loadBackoff,
  decodeBackoff: past?.decodeBackoff,
  watch: undefined,
  writes: undefined,
})

/** Where every key starts. */
export const UNKNOWN = atRest(undefined)

export interface Step {
  readonly state: KeyState
  readonly effects: Effect[]
  /** What becomes of a `Read`. */
  readonly decision: ReadDecision | undefined
}

/** The life of a key. It is pure and total: an event that no longer applies changes nothing. */
export function step(state: KeyState, event: KeyEvent, context: StepContext): Step {
  const next = new Transition(state, context)
  const decision = event._tag === 'Read' ? read(next, event) : undefined
  if ('flight' in event) {
    const flight = next.flight(event.flight)
    if (flight) onFlight(next, flight, event)
  } else if (event._tag !== 'Read') onKey(next, event)
  tendWatch(next)
  return { state: next.state, effects: next.effects, decision }
}

function onFlight(next: Transition, flight: Flight, event: Extract<KeyEvent, { flight: number }>): void {
  const { phase } = flight
  switch (event._tag) {
    case 'Replied':
      if (phase._tag === 'Asking') replied(next, flight, phase, event)
      return
    case 'Admitted':
      if (phase._tag === 'Queued') next.ask(flight)
      return
    case 'Shed':
      if (phase._tag === 'Queued' && flight.needs === 'nothing') giveUp(next, flight)
      return
    case 'Orphaned':
      return drop(next, flight, orphanedError)
    case 'Withheld':
      return withheld(next, flight)
    case 'Renewed':
      if (phase._tag === 'Loading') renewed(next, flight, phase, event.status, event.sent)
      return
    case 'Loaded':
      if (phase._tag === 'Loading') loaded(next, flight, phase.load, event)
      return
    case 'Failed':
      if (phase._tag === 'Loading') failed(next, flight, phase.load, event.error, event.random)
      return
    case 'Committed':
      if (phase._tag === 'Committing') committed(next, flight, phase, event.stored, event.random)
      return
    case 'Released':
      if (phase._tag === 'Releasing') released(next, flight, phase.failure, event.status)
      return
    case 'Overtaken':
      return overtakeByTag(next, flight)
    case 'Abandoned':
      return abandon(next, flight)
  }
}

function onKey(next: Transition, event: Exclude<KeyEvent, { flight: number } | { _tag: 'Read' }>): void {
  switch (event._tag) {
    case 'Heard':
      return heard(next, event.change)
    case 'Write':
      return beginWrite(next, event.kind)
    case 'Written':
      return endWrite(next, event)
    case 'Tick':
      return eachFlight(next, (flight) => {
        const { phase } = flight
        if (phase._tag === 'Loading') tendLoad(next, flight, phase, event.random)
        else if (phase._tag === 'Waiting' && next.now >= phase.until) next.ask(flight)
      })
    case 'Gap':
    case 'Recheck':
      if (event._tag === 'Gap') next.askAgain()
      if (next.copy && wantsCheck(next.copy, next)) next.check()
      return
    case 'Watched':
      next.watch ??= { hidesCopy: true, loadAfter: -Infinity, restUntil: -Infinity }
      // During a backoff no refresh starts, but the store may hold something to show.
      if (next.backingOff && !next.copy) next.check()
      return
    case 'Unwatched': {
      const main = mainOf(next)
      next.watch = undefined
      if (main?.needs === 'nothing') giveUp(next, main)
      return
    }
    case 'Draining':
      next.watch = undefined
      return eachFlight(next, (flight) => {
        if (flight.needs !== 'nothing' || flight.phase._tag === 'Loading') return
        drop(next, flight, () => new CacheError('Closed', 'The cache is closing.'))
      })
    case 'Closed':
      next.watch = undefined
      return eachFlight(next, (flight) => {
        next.answer(flight, { ...NOT_YET, failure: { error: event.error, reach: flight.joined } })
        drop(next, flight, () => event.error)
      })
  }
}

/** Handling one flight can move another, so each is looked up when its turn comes. */
function eachFlight(next: Transition, handle: (flight: Flight) => void): void {
  for (const { id } of next.flights) {
    const flight = next.flight(id)
    if (flight) handle(flight)
  }
}
