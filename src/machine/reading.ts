// Readers: who is served at once, who joins which flight, and what happens when they leave.
import { deadAt, isConfirmed, isDueEarly, isServable, staleUntil, wantsCheck } from './copy.js'
import { CacheError } from './errors.js'
import { drop } from './loading.js'
import type { Copy, Draft, Flight, KeyEvent, Need, ReadDecision } from './model.js'
import { survivesRestart } from './restart.js'
import { inPhase, mainOf, type Transition } from './transition.js'

export function read(
  next: Transition,
  { need, seen, random }: Extract<KeyEvent, { _tag: 'Read' }>,
): ReadDecision {
  if (seen?.unfit) next.copy = undefined
  if (seen?.copy && next.now < deadAt(seen.copy)) next.copy = seen.copy
  if (need === 'new') next.loadBackoff = undefined
  const { copy, now, backingOff, policy } = next
  const main = mainOf(next)
  const confirmed = copy !== undefined && isConfirmed(copy, next)

  if (confirmed && (isServable(copy, need, next) || (need === 'any' && backingOff))) {
    const stale = now >= copy.freshUntil
    const due = stale
      ? now >= (copy.meta.reloadAt ?? now)
      : policy.refreshAhead && isDueEarly(copy, now, random)
    if (due && !main && !backingOff) next.refresh()
    else if (wantsCheck(copy, next)) next.check()
    return { _tag: 'Serve', value: copy.value, stale }
  }

  if (need === 'any' && copy && survivesRestart(copy, next)) return join(next, checker(next), need)
  const error = next.loadBackoff?.error
  if (error && backingOff && !main) {
    const storeMayServe = copy ? !confirmed : policy.meta.staleMs + policy.meta.errorMs > 0
    return storeMayServe ? join(next, checker(next), need) : { _tag: 'Reject', error }
  }
  if (main && need === 'any' && lacksOnlyConfirmation(main, copy, now)) return join(next, checker(next), need)
  return main ? join(next, main, need) : join(next, next.draft('main', seen?.endedStamp), need)
}

/** Whether the copy only needs a check. If so, the reader must not wait for the main flight, which may be loading. */
const lacksOnlyConfirmation = (main: Flight, copy: Copy | undefined, now: number): boolean =>
  main.phase._tag !== 'Asking' && copy !== undefined && now < staleUntil(copy)

const checker = (next: Transition): Flight =>
  next.flights.find(({ role }) => role === 'check') ?? next.draft('check')

function join(next: Transition, before: Flight, need: Need): ReadDecision {
  const ticket = before.joined + 1
  const phase = before.phase._tag
  const loadBegan = phase === 'Loading' || phase === 'Committing' || phase === 'Releasing'
  const demands = need === 'new' && !loadBegan
  const flight: Draft<Flight> = inPhase(before, before.phase)
  flight.joined = ticket
  flight.needs = need === 'any' && before.needs !== 'fresh' ? 'any' : 'fresh'
  if (demands) flight.demand = ticket
  const isNew = next.flight(flight.id) === undefined

  if (isNew || (demands && phase === 'Waiting')) next.ask(flight)
  else next.put(flight)
  if (!isNew && phase === 'Queued') {
    next.effects.push({ _tag: 'Enqueue', flight: flight.id, urgent: true })
    // Another process may have stored the first value meanwhile, which sends no notice.
    if (!next.copy && need !== 'new') next.check()
  }
  const hasValue = before.phase._tag === 'Committing' && before.phase.early !== undefined
  return { _tag: 'Join', flight: flight.id, ticket, missed: !isNew && phase !== 'Asking' && !hasValue }
}

/** The flight's last reader has left. */
export function abandon(next: Transition, flight: Flight): void {
  // Readers who left because they were answered have not given up: the flight is their background refresh.
  if (flight.needs === 'nothing') return
  giveUp(next, next.put({ ...flight, needs: 'nothing' }))
}

/** Nobody waits for the flight any more. Work that has not begun is dropped whatever `onAbandon` says. */
export function giveUp(next: Transition, flight: Flight): void {
  if (next.watch && flight.role !== 'retired') return
  const phase = flight.phase._tag
  const idle = phase === 'Queued' || phase === 'Parked' || phase === 'Waiting'
  if (idle || next.policy.abortWhenAbandoned) {
    drop(
      next,
      flight,
      () => new CacheError('Aborted', `Every caller has left a load of "${next.policy.name}".`),
    )
  }
}
