import type { Decoder } from 'io-ts'
import { distinctUntilChanged, filter, map, Observable } from 'rxjs'
import { type Duration, toMs } from '../encoding/duration.js'
import { keyId } from '../encoding/key.js'
import { CacheError } from '../machine/errors.js'
import type { State } from '../machine/state.js'
import { keyToText } from '../sse/key-text.js'
import type { Endpoint } from './link.js'
import { Session } from './session.js'
import { type RemoteOptions, Watch } from './watch.js'

/** The key and value types of resources, by name. */
export type ResourceTypes = Readonly<Record<string, { readonly key: unknown; readonly value: unknown }>>

/** `S` is the type of a handler, or the resources' types written out. */
type TypesOf<S> = S extends { readonly resources: infer R; close(): void }
  ? { [N in keyof R]: R[N] extends { readonly types?: infer T } ? NonNullable<T> : never }
  : S

type Name<S> = keyof TypesOf<S> & string
type Part<S, N extends Name<S>, P extends string> =
  TypesOf<S>[N] extends Readonly<Record<P, infer T>> ? T : never

export interface ClientOptions<S = ResourceTypes> {
  /** Sent with each request. A function is called each time, so it can renew a token. */
  readonly headers?: Endpoint['headers']
  /** Whether cookies are sent. Default: `'same-origin'`. */
  readonly credentials?: RequestCredentials | undefined
  /** How long a request may take to begin its stream. Default: `'15s'`. */
  readonly connectTimeout?: Duration | undefined
  /** How long a value stays, as `Stale`, after the link is found to be down. Default: `Infinity`. */
  readonly offlineFor?: Duration | undefined
  /** The io-ts codecs of resources whose values hold class instances. Others need none. */
  readonly codecs?: { readonly [N in Name<S>]?: Decoder<unknown, Part<S, N, 'value'>> } | undefined
  readonly fetch?: Endpoint['fetch'] | undefined
}

/** A resource on the server. It can be watched, and not written. */
export interface RemoteResource<K, A> {
  readonly name: string
  /** Every state, starting synchronously with the current one. It never errors. */
  readonly state$: (key: K) => Observable<State<A>>
  /** The value, then each different one. It waits out a lost link, and errors on any other failure. */
  readonly value$: (key: K) => Observable<A>
  /** The current state, with no request. */
  readonly peek: (key: K) => State<A>
}

export interface Client<S = ResourceTypes> {
  /** Gives the same object each time, so it can be called while rendering. */
  resource<N extends Name<S>>(name: N): RemoteResource<Part<S, N, 'key'>, Part<S, N, 'value'>>
  /** Connects anew and asks again for refused keys. Call it when the user signs in or out. */
  reconnect(): void
  /** Ends the link and completes every stream. */
  close(): void
}

const valuesOf = <A>(states: Observable<State<A>>): Observable<A> =>
  states.pipe(
    filter((state): state is Exclude<State<A>, { _tag: 'Expired' }> => {
      if (state._tag !== 'Expired') return true
      if (state.error && !state.loading) throw state.error
      return false
    }),
    map(({ value }) => value),
    distinctUntilChanged(Object.is),
  )

const remoteResource = (
  name: string,
  session: Session,
  options: RemoteOptions<unknown>,
  isClosed: () => boolean,
): RemoteResource<unknown, unknown> => {
  /** The key's place in the session, or why it can have none. */
  const idOf = (key: unknown): string | CacheError => {
    if (isClosed()) return new CacheError('Closed', 'The client is closed.')
    try {
      return JSON.stringify(name) + keyId(key)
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
      const watch = known ?? new Watch(name, keyToText(key), options)
      if (!known) session.add(id, watch)
      watch.states.subscribe(subscriber)
      return () => session.release()
    })
  return {
    name,
    state$,
    value$: (key) => valuesOf(state$(key)),
    peek(key) {
      const id = idOf(key)
      if (typeof id !== 'string') return { _tag: 'Expired', loading: false, error: id }
      return session.watches.get(id)?.states.value ?? { _tag: 'Expired', loading: false }
    },
  }
}

/**
 * A client for the SSE handler at `url`, whose type is `S`. All its keys share one connection, which is open
 * only while a key has a subscriber.
 */
export function connect<S = ResourceTypes>(url: string | URL, options: ClientOptions<S> = {}): Client<S> {
  const {
    headers,
    credentials = 'same-origin',
    connectTimeout = '15s',
    offlineFor = Infinity,
    codecs = {},
    fetch = (...request) => globalThis.fetch(...request),
    ...unknown
  } = options
  for (const name of Object.keys(unknown))
    throw new CacheError('InvalidOption', `connect: there is no option "${name}".`)
  const connectTimeoutMs = toMs(connectTimeout, 'connectTimeout')
  const offlineMs = toMs(offlineFor, 'offlineFor')
  const session = new Session({ url, headers, credentials, fetch, connectTimeoutMs })
  const decoders = new Map(Object.entries(codecs as Record<string, Decoder<unknown, unknown>>))
  const resources = new Map<string, RemoteResource<unknown, unknown>>()
  let closed = false
  return {
    resource(name) {
      const resource =
        resources.get(name) ??
        remoteResource(name, session, { codec: decoders.get(name), offlineMs }, () => closed)
      resources.set(name, resource)
      // The types are the server's promise. Nothing on this side can check them.
      return resource as never
    },
    reconnect: () => session.reconnect(),
    close() {
      closed = true
      session.close()
    },
  }
}
