import { Bridge, type Handler, type Resources } from './bridge.js'
import type { Feed, Sink } from './feed.js'
import type { HandlerOptions } from './options.js'

/** A route handler for servers that take a `Request` and return a `Response`. */
export type FetchHandler<R> = ((request: Request) => Promise<Response>) & Handler<R>

const BUFFER_BYTES = 16 * 1024

const toBody = (start: (sink: Sink) => Feed, request: Request): ReadableStream<Uint8Array> => {
  const encoder = new TextEncoder()
  let feed: Feed | undefined
  let cancelled = false
  // Some servers report a disconnect through the signal, and others by cancelling the body.
  const leave = (): void => feed?.end()
  return new ReadableStream<Uint8Array>(
    {
      start(controller) {
        if (request.signal.aborted) return controller.close()
        request.signal.addEventListener('abort', leave)
        feed = start({
          write(text) {
            controller.enqueue(encoder.encode(text))
            return (controller.desiredSize ?? 0) > 0
          },
          end() {
            // This also keeps `request` alive: once it is collected, Node no longer aborts its signal.
            request.signal.removeEventListener('abort', leave)
            if (!cancelled) controller.close()
          },
        })
      },
      pull: () => feed?.resume(),
      cancel() {
        cancelled = true
        leave()
      },
    },
    { highWaterMark: BUFFER_BYTES, size: (chunk) => chunk.byteLength },
  )
}

/** Streams the states of the listed resources as Server-Sent Events, from a Fetch-style server. */
export function fetchHandler<R extends Resources<Request>>(
  resources: R,
  options?: HandlerOptions,
): FetchHandler<R> {
  const bridge = new Bridge<Request>(resources, options)
  const handle = async (request: Request): Promise<Response> => {
    const { method, url, body } = request
    const answer = await bridge.answer(request, { method, url, body: { chunks: body } })
    const { status, headers } = answer
    return new Response('text' in answer ? answer.text : toBody(answer.stream, request), { status, headers })
  }
  return bridge.handler(handle, resources)
}
