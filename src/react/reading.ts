// The external store behind the hook. It makes a new snapshot only when something that the component reads has changed.
import type { Observable } from 'rxjs'
import { registryOf } from '../encoding/registry.js'
import type { Types } from '../encoding/types.js'
import { sameValue } from '../encoding/value.js'
import type { CacheError } from '../machine/errors.js'
import type { State } from '../machine/state.js'

/** A resource of a cache, or of a client. */
export interface Watchable<K, A> {
  readonly state$: (key: K) => Observable<State<A>>
  readonly peek: (key: K) => State<A>
  /** With `types`, instances in keys and values are compared by content. */
  readonly codecs?: { readonly types: Types | undefined } | undefined
  /** When this number changes, the user may have changed, so `initial` and previous values are dropped. */
  readonly reconnects?: (() => number) | undefined
}

export interface Reading<A> {
  /** The value to show. While `state` is `Expired` it is `undefined`, unless `initial` or `keepPrevious` supplies one. */
  readonly value: A | undefined
  /** Why the value is missing or could not be refreshed. */
  readonly error: CacheError | undefined
  /** A component that never reads this is not rendered again when only the state changes. */
  readonly state: State<A>
}

export interface UseResourceOptions<A> {
  /** The value to show on the server, during hydration, and until the key has a value or has failed. */
  readonly initial?: A | undefined
  /**
   * After a write, keeps the old `value` while the new one loads, so the page does not flicker. `state` is `Expired`
   * meanwhile. The old value is dropped if the load fails, the key changes or the client reconnects. Default: `false`.
   */
  readonly keepPrevious?: boolean | undefined
}

export interface ReadingStore<A> {
  readonly subscribe: (onChange: () => void) => () => void
  readonly snapshot: () => Reading<A>
  readonly serverSnapshot: () => Reading<A>
}

const LOADING: State<never> = { _tag: 'Expired', loading: true }
const IDLE: State<never> = { _tag: 'Expired', loading: false }

const phaseOf = (state: State<unknown>): unknown =>
  state._tag === 'Stale'
    ? state.reason
    : state._tag === 'Refreshing'
      ? state.by
      : state._tag === 'Expired' && state.loading

const errorOf = (state: State<unknown>): CacheError | undefined =>
  'error' in state ? state.error : undefined

/** A store for one key, or for none. It does no I/O before `subscribe`, since React may discard a render. */
export const readingStore = <K, A>(
  resource: Watchable<K, A>,
  key: K | undefined,
  { initial, keepPrevious = false }: UseResourceOptions<A>,
  tracking: { state: boolean },
): ReadingStore<A> => {
  const snapshotOf = (state: State<A>, value: A | undefined) => {
    const snapshot = {
      state,
      reading: {
        value,
        error: errorOf(state),
        get state() {
          tracking.state = true
          return snapshot.state
        },
      } as Reading<A>,
    }
    return snapshot
  }
  const opening = key === undefined ? IDLE : LOADING
  let current = snapshotOf(opening, initial)
  // The same object, so that hydration is not followed by a render if the state is still the same.
  const server = current.reading
  let hadValue = false
  let reconnects = resource.reconnects?.()
  let subscribed = false
  let peeked = false

  /** Returns whether the snapshot changed. */
  const take = (next: State<A>): boolean => {
    const { value: shown, error: shownError } = current.reading
    const error = errorOf(next)
    const sameUser = reconnects === resource.reconnects?.()
    reconnects = resource.reconnects?.()
    let state = next
    let value: A | undefined
    if (next._tag === 'Expired') {
      // A watched key with neither a value nor an error is about to load.
      if (error === undefined) state = LOADING
      // A page that was rendered on the server stays readable when it cannot connect.
      const stays = hadValue ? keepPrevious && !error : !error || error._tag === 'StoreUnavailable'
      value = stays && sameUser ? shown : undefined
    } else {
      hadValue = true
      // Identity is not enough: a value that holds a Date is copied for each reader, and `initial` came another way.
      value = sameValue(shown, next.value, registryOf(resource.codecs?.types)) ? shown : next.value
      state = { ...next, value: value as A }
    }
    const moved = state._tag !== current.state._tag || phaseOf(state) !== phaseOf(current.state)
    const changed =
      !Object.is(value, shown) ||
      error?._tag !== shownError?._tag ||
      error?.message !== shownError?.message ||
      (moved && tracking.state)
    if (changed) current = snapshotOf(state, value)
    // Kept up to date in case a later render begins to read it.
    else if (moved) current.state = state
    return changed
  }

  return {
    subscribe(onChange) {
      if (key === undefined) return () => {}
      const next = (state: State<A>): void => {
        if (take(state)) onChange()
      }
      subscribed = true
      const subscription = resource.state$(key).subscribe({
        next,
        // Closing a cache completes the stream without a last state. A new subscriber is given the `Closed` error.
        complete: () => resource.state$(key).subscribe(next).unsubscribe(),
      })
      return () => {
        subscribed = false
        subscription.unsubscribe()
      }
    },
    snapshot() {
      // A transition renders over several tasks and subscribes only at the end. Before it commits, React calls
      // this again to find out whether the value has changed. Within one task the answer must stay the same.
      if (!subscribed && !peeked && key !== undefined) {
        peeked = true
        queueMicrotask(() => (peeked = false))
        take(resource.peek(key))
      }
      return current.reading
    },
    serverSnapshot: () => server,
  }
}
