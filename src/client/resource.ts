import {
  asyncScheduler,
  distinctUntilChanged,
  EMPTY,
  map,
  Observable,
  of,
  subscribeOn,
  switchMap,
  throwError,
} from 'rxjs'
import { keyId } from '../encoding/key.js'
import { unshare } from '../encoding/shared.js'
import type { Types } from '../encoding/types.js'
import { CacheError } from '../machine/errors.js'
import type { State } from '../machine/state.js'
import { keyToText } from '../sse/key-text.js'
import type { Session } from './session.js'
import { type RemoteOptions, Watch } from './watch.js'

/** A resource on the server. It can be watched, and not written. */
export interface RemoteResource<K, A> {
  readonly name: string
  /** The `types` option of `connect`. */
  readonly codecs: { readonly types: Types | undefined }
  /** Every state, starting synchronously with the current one. It never errors. */
  readonly state$: (key: K) => Observable<State<A>>
  /** The value, then each different one. It waits out a lost link, and errors on any other failure. */
  readonly value$: (key: K) => Observable<A>
  /** The current state, with no request. */
  readonly peek: (key: K) => State<A>
}

const valuesOf = <A>(states: Observable<State<A>>): Observable<A> =>
  states.pipe(
    switchMap((state, index) => {
      if (state._tag !== 'Expired') return of(state.value)
      if (!state.error || state.loading) return EMPTY
      const failure = throwError(() => state.error)
      // An error that was there before the subscriber waits for a timer, or `retry()` would never let the page run.
      return index === 0 ? failure.pipe(subscribeOn(asyncScheduler)) : failure
    }),
    distinctUntilChanged(Object.is),
  )

/** Gives one subscriber its own Dates and instances, which stay the same objects until the value changes. */
function ownCopies(): (state: State<unknown>) => State<unknown> {
  let last: { readonly shared: unknown; readonly own: unknown } | undefined
  return (state) => {
    if (state._tag === 'Expired' || typeof state.value !== 'function') return state
    if (last?.shared !== state.value) last = { shared: state.value, own: unshare(state.value) }
    return { ...state, value: last.own }
  }
}

export const remoteResource = (
  name: string,
  session: Session,
  codecs: RemoteResource<unknown, unknown>['codecs'],
  options: RemoteOptions,
  isClosed: () => boolean,
): RemoteResource<unknown, unknown> => {
  /** The key's place in the session, or why it can have none. */
  const idOf = (key: unknown): string | CacheError => {
    if (isClosed()) return new CacheError('Closed', 'The client is closed.')
    try {
      return JSON.stringify(name) + keyId(key, options.types)
    } catch (error) {
      if (error instanceof CacheError) return error
      throw error
    }
  }
  const state$ = (key: unknown) =>
    new Observable<State<unknown>>((subscriber) => {
      const id = idOf(key)
      if (typeof id !== 'string') {
        subscriber.next({ _tag: 'Expired', loading: false, error: id })
        return subscriber.complete()
      }
      const known = session.watches.get(id)
      const watch = known ?? new Watch(name, keyToText(key, options.types), options)
      if (!known) session.add(id, watch)
      watch.states.pipe(map(ownCopies())).subscribe(subscriber)
      return () => session.release()
    })
  return {
    name,
    codecs,
    state$,
    value$: (key) => valuesOf(state$(key)),
    peek(key) {
      const id = idOf(key)
      if (typeof id !== 'string') return { _tag: 'Expired', loading: false, error: id }
      return ownCopies()(session.watches.get(id)?.states.value ?? { _tag: 'Expired', loading: false })
    },
  }
}
