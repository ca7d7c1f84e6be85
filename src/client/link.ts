// One request and its stream. It is `fetch` and not `EventSource`, which can send neither a body nor headers.
import { CacheError } from '../machine/errors.js'
import type { Message, Refusal, WatchRequest } from '../sse/protocol.js'
import { systemClock } from '../store/clock.js'

export interface Endpoint {
  readonly url: string | URL
  readonly headers: HeadersInit | (() => HeadersInit | PromiseLike<HeadersInit>) | undefined
  readonly credentials: RequestCredentials
  readonly fetch: (url: string | URL, init: RequestInit) => Promise<Response>
  readonly connectTimeoutMs: number
}

export interface LinkEvents {
  message(message: Message): void
  /** The last event. `refusal` is given when the handler said which keys it would not take. */
  end(error: CacheError, refusal?: Refusal): void
}

/** A link is dead when it has missed two heartbeats, with half of one to spare. */
const SILENT_BEATS = 2.5

const unavailable = (why: string, cause?: unknown): CacheError =>
  new CacheError('StoreUnavailable', `No link to the server: ${why}.`, cause)

const failureOf = async (response: Response): Promise<[CacheError, Refusal?]> => {
  const { status } = response
  const why = response.ok ? 'its answer is not an event stream' : `it answered ${status}`
  const error =
    status === 401 || status === 403
      ? new CacheError('StoreRefused', `The server refused access with ${status}.`, { status })
      : unavailable(why, { status })
  const body = (await response.json().catch(() => null)) as Refusal | null
  return Array.isArray(body?.keys) || typeof body?.maxKeys === 'number' ? [error, body] : [error]
}

/** Hands on whole lines. Only new text is searched, so a long line costs linear time. */
const lineSplitter = (onLine: (line: string) => void) => {
  const decoder = new TextDecoder()
  let rest = ''
  return (chunk: Uint8Array): void => {
    const lines = decoder.decode(chunk, { stream: true }).split('\n')
    lines[0] = rest + lines[0]
    rest = lines.pop() ?? ''
    lines.forEach(onLine)
  }
}

/** Returns a function that closes the link, after which it gives no event. No event is given synchronously. */
export const openLink = (endpoint: Endpoint, request: WatchRequest, events: LinkEvents): (() => void) => {
  const abort = new AbortController()
  const { signal } = abort
  let stopTimer: (() => void) | undefined
  let silenceMs: number | undefined

  const close = (): void => {
    stopTimer?.()
    abort.abort()
  }
  const end = (error: CacheError, refusal?: Refusal): void => {
    if (signal.aborted) return
    close()
    events.end(error, refusal)
  }
  const endAfter = (delayMs: number, why: string): void => {
    stopTimer?.()
    if (!signal.aborted) stopTimer = systemClock.timer(() => end(unavailable(why)), delayMs)
  }
  const take = lineSplitter((line) => {
    if (signal.aborted || !line.startsWith('data:')) return
    const message = JSON.parse(line.slice(5)) as Message
    if (message.type === 'open') silenceMs = message.heartbeatMs * SILENT_BEATS
    events.message(message)
  })

  const run = async (): Promise<void> => {
    const { url, credentials, fetch } = endpoint
    const headers = new Headers(
      await (typeof endpoint.headers === 'function' ? endpoint.headers() : endpoint.headers),
    )
    headers.set('accept', 'text/event-stream')
    headers.set('content-type', 'application/json')
    const response = await fetch(url, {
      method: 'POST',
      headers,
      body: JSON.stringify(request),
      credentials,
      signal,
    })
    if (
      !response.ok ||
      !response.body ||
      !response.headers.get('content-type')?.startsWith('text/event-stream')
    ) {
      return end(...(await failureOf(response)))
    }
    const reader = response.body.getReader()
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      take(read.value)
      if (silenceMs !== undefined) endAfter(silenceMs, 'its heartbeats stopped')
    }
    end(unavailable('it ended the stream'))
  }

  endAfter(endpoint.connectTimeoutMs, 'nothing came in time (does a proxy buffer the stream?)')
  run().catch((cause: unknown) => end(unavailable('the request failed', cause)))
  return close
}
