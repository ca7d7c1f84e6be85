// What a flight does with the store's reply: it first handles the entry, and then the status of the lease.
import { CONFIRMED_MS, copyOfEntry, cutOff, isConfirmed, NO_ERA, staleUntil } from './copy.js'
import { CacheError } from './errors.js'
import { beginLoad, giveBack } from './loading.js'
import type { NoLease, Answer, Copy, Decoded, Flight, KeyEvent, Phase } from './model.js'
import { fill } from './changes.js'
import type { Entry, Reply } from './protocol.js'
import { afterRestart } from './restart.js'
import { backoffMs, EXTRA_BACKOFF_MS } from './timing.js'
import { AGAIN, inPhase, mainOf, NOBODY, NOT_YET, type Transition } from './transition.js'

type Replied = Extract<KeyEvent, { _tag: 'Replied' }>
type Asking = Extract<Phase, { _tag: 'Asking' }>

/** A waiter loads for itself after this many holders have left it with nothing. */
const MOST_LOST_ROUNDS = 2
/** How often a waiter looks again while no notices are arriving. */
const POLL_MS = 100

/** What the entry in a reply is worth to this flight. */
interface Verdict {
  /** The entry as a copy, unless it is invalid or does not decode. */
  readonly copy: Copy | undefined
  /** The stamp of an entry that cannot end the flight, so that the next request must ask for a later one. */
  readonly skippedStamp: number | undefined
  readonly endsFlight: boolean
}

export function replied(next: Transition, flight: Flight, asking: Asking, event: Replied): void {
  const { reply } = event
  if (flight.role === 'dropped') {
    const granted = !(reply instanceof CacheError) && reply._tag === 'Granted'
    return granted ? giveBack(next, flight, reply.lease, undefined) : next.answer(flight, AGAIN)
  }
  if (!(reply instanceof CacheError)) return answered(next, flight, asking, reply, event)
  if (reply._tag !== 'StoreRefused') return unanswered(next, flight, event)
  answered(next, flight, asking, { _tag: 'Denied', error: reply, entry: undefined }, event)
}

function answered(next: Transition, flight: Flight, asking: Asking, reply: Reply, event: Replied): void {
  const { found, slot, random } = event
  const { copy: stored, skippedStamp, endsFlight } = judge(next, flight, asking, reply, event)
  const copy = stored ?? (next.copy && afterRestart(next.copy, next, asking.sent, event.turn ?? 0))
  if (asking.cut === undefined) absorb(next, flight, copy, endsFlight && copy?.stamp !== asking.known?.stamp)
  const offer = copy ? offerOf(next, flight, asking, copy, endsFlight) : NOT_YET

  if (flight.role === 'check') {
    conclude(next, flight, offer)
    const main = mainOf(next)
    if (copy && !asking.known && main?.phase._tag === 'Queued') next.ask(main)
    return
  }
  if (endsFlight) return next.answer(flight, { ...offer, final: true })

  let updated = offered(flight, offer)
  if (flight.round !== undefined) updated = { ...updated, waited: flight.waited ?? asking.sent.joined }
  if (skippedStamp !== undefined && skippedStamp > (flight.after ?? -1)) {
    updated = skipping(updated, skippedStamp, found === 'tagEnded')
    if (found === 'undecodable' && reply._tag !== 'Granted' && keepsFailingToDecode(next, random)) {
      next.answer(updated, offer)
      // If it has to queue, it must meet the same entry again, and not take the lease to replace it.
      if (flight.after === undefined) updated = { ...updated, after: undefined }
      return loadAlone(next, updated, 'denied', slot)
    }
  }
  if (reply._tag === 'BackingOff' && flight.demand === 0) return backOff(next, updated, offer, reply.waitMs)
  next.answer(updated, offer)
  proceed(next, updated, asking, reply, slot)
}

function judge(next: Transition, flight: Flight, asking: Asking, reply: Reply, { found }: Replied): Verdict {
  const { entry } = reply
  if (!entry) return { copy: undefined, skippedStamp: undefined, endsFlight: reply._tag === 'Hit' }
  const copy = typeof found === 'object' ? copyOf(next, asking, entry, found) : undefined
  if (typeof found === 'string' || isOutlived(next, flight, reply, entry))
    return { copy, skippedStamp: entry.stamp, endsFlight: false }
  return { copy, skippedStamp: undefined, endsFlight: reply._tag === 'Hit' }
}

