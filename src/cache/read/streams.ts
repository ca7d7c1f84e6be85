// `state$` and `value$`: the views that subscribers take of a watched key.
import { Observable, type Subscriber, type Subscription } from 'rxjs'
import { unshare } from '../../encoding/shared.js'
import type { ValueFormat } from '../../encoding/value.js'
import { closedError, thrownFor } from '../../machine/errors.js'
import type { State } from '../../machine/state.js'
import { PLAIN_READ } from '../api/settings.js'
import { type Shown, Watcher } from '../key/watcher.js'
import { NO_HIT } from '../local/copies.js'
import { handleOf } from '../local/handle.js'
import { Read, type ReadDeps } from './read.js'

export interface StreamDeps extends ReadDeps {
  readonly values: ValueFormat
}

const NOTHING = Symbol('nothing')
const NO_DEADLINE = { ...PLAIN_READ, deadlineMs: Infinity }

function watch(
  { keys, values }: StreamDeps,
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
  return (active.watcher ?? new Watcher(active, values)).subscribe(subscriber, onState)
}

/** `key` is a private copy. */
export const stateStream = (deps: StreamDeps, id: string, key: unknown): Observable<State<unknown>> =>
  new Observable((subscriber) => {
    if (deps.runtime.lifecycle.state !== 'open') {
      subscriber.next({ _tag: 'Expired', loading: false, error: closedError() })
      return subscriber.complete()
    }
    let shared: unknown = NOTHING
    let own: unknown
    return watch(deps, id, key, subscriber, (state) => {
      if (state._tag === 'Expired' || typeof state.value !== 'function') return subscriber.next(state)
      if (state.value !== shared) own = unshare((shared = state.value))
      subscriber.next(Object.freeze({ ...state, value: own }))
    })
  })

export const valueStream = (deps: StreamDeps, id: string, key: unknown): Observable<unknown> =>
  new Observable((subscriber) => {
    const { keys, copies, values, runtime } = deps
    if (runtime.lifecycle.state !== 'open') return subscriber.error(closedError())
    const held = copies.hit(handleOf(id))
    let last: unknown = NOTHING
    let fromWatch = false
    let cancelError: (() => void) | undefined
    const emit = (shared: unknown): void => {
      const unchanged = last !== NOTHING && (fromWatch ? Object.is(last, shared) : values.same(last, shared))
      last = shared
      cancelError?.()
      if (!unchanged) subscriber.next(unshare(shared))
    }
    // Someone who takes one value and leaves needs no watch.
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
    if (last === NOTHING && !subscriber.closed) {
      // The watch may bring the same value in this turn, or a newer one, and the subscriber's code must not run inside a step.
      const value = (shared: unknown): void => read.context.run(() => last === NOTHING && emit(shared))
      const read: Read = new Read(deps, NO_DEADLINE, { value, error() {} })
      read.add(id, key, 0).start()
      subscriber.add(() => read.abort())
    }
    return subscription
  })
