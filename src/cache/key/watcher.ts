// The states of a watched key: one shared scan of its machine, in the same order for every subscriber.
import { Observable, type Observer, scan, type Subscriber, type Subscription } from 'rxjs'
import type { ValueFormat } from '../../encoding/value.js'
import type { Effect } from '../../machine/model.js'
import type { State } from '../../machine/state.js'
import type { LoadCaller } from '../load/caller-context.js'
import type { Definition } from '../load/definition.js'
import { snapshot } from '../runtime/async-context.js'
import { Multicast } from './multicast.js'

export interface WatchedKey {
  watcher: Watcher | undefined
  dispatch(event: { readonly _tag: 'Watched' | 'Unwatched' }): void
}

/** A state whose value is a shared one. */
export type Shown = State<unknown>
const NOTHING = Symbol('nothing')

interface History {
  readonly state: Shown | undefined
  /** The value that subscribers have, and the machine's latest, which holds the same data. */
  readonly value: unknown
  readonly latest: unknown
}

const NO_HISTORY: History = { state: undefined, value: NOTHING, latest: NOTHING }

/** A reload that brings equal data keeps the old value's identity, even across `Expired`, and so does an equal state. */
function remember(before: History, next: Shown, values: ValueFormat): History {
  const latest = next._tag === 'Expired' ? before.latest : next.value
  const unchanged =
    Object.is(latest, before.latest) || (before.latest !== NOTHING && values.same(before.latest, latest))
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

/** One subscriber. Its callbacks run in the async context in which it subscribed, whoever has caused the change. */
class StateObserver implements Partial<Observer<History>> {
  readonly snapshot = snapshot()
  readonly definition: Definition
  readonly #subscriber: Subscriber<never>
  readonly #onState: (state: Shown) => void
  #last: Shown | undefined

  constructor(definition: Definition, subscriber: Subscriber<never>, onState: (state: Shown) => void) {
    this.definition = definition
    this.#subscriber = subscriber
    this.#onState = onState
  }

  next({ state }: History): void {
    if (!state || state === this.#last) return
    this.#last = state
    this.snapshot.runInAsyncScope(this.#onState, undefined, state)
  }

  complete(): void {
    this.snapshot.runInAsyncScope(() => this.#subscriber.complete())
  }
}

export class Watcher {
  readonly #observers = new Set<StateObserver>()
  #lastToLeave: StateObserver | undefined
  readonly #states: Multicast<History>
  #out: Subscriber<Shown> | undefined
  readonly #pending: Shown[] = []
  #shown: Shown | undefined
  #emitting = false
  #completed = false

  constructor(key: WatchedKey, values: ValueFormat) {
    const machine$ = new Observable<Shown>((subscriber) => {
      this.#out = subscriber
      key.watcher = this
      key.dispatch({ _tag: 'Watched' })
      return () => {
        if (key.watcher !== this) return
        key.watcher = undefined
        key.dispatch({ _tag: 'Unwatched' })
      }
    })
    this.#states = new Multicast(
      machine$.pipe(scan((history, state) => remember(history, state, values), NO_HISTORY)),
    )
  }

  /** The loads of a watched key are those of the oldest subscriber who is still there, in that one's async context. */
  get context(): LoadCaller {
    return {
      kind: 'watch',
      definition: this.#oldest?.definition,
      hasLeft: false,
      run: (job) => void Promise.resolve().then(() => this.#oldest?.snapshot.runInAsyncScope(job)),
    }
  }

  get #oldest(): StateObserver | undefined {
    return this.#observers.values().next().value ?? this.#lastToLeave
  }

  /** Passes each different state to `onState`, and completion to the subscriber. */
  subscribe(
    definition: Definition,
    subscriber: Subscriber<never>,
    onState: (state: Shown) => void,
  ): Subscription {
    // The replay is an emission too: a write from inside it must not overtake it.
    const nested = this.#emitting
    this.#emitting = true
    const observer = new StateObserver(definition, subscriber, onState)
    this.#observers.add(observer)
    subscriber.add(() => {
      this.#observers.delete(observer)
      this.#lastToLeave = this.#observers.size === 0 ? observer : undefined
    })
    const subscription = this.#states.subscribe(observer)
    this.#emitting = nested
    this.flush()
    return subscription
  }

  show(state: Shown, effects: readonly Effect[]): void {
    for (const effect of effects) {
      if (effect._tag !== 'ShowOnce') continue
      const { value, stale } = effect
      this.#pending.push(stale ? { _tag: 'Stale', value, reason: stale } : { _tag: 'Fresh', value })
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