/** The flight, now waiting for an entry later than `stamp`. A second entry that was invalidated is a lost round. */
function skipping(flight: Flight, stamp: number, invalidated: boolean): Flight {
  if (!invalidated || flight.after === undefined) return { ...flight, after: stamp }
  // This counts the holder's round, so the next holder's must not count it again.
  return { ...flight, after: stamp, lostRounds: flight.lostRounds + 1, round: undefined }
}

/**
 * Whether the store kept the lease because of the windows that the entry was stored with, while this reader's shorter ones
 * have ended or one of its parts is stale. Unless the next request names it, the store would give the same reply again.
 */
function isOutlived(next: Transition, { after }: Flight, { _tag }: Reply, entry: Entry): boolean {
  if (_tag === 'Free') return next.mayLoad && entry.freshMs + entry.staleMs <= 0
  if (_tag !== 'Hit') return false
  const staleMs = after === undefined ? 0 : entry.staleMs
  return entry.marked || entry.freshMs + staleMs <= 0
}

function copyOf(next: Transition, { known, sent, changed }: Asking, entry: Entry, decoded: Decoded): Copy {
  const same = known?.stamp === entry.stamp ? known : undefined
  const copy = copyOfEntry(decoded, entry, changed ? { ...sent, era: NO_ERA } : sent, next.policy)
  // Network delay makes each computed `freshUntil` a little early, so for the same entry the largest is kept.
  const unmoved = same && !entry.marked && same.freshUntil > copy.freshUntil
  return unmoved ? { ...copy, committedAt: same.committedAt, freshUntil: same.freshUntil } : copy
}

function absorb(next: Transition, flight: Flight, copy: Copy | undefined, recovered: boolean): void {
  if (recovered) next.loadBackoff = undefined
  const unstored = next.copy?.stamp === 0 && isConfirmed(next.copy, next)
  if (copy || !unstored) fill(next, flight, copy)
}

/** Which readers may take the entry. Those who joined after a write, or too long after the request, may not. */
function offerOf(
  next: Transition,
  flight: Flight,
  { sent, cut }: Asking,
  copy: Copy,
  endsFlight: boolean,
): Answer {
  const { now } = next
  if (now >= staleUntil(copy)) return NOT_YET
  const any = Math.min(cut ?? Infinity, now < sent.at + CONFIRMED_MS ? flight.joined : sent.joined)
  const stale = now >= copy.freshUntil
  const justLoaded =
    endsFlight && flight.round !== undefined ? Math.min(any, flight.waited ?? sent.joined) : 0
  const reach = { any, fresh: stale ? justLoaded : any, new: endsFlight ? Math.min(any, flight.met) : 0 }
  return { final: false, value: copy.value, copy, reach, hit: { tier: 'store', stale }, failure: undefined }
}

const offered = (flight: Flight, { reach }: Answer): Flight =>
  flight.needs === 'any' && reach.any === flight.joined ? { ...flight, needs: 'nothing' } : flight

/** Ends a flight that will not load. During a backoff, readers get the fallback or else the last error. */
function conclude(next: Transition, flight: Flight, offer: Answer): void {
  const answer = next.backingOff ? withFallback(next, flight, offer) : offer
  const error = next.backingOff ? next.loadBackoff?.error : undefined
  // An unconfirmed copy may still pass its check, so readers start again instead of getting the error.
  const settled = !next.copy || next.fallback
  next.answer(flight, {
    ...answer,
    final: true,
    failure: error && settled ? { error, reach: flight.joined } : undefined,
  })
}

function withFallback(next: Transition, flight: Flight, offer: Answer): Answer {
  const { fallback } = next
  if (!fallback || offer.reach.any > 0) return offer
  return { ...NOT_YET, value: fallback.value, copy: fallback, reach: { ...NOBODY, any: flight.joined } }
}

/** Counts an entry that did not decode. True if that keeps happening, so it is to be left alone for now. */
function keepsFailingToDecode(next: Transition, random: number): boolean {
  if (next.decodeBackoff && next.now < next.decodeBackoff.retryAt) return true
  const failures = (next.decodeBackoff?.failures ?? 0) + 1
  next.decodeBackoff = { failures, retryAt: next.now + backoffMs(failures, random) }
  return false
}

