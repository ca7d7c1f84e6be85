// A load from its start to the store's verdict on it.
import { CONFIRMED_MS, confirmedAt, cutOff, NO_ERA, newCopy, staleUntil } from './copy.js'
import { CacheError } from './errors.js'
import type { Alone, Copy, Failure, Flight, Load, Moment, Phase, Product } from './model.js'
import { fill } from './news.js'
import type { Lease, Standing } from './protocol.js'
import { backoffMs, COURTESY_MS } from './timing.js'
import { AGAIN, inPhase, NOBODY, type Turn } from './turn.js'
import { RELOAD_EVERY_MS } from './watching.js'

type Loading = Extract<Phase, { _tag: 'Loading' }>
type Committing = Extract<Phase, { _tag: 'Committing' }>

/** Two renewals in a row can fail before a lease ends. */
const RENEWALS_PER_LEASE = 3
/** Without the store every process reloads its watched keys for itself, so it does that less often. */
const RELOAD_ALONE_EVERY_MS = 1000

const nextRenewal = ({ now, policy }: Turn): number => now + Math.ceil(policy.leaseMs / RENEWALS_PER_LEASE)

function throttle(turn: Turn, forMs: number): void {
  turn.watch &&= { ...turn.watch, loadAfter: Math.max(turn.watch.loadAfter, turn.now + forMs) }
}

export function beginLoad(turn: Turn, flight: Flight, lease: Lease | Alone, failures: number): void {
  const began = turn.moment(flight)
  const alone = typeof lease === 'string'
  const renewAt = alone ? Infinity : nextRenewal(turn)
  const stamp = alone ? (turn.copy?.stamp ?? 0) : lease.stamp
  const load = { lease, began, safe: began, overtaken: false, stamp, failures }
  turn.put(inPhase(flight, { _tag: 'Loading', load, renewAt }))
  throttle(turn, alone ? RELOAD_ALONE_EVERY_MS : RELOAD_EVERY_MS)
  turn.effects.push({ _tag: 'Load', flight: flight.id })
}

/** Times the load out, or renews its lease, if either is due. */
export function tendLoad(turn: Turn, flight: Flight, phase: Loading, chance: number): void {
  const { name, loadTimeoutMs } = turn.policy
  const { lease, began } = phase.load
  if (turn.now >= began.at + loadTimeoutMs) {
    const error = new CacheError(
      'LoadTimedOut',
      `A load of "${name}" outlasted its loadTimeout of ${loadTimeoutMs} ms.`,
    )
    turn.effects.push({ _tag: 'Abort', flight: flight.id, error })
    failed(turn, flight, phase.load, error, chance)
  } else if (turn.now >= phase.renewAt && typeof lease !== 'string') {
    turn.put(inPhase(flight, { ...phase, renewAt: nextRenewal(turn) }))
    turn.effects.push({ _tag: 'Renew', flight: flight.id, lease, sent: turn.moment(flight) })
  }
}

export function renewed(turn: Turn, flight: Flight, phase: Loading, standing: Standing, sent: Moment): void {
  if (standing === 'fenced') {
    if (flight.role === 'main') turn.doubt()
    turn.put({ ...flight, role: 'retired', phase: { ...phase, renewAt: Infinity } })
  } else if (!turn.policy.tagged && sent.at >= phase.load.safe.at) {
    // A renewal cannot speak for a tagged resource, whose tags are not known until the value is.
    turn.put(inPhase(flight, { ...phase, load: { ...phase.load, safe: sent } }))
  }
}

export function loaded(turn: Turn, flight: Flight, load: Load, product: Product, chance: number): void {
  const { lease } = load
  const sent = turn.moment(flight)
  if (typeof lease === 'string') return unstored(turn, flight, { load, product, sent }, lease, chance)
  turn.put(inPhase(flight, { _tag: 'Committing', sent, changed: false, load, product }))
  turn.effects.push({ _tag: 'Commit', flight: flight.id, lease, product })
  if (flight.role === 'retired') turn.stir()
}

export function committed(
  turn: Turn,
  flight: Flight,
  { load, product, sent, changed }: Committing,
  verdict: boolean | CacheError,
  chance: number,
): void {
  if (verdict instanceof CacheError) {
    return unstored(
      turn,
      flight,
      { load, product, sent },
      verdict._tag === 'StoreRefused' ? 'denied' : 'offline',
      chance,
    )
  }
  if (!verdict) {
    turn.effects.push({ _tag: 'Report', what: 'CommitRefused' })
    if (flight.role === 'main') turn.doubt()
    return deliver(turn, flight, load, product, load.safe.joined)
  }
  const copy = copyOfProduct(turn, product, load.stamp, changed ? { ...sent, era: NO_ERA } : sent)
  const kept = keep(turn, flight, load, copy)
  const current = kept && turn.now < Math.min(copy.freshUntil, sent.at + CONFIRMED_MS)
  deliver(turn, flight, load, product, current ? flight.joined : sent.joined)
}

