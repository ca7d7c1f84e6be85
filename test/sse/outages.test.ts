import { fc } from '@fast-check/vitest'
import { afterEach, describe, expect, test, vi } from 'vitest'
import { memoryStore } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { fetchHandler } from '../../src/sse/index.js'
import { connect, startProxy, startRedis, until } from '../support/index.js'
import { backend, client, listen, range, record } from './rig.js'

describe('over real sockets', () => {
  test('a write through another server on the same Redis reaches the client', async () => {
    const redis = await startRedis()
    const [writer, reader] = range(2).map(() => backend({ store: redisStore(connect(redis)) }))
    const values = record(client((await listen(reader.handler)).url).remote.value$(1))
    await until(() => values.last)
    await writer.items.set(1, { at: new Date(7) })
    await until(() => values.last.at)
    expect(values.all).toEqual([{ id: 1 }, { at: new Date(7) }])
  })

  test.each(['cut', 'silence'])('after a %s the value is Stale, and then converges', async (fault) => {
    const { handler, items } = backend({ options: { heartbeat: 200 } })
    const proxy = await startProxy(await listen(handler))
    const seen = record(client(`http://127.0.0.1:${proxy.port}`).remote.state$(1))
    await until(() => seen.last._tag === 'Fresh')
    proxy[fault]()
    await items.set(1, 'missed')
    await until(() => seen.tags().includes('Stale'))
    expect(seen.all.find(({ _tag }) => _tag === 'Stale')).toMatchObject({
      reason: 'disconnected',
      value: { id: 1 },
    })
    proxy.heal()
    await until(() => seen.last._tag === 'Fresh' && seen.last.value === 'missed')
  })
})