function backOff(next: Transition, flight: Flight, offer: Answer, waitMs: number): void {
  const error = next.loadBackoff?.error
  const retryAt = next.now + waitMs + (error ? EXTRA_BACKOFF_MS : 0)
  next.loadBackoff = { failures: next.loadBackoff?.failures ?? 0, retryAt, error }
  const answer = withFallback(next, flight, offer)
  const updated = offered(flight, answer)
  if (error || updated.needs === 'nothing') return conclude(next, updated, offer)
  next.answer(updated, answer)
  next.put(inPhase(updated, { _tag: 'Waiting', on: 'backoff', until: retryAt }))
}

function proceed(next: Transition, flight: Flight, asking: Asking, reply: Reply, slot: boolean): void {
  switch (reply._tag) {
    case 'Granted':
      return beginLoad(next, flight, reply.lease, reply.failures)
    case 'Denied':
      return loadAlone(next, flight, 'denied', slot)
    case 'Held':
      return wait(next, flight, asking, reply, slot)
    case 'Hit':
      return isStarved(flight) ? loadAlone(next, flight, 'starved', slot) : void next.ask(flight)
    case 'BackingOff':
    case 'Free':
      return enqueue(next, flight)
  }
}

const isStarved = (flight: Flight): boolean =>
  flight.lostRounds >= MOST_LOST_ROUNDS && flight.needs !== 'nothing'

function wait(
  next: Transition,
  before: Flight,
  asking: Asking,
  held: Extract<Reply, { _tag: 'Held' }>,
  slot: boolean,
): void {
  const forced = asking.demand > before.met
  const flight: Flight = {
    ...before,
    // This holder may have begun before `refresh` was called. Any later one began after, also on another primary.
    after: forced ? held.stamp : (before.after ?? held.entry?.stamp ?? 0),
    met: forced ? asking.demand : before.met,
    round: held.round,
    waited: undefined,
    lostRounds:
      before.round === undefined || before.round === held.round ? before.lostRounds : before.lostRounds + 1,
  }
  if (before.round === undefined) next.effects.push({ _tag: 'Report', what: 'LeaseWait' })
  if (isStarved(flight)) return loadAlone(next, flight, 'starved', slot)
  // The notice that would end the wait may have come already, or been lost.
  const outdated = asking.changed || asking.cut !== undefined || asking.sent.era !== next.notices.era
  if (outdated || flight.demand > flight.met) return void next.ask(flight)
  const waitMs = Math.min(held.waitMs, next.notices.listening ? CONFIRMED_MS : POLL_MS)
  next.put(inPhase(flight, { _tag: 'Waiting', on: 'holder', until: next.now + Math.max(1, waitMs) }))
}

function enqueue(next: Transition, flight: Flight): void {
  if (!next.mayLoad) return void next.put(inPhase(flight, { _tag: 'Parked' }))
  next.put(inPhase(flight, { _tag: 'Queued' }))
  next.effects.push({ _tag: 'Enqueue', flight: flight.id, urgent: next.isUrgent(flight) })
}

function loadAlone(next: Transition, flight: Flight, why: NoLease, slot: boolean): void {
  if (slot) beginLoad(next, flight, why, 0)
  else enqueue(next, flight)
}

/** The store did not answer. The copy is served for `offlineFor`, and anything else is loaded without a lease. */
function unanswered(next: Transition, flight: Flight, { slot, random }: Replied): void {
  const { now } = next
  next.copy &&= cutOff(next.copy, next, random)
  const copy = (next.copy = next.fallback)
  const offer: Answer =
    copy && now < staleUntil(copy)
      ? {
          ...NOT_YET,
          value: copy.value,
          copy,
          reach: { ...NOBODY, any: flight.joined },
          hit: { tier: 'local', stale: true },
        }
      : NOT_YET

  const updated = offered(flight, offer)
  const lasts = copy !== undefined && now < copy.freshUntil && flight.after === undefined
  if (flight.role === 'check' || (updated.needs === 'nothing' && (lasts || next.backingOff))) {
    return conclude(next, updated, offer)
  }
  next.answer(updated, offer)
  loadAlone(next, updated, 'offline', slot)
}
