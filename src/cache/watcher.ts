// The streams of a key: one shared scan of its machine, and the views that subscribers take of it.
import { Observable, type Observer, scan, type Subscriber, type Subscription } from 'rxjs'
import { unshare } from '../encoding/sharing.js'
import { sameValue } from '../encoding/value.js'
import { thrownFor } from '../machine/errors.js'
import type { Effect } from '../machine/model.js'
import type { State } from '../machine/state.js'
import type { Cell } from './cell.js'
import { NO_HIT } from './copies.js'
import { FanOut } from './fan-out.js'
import { handleOf } from './handle.js'
import type { Keyspace } from './keyspace.js'
import { PLAIN_READ } from './options.js'
import { Party } from './party.js'
import { read } from './reader.js'

/** A state whose value is a shared one. */
type Shown = State<unknown>
const NOTHING = Symbol('nothing')

interface History {
  readonly state: Shown | undefined
  /** The value that subscribers have, and the machine's latest, which holds the same data. */
  readonly value: unknown
  readonly latest: unknown
}

const NO_HISTORY: History = { state: undefined, value: NOTHING, latest: NOTHING }

/** A reload that brings equal data keeps the old value's identity, even across `Expired`, and so does an equal state. */
function remember(before: History, next: Shown): History {
  const latest = next._tag === 'Expired' ? before.latest : next.value
  const unchanged =
    Object.is(latest, before.latest) || (before.latest !== NOTHING && sameValue(before.latest, latest))
  const value = unchanged ? before.value : latest
  const state = next._tag === 'Expired' || Object.is(value, latest) ? next : { ...next, value }
  return {
    state: before.state && sameState(before.state, state) ? before.state : Object.freeze(state),
    value,
    latest,
  }
}

type Fields = Partial<Record<'_tag' | 'value' | 'reason' | 'by' | 'loading' | 'error', unknown>>

const sameState = (a: Fields, b: Fields): boolean =>
  a._tag === b._tag &&
  Object.is(a.value, b.value) &&
  a.reason === b.reason &&
  a.by === b.by &&
  a.loading === b.loading &&
  a.error === b.error

/** Passes each different state to `onState`, and completion to the subscriber. */
class StateObserver implements Partial<Observer<History>> {
  readonly #subscriber: Subscriber<never>
  readonly #onState: (state: Shown) => void
  #last: Shown | undefined

  constructor(subscriber: Subscriber<never>, onState: (state: Shown) => void) {
    this.#subscriber = subscriber
    this.#onState = onState
  }

  next({ state }: History): void {
    if (state && state !== this.#last) this.#onState((this.#last = state))
  }

  complete(): void {
    this.#subscriber.complete()
  }
}

export class Watcher {
  /** The loads of a watched key run in its first subscriber's async context. */
  readonly party = new Party('watch')
  readonly #states: FanOut<History>
  #out: Subscriber<Shown> | undefined
  readonly #pending: Shown[] = []
  #shown: Shown | undefined
  #emitting = false
  #completed = false

  constructor(cell: Cell) {
    const machine$ = new Observable<Shown>((subscriber) => {
      this.#out = subscriber
      cell.watcher = this
      cell.dispatch({ _tag: 'Watched' })
      return () => {
        if (cell.watcher !== this) return
        cell.watcher = undefined
        cell.dispatch({ _tag: 'Unwatched' })
      }
    })
    this.#states = new FanOut(machine$.pipe(scan(remember, NO_HISTORY)))
  }

  subscribe(observer: StateObserver): Subscription {
    // The replay is an emission too: a write from inside it must not overtake it.
    const nested = this.#emitting
    this.#emitting = true
    const subscription = this.#states.subscribe(observer)
    this.#emitting = nested
    this.flush()
    return subscription
  }

  show(state: Shown, effects: readonly Effect[]): void {
    for (const effect of effects) {
      if (effect._tag !== 'Flash') continue
      const { value, offline } = effect
      this.#pending.push(
        offline ? { _tag: 'Stale', value, reason: 'disconnected' } : { _tag: 'Fresh', value },
      )
    }
    const last = this.#pending.at(-1) ?? this.#shown
    if (!last || !sameState(last, state)) this.#pending.push(state)
  }

  /** States that arise inside a callback wait their turn, so every subscriber sees the same order. */
  flush(): void {
    if (this.#emitting) return
    this.#emitting = true
    for (const state of this.#pending) this.#out?.next((this.#shown = state))
    this.#pending.length = 0
    if (this.#completed) this.#out?.complete()
    this.#emitting = false
  }

  complete(): void {
    this.#completed = true
    this.flush()
  }
}

function watch(keyspace: Keyspace, id: string, key: unknown, observer: StateObserver): Subscription {
  // A timer may be overdue, and the state that is replayed must not be.
  const existing = keyspace.cells.get(id)
  if (existing?.watcher) existing.tick()
  const cell = keyspace.cell(id, key)
  return (cell.watcher ?? new Watcher(cell)).subscribe(observer)
}

export const states = (keyspace: Keyspace, id: string, key: unknown): Observable<State<unknown>> =>
  new Observable((subscriber) => {
    if (keyspace.hub.closing) {
      subscriber.next({ _tag: 'Expired', loading: false, error: keyspace.hub.closedError() })
      return subscriber.complete()
    }
    let shared: unknown = NOTHING
    let own: unknown
    return watch(
      keyspace,
      id,
      key,
      new StateObserver(subscriber, (state) => {
        if (state._tag === 'Expired' || typeof state.value !== 'function') return subscriber.next(state)
        if (state.value !== shared) own = unshare((shared = state.value))
        subscriber.next(Object.freeze({ ...state, value: own }))
      }),
    )
  })

const UNHURRIED = { ...PLAIN_READ, deadlineMs: Infinity }

export const values = (keyspace: Keyspace, id: string, key: unknown): Observable<unknown> =>
  new Observable((subscriber) => {
    if (keyspace.hub.closing) return subscriber.error(keyspace.hub.closedError())
    const held = keyspace.copies.hit(handleOf(id))
    let last: unknown = NOTHING
    let fromWatch = false
    let cancelError: (() => void) | undefined
    const emit = (shared: unknown): void => {
      const unchanged = last !== NOTHING && (fromWatch ? Object.is(last, shared) : sameValue(last, shared))
      last = shared
      cancelError?.()
      if (!unchanged) subscriber.next(unshare(shared))
    }
    // Someone who takes one value and leaves needs no watch.
    if (held !== NO_HIT && !keyspace.cells.has(id)) emit(held)
    if (subscriber.closed) return undefined

    const oldError = keyspace.stateOf(id).trouble?.error
    const onState = (state: Shown): void => {
      if (state._tag !== 'Expired') {
        emit(state.value)
        fromWatch = true
      } else if (state.error && !state.loading) {
        const thrown = thrownFor(state.error)
        // During a backoff nothing else would take any time, and `retry()` would never let the event loop turn.
        if (state.error === oldError)
          subscriber.add((cancelError ??= keyspace.hub.clock.timer(() => subscriber.error(thrown), 0)))
        else subscriber.error(thrown)
      }
    }
    const subscription = watch(keyspace, id, key, new StateObserver(subscriber, onState))
    // Watchers only see stored values. As a reader too, this one gets a first value even if writes keep overtaking loads.
    if (last === NOTHING && !subscriber.closed) {
      const door = {
        present: (shared: unknown) => last === NOTHING && emit(shared),
        wrapsErrors: true,
        lifetime: subscriber,
      }
      read(keyspace, id, key, UNHURRIED, door).catch(() => {})
    }
    return subscription
  })
