import type { Decoder } from 'io-ts'
import type { Duration } from '../options/duration.js'
import { Options } from '../options/options.js'
import { registryOf, typesIn } from '../encoding/registry.js'
import type { Types } from '../encoding/types.js'
import { CacheError } from '../machine/errors.js'
import type { Endpoint } from './link.js'
import { type RemoteResource, remoteResource } from './resource.js'
import { Session } from './session.js'
import { takingTurns } from './turns.js'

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
  /** How long to wait for the server to answer a request. Default: `'15s'`. */
  readonly connectTimeout?: Duration | undefined
  /** How long a value is kept, as `Stale`, after the connection is lost. Default: `Infinity`. */
  readonly offlineFor?: Duration | undefined
  /** The classes whose instances may be in keys and values, under the same names as on the server. */
  readonly types?: Types | undefined
  /** io-ts codecs by resource name. Needed only for values with instances of classes that are not in `types`. */
  readonly codecs?: { readonly [N in Name<S>]?: Decoder<unknown, Part<S, N, 'value'>> } | undefined
  /** Replaces the global `fetch`. */
  readonly fetch?: Endpoint['fetch'] | undefined
}

export interface Client<S = ResourceTypes> {
  /** Returns the same object each time, so you can call it while rendering. */
  resource<N extends Name<S>>(name: N): RemoteResource<Part<S, N, 'key'>, Part<S, N, 'value'>>
  /** Drops every value at once and connects again, in every tab. Call it when the user signs in or out. */
  reconnect(): void
  /** Closes the connection. Each watched key becomes `Expired` with a `Closed` error, and its streams complete. */
  close(): void
}

/**
 * Creates a client for the SSE handler at `url`. `S` is the handler's type. All keys share one connection,
 * which is open only while a key has a subscriber.
 */
export function connect<S = ResourceTypes>(url: string | URL, given?: ClientOptions<S>): Client<S> {
  const known = ['headers', 'credentials', 'connectTimeout', 'offlineFor', 'types', 'codecs', 'fetch']
  const options = new Options(given, 'connect', known)
  const { headers, credentials = 'same-origin', codecs = {} } = given ?? {}
  const fetch = options.callback<Endpoint['fetch']>('fetch') ?? ((...request) => globalThis.fetch(...request))
  const connectTimeoutMs = options.duration('connectTimeout') ?? 15_000
  if (connectTimeoutMs === 0)
    throw options.refusal('connectTimeout', 'must be at least 1 ms. For no limit, give Infinity')
  const offlineMs = options.duration('offlineFor') ?? Infinity
  const types = typesIn(options)
  const inTurn = takingTurns()
  const common = { types: registryOf(types), offlineMs, inTurn }
  const session = new Session({ url, headers, credentials, fetch, connectTimeoutMs }, inTurn)
  const decoders = new Map(Object.entries(codecs as Record<string, Decoder<unknown, unknown>>))
  const resources = new Map<string, RemoteResource<unknown, unknown>>()
  let closed: CacheError | undefined
  return {
    resource(name) {
      const resource =
        resources.get(name) ??
        remoteResource(name, session, { types }, { ...common, codec: decoders.get(name) }, () => closed)
      resources.set(name, resource)
      // The types come from the server, and the client cannot check them.
      return resource as never
    },
    reconnect: () => inTurn(() => session.reconnect()),
    close() {
      const error = (closed ??= new CacheError('Closed', 'The client is closed.'))
      inTurn(() => session.close(error))
    },
  }
}
