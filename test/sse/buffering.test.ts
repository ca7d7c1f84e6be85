// Proxies that hold a response back until their buffer is full or the response ends. test/browser has the real nginx.
import { beforeEach, expect, test, vi } from 'vitest'
import { fetchHandler } from '../../src/sse/index.js'
import { cleanUp } from '../support/index.js'
import { backend, client, range, record } from './rig.js'

const pass = (ms) => vi.advanceTimersByTimeAsync(ms)

beforeEach(() => {
  vi.useFakeTimers()
  cleanUp(() => vi.useRealTimers())
})

function buffer(bytes: number) {
  let held = Buffer.alloc(0)
  return new TransformStream({
    transform(chunk, out) {
      held = Buffer.concat([held, chunk])
      const full = held.length - (held.length % bytes)
      if (full > 0) out.enqueue(held.subarray(0, full))
      held = held.subarray(full)
    },
    flush: (out) => out.enqueue(held),
  })
}

function site(settings = {}) {
  const net = { bufferBytes: 4096, kinds: [] as string[], open: 0, mostOpen: 0 }
  let version = 1
  const back = backend({ make: fetchHandler, define: { load: () => version }, ...settings })
  async function fetch(url, init) {
    net.kinds.push(JSON.parse(init.body).poll ? 'poll' : 'stream')
    net.mostOpen = Math.max(net.mostOpen, ++net.open)
    init.signal.addEventListener('abort', () => net.open--)
    const response = await Promise.resolve(back.handler(new Request(url, init)))
    const proxy = net.bufferBytes ? buffer(net.bufferBytes) : new TransformStream()
    return new Response(response.body.pipeThrough(proxy), response)
  }
  const write = () => (version++, back.items.invalidateAll())
  return { net, write, ...client('http://127.0.0.1/live', { fetch }) }
}

test.for([
  ['all of the stream', 1],
  ['only its last part', 90],
])('values arrive and stay fresh if a proxy holds back %s', async ([, count]) => {
  const { net, write, remote } = site()
  const seen = range(count).map((key) => record(remote.state$(key)))
  await pass(2100)
  for (let version = 1; version < 40; version++) {
    expect(seen.map(({ last }) => [last._tag, last.value])).toEqual(seen.map(() => ['Fresh', version]))
    await write()
    await pass(4200)
  }
  expect(seen.flatMap(({ all }) => all.filter(({ error }) => error))).toEqual([])
  expect(net.kinds.filter((kind) => kind === 'stream')).toHaveLength(3)
  expect(net.mostOpen).toBe(2)
})

test('the client streams again within a minute when the proxy is gone', async () => {
  const { net, write, remote } = site()
  const seen = record(remote.state$(1))
  await pass(5000)
  expect(net.kinds.at(-1)).toBe('poll')
  net.bufferBytes = 0
  await pass(60_000)
  const requests = net.kinds.length
  await write()
  await pass(10_000)
  expect([seen.last.value, net.kinds.at(-1), net.kinds.length]).toEqual([2, 'stream', requests])
})

test('a server that is only slow is polled once', async () => {
  const { net, remote } = site({ authorize: () => new Promise((allow) => setTimeout(allow, 4000, true)) })
  net.bufferBytes = 0
  const seen = record(remote.state$(1))
  await pass(4100)
  expect(seen.last._tag).toBe('Fresh')
  await pass(100_000)
  expect([net.kinds, net.open]).toEqual([['stream', 'poll', 'stream'], 1])
})
