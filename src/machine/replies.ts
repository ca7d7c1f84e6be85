// What a flight does with the store's reply: first with its entry, then with its word on the lease.
import { CONFIRMED_MS, cutOff, isConfirmed, NO_ERA, newCopy, staleUntil } from './copy.js'
import { CacheError } from './errors.js'
import { beginLoad, giveBack } from './loading.js'
import type { Alone, Answer, Copy, Flight, KeyEvent, Phase } from './model.js'
import { fill } from './news.js'
import type { Entry, Reply } from './protocol.js'
import { backoffMs, COURTESY_MS } from './timing.js'
import { AGAIN, inPhase, NOBODY, NOT_YET, type Turn } from './turn.js'

type Replied = Extract<KeyEvent, { _tag: 'Replied' }>
type Asking = Extract<Phase, { _tag: 'Asking' }>

/** A waiter loads for itself after this many holders have left it with nothing. */
const FENCES_BEFORE_ESCAPE = 2
/** How often a waiter looks again while no notices are arriving. */
const DEAF_WAIT_MS = 100

export function replied(turn: Turn, flight: Flight, asking: Asking, event: Replied): void {
  const { reply, found, slot } = event
  if (flight.role === 'dropped') {
    const granted = !(reply instanceof CacheError) && reply._tag === 'Granted'
    return granted ? giveBack(turn, flight, reply.lease, undefined) : turn.answer(flight, AGAIN)
  }
  if (reply instanceof CacheError) {
    return reply._tag === 'StoreRefused'
      ? replied(turn, flight, asking, { ...event, reply: { _tag: 'Denied', error: reply, entry: undefined } })
      : unanswered(turn, flight, event)
  }

  const unusable = typeof found === 'string' ? reply.entry : undefined
  const copy = reply.entry && !unusable ? copyOf(turn, asking, reply.entry, event) : undefined
  if (asking.cut === undefined)
    absorb(turn, flight, copy, reply._tag === 'Hit' && copy?.stamp !== asking.known?.stamp)
  const offer = copy ? offerOf(turn, flight, asking, copy, reply._tag === 'Hit') : NOT_YET

  if (flight.role === 'check') return conclude(turn, flight, offer)
  if (reply._tag === 'Hit' && !unusable) return turn.answer(flight, { ...offer, final: true })

  let next = offered(flight, offer)
  if (unusable && unusable.stamp > (flight.after ?? -1)) {
    next = { ...next, after: unusable.stamp }
    // This counts the holder's round, so the next holder's must not count it again.
    if (found === 'tagEnded' && flight.after !== undefined)
      next = { ...next, fences: next.fences + 1, round: undefined }
    if (found === 'undecodable' && reply._tag !== 'Granted' && clashes(turn, event.chance)) {
      turn.answer(next, offer)
      // If it has to queue, it must meet the same entry again, and not take the lease to replace it.
      return loadAlone(
        turn,
        flight.after === undefined ? { ...next, after: undefined } : next,
        'denied',
        slot,
      )
    }
  }
  if (reply._tag === 'BackingOff' && flight.demand === 0) return backOff(turn, next, offer, reply.waitMs)
  turn.answer(next, offer)
  proceed(turn, next, asking, reply, slot)
}

function copyOf(
  turn: Turn,
  { known, sent, changed }: Asking,
  entry: Entry,
  { found }: Replied,
): Copy | undefined {
  const same = known?.stamp === entry.stamp ? known : undefined
  const decoded = typeof found === 'object' ? found : same
  if (!decoded) return undefined
  const origin = { stamp: entry.stamp, marked: entry.marked, tags: entry.tagging?.tags }
  const copy = newCopy(decoded, entry, origin, changed ? { ...sent, era: NO_ERA } : sent, turn.policy)
  // Each reply gives a lower bound of the same deadline, so the latest of them is the best.
  const unmoved = same && !entry.marked && same.freshUntil > copy.freshUntil
  return unmoved ? { ...copy, freshUntil: same.freshUntil } : copy
}

function absorb(turn: Turn, flight: Flight, copy: Copy | undefined, recovered: boolean): void {
  if (recovered) turn.trouble = undefined
  const unstored = turn.copy?.stamp === 0 && isConfirmed(turn.copy, turn)
  if (copy || !unstored) fill(turn, flight, copy)
}

/** Which readers may take the entry. Those who joined after a write, or too long after the request, may not. */
function offerOf(turn: Turn, flight: Flight, { sent, cut }: Asking, copy: Copy, hit: boolean): Answer {
  const { now } = turn
  if (now >= staleUntil(copy)) return NOT_YET
  const any = Math.min(cut ?? Infinity, now < sent.at + CONFIRMED_MS ? flight.joined : sent.joined)
  const stale = now >= copy.freshUntil
  const justLoaded = hit && flight.round !== undefined ? Math.min(any, sent.joined) : 0
  const reach = { any, fresh: stale ? justLoaded : any, new: hit ? Math.min(any, flight.met) : 0 }
  return { final: false, value: copy.value, reach, hit: { tier: 'store', stale }, failure: undefined }
}

const offered = (flight: Flight, { reach }: Answer): Flight =>
  flight.needs === 'any' && reach.any === flight.joined ? { ...flight, needs: 'nothing' } : flight