export const copyOfProduct = (turn: Turn, product: Product, stamp: number, sent: Moment): Copy =>
  newCopy(product, product, { stamp, marked: false, tags: product.tags }, sent, turn.policy)

/** Without a verdict, the value is as good as a copy that was last confirmed when the load was last safe. */
function unstored(
  turn: Turn,
  flight: Flight,
  { load, product, sent }: Pick<Committing, 'load' | 'product' | 'sent'>,
  why: Alone,
  chance: number,
): void {
  const { safe } = load
  if (why === 'escape') return deliver(turn, flight, load, product, safe.joined)
  const made = { ...copyOfProduct(turn, product, 0, sent), checkedAt: safe.at, era: safe.era }
  const copy = why === 'offline' ? cutOff(made, turn, chance) : made
  // The outage may have ended during the load, so `offlineFor` applies only once a request has failed again.
  // Readers always ask. For watchers, who do not, the copy is doubted.
  const recent = turn.now < confirmedAt(copy, turn.link) + CONFIRMED_MS
  const doubt = why === 'offline' && (!recent || turn.watch !== undefined)
  const kept = keep(turn, flight, load, doubt ? { ...copy, era: NO_ERA } : copy)
  const waiting = kept && turn.now < copy.freshUntil ? flight.joined : sent.joined
  deliver(turn, flight, load, product, recent ? waiting : safe.joined)
}

/** Fills the tier, unless the flight is retired. False if a check has brought a newer value meanwhile. */
function keep(turn: Turn, flight: Flight, load: Load, copy: Copy): boolean {
  if (turn.copy && turn.copy.stamp > load.stamp) return false
  if (flight.role !== 'main') return true
  turn.trouble = undefined
  fill(turn, flight, copy)
  const { offlineUntil } = copy.terms
  if (turn.watch && turn.now >= Math.min(staleUntil(copy), offlineUntil ?? Infinity)) {
    turn.effects.push({ _tag: 'Flash', value: copy.value, offline: offlineUntil !== undefined })
  }
  return true
}

function deliver(turn: Turn, flight: Flight, load: Load, { value }: Product, ticket: number): void {
  const upTo = load.overtaken ? load.safe.joined : ticket
  const reach = { any: upTo, fresh: upTo, new: load.began.joined }
  turn.answer(flight, { final: true, value, reach, hit: undefined, failure: undefined })
}

export function failed(turn: Turn, flight: Flight, load: Load, error: CacheError, chance: number): void {
  const failures = Math.max(load.failures, turn.trouble?.failures ?? 0) + 1
  const failure = { load, error, backoff: { failures, waitMs: backoffMs(failures, chance) } }
  if (typeof load.lease === 'string') released(turn, flight, failure, 'lost')
  else giveBack(turn, flight, load.lease, failure)
}

export function giveBack(turn: Turn, flight: Flight, lease: Lease, failure: Failure | undefined): void {
  turn.put(inPhase(flight, { _tag: 'Releasing', failure }))
  turn.effects.push({ _tag: 'Release', flight: flight.id, lease, backoff: failure?.backoff })
  if (flight.role !== 'main') turn.stir()
}

/** Readers hear of a failure only now: the lease is free, and the store has said whether the fallback stands. */
export function released(
  turn: Turn,
  flight: Flight,
  failure: Failure | undefined,
  standing: Standing | CacheError,
): void {
  if (!failure) return turn.answer(flight, AGAIN)
  const { load, error, backoff } = failure
  const fenced = standing === 'fenced'
  const stands = flight.role === 'main' && !fenced
  if (stands) {
    const waitMs = backoff.waitMs > 0 ? backoff.waitMs + COURTESY_MS : 0
    turn.trouble = { failures: backoff.failures, retryAt: turn.now + waitMs, error }
    // The pause lets watchers see the failure, which an immediate retry would hide.
    throttle(turn, RELOAD_EVERY_MS)
  } else if (flight.role === 'main') turn.doubt()

  const fallback = stands ? turn.fallback : undefined
  turn.answer(flight, {
    final: true,
    value: fallback?.value,
    reach: fallback ? { ...NOBODY, any: flight.joined } : NOBODY,
    hit: undefined,
    failure: { error, reach: fenced ? load.safe.joined : flight.joined },
  })
}

/** Stops a flight as soon as it can give back what it holds. One that is already settling just does so. */
export function drop(turn: Turn, flight: Flight, reason: () => CacheError): void {
  const { phase } = flight
  const dropped: Flight = { ...flight, role: 'dropped' }
  if (phase._tag === 'Committing' || phase._tag === 'Releasing') return
  if (phase._tag === 'Asking') return void turn.put(dropped)
  if (phase._tag === 'Loading') {
    turn.effects.push({ _tag: 'Abort', flight: flight.id, error: reason() })
    if (typeof phase.load.lease !== 'string') return giveBack(turn, dropped, phase.load.lease, undefined)
  }
  turn.answer(flight, AGAIN)
}
