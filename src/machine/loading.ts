// A load from its start to the store's verdict on it.
import { CONFIRMED_MS, confirmedAt, cutOff, NO_ERA, newCopy, staleUntil } from './copy.js'
import { CacheError, orphanedError, timedOut } from './errors.js'
import type {
  NoLease,
  Copy,
  Failure,
  Answer,
  Flight,
  KeyEvent,
  Load,
  Moment,
  Phase,
  Sent,
  Shortened,
  EncodedValue,
} from './model.js'
import { fill } from './changes.js'
import type { Lease, LeaseStatus } from './protocol.js'
import { backoffMs, EXTRA_BACKOFF_MS } from './timing.js'
import { AGAIN, inPhase, NOBODY, NOT_YET, type Transition } from './transition.js'
import { RELOAD_EVERY_MS } from './watching.js'

type Loading = Extract<Phase, { _tag: 'Loading' }>
type Committing = Extract<Phase, { _tag: 'Committing' }>

/** Two renewals in a row can fail before a lease ends. */
const RENEWALS_PER_LEASE = 3
/** Where a value is not stored, every process reloads its watched keys for itself, so it does that less often. */
const SLOW_RELOAD_EVERY_MS = 1000

const EARLY: Answer = { ...NOT_YET, early: true }
const LOCAL_HIT: Answer['hit'] = { tier: 'local', stale: false }
const NOT_STORED = { stamp: 0, createdAt: 0 }

const nextRenewal = ({ now, policy }: Transition): number =>
  now + Math.ceil(policy.leaseMs / RENEWALS_PER_LEASE)

function throttle(next: Transition, forMs: number): void {
  next.watch &&= { ...next.watch, loadAfter: Math.max(next.watch.loadAfter, next.now + forMs) }
}

export function beginLoad(next: Transition, flight: Flight, lease: Lease | NoLease, failures: number): void {
  const began = next.moment(flight)
  const alone = typeof lease === 'string'
  const renewAt = alone ? Infinity : nextRenewal(next)
  const stamp = alone ? (next.copy?.stamp ?? 0) : lease.stamp
  const load = { lease, began, safe: began, overtaken: false, stamp, failures }
  next.put(inPhase(flight, { _tag: 'Loading', load, renewAt }))
  throttle(next, alone ? SLOW_RELOAD_EVERY_MS : RELOAD_EVERY_MS)
  next.effects.push({ _tag: 'Load', flight: flight.id })
}

/** Times the load out, or renews its lease, if either is due. */
export function tendLoad(next: Transition, flight: Flight, phase: Loading, random: number): void {
  const { name, loadTimeoutMs } = next.policy
  const { lease, began } = phase.load
  if (next.now >= began.at + loadTimeoutMs) {
    const error = timedOut(name, loadTimeoutMs)
    next.effects.push({ _tag: 'Abort', flight: flight.id, error })
    failed(next, flight, phase.load, error, random)
  } else if (next.now >= phase.renewAt && typeof lease !== 'string') {
    next.put(inPhase(flight, { ...phase, renewAt: nextRenewal(next) }))
    next.effects.push({ _tag: 'Renew', flight: flight.id, lease, sent: next.moment(flight) })
  }
}

export function renewed(
  next: Transition,
  flight: Flight,
  phase: Loading,
  status: LeaseStatus,
  sent: Moment,
): void {
  if (status === 'fenced') {
    if (flight.role === 'main') next.unconfirm()
    next.put({ ...flight, role: 'retired', phase: { ...phase, renewAt: Infinity } })
  } else if (!next.policy.tagged && sent.at >= phase.load.safe.at) {
    // A renewal shows that the key was not written. It does not check tags, so tagged resources skip this.
    next.put(inPhase(flight, { ...phase, load: { ...phase.load, safe: sent } }))
  }
}

export function loaded(
  next: Transition,
  flight: Flight,
  running: Load,
  { encoded, early: mayAnswer, random }: Extract<KeyEvent, { _tag: 'Loaded' }>,
): void {
  // Renewals say nothing about parts, and another load may have read them for this one at any time.
  const load = encoded.parts ? { ...running, safe: running.began } : running
  const lease = encoded.disabled ? 'denied' : load.lease
  const sent = next.moment(flight)
  if (typeof lease === 'string') return unstored(next, flight, { load, encoded, sent }, lease, random)
  const early = mayAnswer ? earlyCopy(next, flight, load, lease, encoded) : undefined
  next.put(inPhase(flight, { _tag: 'Committing', sent, changed: false, load, encoded, early }))
  // Those who were there before any write can have overtaken the load get its value whatever the store says.
  const reach = { any: load.safe.joined, fresh: load.safe.joined, new: 0 }
  const answer = early && { ...EARLY, value: early.value, copy: early, reach }
  next.effects.push({ _tag: 'Commit', flight: flight.id, lease, encoded, answer })
  if (flight.role === 'retired') next.askAgain()
}

