// The handler itself. `node.ts` and `fetch.ts` only translate requests and responses.
import { CacheError } from '../machine/errors.js'
import type { Exposed } from './expose.js'
import { Feed, type Sink } from './feed.js'
import { type HandlerOptions, type HandlerSettings, handlerSettings } from './options.js'
import { type Asked, authorizeKeys, decodeKeys, type Incoming, readRequest, Refused } from './request.js'
import { Topics } from './topics.js'

/** What both kinds of handler have. Export your handler's type, and pass it to `connect` to type the client. */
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
  { readonly text: string } | { readonly stream: (sink: Sink) => Feed; readonly poll: boolean }
)

const STREAM_HEADERS = {
  'content-type': 'text/event-stream; charset=utf-8',
  // These two headers stop compression middleware and nginx from buffering the stream.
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

export class Bridge<Req> {
  readonly #resources: ReadonlyMap<string, Exposed<Req>>
  readonly #settings: HandlerSettings
  readonly #topics: Topics
  readonly #feeds = new Set<Feed>()
  #closed = false
  #hasBeenFull = false

  constructor(resources: Resources<Req>, options: HandlerOptions | undefined) {
    this.#settings = handlerSettings(options)
    // A Map, so that a request for "constructor" finds nothing.
    this.#resources = new Map(Object.entries(resources))
    for (const [name, exposed] of this.#resources) {
      if (typeof exposed?.target !== 'function')
        throw new CacheError(
          'InvalidOption',
          `SSE handler: wrap "${name}" in expose(resource, { authorize }).`,
        )
    }
    this.#topics = new Topics(this.#settings.maxWatchedKeys, this.#settings.onError)
  }

  /** Never rejects. Nothing is read or loaded until the answer's `stream` is called. */
  async answer(request: Req, incoming: Incoming): Promise<Answer> {
    try {
      const { watch, poll = false } = await readRequest(incoming, this.#settings.maxKeys)
      const asked = decodeKeys(watch, this.#resources)
      if (!this.#closed) await authorizeKeys(asked, request, this.#settings.onError)
      if (this.#closed) throw new Refused(503, { message: 'The server is shutting down.' })
      this.#requireRoom(asked)
      const stream = (sink: Sink): Feed => {
        const feed = new Feed(sink, poll, () => this.#feeds.delete(feed))
        this.#feeds.add(feed)
        // Check again: requests that were authorized at the same time all counted the same free room.
        if (this.#closed || this.#topics.excess(asked).length > 0) feed.end()
        else feed.start(asked, this.#topics, this.#settings)
        return feed
      }
      return { status: 200, headers: STREAM_HEADERS, stream, poll }
    } catch (error) {
      // Any other error was thrown by `onError` itself, so it cannot be reported.
      return refusal(error instanceof Refused ? error : new Refused(500, { message: 'The server failed.' }))
    }
  }

  /** Names the keys that do not fit, so that a page keeps those it has and asks for the others later. */
  #requireRoom(asked: readonly Asked<Req>[]): void {
    const excess = this.#topics.excess(asked)
    if (excess.length === 0) return
    if (!this.#hasBeenFull) {
      this.#hasBeenFull = true
      const { maxWatchedKeys, onError } = this.#settings
      const advice = 'Raise `maxWatchedKeys`, or add servers. This is reported once.'
      const problem = `The SSE handler refused keys beyond its limit of ${maxWatchedKeys}.`
      onError(new CacheError('StoreUnavailable', `${problem} ${advice}`))
    }
    const message = 'The server has reached its limit of watched keys.'
    throw new Refused(503, { message, keys: excess.map((at) => ({ at, reason: 'undecided', message })) })
  }

  /** Adds the members of a `Handler` to the function that takes requests. */
  handler<F extends object, R>(handle: F, resources: R): F & Handler<R> {
    const close = (): void => {
      this.#closed = true
      for (const feed of this.#feeds) feed.end()
      this.#topics.close()
    }
    return Object.assign(handle, { resources, connections: () => this.#feeds.size, close })
  }
}
