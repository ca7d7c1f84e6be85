import * as t from 'io-ts'
import { firstValueFrom, retry } from 'rxjs'
import { describe, expect, test } from 'vitest'
import { connect } from '../../src/client/index.js'
import { type FetchHandler, fetchHandler } from '../../src/sse/index.js'
import { until } from '../support/index.js'
import { backend, client, gate, listen, range, record } from './rig.js'

async function setUp(settings, options) {
  const back = backend(settings)
  return { ...back, ...client((await listen(back.handler)).url, options) }
}

const fresh = (seen) => until(() => seen.last._tag === 'Fresh')

describe('values', () => {
  test('state$ starts synchronously, and value$ gives each different value', async () => {
    const { remote, items } = await setUp()
    const states = record(remote.state$(1))
    expect(states.all).toEqual([{ _tag: 'Expired', loading: true }])
    const values = record(remote.value$(1))
    await fresh(states)
    await items.set(1, { id: 1 })
    await items.set(1, { id: 'new' })
    await until(() => values.last.id === 'new')
    expect(values.all).toEqual([{ id: 1 }, { id: 'new' }])
    expect(remote.peek(1)).toEqual({ _tag: 'Fresh', value: { id: 'new' } })
    expect(Object.isFrozen(values.last)).toBe(true)
  })

  const awkward = [
    'a\n\ndata: {"type":"renew"}\r\n\r\nevent: x\u2028\0 \ud800 </script> 😀é',
    {
      at: new Date(5),
      big: 2n ** 70n,
      map: new Map([['\n', new Set([NaN])]]),
      bytes: new Uint8Array([10, 13]),
    },
    JSON.parse('{"__proto__":{"x":1}}'),
    undefined,
    null,
    0,
    '',
    false,
  ]

  test('arrive as they are, also when the network delivers a byte at a time', async () => {
    const { handler } = backend({ make: fetchHandler, define: { load: (at) => awkward[at] } })
    const trickle = new TransformStream({
      transform: (chunk, out) => chunk.forEach((byte) => out.enqueue(Uint8Array.of(byte))),
    })
    const { remote } = client('http://127.0.0.1/live', {
      async fetch(url, init) {
        const response = await (handler as FetchHandler<unknown>)(new Request(url, init))
        return new Response(response.body.pipeThrough(trickle), response)
      },
    })
    expect(await Promise.all(awkward.map((_, at) => firstValueFrom(remote.value$(at))))).toEqual(awkward)
  })

  const IsoDate = new t.Type(
    'IsoDate',
    (input) => input instanceof Date,
    (input, context) => (typeof input === 'string' ? t.success(new Date(input)) : t.failure(input, context)),
    (date) => date.toISOString(),
  )

  test('Dates stay Dates in keys and values whose codecs store them as text', async () => {
    const codec = t.strict({ day: IsoDate })
    const { remote } = await setUp({ define: { key: codec, value: codec, load: (key) => key } })
    expect(await firstValueFrom(remote.value$({ day: new Date(9) }))).toEqual({ day: new Date(9) })
  })

  test('a class instance needs its codec on the client, and says so', async () => {
    const Pattern = new t.Type(
      'Pattern',
      (input) => input instanceof RegExp,
      (input) => t.success(new RegExp(input)),
      ({ source }) => source,
    )
    const settings = { define: { value: Pattern, load: () => /^tea/ } }
    const { remote } = await setUp(settings, { codecs: { item: Pattern } })
    expect(await firstValueFrom(remote.value$(1))).toEqual(/^tea/)
    await expect(firstValueFrom((await setUp(settings)).remote.value$(1))).rejects.toThrow(/"item".*"codecs"/)
  })

  test('a value that cannot be sent fails its key alone, and is reported on the server', async () => {
    const value = {
      '~standard': { validate: (id) => ({ value: id === 1 ? /^tea/ : id }) },
    }
    const { remote, errors } = await setUp({ define: { value, load: (id) => id } })
    const [bad, good] = [record(remote.value$(1)), record(remote.value$(2))]
    await until(() => bad.error && good.last)
    expect([bad.error._tag, errors.map(({ _tag }) => _tag)]).toEqual(['InvalidValue', ['InvalidValue']])
  })

  test('a failed load errors value$, while state$ goes on and recovers', async () => {
    let failing = true
    const { remote } = await setUp({
      define: { load: () => (failing ? Promise.reject(new Error('no')) : 'ok') },
    })
    const states = record(remote.state$(1))
    await expect(firstValueFrom(remote.value$(1))).rejects.toMatchObject({
      name: 'CacheError',
      _tag: 'LoadFailed',
    })
    failing = false
    await until(() => states.last.value === 'ok')
  })

  test('retry() lets the event loop turn while a key is failing, and gets the value that follows', async () => {
    let allowed = false
    const { remote, live } = await setUp({ authorize: () => allowed })
    const states = record(remote.state$(1))
    await until(() => states.last.error)
    // The count only keeps a failure of this test from being a hang.
    const values = record(remote.value$(1).pipe(retry(100_000)))
    expect(values.error).toBeUndefined()
    allowed = true
    live.reconnect()
    await until(() => values.last)
    expect(values.all).toEqual([{ id: 1 }])
  })
})

