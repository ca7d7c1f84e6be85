// How a key takes news of its record: from notices, from writes in this process and from its own flights.
import { confirmedAt, deadAt, markedStale } from './copy.js'
import type { Copy, Flight, News } from './model.js'
import { inPhase, mainOf, type Turn } from './turn.js'
import { RELOAD_EVERY_MS } from './watching.js'

export function heard(turn: Turn, news: News): void {
  const { copy, link, now } = turn
  switch (news) {
    case 'ended':
      return written(turn, undefined)
    case 'marking':
      return written(turn, copy && markedStale(copy, now))
    case 'marked':
      // The notice may be late, so the windows are counted from when the copy was last known to be unmarked.
      return written(turn, copy && markedStale(copy, Math.min(now, confirmedAt(copy, link))))
    case 'committed':
      turn.trouble = undefined
      rest(turn)
      return changed(turn)
    case 'doubted':
      return changed(turn)
    case 'released':
      return turn.stir()
  }
}

/** A write leaves `copy`. Nothing that was under way before it may fill the tier, or serve later readers. */
export function written(turn: Turn, copy: Copy | undefined): void {
  turn.copy = living(turn, copy)
  turn.trouble = undefined
  wake(turn)
  for (const flight of turn.flights) overtake(turn, flight)
  // A throttled watcher can still look for the value of a `set`.
  if (turn.watch && !turn.copy && turn.now < turn.watch.loadAfter) turn.check()
}

/** A flight learns of its tags' end only with its value, and cannot tell which of its readers came after that. */
export function overtakeByTag(turn: Turn, flight: Flight): void {
  const { phase } = flight
  if (phase._tag === 'Asking') turn.put(inPhase(flight, { ...phase, cut: phase.sent.joined }))
  else if (phase._tag === 'Loading' || phase._tag === 'Committing') {
    overtake(turn, turn.put(inPhase(flight, { ...phase, load: { ...phase.load, overtaken: true } })))
  }
}

function overtake(turn: Turn, flight: Flight): void {
  const phase = flight.phase._tag
  if (phase === 'Asking') return cutShort(turn, flight)
  if (phase === 'Waiting') return void turn.ask(flight)
  // A retired load still commits: the notice may be a late one, and only the store can tell.
  if (flight.role === 'main' && phase !== 'Queued' && phase !== 'Parked')
    turn.put({ ...flight, role: 'retired' })
}

function cutShort(turn: Turn, flight: Flight): void {
  const { phase } = flight
  if (phase._tag === 'Asking') turn.put(inPhase(flight, { ...phase, cut: phase.cut ?? flight.joined }))
}

function changed(turn: Turn): void {
  turn.doubt()
  for (const flight of turn.flights) {
    const { phase } = flight
    if (phase._tag === 'Asking' || phase._tag === 'Committing')
      turn.put(inPhase(flight, { ...phase, changed: true }))
    else if (phase._tag === 'Waiting' || phase._tag === 'Queued' || phase._tag === 'Parked') turn.ask(flight)
  }
  if (turn.watch && !mainOf(turn)) turn.check()
}

/** Takes a flight's word for the record. A check that is still under way knows less, and must not undo that. */
export function fill(turn: Turn, by: Flight, copy: Copy | undefined): void {
  if (copy && copy.stamp !== turn.copy?.stamp) rest(turn)
  turn.copy = living(turn, copy)
  // A value that was gone before it could be read gives watchers nothing to rest on.
  if (!copy) wake(turn)
  for (const flight of turn.flights)
    if (flight.role === 'check' && flight.id !== by.id) cutShort(turn, flight)
}

const living = (turn: Turn, copy: Copy | undefined): Copy | undefined =>
  copy && turn.now < deadAt(copy) ? copy : undefined

/** Counting from anyone's commit keeps a fleet of watchers to the rate of one. */
function rest(turn: Turn): void {
  turn.watch &&= { ...turn.watch, restUntil: turn.now + RELOAD_EVERY_MS }
}

function wake(turn: Turn): void {
  turn.watch &&= { ...turn.watch, restUntil: -Infinity }
}
