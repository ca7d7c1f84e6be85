import { once } from 'node:events'
import { createServer } from 'node:http'
import * as t from 'io-ts'
import { connect } from '../../src/client/index.js'
import { createCache } from '../../src/index.js'
import { expose, nodeHandler } from '../../src/sse/index.js'
import { cleanUp } from '../support/index.js'

export async function listen(listener) {
  const server = createServer(listener)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  cleanUp(() => server.close().closeAllConnections())
  const { port } = server.address()
  return { server, host: '127.0.0.1', port, url: `http://127.0.0.1:${port}/live` }
}

/** A cache with one resource, `item`, behind a handler. It notes what is loaded and authorized. */
export function backend({ make = nodeHandler, store, types, define, authorize = () => true, options } = {}) {
  const cache = createCache({ store, types })
  const [loads, authorized, errors] = [[], [], []]
  const load = define?.load ?? ((id) => ({ id }))
  const items = cache.define('item', {
    key: t.number,
    freshFor: '1h',
    ...define,
    load: (...[key]) => (loads.push(key), load(key)),
  })
  const item = expose(items, { authorize: (request, key) => (authorized.push(key), authorize(request, key)) })
  const handler = make({ item }, { onError: (error) => errors.push(error), ...options })
  cleanUp(async () => {
    handler.close()
    await cache.close({ drain: 0 })
  })
  return {
    cache,
    items,
    handler,
    loads,
    authorized,
    errors,
    watched: () => cache.stats().resources.item.watchedKeys,
  }
}

/** A client that notes the body of each request. */
export function client(url, options) {
  const requests = []
  const send = options?.fetch ?? fetch
  const live = connect(url, {
    ...options,
    fetch: (to, init) => (requests.push(JSON.parse(init.body).watch), send(to, init)),
  })
  cleanUp(() => live.close())
  return { live, requests, remote: live.resource('item') }
}

export function record(source) {
  const seen = { all: [], last: undefined, error: undefined, completed: false }
  const subscription = source.subscribe({
    next: (one) => seen.all.push((seen.last = one)),
    error: (error) => (seen.error = error),
    complete: () => (seen.completed = true),
  })
  return Object.assign(seen, {
    stop: () => subscription.unsubscribe(),
    tags: () => seen.all.map(({ _tag }) => _tag),
  })
}

/** Reads a stream in the background. */
export function read(response) {
  const stream = {
    text: '',
    ended: false,
    messages: () => [...stream.text.matchAll(/^data: (.*)\n\n/gm)].map(([, json]) => JSON.parse(json)),
    states: () => stream.messages().filter(({ type }) => type === 'state'),
  }
  response.body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (stream.text += text) }))
    .catch(() => {})
    .finally(() => (stream.ended = true))
  return stream
}

export const range = (length) => Array.from({ length }, (_, at) => at)

export function gate() {
  let open
  const opened = new Promise((resolve) => (open = resolve))
  return { open, opened }
}