describe('keys', () => {
  test('1,000 long keys with two subscribers each make one request', async () => {
    const { remote, requests, handler } = await setUp({ define: { key: t.string } })
    const all = range(2000).map((at) => record(remote.value$(`${at % 1000}`.padStart(100, 'k'))))
    await until(() => all.every(({ last }) => last))
    expect([requests.length, requests[0].length, handler.connections()]).toEqual([1, 1000, 1])
  })

  test('adding keys does not disturb those that are watched', async () => {
    const { remote, handler, requests, items } = await setUp()
    const first = record(remote.state$(0))
    await fresh(first)
    const count = first.all.length
    for (const key of [1, 2, 3]) await fresh(record(remote.state$(key)))
    await until(() => handler.connections() === 1)
    expect(first.all).toHaveLength(count)
    expect(requests.at(-1)[0]).toEqual(['item', '0', expect.any(String)])
    await items.set(0, 'new')
    await until(() => first.last.value === 'new')
  })

  test('a remount makes no request, and keys that nobody watches are let go', async () => {
    const { remote, requests, watched, handler } = await setUp()
    const [one, two] = [record(remote.state$(1)), record(remote.state$(2))]
    await fresh(one)
    one.stop()
    const again = record(remote.state$(1))
    expect(again.last._tag).toBe('Fresh')
    two.stop()
    await until(() => watched() === 1)
    again.stop()
    await until(() => watched() === 0 && handler.connections() === 0)
    expect(requests.map((request) => request.length)).toEqual([2, 1])
  })

  test('keys that are added while a request is under way are not lost', async () => {
    const { open, opened } = gate()
    const { remote, authorized, requests } = await setUp({ authorize: () => opened })
    const all = [record(remote.state$(1))]
    await until(() => authorized.length)
    all.push(record(remote.state$(2)), record(remote.state$(3)))
    open(true)
    await Promise.all(all.map(fresh))
    expect(requests).toHaveLength(2)
  })

  test('a key that never loads does not hold up later keys', async () => {
    const { remote, handler } = await setUp({ define: { load: (id) => id || new Promise(() => {}) } })
    const slow = record(remote.state$(0))
    for (const key of [1, 2, 3]) await fresh(record(remote.state$(key)))
    await until(() => handler.connections() === 1)
    expect(slow.last).toEqual({ _tag: 'Expired', loading: true })
  })

  test('a bad, unknown, forbidden or undecidable key fails alone', async () => {
    const authorize = (_request, key) => (key === 3 ? Promise.reject(new Error('down')) : key !== 2)
    const { remote, live, loads } = await setUp({ authorize })
    const failing = [
      remote.state$('x'),
      remote.state$(NaN),
      live.resource('other').state$(1),
      remote.state$(2),
      remote.state$(3),
    ].map(record)
    await fresh(record(remote.state$(1)))
    expect(failing.map(({ last }) => last.error._tag)).toEqual([
      'InvalidKey',
      'InvalidKey',
      'InvalidKey',
      'StoreRefused',
      'StoreUnavailable',
    ])
    expect(failing[0].last.error.message).toMatch(/key is not number/)
    expect(loads).toEqual([1])
  })

  test('keys past the cap fail, and are served once there is room', async () => {
    const { remote } = await setUp({ options: { maxKeys: 2 } })
    const all = [1, 2, 3].map((key) => record(remote.state$(key)))
    await fresh(all[1])
    expect(all[2].last.error.message).toMatch(/at most 2 keys/)
    all[0].stop()
    await fresh(all[2])
  })

  test('100,000 subscriptions that come and go leave nothing behind', async () => {
    const { remote, requests } = await setUp()
    for (const key of range(100_000)) remote.state$(key).subscribe().unsubscribe()
    await fresh(record(remote.state$(-1)))
    expect(requests).toEqual([[['item', '-1']]])
    expect(remote.peek(5)).toEqual({ _tag: 'Expired', loading: false })
  })
})