/** There is none while an older copy is served, or a reader could get the new value and then the old one. */
function earlyCopy(
  next: Transition,
  flight: Flight,
  load: Load,
  lease: Lease,
  encoded: EncodedValue,
): Copy | undefined {
  const servesOlder = next.copy !== undefined && next.now < staleUntil(next.copy)
  const isAwaited = flight.role === 'main' && flight.needs !== 'nothing'
  if (!isAwaited || servesOlder || !encoded.cacheable) return undefined
  const copy = copyOfEncoded(next, encoded, lease, { at: next.now, era: load.safe.era })
  return { ...copy, checkedAt: load.safe.at }
}

export function committed(
  next: Transition,
  flight: Flight,
  { load, encoded, sent, changed }: Committing,
  stored: boolean | Shortened | CacheError,
  random: number,
): void {
  if (stored instanceof CacheError) {
    return unstored(
      next,
      flight,
      { load, encoded, sent },
      stored._tag === 'StoreRefused' ? 'denied' : 'offline',
      random,
    )
  }
  if (!stored) {
    next.effects.push({ _tag: 'Report', what: 'CommitRefused' })
    if (flight.role === 'main') next.unconfirm()
    return deliver(next, flight, load, encoded, undefined, load.safe.joined)
  }
  const lease = typeof load.lease === 'string' ? NOT_STORED : load.lease
  const asked = copyOfEncoded(next, encoded, lease, changed ? { ...sent, era: NO_ERA } : sent)
  const copy = stored === true ? asked : shortened(asked, sent.at, stored)
  const kept = keep(next, flight, load, encoded, copy)
  // A part became stale at some time during the load, so later readers may have seen its new value.
  if (copy.meta.marked) return deliver(next, flight, load, encoded, copy, load.safe.joined)
  const current = kept && next.now < Math.min(copy.freshUntil, sent.at + CONFIRMED_MS)
  deliver(next, flight, load, encoded, copy, current ? flight.joined : sent.joined)
}

const shortened = (copy: Copy, from: number, { freshMs, why }: Shortened): Copy => ({
  ...copy,
  freshUntil: Math.min(copy.freshUntil, from + freshMs),
  meta: { ...copy.meta, [why]: true },
})

export function copyOfEncoded(
  next: Transition,
  encoded: EncodedValue,
  { stamp, createdAt }: Pick<Lease, 'stamp' | 'createdAt'>,
  sent: Sent,
): Copy {
  const { tags, checkpoint, parts, provisional, hasMarkedPart: marked = false } = encoded
  return newCopy(
    encoded,
    encoded,
    { stamp, createdAt, marked, tags, checkpoint, parts, provisional },
    sent,
    next.policy,
  )
}

/** Handles a value that was not committed. It counts as confirmed at `load.safe`, when no write had overtaken it. */
function unstored(
  next: Transition,
  flight: Flight,
  { load, encoded, sent }: Pick<Committing, 'load' | 'encoded' | 'sent'>,
  why: NoLease,
  random: number,
): void {
  const { safe } = load
  if (why === 'starved') return deliver(next, flight, load, encoded, undefined, safe.joined)
  const checkedAt = Math.min(safe.at, encoded.partsConfirmedAt ?? Infinity)
  const made = { ...copyOfEncoded(next, encoded, NOT_STORED, sent), checkedAt, era: safe.era }
  const copy = why === 'offline' ? cutOff(made, next, random) : made
  // The outage may have ended during the load, so `offlineFor` applies only once a request has failed again.
  // A read asks the store anyway. A watcher does not, so its copy gets `NO_ERA`, which forces a check.
  const recent = next.now < confirmedAt(copy, next.notices) + CONFIRMED_MS
  const mustAsk = why === 'offline' && (!recent || next.watch !== undefined)
  const kept = keep(next, flight, load, encoded, mustAsk ? { ...copy, era: NO_ERA } : copy)
  const waiting = kept && next.now < copy.freshUntil ? flight.joined : sent.joined
  deliver(next, flight, load, encoded, load.overtaken ? undefined : copy, recent ? waiting : safe.joined)
}

