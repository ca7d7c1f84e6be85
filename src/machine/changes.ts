// How a key learns of changes to its record: from notices and from its own flights.
import { confirmedAt, deadAt, markedStale } from './copy.js'
import type { Copy, Flight, Change } from './model.js'
import { inPhase, mainOf, type Transition } from './transition.js'
import { RELOAD_EVERY_MS } from './watching.js'

export function heard(next: Transition, change: Change): void {
  next.writes &&= { ...next.writes, raced: true }
  switch (change) {
    case 'ended':
      return written(next, undefined)
    case 'marked':
      return written(next, staleCopy(next))
    case 'outdated':
      // A running load is left to its commit, which judges its parts. It may be the one that has loaded this part.
      if (next.copy?.meta.marked === false) keepInStep(next)
      next.copy = living(next, staleCopy(next))
      return doubtReplies(next)
    case 'committed':
      next.loadBackoff = undefined
      rest(next)
      return changed(next)
    case 'unknown':
      return changed(next)
    case 'doubted':
      for (const flight of next.flights) {
        if (flight.phase._tag === 'Committing') overtakeByTag(next, flight)
        else cutShort(next, flight)
      }
      return changed(next)
    case 'retry':
      next.loadBackoff = undefined
      return next.askAgain()
    case 'released':
      // Without an error of its own, this process only repeats the store's backoff, which the release may have ended.
      if (!next.loadBackoff?.error) next.loadBackoff = undefined
      return next.askAgain()
  }
}

/** The notice may be late, so the windows are counted from when the copy was last known to be unmarked. */
const staleCopy = ({ copy, notices, now }: Transition): Copy | undefined =>
  copy && markedStale(copy, Math.min(now, confirmedAt(copy, notices)))

/** Applies a write, after which the key holds `copy`. Earlier flights may not fill the tier or serve later readers. */
export function written(next: Transition, copy: Copy | undefined): void {
  next.copy = living(next, copy)
  next.loadBackoff = undefined
  wake(next)
  for (const flight of next.flights) overtake(next, flight)
  // A throttled watcher can still look for the value of a `set`.
  if (next.watch && !next.copy && next.now < next.watch.loadAfter) next.check()
}

/** A tag or a part of the flight's value was written, at an unknown time. Only the earliest readers get the value. */
export function overtakeByTag(next: Transition, flight: Flight): void {
  const { phase } = flight
  if (phase._tag === 'Asking') next.put(inPhase(flight, { ...phase, cut: phase.sent.joined }))
  else if (phase._tag === 'Loading' || phase._tag === 'Committing') {
    overtake(next, next.put(inPhase(flight, { ...phase, load: { ...phase.load, overtaken: true } })))
  }
}

function overtake(next: Transition, flight: Flight): void {
  const phase = flight.phase._tag
  if (phase === 'Asking') return cutShort(next, flight)
  if (phase === 'Waiting') return void next.ask(flight)
  // A retired load still commits: the notice may be a late one, and only the store can tell.
  if (flight.role === 'main' && phase !== 'Queued' && phase !== 'Parked')
    next.put({ ...flight, role: 'retired' })
}

function cutShort(next: Transition, flight: Flight): void {
  const { phase } = flight
  if (phase._tag === 'Asking') next.put(inPhase(flight, { ...phase, cut: phase.cut ?? flight.joined }))
}

/** A copy that comes of a request that is under way must be checked. */
function doubtReplies(next: Transition): void {
  for (const flight of next.flights) {
    const { phase } = flight
    if (phase._tag === 'Asking' || phase._tag === 'Committing')
      next.put(inPhase(flight, { ...phase, changed: true }))
  }
}

function changed(next: Transition): void {
  next.unconfirm()
  doubtReplies(next)
  for (const flight of next.flights) {
    const phase = flight.phase._tag
    if (phase === 'Waiting' || phase === 'Queued' || phase === 'Parked') next.ask(flight)
  }
  if (next.watch && !mainOf(next)) next.check()
}

/** Replaces the copy with the result of flight `by`. Other running checks are older, and must not overwrite it. */
export function fill(next: Transition, by: Flight, copy: Copy | undefined): void {
  if (copy && copy.stamp !== next.copy?.stamp) rest(next)
  next.copy = living(next, copy)
  // There is no value to show, so watchers skip the pause that follows a commit.
  if (!copy) wake(next)
  for (const flight of next.flights)
    if (flight.role === 'check' && flight.id !== by.id) cutShort(next, flight)
}

const living = (next: Transition, copy: Copy | undefined): Copy | undefined =>
  copy && next.now < deadAt(copy) ? copy : undefined

/** Pauses a watched key's reloads after any process's commit, so the fleet reloads no more often than one process. */
function rest(next: Transition): void {
  next.watch &&= { ...next.watch, restUntil: next.now + RELOAD_EVERY_MS }
}

/**
 * A watched whole that must pause may find its part expired by then, and load a value that outdates the part's other wholes.
 * So it waits until their pauses are over too. They then reload at once and get the same value, instead of taking turns for ever.
 */
function keepInStep(next: Transition): void {
  const { watch, now } = next
  if (watch && now < Math.max(watch.loadAfter, watch.restUntil))
    next.watch = { ...watch, restUntil: now + 2 * RELOAD_EVERY_MS }
}

function wake(next: Transition): void {
  next.watch &&= { ...next.watch, restUntil: -Infinity }
}