/** Ends a flight that will not load. During a backoff, readers get the fallback or else the last error. */
function conclude(turn: Turn, flight: Flight, offer: Answer): void {
  const answer = turn.backingOff ? withFallback(turn, flight, offer) : offer
  const error = turn.backingOff ? turn.trouble?.error : undefined
  // A copy that is waiting for its check may yet serve, so readers go round for that instead.
  const settled = !turn.copy || turn.fallback
  turn.answer(flight, {
    ...answer,
    final: true,
    failure: error && settled ? { error, reach: flight.joined } : undefined,
  })
}

function withFallback(turn: Turn, flight: Flight, offer: Answer): Answer {
  const { fallback } = turn
  if (!fallback || offer.reach.any > 0) return offer
  return { ...NOT_YET, value: fallback.value, reach: { ...NOBODY, any: flight.joined } }
}

/** Counts an entry that did not decode. True if that keeps happening, so it is to be left alone for now. */
function clashes(turn: Turn, chance: number): boolean {
  if (turn.clash && turn.now < turn.clash.retryAt) return true
  const failures = (turn.clash?.failures ?? 0) + 1
  turn.clash = { failures, retryAt: turn.now + backoffMs(failures, chance) }
  return false
}

function backOff(turn: Turn, flight: Flight, offer: Answer, waitMs: number): void {
  const error = turn.trouble?.error
  const retryAt = turn.now + waitMs + (error ? COURTESY_MS : 0)
  turn.trouble = { failures: turn.trouble?.failures ?? 0, retryAt, error }
  const answer = withFallback(turn, flight, offer)
  const next = offered(flight, answer)
  if (error || next.needs === 'nothing') return conclude(turn, next, offer)
  turn.answer(next, answer)
  turn.put(inPhase(next, { _tag: 'Waiting', on: 'backoff', until: retryAt }))
}

function proceed(turn: Turn, flight: Flight, asking: Asking, reply: Reply, slot: boolean): void {
  switch (reply._tag) {
    case 'Granted':
      return beginLoad(turn, flight, reply.lease, reply.failures)
    case 'Denied':
      return loadAlone(turn, flight, 'denied', slot)
    case 'Held':
      return wait(turn, flight, asking, reply, slot)
    case 'Hit':
      return mustEscape(flight) ? loadAlone(turn, flight, 'escape', slot) : void turn.ask(flight)
    case 'BackingOff':
    case 'Free':
      return enqueue(turn, flight)
  }
}

const mustEscape = (flight: Flight): boolean =>
  flight.fences >= FENCES_BEFORE_ESCAPE && flight.needs !== 'nothing'

function wait(
  turn: Turn,
  before: Flight,
  asking: Asking,
  held: Extract<Reply, { _tag: 'Held' }>,
  slot: boolean,
): void {
  const forced = asking.demand > before.met
  const flight: Flight = {
    ...before,
    // This holder may have begun before `refresh` was called. Any later one began after.
    after: forced ? held.stamp : (before.after ?? held.entry?.stamp ?? 0),
    met: forced ? asking.demand : before.met,
    round: held.round,
    fences: before.round === undefined || before.round === held.round ? before.fences : before.fences + 1,
  }
  if (before.round === undefined) turn.effects.push({ _tag: 'Report', what: 'LeaseWait' })
  if (mustEscape(flight)) return loadAlone(turn, flight, 'escape', slot)
  // The notice that would end the wait may have come already, or been lost.
  const outdated = asking.changed || asking.cut !== undefined || asking.sent.era !== turn.link.era
  if (outdated || flight.demand > flight.met) return void turn.ask(flight)
  const waitMs = Math.min(held.waitMs, turn.link.listening ? CONFIRMED_MS : DEAF_WAIT_MS)
  turn.put(inPhase(flight, { _tag: 'Waiting', on: 'holder', until: turn.now + Math.max(1, waitMs) }))
}

function enqueue(turn: Turn, flight: Flight): void {
  if (!turn.mayLoad) return void turn.put(inPhase(flight, { _tag: 'Parked' }))
  turn.put(inPhase(flight, { _tag: 'Queued' }))
  turn.effects.push({ _tag: 'Enqueue', flight: flight.id, urgent: turn.isUrgent(flight) })
}

function loadAlone(turn: Turn, flight: Flight, why: Alone, slot: boolean): void {
  if (slot) beginLoad(turn, flight, why, 0)
  else enqueue(turn, flight)
}

/** The store did not answer. The copy is served for `offlineFor`, and anything else is loaded without a lease. */
function unanswered(turn: Turn, flight: Flight, { slot, chance }: Replied): void {
  const { now } = turn
  turn.copy &&= cutOff(turn.copy, turn, chance)
  const copy = (turn.copy = turn.fallback)
  const offer: Answer =
    copy && now < staleUntil(copy)
      ? {
          ...NOT_YET,
          value: copy.value,
          reach: { ...NOBODY, any: flight.joined },
          hit: { tier: 'local', stale: true },
        }
      : NOT_YET

  const next = offered(flight, offer)
  const lasts = copy !== undefined && now < copy.freshUntil && flight.after === undefined
  if (flight.role === 'check' || (next.needs === 'nothing' && (lasts || turn.backingOff))) {
    return conclude(turn, next, offer)
  }
  turn.answer(next, offer)
  loadAlone(turn, next, 'offline', slot)
}
