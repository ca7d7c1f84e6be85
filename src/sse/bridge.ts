// The handler itself. `node.ts` and `fetch.ts` only translate requests and responses.
import { type Duration, toMs } from '../encoding/duration.js'
import { CacheError } from '../machine/errors.js'
import type { Exposed } from './expose.js'
import { Feed, type Sink, type Timing } from './feed.js'
import { authorizeKeys, decodeKeys, type Incoming, readWanted, Refused } from './request.js'
import { Topics } from './topics.js'

export interface HandlerOptions {
  /** The most keys on one connection. Default: 1,000. */
  readonly maxKeys?: number | undefined
  /** How often a stream shows that it is alive. Clients give up after missing two. Default: `'10s'`. */
  readonly heartbeat?: Duration | undefined
  /** How long one authorization lasts. Clients then move to a new stream without a gap. Default: `'5m'`. */
  readonly maxAge?: Duration | undefined
  /** Gets what `authorize` throws, and values that cannot be sent. Default: `console.error`. */
  readonly onError?: ((error: unknown) => void) | undefined
}

/** What both kinds of handler have. Export a handler's type for `connect` to take its types from. */
export interface Handler<R> {
  readonly resources: R
  /** The number of open streams. */
  connections(): number
  /** Ends every stream and answers later requests with 503, so that the server can close. */
  close(): void
}

/** The resources of a handler, by the names that clients use. */
export type Resources<Req> = Readonly<Record<string, Exposed<Req>>>

export type Answer = { readonly status: number; readonly headers: Readonly<Record<string, string>> } & (
  { readonly text: string } | { readonly stream: (sink: Sink) => Feed }
)

const STREAM_HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  // Compression holds text back, and so does nginx. These two ask them not to.
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
}

const refusal = ({ status, body }: Refused): Answer => ({
  status,
  headers: {
    'content-type': 'application/json; charset=utf-8',
    'cache-control': 'no-store',
    'x-content-type-options': 'nosniff',
    ...(status === 405 && { allow: 'GET, POST' }),
  },
  text: JSON.stringify(body),
})

const invalid = (message: string): CacheError => new CacheError('InvalidOption', `SSE handler: ${message}`)

export class Bridge<Req> {
  readonly #resources: ReadonlyMap<string, Exposed<Req>>
  readonly #maxKeys: number
  readonly #timing: Timing
  readonly #onError: (error: unknown) => void
  readonly #topics: Topics
  readonly #feeds = new Set<Feed>()
  #closed = false

  constructor(resources: Resources<Req>, options: HandlerOptions) {
    const { maxKeys = 1000, heartbeat = '10s', maxAge = '5m', onError = console.error, ...unknown } = options
    for (const name of Object.keys(unknown)) throw invalid(`there is no option "${name}".`)
    if (!Number.isSafeInteger(maxKeys) || maxKeys < 1)
      throw invalid('"maxKeys" must be a whole number above 0.')
    if (typeof onError !== 'function') throw invalid('"onError" must be a function.')
    this.#timing = { heartbeatMs: toMs(heartbeat, 'heartbeat'), maxAgeMs: toMs(maxAge, 'maxAge') }
    if (this.#timing.heartbeatMs <= 0 || this.#timing.heartbeatMs === Infinity) {
      throw invalid('"heartbeat" must be finite and above 0.')
    }
    if (this.#timing.maxAgeMs <= 0) throw invalid('"maxAge" must be above 0.')
    // A Map, so that a request for "constructor" finds nothing.
    this.#resources = new Map(Object.entries(resources))
    for (const [name, exposed] of this.#resources) {
      if (typeof exposed?.target !== 'function')
        throw invalid(`wrap "${name}" in expose(resource, { authorize }).`)
    }
    this.#maxKeys = maxKeys
    this.#onError = onError
    this.#topics = new Topics(onError)
  }

  /** Never rejects. Nothing is read or loaded until the answer's `stream` is called. */
  async answer(request: Req, incoming: Incoming): Promise<Answer> {
    try {
      const asked = decodeKeys(await readWanted(incoming, this.#maxKeys), this.#resources)
      if (!this.#closed) await authorizeKeys(asked, request, this.#onError)
      if (this.#closed) throw new Refused(503, { message: 'The server is shutting down.' })
      const stream = (sink: Sink): Feed => {
        const feed = new Feed(sink, () => this.#feeds.delete(feed))
        this.#feeds.add(feed)
        if (this.#closed) feed.end()
        else feed.start(asked, this.#topics, this.#timing)
        return feed
      }
      return { status: 200, headers: STREAM_HEADERS, stream }
    } catch (error) {
      // Only a throwing `onError` gives anything else, and then there is nobody left to tell.
      return refusal(error instanceof Refused ? error : new Refused(500, { message: 'The server failed.' }))
    }
  }

  /** Gives a server's entry point the members of a `Handler`. */
  handler<F extends object, R>(handle: F, resources: R): F & Handler<R> {
    const close = (): void => {
      this.#closed = true
      for (const feed of this.#feeds) feed.end()
    }
    return Object.assign(handle, { resources, connections: () => this.#feeds.size, close })
  }
}
