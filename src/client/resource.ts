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
import { browserKeyId } from '../encoding/key.js'
import { unshare } from '../encoding/shared.js'
import type { Types } from '../encoding/types.js'
import { CacheError } from '../machine/errors.js'
import type { State } from '../machine/state.js'
import { keyToText } from '../sse/key-text.js'
import type { Session } from './session.js'
import { type RemoteOptions, Watch } from './watch.js'

/** A resource on the server. You can watch it, but not write to it. */
export interface RemoteResource<K, A> {
  readonly name: string
  /** The `types` option of `connect`. */
  readonly codecs: { readonly types: Types | undefined }
  /** Emits the current state synchronously, and then every change. It never errors. */
  readonly state$: (key: K) => Observable<State<A>>
  /** Emits the value and every change. It waits while the connection is lost, and errors on other failures. */
  readonly value$: (key: K) => Observable<A>
  /** Returns the current state. It makes no request. */
  readonly peek: (key: K) => State<A>
  /** Counts the calls of `reconnect()`. When it changes, drop any value that you have kept. */
  readonly reconnects: () => number
}

const valuesOf = <A>(states: Observable<State<A>>): Observable<A> =>
  states.pipe(
    switchMap((state, index) => {
      if (state._tag !== 'Expired') return of(state.value)
      // Closing the client completes the stream.
      if (!state.error || state.loading || (index > 0 && state.error._tag === 'Closed')) return EMPTY
      const failure = throwError(() => state.error)
      // An existing error is delayed by a timer. Otherwise `retry()` would loop and freeze the page.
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
  closed: () => CacheError | undefined,
): RemoteResource<unknown, unknown> => {
  /** The key's id in the session, or the reason why it cannot be watched. */
  const idOf = (key: unknown): string | CacheError => {
    try {
      return closed() ?? JSON.stringify(name) + browserKeyId(key, options.types)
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
      const copy = ownCopies()
      // This subscribes before it emits, because the subscriber may call `reconnect` on the first state.
      watch.states.pipe(map(copy)).subscribe(subscriber)
      subscriber.next(copy(watch.state))
      return () => session.release()
    })
  return {
    name,
    codecs,
    state$,
    value$: (key) => valuesOf(state$(key)),
    reconnects: () => session.reconnects,
    peek(key) {
      const id = idOf(key)
      if (typeof id !== 'string') return { _tag: 'Expired', loading: false, error: id }
      return ownCopies()(session.watches.get(id)?.state ?? { _tag: 'Expired', loading: false })
    },
  }
}
