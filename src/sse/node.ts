import type { IncomingMessage, ServerResponse } from 'node:http'
import { type Answer, Bridge, type Handler, type Resources } from './bridge.js'
import type { HandlerOptions } from './options.js'
import type { Incoming } from './request.js'

/** A request listener for `node:http`, and a route handler for Express. */
export type NodeHandler<R> = ((request: IncomingMessage, response: ServerResponse) => void) & Handler<R>

const incoming = (request: IncomingMessage & { body?: unknown }): Incoming => ({
  method: request.method ?? '',
  url: request.url ?? '',
  // A body parser may have read the stream already. If the body is too long, the socket stays open for the 413.
  body: request.readableEnded
    ? { parsed: request.body }
    : { chunks: request.iterator({ destroyOnReturn: false }) },
})

const send = (answer: Answer, request: IncomingMessage, response: ServerResponse): void => {
  // The client left, or a timeout middleware answered, while `authorize` ran.
  if (request.socket.destroyed || response.headersSent) return
  // A socket that is kept alive after its stream has ended would delay `server.close()`. Polls reuse theirs.
  if (request.httpVersionMajor === 1 && (('stream' in answer && !answer.poll) || !request.complete)) {
    response.setHeader('connection', 'close')
  }
  response.writeHead(answer.status, answer.headers)
  if ('text' in answer) {
    response.end(answer.text)
    return
  }
  const feed = answer.stream({
    write: (text) => response.write(text),
    end: (stalled) => (stalled ? response.destroy() : response.end()),
  })
  response.on('drain', () => feed.resume()).on('close', () => feed.end())
}

/** Streams the states of the listed resources as Server-Sent Events, from `node:http` or Express. */
export function nodeHandler<R extends Resources<IncomingMessage>>(
  resources: R,
  options?: HandlerOptions,
): NodeHandler<R> {
  const bridge = new Bridge<IncomingMessage>(resources, options)
  const handle = (request: IncomingMessage, response: ServerResponse): void => {
    void bridge.answer(request, incoming(request)).then((answer) => send(answer, request, response))
  }
  return bridge.handler(handle, resources)
}
