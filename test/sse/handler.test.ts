import express from 'express'
import * as t from 'io-ts'
import { describe, expect, test } from 'vitest'
import { createCache } from '../../src/index.js'
import { expose, fetchHandler, nodeHandler } from '../../src/sse/index.js'
import { until } from '../support/index.js'
import { backend, gate, listen, range, read } from './rig.js'

const body = (keys) => JSON.stringify({ watch: keys.map((key) => ['item', JSON.stringify(key)]) })

describe.each([
  ['nodeHandler', nodeHandler],
  ['fetchHandler', fetchHandler],
])('%s', (_, make) => {
  async function setUp(settings) {
    const back = backend({ make, ...settings })
    const url = make === nodeHandler ? (await listen(back.handler)).url : 'http://127.0.0.1/live'
    const send = (init, query = '') =>
      make === nodeHandler ? fetch(url + query, init) : back.handler(new Request(url + query, init))
    return { ...back, send, watch: (keys, init) => send({ method: 'POST', body: body(keys), ...init }) }
  }

  test('streams the states of many keys, with headers that keep proxies from buffering', async () => {
    const { watch, items } = await setUp()
    const response = await watch([1, 2])
    expect(Object.fromEntries(response.headers)).toMatchObject({
      'content-type': 'text/event-stream; charset=utf-8',
      'cache-control': 'no-store, no-transform',
      'x-accel-buffering': 'no',
    })
    const stream = read(response)
    const texts = (at) => stream.states().flatMap((state) => (state.at === at && state.value?.text) || [])
    await until(() => texts(0).length && texts(1).length)
    await items.set(2, { id: 'new' })
    await until(() => texts(1).length === 2)
    expect([texts(0), texts(1)]).toEqual([['{"id":1}'], ['{"id":2}', '{"id":"new"}']])
  })

  test('a poll ends once every key is reported, and close() drops the keys that it keeps watched', async () => {
    const load = (key) => (key === 1 ? 'x'.repeat(500_000) : new Promise(() => {}))
    const { send, handler, watched } = await setUp({ define: { load } })
    const response = await send({ method: 'POST', body: `{"poll":true,${body([1, 2]).slice(1)}` })
    const stream = read(response)
    await until(() => stream.ended)
    expect(stream.states().map(({ state }) => state._tag)).toEqual(['Fresh', 'Expired'])
    expect(response.headers.get('connection')).not.toBe('close')
    expect([handler.connections(), watched()]).toEqual([0, 2])
    handler.close()
    expect(watched()).toBe(0)
  })

  test('takes keys in the query of a GET, for EventSource and curl', async () => {
    const { send } = await setUp({ define: { key: t.string } })
    const stream = read(await send({}, '?token=x&watch=item:"a:b"'))
    expect((await until(() => stream.states().find(({ value }) => value))).value.text).toBe('{"id":"a:b"}')
  })

  test.each([
    ['a key of the wrong type', { watch: [['item', '"x"']] }, /key is not number/],
    ['a key that is not JSON', { watch: [['item', 'x']] }, /not JSON/],
    ['a null key', { watch: [['item', 'null']] }, /key is null/],
    ['a long key', { watch: [['item', JSON.stringify('x'.repeat(5000))]] }, /4 KiB/],
    ['a very long key', { watch: [['item', JSON.stringify('x'.repeat(50_000))]] }, /4 KiB/],
    ['a deep key', { watch: [['item', '['.repeat(300) + ']'.repeat(300)]] }, /256 levels/],
    ['a resource that is not listed', { watch: [['secret', '1']] }, /No resource "secret"/],
    ['a name that every object has', { watch: [['constructor', '1']] }, /No resource "constructor"/],
    ['no key', { watch: [] }, /at least one/],
    ['another shape', { watch: [[1, 2]] }, /must be JSON like/],
    ['null', null, /must be JSON like/],
    ['1,001 keys', JSON.parse(body(range(1001))), /limit of 1000/],
  ])('%s gets a 400 that names the cause', async (_name, request, cause) => {
    const { send, cache, loads, authorized } = await setUp()
    cache.define('secret', { key: t.number, freshFor: '1h', load: (id) => loads.push(id) })
    const response = await send({ method: 'POST', body: JSON.stringify(request) })
    expect(response.status).toBe(400)
    expect((await response.json()).message).toMatch(cause)
    expect([loads, authorized]).toEqual([[], []])
  })

  test('refuses other methods, and a body over the limit', async () => {
    const { send } = await setUp()
    const put = await send({ method: 'PUT' })
    expect([put.status, put.headers.get('allow')]).toEqual([405, 'GET, POST'])
    expect((await send({ method: 'POST', body: ' '.repeat(1024 * 1024 + 1) })).status).toBe(413)
  })

  test('reads nothing until every key is authorized', async () => {
    const { open, opened } = gate()
    const { watch, loads, authorized, watched } = await setUp({
      authorize: (_request, key) => key === 1 || opened,
    })
    const response = watch([1, 2])
    await until(() => authorized.length === 2)
    expect([loads, watched()]).toEqual([[], 0])
    open(true)
    expect((await response).status).toBe(200)
    await until(() => loads.length === 2)
  })

  test('only true allows a key, and a 403 lists the others', async () => {
    const verdicts = [true, false, 'yes', undefined, Promise.resolve(true)]
    const { watch, loads } = await setUp({ authorize: (_request, key) => verdicts[key] })
    const response = await watch(range(5))
    expect(response.status).toBe(403)
    expect((await response.json()).keys.map(({ at }) => at)).toEqual([1, 2, 3])
    expect(loads).toEqual([])
  })

  test('what authorize throws goes to onError once, and not to the browser', async () => {
    const error = new Error('password')
    const { watch, errors, loads } = await setUp({ authorize: () => Promise.reject(error) })
    const response = await watch([1, 2])
    expect(response.status).toBe(500)
    expect(await response.text()).not.toContain('password')
    expect([errors, loads]).toEqual([[error], []])
  })

  test('authorize and the loader get the key as its codec decodes it', async () => {
    const { watch, authorized, loads } = await setUp({ define: { key: t.strict({ id: t.number }) } })
    await watch([{ id: 1, admin: true }])
    await until(() => loads.length)
    expect([authorized, loads]).toEqual([[{ id: 1 }], [{ id: 1 }]])
  })

  test("a loader's error leaves the process as a tag", async () => {
    const { watch } = await setUp({ define: { load: () => Promise.reject(new Error('password')) } })
    const stream = read(await watch([1]))
    expect((await until(() => stream.states().find(({ state }) => state.error))).state).toEqual({
      _tag: 'Expired',
      loading: expect.any(Boolean),
      error: 'LoadFailed',
    })
    expect(stream.text).not.toContain('password')
  })

  test('a value is sent once, not with each state, and not at all to a client that holds it', async () => {
    const { watch, send, items } = await setUp({
      define: { staleFor: '1h', load: () => new Promise((resolve) => setTimeout(resolve, 5, 'v')) },
    })
    await items.get(1)
    const first = read(await watch([1]))
    const { value } = await until(() => first.states()[0])
    await items.markStale(1)
    await until(() => first.states().length > 2 && first.states().at(-1).state._tag === 'Fresh')
    expect(first.states().filter((state) => state.value)).toHaveLength(1)

    const second = read(
      await send({ method: 'POST', body: JSON.stringify({ watch: [['item', '1', value.digest]] }) }),
    )
    expect(await until(() => second.states()[0])).toEqual({ type: 'state', at: 0, state: { _tag: 'Fresh' } })
  })

  test('a client that does not read gets the latest state, and not the backlog', async () => {
    const { watch, items } = await setUp()
    const response = await watch([1])
    const filler = 'x'.repeat(256 * 1024)
    for (const n of range(300)) await items.set(1, `${n} ${filler}`)
    await items.set(1, 'last')
    const stream = read(response)
    await until(() => stream.text.slice(-200).includes('last'))
    // What did arrive was in the sockets' buffers, which hold a few megabytes.
    expect(stream.states().filter(({ value }) => value).length).toBeLessThan(make === nodeHandler ? 100 : 4)
  })

  test('a disconnect unsubscribes, and leaves the keys of other connections alone', async () => {
    const { watch, watched, handler } = await setUp()
    const abort = new AbortController()
    const first = await watch([1, 2], { signal: abort.signal })
    const second = await watch([2, 3])
    expect([first.status, watched(), handler.connections()]).toEqual([200, 3, 2])
    abort.abort()
    await until(() => watched() === 2)
    await second.body.cancel()
    await until(() => watched() === 0 && handler.connections() === 0)
  })

  test('a client that leaves while it is authorized is never subscribed', async () => {
    const { open, opened } = gate()
    let request
    const { watch, loads, handler } = await setUp({
      authorize: (given, key) => key === 2 || ((request = given), opened),
    })
    const abort = new AbortController()
    watch([1], { signal: abort.signal }).catch(() => {})
    await until(() => request)
    abort.abort()
    await until(() => request.socket?.destroyed ?? request.signal.aborted)
    open(true)
    const other = await watch([2])
    await until(() => loads.length)
    expect([other.status, loads, handler.connections()]).toEqual([200, [2], 1])
  })

  test('keys past maxWatchedKeys are refused by themselves, and a watched key takes no more room', async () => {
    const { watch, watched, loads, errors } = await setUp({ options: { maxWatchedKeys: 3 } })
    const first = await watch([1, 2])
    for (const _time of range(2)) {
      const refused = await watch([3, 3, 4, 1, 5])
      expect(refused.status).toBe(503)
      expect((await refused.json()).keys).toMatchObject([2, 4].map((at) => ({ at, reason: 'undecided' })))
    }
    expect(errors).toMatchObject([{ message: expect.stringContaining('maxWatchedKeys') }])
    const second = await watch([3, 1])
    await until(() => loads.length === 3)
    expect([second.status, watched(), loads]).toEqual([200, 3, [1, 2, 3]])

    await first.body.cancel()
    await until(() => watched() === 2)
    expect([(await watch([4])).status, second.status]).toEqual([200, 200])
  })

  test('requests that are authorized together do not pass maxWatchedKeys together', async () => {
    const { open, opened } = gate()
    const { watch, authorized, watched } = await setUp({
      authorize: () => opened,
      options: { maxWatchedKeys: 2 },
    })
    const responses = range(5).map(async (key) => watch([key]))
    await until(() => authorized.length === 5)
    open(true)
    await Promise.all(responses)
    expect(watched()).toBe(2)
  })

  test('a quiet stream has heartbeats, then a notice to renew, and ends at maxAge', async () => {
    const { watch, watched } = await setUp({ options: { heartbeat: 20, maxAge: 400 } })
    const stream = read(await watch([1]))
    await until(() => stream.ended)
    expect(stream.text).toContain('\n\n:\n\n')
    expect(stream.messages()).toContainEqual({ type: 'renew' })
    expect(watched()).toBe(0)
  })

  test('close ends the streams and turns later requests away', async () => {
    const { watch, handler, watched } = await setUp()
    const stream = read(await watch([1]))
    handler.close()
    await until(() => stream.ended)
    expect([(await watch([1])).status, watched()]).toEqual([503, 0])
  })

  test('closing the cache ends the streams, without an error for any key', async () => {
    const { watch, cache } = await setUp()
    const before = read(await watch([1]))
    await cache.close()
    const after = read(await watch([1, 2]))
    await until(() => before.ended && after.ended)
    expect(before.text + after.text).not.toContain('Closed')
  })

  test.each([
    { maxKeys: 0 },
    { heartbeat: '10' },
    { heartbeat: Infinity },
    { maxAge: 0 },
    { maxWatchedKeys: 0 },
    { maxkeys: 1 },
  ])('refuses the option %o by name', (options) =>
    expect(() => make({}, options)).toThrow(Object.keys(options)[0]),
  )
})

