// Many clients in one simulated page, on fake time. test/browser/tabs.test.ts does the same with real tabs.
import { fc } from '@fast-check/vitest'
import { beforeEach, expect, test, vi } from 'vitest'
import { fetchHandler } from '../../src/sse/index.js'
import { cleanUp } from '../support/index.js'
import { backend, client, range, record } from './rig.js'

const URL = 'http://127.0.0.1/live'
const pass = (ms) => vi.advanceTimersByTimeAsync(ms)
const later = (ms, value) => new Promise((resolve) => setTimeout(resolve, ms, value))

/** Node's own class does not follow fake timers. */
class Channel {
  static open = new Set()
  static sent = []
  constructor() {
    Channel.open.add(this)
  }
  postMessage(data) {
    Channel.sent.push(data)
    for (const other of Channel.open)
      if (other !== this) setTimeout(() => Channel.open.has(other) && other.onmessage({ data }), 3)
  }
  close() {
    Channel.open.delete(this)
  }
}

let page
beforeEach(() => {
  vi.useFakeTimers()
  page = Object.assign(new EventTarget(), { baseURI: URL, hidden: false })
  vi.stubGlobal('document', page)
  vi.stubGlobal('addEventListener', page.addEventListener.bind(page))
  vi.stubGlobal('removeEventListener', page.removeEventListener.bind(page))
  vi.stubGlobal('BroadcastChannel', Channel)
  // This runs after the clients have closed, which `afterEach` would not.
  cleanUp(() => vi.useRealTimers().unstubAllGlobals())
})

function site(settings) {
  const back = backend({ make: fetchHandler, ...settings })
  const net = { answer: undefined }
  const fetch = async (url, init) => net.answer?.() ?? back.handler(new Request(url, init))
  return { ...back, net, tab: (options?) => client(URL, { fetch, ...options }) }
}

/** A client that polls, because two later ones have the streams. */
async function polling(settings?, options?) {
  const all = site(settings)
  const [first] = range(3)
    .map(() => all.tab(options))
    .map((tab, at) => {
      setTimeout(() => record(tab.remote.state$(0)), at * 50)
      return tab
    })
  await pass(500)
  return { ...all, ...first }
}

test('a visible tab polls every second, a hidden one every ten, and at once when it is shown', async () => {
  const { requests, remote, items } = await polling()
  const count = async (ms) => {
    requests.length = 0
    await pass(ms)
    return requests.length
  }
  expect(await count(10_200)).toBe(10)
  // Without an event, so that the ranks stay as they are.
  page.hidden = true
  expect(await count(35_000)).toBe(4)
  await items.set(0, 'new')
  page.hidden = false
  page.dispatchEvent(new Event('visibilitychange'))
  await pass(500)
  expect(remote.peek(0)).toEqual({ _tag: 'Fresh', value: 'new' })
})

test('a load that outlasts a poll is not abandoned, and the key is dropped after the polls stop', async () => {
  const { remote, loads, watched } = await polling({
    define: { onAbandon: 'abort', load: (key) => later(key * 4000, key) },
  })
  const values = record(remote.value$(1))
  await pass(6000)
  expect([values.all, loads]).toEqual([[1], [0, 1]])
  values.stop()
  await pass(17_000)
  expect(watched()).toBe(1)
})

test('a polling tab reports an outage, loses a revoked key, and gets it back', async () => {
  let allowed = true
  const { remote, net } = await polling({ authorize: (_request, key) => key === 0 || allowed })
  const seen = record(remote.state$(1))
  await pass(2000)
  net.answer = () => Promise.reject(new Error('offline'))
  await pass(1200)
  expect(seen.last).toMatchObject({ _tag: 'Stale', reason: 'disconnected' })
  net.answer = undefined
  allowed = false
  await pass(6000)
  expect(seen.last).toMatchObject({ _tag: 'Expired', error: { _tag: 'StoreRefused' } })
  allowed = true
  await pass(62_000)
  expect(seen.last._tag).toBe('Fresh')
})

test('tabs send each other no key, value or header', async () => {
  const { remote, live } = await polling({}, { headers: { authorization: 'secret' } })
  record(remote.state$(1))
  live.reconnect()
  await pass(6000)
  const words = new Set(Channel.sent.flat().filter((part) => part !== undefined && typeof part !== 'number'))
  expect(words).toEqual(new Set(['join', 'ask', 'tell', 'reconnect', 'stream', 'poll']))
})

test('online ends the backoff', async () => {
  const { tab, net } = site()
  net.answer = () => Promise.reject(new Error('offline'))
  const { remote, requests } = tab()
  const seen = record(remote.state$(1))
  while (requests.length < 8) await pass(100)
  net.answer = undefined
  page.dispatchEvent(new Event('online'))
  await pass(100)
  expect(seen.last._tag).toBe('Fresh')
})

test('a value does not stay Fresh when its stream is closed and Retry-After delays the next', async () => {
  const { tab, net } = site()
  const { remote } = tab()
  const seen = record(remote.state$(1))
  await pass(100)
  net.answer = () => new Response('', { status: 429, headers: { 'retry-after': '120' } })
  record(remote.state$(2))
  await pass(100)
  page.dispatchEvent(new Event('online'))
  await pass(15_100)
  expect(seen.last._tag).toBe('Stale')
})

test('whatever eight tabs do, all get the latest values over two streams, and then leave nothing', async () => {
  const step = fc.tuple(
    fc.constantFrom(
      'watch',
      'watch',
      'watch',
      'leave',
      'write',
      'down',
      'up',
      'reconnect',
      'focus',
      'online',
    ),
    fc.nat(7),
    fc.nat(2),
    fc.constantFrom(0, 2, 15, 300, 1200),
  )
  const { random } = Math
  cleanUp(() => (Math.random = random))
  const runs = fc.array(step, { maxLength: 50, size: 'max' })
  const property = fc.asyncProperty(runs, fc.integer({ min: 1, max: 1e9 }), async (steps, seed) => {
    Math.random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647
    const origin = [0, 0, 0]
    const { tab, net, items, handler, cache } = site({
      authorize: () => later(20, true),
      define: { load: (key) => later(key * 200, origin[key]) },
    })
    const tabs = range(8).map(() => ({ ...tab(), watching: new Map() }))
    for (const [action, at, key, waitMs] of steps) {
      const { remote, live, watching } = tabs[at]
      if (action === 'watch' && !watching.has(key)) watching.set(key, record(remote.state$(key)))
      if (action === 'leave') watching.get(key)?.stop()
      if (action === 'leave') watching.delete(key)
      if (action === 'write') origin[key]++
      if (action === 'write') void items.invalidate(key)
      if (action === 'down') net.answer = () => later(10, new Response('', { status: 503 }))
      if (action === 'up') net.answer = undefined
      if (action === 'reconnect') live.reconnect()
      if (action === 'focus' || action === 'online') page.dispatchEvent(new Event(action))
      await pass(waitMs)
    }
    net.answer = undefined
    await pass(9000)
    for (const { watching } of tabs)
      for (const [key, { last }] of watching) expect(last).toEqual({ _tag: 'Fresh', value: origin[key] })
    expect(handler.connections()).toBe(Math.min(tabs.filter(({ watching }) => watching.size).length, 2))
    for (const { watching } of tabs) for (const seen of watching.values()) seen.stop()
    await pass(1100)
    expect([handler.connections(), Channel.open.size]).toEqual([0, 0])
    handler.close()
    await cache.close()
    expect(vi.getTimerCount()).toBe(0)
  })
  await fc.assert(property, { seed: 6, numRuns: 25 })
})
