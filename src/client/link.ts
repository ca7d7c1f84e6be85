// One request and its stream. It uses `fetch`, because `EventSource` cannot send a body or headers.
import { CacheError } from '../machine/errors.js'
import type { Message, Refusal, WatchRequest } from '../sse/protocol.js'
import { systemClock } from '../time/clock.js'

export interface Endpoint {
  readonly url: string | URL
  readonly headers: HeadersInit | (() => HeadersInit | PromiseLike<HeadersInit>) | undefined
  readonly credentials: RequestCredentials
  readonly fetch: (url: string | URL, init: RequestInit) => Promise<Response>
  readonly connectTimeoutMs: number
}

export interface Ending {
  readonly error: CacheError
  /** The body of an answer that was not a stream. The handler names the keys that it refused there. */
  readonly refusal?: Refusal | null
  readonly retryAfterMs?: number
}

export interface LinkEvents {
  message(message: Message): void
  /** The last event. */
  end(ending: Ending): void
}

/** A link is dead when it has missed two heartbeats, with half of one to spare. */
const SILENT_BEATS = 2.5
/** Limits the harm of a wrong `Retry-After`. */
const LONGEST_RETRY_AFTER_MS = 300_000

const unavailable = (why: string, cause?: unknown): Ending => ({
  error: new CacheError('StoreUnavailable', `No connection to the server: ${why}.`, cause),
})

export const timedOut = (): Ending => unavailable('it did not answer in time')

/** The header holds seconds or a date. A date is compared with the server's clock, since the user's may be wrong. */
const retryAfterMs = (headers: Headers): number => {
  const text = headers.get('retry-after') ?? ''
  const nowMs = Date.parse(headers.get('date') ?? '') || Date.now()
  return Math.min(
    (/^[\d.]+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - nowMs) || 0,
    LONGEST_RETRY_AFTER_MS,
  )
}

const failureOf = async (response: Response): Promise<Ending> => {
  const { status } = response
  const why = response.ok ? 'its answer is not an event stream' : `it answered ${status}`
  const error =
    status === 401 || status === 403
      ? new CacheError('StoreRefused', `The server refused access with ${status}.`, { status })
      : unavailable(why, { status }).error
  const body = (await response.json().catch(() => null)) as Refusal | null
  const refusal = Array.isArray(body?.keys) || typeof body?.maxKeys === 'number' ? body : null
  return { error, refusal, retryAfterMs: retryAfterMs(response.headers) }
}

/** Splits chunks into lines. Only new text is searched, so a long line costs linear time. */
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

/** Returns a function that closes the link. No event is sent after that, and none is sent synchronously. */
export const openLink = (endpoint: Endpoint, request: WatchRequest, events: LinkEvents): (() => void) => {
  const abort = new AbortController()
  const { signal } = abort
  let stopTimer: (() => void) | undefined
  let silenceMs: number | undefined

  const close = (): void => {
    stopTimer?.()
    abort.abort()
  }
  const end = (ending: Ending): void => {
    if (signal.aborted) return
    close()
    events.end(ending)
  }
  const endAfter = (delayMs: number, ending: () => Ending): void => {
    stopTimer?.()
    if (!signal.aborted) stopTimer = systemClock.timer(() => end(ending()), delayMs)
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
      return end(await failureOf(response))
    }
    const reader = response.body.getReader()
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      take(read.value)
      if (silenceMs !== undefined) endAfter(silenceMs, () => unavailable('its heartbeats stopped'))
    }
    end(unavailable('it ended the stream'))
  }

  endAfter(endpoint.connectTimeoutMs, timedOut)
  run().catch((cause: unknown) => end(unavailable('the request failed', cause)))
  return close
}
