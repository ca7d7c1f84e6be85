// The messages between the handler and the client. The client imports only types from here.
import type { CacheErrorTag } from '../machine/errors.js'

/** A resource's public name, a key as encoded text, and the digest of the value that the client holds. */
export type Wanted = readonly [resource: string, key: string, digest?: string]

/** The body of a POST. It names every key, so any server can answer it. */
export interface WatchRequest {
  readonly watch: readonly Wanted[]
  /** Asks the server to end the response once it has reported every key. */
  readonly poll?: boolean
}

/** A key that caused a request to be refused. `at` is its index in the request. */
export interface RefusedKey {
  readonly at: number
  /** `undecided` means that `authorize` threw or the server had no room, so asking again may help. */
  readonly reason: 'invalid' | 'forbidden' | 'undecided'
  readonly message: string
}

/**
 * The body of every answer that is not a stream. Its status is 400 for a bad key or request, 403 if `authorize` refused, 405 for a
 * wrong method, 413 for a large body, 500 if `authorize` threw, and 503 if the handler is closed or at `maxWatchedKeys`.
 */
export interface Refusal {
  readonly message: string
  readonly keys?: readonly RefusedKey[]
  /** Given when the request had more keys than this. */
  readonly maxKeys?: number
}

/** A state without its value, and with only the tag of its error. */
export type Status = { readonly error?: CacheErrorTag | undefined } & (
  | { readonly _tag: 'Fresh' }
  | { readonly _tag: 'Stale'; readonly reason: 'age' | 'marked' | 'disconnected' }
  | { readonly _tag: 'Refreshing'; readonly by: 'self' | 'peer' }
  | { readonly _tag: 'Expired'; readonly loading: boolean }
)

export interface Payload {
  readonly digest: string
  readonly text: string
  /** The text is the output of the resource's codec, because the value itself cannot be serialized. */
  readonly encoded?: true
}

/** Each is the JSON of one `data:` line. */
export type Message =
  | { readonly type: 'open'; readonly heartbeatMs: number }
  /** `value` is left out when the state has none, or when the client already holds it. */
  | { readonly type: 'state'; readonly at: number; readonly state: Status; readonly value?: Payload }
  /** The stream will end soon. The client should open the next one now, so that it misses nothing. */
  | { readonly type: 'renew' }
