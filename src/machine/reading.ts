// Readers: who is served at once, who joins which flight, and what happens when they leave.
import { isConfirmed, isDueEarly, staleUntil, wantsCheck } from './copy.js'
import { CacheError } from './errors.js'
import { drop } from './loading.js'
import type { Copy, Draft, Flight, Need, Verdict } from './model.js'
import { inPhase, mainOf, type Turn } from './turn.js'

export function read(turn: Turn, need: Need, chance: number): Verdict {
  if (need === 'new') turn.trouble = undefined
  const { copy, now, backingOff, policy } = turn
  const main = mainOf(turn)
  const confirmed = copy !== undefined && isConfirmed(copy, turn)

  if (confirmed && need !== 'new') {
    const stale = now >= copy.freshUntil
    if (!stale || (need === 'any' && (now < staleUntil(copy) || backingOff))) {
      const due = stale || (policy.refreshAhead && isDueEarly(copy, now, chance))
      if (due && !main && !backingOff) turn.refresh()
      else if (wantsCheck(copy, turn)) turn.check()
      return { _tag: 'Serve', value: copy.value, stale }
    }
  }

  const error = turn.trouble?.error
  if (error && backingOff && !main) {
    const storeMayServe = copy ? !confirmed : policy.terms.staleMs + policy.terms.errorMs > 0
    return storeMayServe ? join(turn, checker(turn), need) : { _tag: 'Reject', error }
  }
  if (main && need === 'any' && lacksOnlyConfirmation(main, copy, now)) return join(turn, checker(turn), need)
  return main ? join(turn, main, need) : join(turn, turn.draft('main'), need)
}

/** Such a reader must not wait for the main flight, which is past asking and may be waiting for the origin. */
const lacksOnlyConfirmation = (main: Flight, copy: Copy | undefined, now: number): boolean =>
  main.phase._tag !== 'Asking' && copy !== undefined && now < staleUntil(copy)

const checker = (turn: Turn): Flight =>
  turn.flights.find(({ role }) => role === 'check') ?? turn.draft('check')

function join(turn: Turn, before: Flight, need: Need): Verdict {
  const ticket = before.joined + 1
  const phase = before.phase._tag
  const loadBegan = phase === 'Loading' || phase === 'Committing' || phase === 'Releasing'
  const demands = need === 'new' && !loadBegan
  const flight: Draft<Flight> = inPhase(before, before.phase)
  flight.joined = ticket
  flight.needs = need === 'any' && before.needs !== 'fresh' ? 'any' : 'fresh'
  if (demands) flight.demand = ticket
  const isNew = turn.flight(flight.id) === undefined

  if (isNew || (demands && phase === 'Waiting')) turn.ask(flight)
  else turn.put(flight)
  if (!isNew && phase === 'Queued') turn.effects.push({ _tag: 'Enqueue', flight: flight.id, urgent: true })
  return { _tag: 'Join', flight: flight.id, ticket, missed: !isNew && phase !== 'Asking' }
}

/** The flight's last reader has left. */
export function abandon(turn: Turn, flight: Flight): void {
  // Readers who left because they were answered have not given up: the flight is their background refresh.
  if (flight.needs === 'nothing') return
  giveUp(turn, turn.put({ ...flight, needs: 'nothing' }))
}

/** Nobody waits for the flight any more. Work that has not begun is dropped whatever `onAbandon` says. */
export function giveUp(turn: Turn, flight: Flight): void {
  if (turn.watch && flight.role !== 'retired') return
  const phase = flight.phase._tag
  const idle = phase === 'Queued' || phase === 'Parked' || phase === 'Waiting'
  if (idle || turn.policy.abortWhenAbandoned) {
    drop(
      turn,
      flight,
      () => new CacheError('Aborted', `Every caller has left a load of "${turn.policy.name}".`),
    )
  }
}