test('a resource needs a key codec and authorize', () => {
  const cache = createCache()
  const bare = cache.define('bare', { load: () => 1, freshFor: '1m' })
  const keyed = cache.define('keyed', { key: t.number, load: () => 1, freshFor: '1m' })
  expect(() => expose(bare, { authorize: () => true })).toThrow(/"bare".*"key" codec/)
  expect(() => expose(keyed)).toThrow(/"keyed".*"authorize"/)
  expect(() => expose(keyed, { authorize: () => true, maxKeys: 5 })).toThrow(/maxKeys.*unknown/)
  expect(() => nodeHandler({ keyed })).toThrow(/wrap "keyed" in expose/)
})

test.each([
  ['no body parser', (_request, _response, next) => next()],
  ['express.json()', express.json()],
  ['express.text()', express.text({ type: '*/*' })],
  ['express.raw()', express.raw({ type: '*/*' })],
])('works in Express behind %s, and authorize sees what middleware added', async (_, parser) => {
  const { handler } = backend({ authorize: (request, key) => request.user === key })
  const app = express()
  app.use(parser, (request, _response, next) => ((request.user = 7), next()))
  const { url } = await listen(app.all('/live', handler))
  const watch = (key) =>
    fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body: body([key]) })
  const stream = read(await watch(7))
  await until(() => stream.states().some(({ value }) => value?.text === '{"id":7}'))
  expect((await watch(8)).status).toBe(403)
})

test('after close, the HTTP server can close although a client has stopped reading', async () => {
  const { handler, items } = backend()
  const { server, url } = await listen(handler)
  const responses = [await fetch(`${url}?watch=item:1`), await fetch(`${url}?watch=item:2`)]
  for (const n of range(30)) await items.set(1, `${n}`.padEnd(1024 * 1024))
  handler.close()
  expect(await new Promise((resolve) => server.close(resolve))).toBeUndefined()
  expect(responses.map(({ status }) => status)).toEqual([200, 200])
})