describe('on fake time', () => {
  afterEach(() => void vi.useRealTimers())
  const pass = (ms) => vi.advanceTimersByTimeAsync(ms)

  /** Servers that share a store, behind a balancer that takes turns. `net.answer` overrides them. */
  function fleet({ servers = 1, options, handler, ...settings } = {}) {
    vi.useFakeTimers()
    const store = memoryStore()
    const backs = range(servers).map(() =>
      backend({ make: fetchHandler, store, options: handler, ...settings }),
    )
    const streams = []
    const net = {
      answer: undefined,
      drop: (at) =>
        (at === undefined ? streams.splice(0) : streams.splice(at % streams.length || 0, 1)).forEach(
          (stream) => stream.abort(),
        ),
    }
    let turn = 0
    const fetch = async (url, init) => {
      if (net.answer) return net.answer()
      const cut = new AbortController()
      init.signal.addEventListener('abort', () => cut.abort())
      streams.push(cut)
      return backs[turn++ % servers].handler(new Request(url, { ...init, signal: cut.signal }))
    }
    return { backs, net, ...client('http://127.0.0.1/live', { fetch, ...options }) }
  }

  test('an hour of renewals across servers shows no change, and sees a revocation', async () => {
    let revoked = false
    const { remote, requests } = fleet({
      servers: 3,
      define: { freshFor: '2h' },
      authorize: (_request, key) => key === 2 || !revoked,
    })
    const [seen, kept] = [record(remote.state$(1)), record(remote.state$(2))]
    await pass(3_600_000)
    expect(seen.tags()).toEqual(['Expired', 'Fresh'])
    expect(requests.length).toBeGreaterThan(12)
    revoked = true
    await pass(300_000)
    expect(seen.last).toMatchObject({ _tag: 'Expired', error: { _tag: 'StoreRefused' } })
    expect(kept.tags()).toEqual(['Expired', 'Fresh'])
  })

  test('retries back off to between 2.5 and 5 s, and value$ waits the outage out', async () => {
    const { remote, requests, net } = fleet()
    net.answer = () => new Response('Bad gateway', { status: 502 })
    const values = record(remote.value$(1))
    await pass(60_000)
    expect(requests.length).toBeGreaterThan(12)
    expect(requests.length).toBeLessThan(30)
    expect(record(remote.state$(2)).last.error).toMatchObject({
      _tag: 'StoreUnavailable',
      cause: { status: 502 },
    })
    net.answer = undefined
    await pass(5100)
    expect(values.all).toEqual([{ id: 1 }])
  })

  test.each([
    ['seconds', { 'retry-after': '30' }, 30_000],
    [
      "a date, by the server's clock",
      { 'retry-after': 'Sun, 06 Nov 1994 08:01:00 GMT', date: 'Sun, 06 Nov 1994 08:00:00 GMT' },
      60_000,
    ],
    ['a day, which is cut to five minutes', { 'retry-after': '86400' }, 300_000],
    ['zero', { 'retry-after': '0' }, 0],
    ['nonsense', { 'retry-after': 'soon' }, 0],
  ])('Retry-After as %s is obeyed, also when keys are added', async (_, headers, waitMs) => {
    const { remote, requests, net } = fleet()
    net.answer = () => new Response('', { status: 503, headers })
    const seen = record(remote.state$(1))
    await pass(20)
    net.answer = undefined
    record(remote.state$(2))
    await pass(waitMs + 100)
    expect(requests).toHaveLength(1)
    await pass(200)
    expect(seen.last._tag).toBe('Fresh')
  })

  test('a server that ends each stream at once is not hammered', async () => {
    const { remote, requests, backs } = fleet()
    await backs[0].cache.close()
    record(remote.state$(1))
    await pass(60_000)
    expect(requests.length).toBeLessThan(30)
  })

  test.each([
    ['never answers', () => new Promise(() => {}), /did not answer in time/],
    ['answers with a page', () => new Response('<html>'), /not an event stream/],
    [
      'garbles the stream',
      () => new Response('data: {\n\n', { headers: { 'content-type': 'text/event-stream' } }),
      /failed/,
    ],
  ])('a proxy that %s is named in the state', async (_, answer, cause) => {
    const { remote, net } = fleet()
    net.answer = answer
    const seen = record(remote.state$(1))
    await pass(15_100)
    expect(seen.last.error.message).toMatch(cause)
  })

  test('a 401 from middleware takes the values away until access is back', async () => {
    const { remote, net } = fleet()
    const seen = record(remote.state$(1))
    await pass(100)
    net.answer = () => new Response('', { status: 401 })
    record(remote.state$(2))
    await pass(100)
    expect(seen.last).toMatchObject({
      _tag: 'Expired',
      error: { _tag: 'StoreRefused', cause: { status: 401 } },
    })
    net.answer = undefined
    await pass(5100)
    expect(seen.last._tag).toBe('Fresh')
  })

  test('when the next link fails, the present one goes on', async () => {
    const { remote, net, backs } = fleet()
    const old = record(remote.state$(1))
    await pass(100)
    net.answer = () => Promise.reject(new Error('refused'))
    const added = record(remote.state$(2))
    await pass(1000)
    await backs[0].items.set(1, 'new')
    await pass(1000)
    expect([old.last.value, added.last.error._tag]).toEqual(['new', 'StoreUnavailable'])
    expect(old.tags()).not.toContain('Stale')
  })

  test('during a handover, the old server cannot undo what the new one has said', async () => {
    // The servers share nothing here, and key 0 never loads, which keeps both links open for a while.
    const load = (key) => key || new Promise(() => {})
    const { remote, backs } = fleet({ servers: 2, store: undefined, define: { load } })
    await backs[1].items.set(1, 'newer')
    const values = record(remote.value$(1))
    await pass(100)
    record(remote.state$(0))
    await pass(100)
    expect(backs.map(({ handler }) => handler.connections())).toEqual([1, 1])
    await backs[0].items.set(1, 'late')
    await pass(1000)
    expect(values.all).toEqual([1, 'newer'])
  })

  test('a key whose authorize threw is asked for again', async () => {
    let down = true
    const { remote } = fleet({ authorize: () => !down || Promise.reject(new Error('down')) })
    const values = record(remote.value$(1))
    await pass(1000)
    down = false
    await pass(5000)
    expect(values.all).toEqual([{ id: 1 }])
  })

  test('offlineFor bounds how long a value is shown without a link', async () => {
    const { remote, net } = fleet({ options: { offlineFor: '30s' } })
    const seen = record(remote.state$(1))
    await pass(100)
    net.answer = () => Promise.reject(new Error('offline'))
    net.drop()
    await pass(29_900)
    expect(seen.last._tag).toBe('Stale')
    await pass(200)
    expect(seen.last._tag).toBe('Expired')
  })

  test('value$ does not repeat a value that offlineFor took away and the server still has', async () => {
    const { remote, net } = fleet({ options: { offlineFor: 0 } })
    const [states, values] = [record(remote.state$(1)), record(remote.value$(1))]
    await pass(100)
    net.drop()
    await pass(1000)
    expect(states.tags()).toEqual(['Expired', 'Fresh', 'Expired', 'Fresh'])
    expect(values.all).toEqual([{ id: 1 }])
  })

  test('a key for which the server has no room waits alone, and is served once there is', async () => {
    const { remote } = fleet({ handler: { maxWatchedKeys: 2 } })
    const [leaving, staying, late] = [1, 2, 3].map((key) => record(remote.state$(key)))
    await pass(600_000)
    expect(late.last).toMatchObject({ _tag: 'Expired', loading: true, error: { _tag: 'StoreUnavailable' } })
    leaving.stop()
    await pass(12_000)
    expect([staying.tags(), late.last._tag]).toEqual([['Expired', 'Fresh'], 'Fresh'])
  })

  test.each([
    ['a lost link', () => Promise.reject(new Error('offline'))],
    ['an undecided key', undefined],
  ])('closing the client from the callback that tells of %s leaves no timer', async (_, answer) => {
    let down = false
    const { remote, live, net, backs } = fleet({
      authorize: () => !down || Promise.reject(new Error('down')),
    })
    for (const key of [1, 2]) remote.state$(key).subscribe(({ _tag }) => _tag === 'Stale' && live.close())
    await pass(100)
    down = true
    net.answer = answer
    if (answer) net.drop()
    else record(remote.state$(3))
    await pass(100)
    await backs[0].cache.close()
    expect([remote.peek(1).error._tag, vi.getTimerCount()]).toEqual(['Closed', 0])
  })

  test('whatever keys, writes and faults come, the client converges on one link, and then leaves nothing', async () => {
    const step = fc.tuple(
      fc.constantFrom('watch', 'watch', 'leave', 'write', 'drop', 'down', 'up', 'reconnect'),
      fc.nat(4),
      fc.constantFrom(0, 5, 15, 300, 1200),
    )
    const property = fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
      const origin = [0, 0, 0, 0, 0]
      const later = (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value))
      const { remote, live, net, backs } = fleet({
        servers: 2,
        authorize: (_request, key) => later(20, key !== 4),
        define: { load: (key) => later(key * 100, origin[key]) },
      })
      const watching = new Map()
      for (const [action, key, waitMs] of steps) {
        if (action === 'watch' && !watching.has(key)) watching.set(key, record(remote.state$(key)))
        if (action === 'leave') watching.get(key)?.stop()
        if (action === 'leave') watching.delete(key)
        if (action === 'write') origin[key]++
        if (action === 'write') void backs[key % 2].items.invalidate(key)
        if (action === 'drop') net.drop(key)
        if (action === 'down') net.answer = () => later(10, new Response('', { status: 503 }))
        if (action === 'up') net.answer = undefined
        if (action === 'reconnect') live.reconnect()
        await pass(waitMs)
      }
      net.answer = undefined
      await pass(12_000)
      for (const [key, { last }] of watching) {
        expect(last).toMatchObject(
          key === 4 ? { error: { _tag: 'StoreRefused' } } : { _tag: 'Fresh', value: origin[key] },
        )
      }
      const links = () => backs[0].handler.connections() + backs[1].handler.connections()
      const allowed = [...watching.keys()].filter((key) => key !== 4).length
      expect([links(), backs[0].watched() + backs[1].watched()]).toEqual([Math.min(allowed, 1), allowed])
      for (const seen of watching.values()) seen.stop()
      await pass(1100)
      expect(links()).toBe(0)
      await Promise.all(backs.map(({ cache }) => cache.close()))
      expect(vi.getTimerCount()).toBe(0)
    })
    await fc.assert(property, { seed: 6, numRuns: 150 })
  })
})