/** Fills the tier, unless the flight is retired. False if a check has brought a newer value meanwhile. */
function keep(
  next: Transition,
  flight: Flight,
  load: Load,
  { cacheable }: EncodedValue,
  copy: Copy,
): boolean {
  if (next.copy && next.copy.stamp > load.stamp) return false
  if (flight.role !== 'main') return true
  next.loadBackoff = undefined
  if (cacheable) fill(next, flight, copy)
  else throttle(next, SLOW_RELOAD_EVERY_MS)
  const { offlineUntil, marked } = copy.meta
  const shown = cacheable ? copy : next.copy
  if (
    next.watch &&
    (!shown || next.now >= Math.min(staleUntil(shown), shown.meta.offlineUntil ?? Infinity))
  ) {
    const stale = offlineUntil !== undefined ? 'disconnected' : marked ? 'marked' : undefined
    next.effects.push({ _tag: 'ShowOnce', value: copy.value, stale })
  }
  return true
}

function deliver(
  next: Transition,
  flight: Flight,
  load: Load,
  { value }: EncodedValue,
  copy: Copy | undefined,
  ticket: number,
): void {
  const upTo = load.overtaken ? load.safe.joined : ticket
  const reach = { any: upTo, fresh: upTo, new: load.began.joined }
  // Whoever came after the first readers had the value did not wait for the origin.
  const hit = flight.phase._tag === 'Committing' && flight.phase.early ? LOCAL_HIT : undefined
  next.answer(flight, { final: true, value, copy, reach, hit, failure: undefined })
}

export function failed(
  next: Transition,
  flight: Flight,
  load: Load,
  error: CacheError,
  random: number,
): void {
  const failures = Math.max(load.failures, next.loadBackoff?.failures ?? 0) + 1
  const failure = { load, error, backoff: { failures, waitMs: backoffMs(failures, random) } }
  if (typeof load.lease === 'string') released(next, flight, failure, 'lost')
  else giveBack(next, flight, load.lease, failure)
}

export function giveBack(next: Transition, flight: Flight, lease: Lease, failure: Failure | undefined): void {
  next.put(inPhase(flight, { _tag: 'Releasing', failure }))
  next.effects.push({ _tag: 'Release', flight: flight.id, lease, backoff: failure?.backoff })
  if (flight.role !== 'main') next.askAgain()
}

/** Ends the flight after a release. Readers get a load's error only now, as a write may have invalidated the fallback. */
export function released(
  next: Transition,
  flight: Flight,
  failure: Failure | undefined,
  status: LeaseStatus | CacheError,
): void {
  if (!failure) return next.answer(flight, AGAIN)
  const { load, error, backoff } = failure
  const fenced = status === 'fenced'
  const stands = flight.role === 'main' && !fenced
  if (stands) {
    const waitMs = backoff.waitMs > 0 ? backoff.waitMs + EXTRA_BACKOFF_MS : 0
    next.loadBackoff = { failures: backoff.failures, retryAt: next.now + waitMs, error }
    // The pause lets watchers see the failure, which an immediate retry would hide.
    throttle(next, RELOAD_EVERY_MS)
  } else if (flight.role === 'main') next.unconfirm()

  const fallback = stands ? next.fallback : undefined
  next.answer(flight, {
    final: true,
    value: fallback?.value,
    copy: fallback,
    reach: fallback ? { ...NOBODY, any: flight.joined } : NOBODY,
    hit: undefined,
    failure: { error, reach: fenced ? load.safe.joined : flight.joined },
  })
}

/** The watch pauses, so that readers get to load. They would otherwise join one load after another that they cannot use. */
export function withheld(next: Transition, flight: Flight): void {
  throttle(next, SLOW_RELOAD_EVERY_MS)
  drop(next, flight, orphanedError)
}

/** Cancels a flight, and releases its lease if it has one. A flight that is committing or releasing is left to finish. */
export function drop(next: Transition, flight: Flight, reason: () => CacheError): void {
  const { phase } = flight
  const dropped: Flight = { ...flight, role: 'dropped' }
  if (phase._tag === 'Committing' || phase._tag === 'Releasing') return
  if (phase._tag === 'Asking') return void next.put(dropped)
  if (phase._tag === 'Loading') {
    next.effects.push({ _tag: 'Abort', flight: flight.id, error: reason() })
    if (typeof phase.load.lease !== 'string') return giveBack(next, dropped, phase.load.lease, undefined)
  }
  next.answer(flight, AGAIN)
}
