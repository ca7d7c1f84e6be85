// The streams of a key: one shared scan of its machine, and the views that subscribers take of it.
import {
  distinctUntilChanged,
  map,
  Observable,
  type Observer,
  scan,
  type Subscriber,
  type Subscription,
} from 'rxjs'
import { unshare } from '../encoding/sharing.js'
import { sameValue } from '../encoding/value.js'
import { thrownFor } from '../machine/errors.js'
import type { Effect } from '../machine/model.js'
import type { State } from '../machine/state.js'
import type { Cell } from './cell.js'
import { FanOut } from './fan-out.js'
import type { Keyspace } from './keyspace.js'
import { PLAIN_READ } from './options.js'
import { Party } from './party.js'
import { read } from './reader.js'

/** A state whose value is a shared one. */
type Shown = State<unknown>
const NOTHING = Symbol('nothing')

interface History {
  readonly state: Shown | undefined
  readonly value: unknown
}

/** A reload that brings equal data keeps the old value's identity, even across `Expired`. */
function remember({ value }: History, state: Shown): History {
  if (state._tag === 'Expired') return { state, value }
  const unchanged = value !== NOTHING && sameValue(value, state.value)
  return unchanged ? { state: { ...state, value }, value } : { state, value: state.value }
}

function sameState(a: Shown, b: Shown): boolean {
  const [x, y] = [a, b] as Record<string, unknown>[]
  return ['_tag', 'value', 'reason', 'by', 'loading', 'error'].every((field) =>
    Object.is(x?.[field], y?.[field]),
  )
}

export class Watcher {
  /** The loads of a watched key run in its first subscriber's async context. */
  readonly party = new Party('watch')
  readonly #states: FanOut<Shown>
  #out: Subscriber<Shown> | undefined
  #pending: Shown[] = []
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
    this.#states = new FanOut(
      machine$.pipe(
        scan(remember, { state: undefined, value: NOTHING }),
        map(({ state }) => Object.freeze(state as Shown)),
        distinctUntilChanged(sameState),
      ),
    )
  }

  subscribe(observer: Partial<Observer<Shown>>): Subscription {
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
    this.#pending.push(state)
  }

  /** States that arise inside a callback wait their turn, so every subscriber sees the same order. */
  flush(): void {
    if (this.#emitting) return
    this.#emitting = true
    for (const state of this.#pending) this.#out?.next(state)
    this.#pending = []
    if (this.#completed) this.#out?.complete()
    this.#emitting = false
  }

  complete(): void {
    this.#completed = true
    this.flush()
  }
}

function watch(
  keyspace: Keyspace,
  id: string,
  key: unknown,
  observer: Partial<Observer<Shown>>,
): Subscription {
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
    return watch(keyspace, id, key, {
      next(state) {
        if (state._tag === 'Expired' || typeof state.value !== 'function') return subscriber.next(state)
        if (state.value !== shared) own = unshare((shared = state.value))
        subscriber.next(Object.freeze({ ...state, value: own }))
      },
      complete: () => subscriber.complete(),
    })
  })

const UNHURRIED = { ...PLAIN_READ, deadlineMs: Infinity }

export const values = (keyspace: Keyspace, id: string, key: unknown): Observable<unknown> =>
  new Observable((subscriber) => {
    if (keyspace.hub.closing) return subscriber.error(keyspace.hub.closedError())
    const copy = keyspace.hit(id)
    let last: unknown = NOTHING
    let fromWatch = false
    const emit = (shared: unknown): void => {
      const unchanged = last !== NOTHING && (fromWatch ? Object.is(last, shared) : sameValue(last, shared))
      last = shared
      if (!unchanged) subscriber.next(unshare(shared))
    }
    // Someone who takes one value and leaves needs no watch.
    if (copy && !keyspace.cells.has(id)) emit(copy.value)
    if (subscriber.closed) return undefined

    const subscription = watch(keyspace, id, key, {
      next(state) {
        if (state._tag !== 'Expired') {
          emit(state.value)
          fromWatch = true
        } else if (state.error && !state.loading) subscriber.error(thrownFor(state.error))
      },
      complete: () => subscriber.complete(),
    })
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