describe('access', () => {
  test('headers are asked for anew, and reconnect follows a sign-in and a sign-out', async () => {
    let token = 'none'
    const { remote, live } = await setUp(
      { authorize: (request) => request.headers.authorization === 'good' },
      { headers: async () => ({ authorization: token }) },
    )
    const seen = record(remote.state$(1))
    await until(() => seen.last.error?._tag === 'StoreRefused')
    token = 'good'
    live.reconnect()
    await fresh(seen)
    token = 'none'
    live.reconnect()
    expect(seen.last).toEqual({ _tag: 'Expired', loading: true })
    await until(() => seen.last.error._tag === 'StoreRefused')
  })

  test('reconnect drops every value before any subscriber is called, also that of a key just left', async () => {
    const { remote, live, requests } = await setUp()
    const all = [1, 2, 3].map((key) => record(remote.state$(key)))
    await Promise.all(all.map(fresh))
    all[2].stop()
    let others
    remote.state$(1).subscribe(() => (others = [2, 3].map((key) => remote.peek(key)._tag)))
    live.reconnect()
    expect(others).toEqual(['Expired', 'Expired'])
    await fresh(all[0])
    expect(requests.at(-1)).toEqual([
      ['item', '1'],
      ['item', '2'],
    ])
  })

  test('a subscriber may sign in from its callback: all see one order, and every key is asked for again', async () => {
    let allowed = false
    const { remote, live } = await setUp({ authorize: () => allowed })
    const first = record(remote.state$(1))
    remote.state$(1).subscribe(({ error }) => {
      if (allowed || error?._tag !== 'StoreRefused') return
      allowed = true
      live.reconnect()
    })
    const [last, other] = [record(remote.state$(1)), record(remote.state$(2))]
    await fresh(last)
    expect(last.all).toEqual(first.all)
    await fresh(other)
  })
})

test('close completes streams and ends the link', async () => {
  const { remote, live, handler } = await setUp()
  const seen = record(remote.state$(1))
  const values = record(remote.value$(1))
  await fresh(seen)
  live.close()
  expect(seen).toMatchObject({ completed: true, last: { _tag: 'Expired', error: { _tag: 'Closed' } } })
  expect(values).toMatchObject({ completed: true, error: undefined })
  await expect(firstValueFrom(remote.value$(1))).rejects.toMatchObject({ _tag: 'Closed' })
  await until(() => handler.connections() === 0)
})

test.each([
  { offlineFor: '10' },
  { connectTimeout: -1 },
  { connectTimeout: 0 },
  { fetch: 'no' },
  { header: {} },
])('refuses the option %o by name', (options) =>
  expect(() => connect('/live', options)).toThrow(Object.keys(options)[0]),
)
