// `state$` and `value$`: the views that subscribers take of a watched key.
import { defer, noop, Observable, type Subscriber, type Subscription } from 'rxjs'
import { unshare } from '../../encoding/shared.js'
import { type CacheError, closedError, thrownFor } from '../../machine/errors.js'
import type { State } from '../../machine/state.js'
import { PLAIN_READ } from '../api/settings.js'
import { type Shown, Watcher } from '../key/watcher.js'
import { currentLoad } from '../load/load-scope.js'
import { currentTransaction, type Transaction } from '../load/transaction-scope.js'
import { NO_HIT } from '../local/copies.js'
import { handleOf } from '../local/handle.js'
import { Read, type ReadDeps } from './read.js'

const NOTHING = Symbol('nothing')
const NO_DEADLINE = { ...PLAIN_READ, deadlineMs: Infinity }

function watch(
  { keys, definition }: ReadDeps,
  id: string,
  key: unknown,
  subscriber: Subscriber<never>,
  onState: (state: Shown) => void,
): Subscription {
  // A timer may be overdue, and the state that is replayed must not be.
  const existing = keys.active(id)
  if (existing?.watcher) existing.tick()
  const active = keys.activate(id)
  active.key ??= key
  return (active.watcher ?? new Watcher(active, definition.entries.values)).subscribe(
    definition,
    subscriber,
    onState,
  )
}

/** Reads the key for as long as the subscriber stays. The callbacks run a microtask later, so never inside a step. */
function readFor(
  deps: ReadDeps,
  id: string,
  key: unknown,
  subscriber: Subscriber<never>,
  onValue: (shared: unknown) => void,
  onError: (error: CacheError) => void,
): void {
  const read: Read = new Read(deps, NO_DEADLINE, {
    value: (shared, _, mixed) => mixed || read.context.run(() => onValue(shared)),
    error: (error) => read.context.run(() => onError(error)),
  })
  read.add(id, key, 0).start()
  subscriber.add(() => read.abort())
}

/** Inside a transaction a stream shows one read of its own, and watches the key only when the transaction is over. */
function afterwards<A>({ afterwards: jobs }: Transaction, stream: Observable<A>): Observable<A> {
  return new Observable(
    (subscriber) => void jobs.push(() => subscriber.closed || stream.subscribe(subscriber)),
  )
}

/** A disabled key has no value between two loads. A subscriber keeps the last one that it saw, or its page would be blank. */
function steadyWhileDisabled({ client }: ReadDeps, id: string): (state: Shown) => Shown {
  let between: Shown | undefined
  return (state) => {
    if (between && state._tag === 'Expired' && !state.error) return between
    const isBrief = state._tag !== 'Expired' && client.isDisabled(id)
    between = isBrief ? Object.freeze({ _tag: 'Refreshing', value: state.value, by: 'self' }) : undefined
    return state
  }
}

/** `key` is a private copy. */
export const stateStream = (deps: ReadDeps, id: string, key: unknown): Observable<State<unknown>> =>
  new Observable((subscriber) => {
    if (deps.runtime.lifecycle.state !== 'open') {
      subscriber.next({ _tag: 'Expired', loading: false, error: closedError() })
      return subscriber.complete()
    }
    const transaction = currentTransaction(deps.runtime)
    if (transaction) {
      const show = (state: State<unknown>): unknown =>
        transaction.open && subscriber.next(Object.freeze(state))
      show({ _tag: 'Expired', loading: true })
      const onValue = (shared: unknown): unknown => show({ _tag: 'Fresh', value: unshare(shared) })
      readFor(deps, id, key, subscriber, onValue, (error) => show({ _tag: 'Expired', loading: false, error }))
      return afterwards(transaction, stateStream(deps, id, key)).subscribe(subscriber)
    }
    let shared: unknown = NOTHING
    let own: unknown
    const steady = steadyWhileDisabled(deps, id)
    const subscription = watch(deps, id, key, subscriber, (shown) => {
      const state = steady(shown)
      if (state._tag === 'Expired' || typeof state.value !== 'function') return subscriber.next(state)
      if (state.value !== shared) own = unshare((shared = state.value))
      subscriber.next(Object.freeze({ ...state, value: own }))
    })
    // In a loader, a subscription counts as a read too.
    if (currentLoad()) readFor(deps, id, key, subscriber, noop, noop)
    return subscription
  })

export const valueStream = (
  deps: ReadDeps,
  id: string,
  key: unknown,
  shown: unknown = NOTHING,
): Observable<unknown> =>
  new Observable((subscriber) => {
    const { keys, copies, runtime } = deps
    const { values } = deps.definition.entries
    if (runtime.lifecycle.state !== 'open')
      return shown === NOTHING ? subscriber.error(closedError()) : subscriber.complete()
    let last = shown
    let fromWatch = false
    let cancelError: (() => void) | undefined
    const emit = (shared: unknown): void => {
      const unchanged = last !== NOTHING && (fromWatch ? Object.is(last, shared) : values.same(last, shared))
      last = shared
      cancelError?.()
      if (!unchanged) subscriber.next(unshare(shared))
    }
    const transaction = currentTransaction(runtime)
    if (transaction) {
      const onError = (error: CacheError): unknown => transaction.open && subscriber.error(thrownFor(error))
      readFor(deps, id, key, subscriber, (shared) => transaction.open && emit(shared), onError)
      return afterwards(
        transaction,
        defer(() => valueStream(deps, id, key, last)),
      ).subscribe(subscriber)
    }
    // Someone who takes one value and leaves needs no watch.
    const nested = currentLoad() !== undefined
    const held = nested ? NO_HIT : copies.hit(handleOf(id))
    if (held !== NO_HIT && !keys.active(id)) emit(held)
    if (subscriber.closed) return undefined

    const oldError = keys.stateOf(id).loadBackoff?.error
    const subscription = watch(deps, id, key, subscriber, (state) => {
      if (state._tag !== 'Expired') {
        emit(state.value)
        fromWatch = true
      } else if (state.error && !state.loading) {
        const thrown = thrownFor(state.error)
        // During a backoff nothing else would take any time, and `retry()` would never let the event loop turn.
        if (state.error !== oldError) subscriber.error(thrown)
        else subscriber.add((cancelError ??= runtime.clock.timer(() => subscriber.error(thrown), 0)))
      }
    })
    // Watchers only see stored values. As a reader too, this one gets a first value even if writes keep overtaking loads.
    if (nested || (last === NOTHING && !subscriber.closed)) {
      const onError = (error: CacheError): unknown => error._tag === 'CircularLoad' && subscriber.error(error)
      readFor(deps, id, key, subscriber, (shared) => last === NOTHING && emit(shared), onError)
    }
    return subscription
  })
