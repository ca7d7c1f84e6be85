// A loader given at the call site is called before its read returns, or not at all.
import { describe, expect, onTestFinished, test } from 'vitest'
import { createCache, memoryStore } from '../../src/index.js'
import { Host } from '../../src/testing/host.js'
import { virtualClock } from '../../src/testing/index.js'
import { Network } from '../../src/testing/network.js'
import { Server } from '../../src/testing/server.js'
import { collect, follow, times } from './rig.js'

const ROUND_TRIP_MS = 10
const LOAD_MS = 500
const LINK = { vouches: true, queues: false, latencyMs: () => 5, request: () => undefined, notice: () => [0] }
const STALE = { freshFor: '1s', staleFor: '1h', jitter: 0 }

function fleet() {
  const clock = virtualClock()
  const server = new Server((time) => memoryStore({ clock: time }), clock)
  const sleep = (ms: number) => new Promise<void>((resolve) => clock.timer(resolve, ms))
  const pass = (ms: number) => clock.run(sleep(ms))
  const calls: string[] = []

  function start(options: object = STALE, cacheOptions = {}) {
    const host = new Host(clock, 0)
    const network = new Network(clock, server, host, LINK)
    const open = () => network.carry(server.connect('shop'))
    const cache: any = createCache({ store: { open }, prefix: 'shop', clock: host.clock, ...cacheOptions })
    const items = cache.define('item', { load: (_key) => 'resource', ...options })
    let crashed = false
    onTestFinished(() => (crashed ? undefined : clock.run<void>(cache.close())))

    /** A read whose loader notes its name, and whether the read had returned. It gives the value and the wait. */
    async function read(name: string, { key = 1, loadMs = LOAD_MS, ...own }: any = {}) {
      const began = clock.now()
      let returned = false
      const load = () => (calls.push(returned ? `${name} too late` : name), sleep(loadMs).then(() => name))
      const value = await items.get(key, { load, ...own }).catch((error) => error._tag)
      returned = true
      return { value, ms: clock.now() - began }
    }
    return { cache, items, read, crash: () => ((crashed = true), host.crash()) }
  }
  return { run: clock.run.bind(clock), sleep, pass, calls, start }
}

/** A process whose key 1 was loaded a while ago. */
async function aged(options: object = STALE, cacheOptions = {}) {
  const all = fleet()
  const here = all.start(options, cacheOptions)
  await all.run(here.read('old'))
  await all.pass(1100)
  all.calls.length = 0
  return { ...all, ...here }
}

test.each([{}, { maxEntries: 0 }])(
  'a loop over stale pages stores each under its key (%j)',
  async (options) => {
    const { run, pass, start } = fleet()
    const { cache } = start(STALE, options)
    async function pages(round: number) {
      const seen: string[] = []
      let page = 1
      while (page <= 3) {
        seen.push(await cache.getOrSet(`page:${page}`, () => `${page}.${round}`, STALE))
        page++
      }
      return seen
    }
    await run(pages(1))
    await pass(1100)
    expect(await run(pages(2))).toEqual(['1.1', '2.1', '3.1'])
    await pass(100)
    expect(await run(pages(3))).toEqual(['1.2', '2.2', '3.2'])
  },
)

describe('the read that starts a refresh', () => {
  test('waits for one round trip, and the others for none', async () => {
    const { run, pass, read, calls } = await aged()
    expect(await run(Promise.all([read('first'), read('second')]))).toEqual([
      { value: 'old', ms: ROUND_TRIP_MS },
      { value: 'old', ms: 0 },
    ])
    await pass(LOAD_MS + 50)
    expect([calls, (await run(read('third'))).value]).toEqual([['first'], 'first'])
  })

  test("does not wait if the loader is the resource's", async () => {
    const { run, read } = await aged()
    expect(await run(read('unused', { load: undefined }))).toEqual({ value: 'old', ms: 0 })
  })

  test('also waits for an early one', async () => {
    const { run, read, calls } = await aged({ freshFor: '2s', refreshAhead: true }, { random: () => 0.99 })
    expect([await run(read('early')), calls]).toEqual([{ value: 'old', ms: ROUND_TRIP_MS }, ['early']])
  })

  test('waits for no slot, and leaves the refresh to a later read', async () => {
    const { run, pass, read, calls } = await aged({ ...STALE, maxConcurrentLoads: 1 })
    follow(read('busy', { key: 2 }))
    await pass(50)
    expect(await run(read('crowded'))).toEqual({ value: 'old', ms: 0 })
    await pass(2 * LOAD_MS)
    await run(read('later'))
    expect(calls).toEqual(['busy', 'later'])
  })

  test('keeps to its deadline, and gets the stale value', async () => {
    const { run, pass, read, calls } = await aged()
    expect(await run(read('hurried', { deadline: 3 }))).toEqual({ value: 'old', ms: 3 })
    await pass(50)
    await run(read('later'))
    expect(calls).toEqual(['later'])
  })

  test('does not take over from a process that crashes with the lease', async () => {
    const { run, pass, read, calls, start } = await aged()
    const holder = start()
    await run(holder.read('holder', { loadMs: 20_000 }))
    expect(await run(read('waiter'))).toEqual({ value: 'old', ms: ROUND_TRIP_MS })
    holder.crash()
    await pass(5000)
    await run(read('later'))
    expect(calls).toEqual(['holder', 'later'])
  })

  test('refreshes a whole whose part is stale', async () => {
    const { run, pass, start } = fleet()
    const [writer, reader] = [start(), start()]
    const options = { freshFor: '1h', staleFor: '1h' }
    let round = 1
    const page = ({ cache, items }) =>
      cache.getOrSet('page', async () => `${round} ${await items.get(1)}`, options)
    await run(page(writer))
    await run(writer.items.markStale(1))
    round = 2
    expect(await run(page(reader))).toBe('1 resource')
    await pass(200)
    expect(await run(page(reader))).toBe('2 resource')
  })

  test('waits for a wrapper that puts the call off', async () => {
    const { run, sleep, pass, cache, read, calls } = await aged()
    cache.wrapLoads((_, load) => sleep(20).then(load))
    await run(read('hurried', { deadline: 15 }))
    await pass(100)
    await run(read('patient'))
    expect(calls).toEqual(['patient'])
  })
})

describe('a read that has nothing to serve', () => {
  const FALLBACK = { freshFor: '1s', staleIfErrorFor: '1h', softTimeout: 1 }

  test('starts its load before it takes a fallback', async () => {
    const { run, read, calls } = await aged(FALLBACK)
    expect([await run(read('soft')), calls]).toEqual([{ value: 'old', ms: 2 * ROUND_TRIP_MS }, ['soft']])
  })

  test('leaves no load in the queue when it takes a fallback', async () => {
    const { run, pass, read, calls } = await aged({ ...FALLBACK, maxConcurrentLoads: 1 })
    follow(read('busy', { key: 2 }))
    await pass(50)
    expect((await run(read('soft'))).value).toBe('old')
    await pass(2 * LOAD_MS)
    expect(calls).toEqual(['busy'])
  })

  test.each(times(6, (n) => 4 * n + 1))(
    'calls no loader after a deadline or an abort at %d ms',
    async (ms) => {
      const { run, sleep, pass, start, calls } = fleet()
      const { read } = start()
      await run(read('connecting', { key: 0 }))
      const left = new AbortController()
      void sleep(ms).then(() => left.abort())
      await run(
        Promise.all([read('late', { deadline: ms }), read('aborted', { key: 2, signal: left.signal })]),
      )
      await pass(50)
      expect(calls.slice(1)).toEqual(ms > 2 * ROUND_TRIP_MS ? ['late', 'aborted'] : [])
      // The leases were given back.
      expect((await run(start().read('next'))).ms).toBeLessThan(LOAD_MS + 100)
    },
  )

  test('hands the lease to a reader who still waits, or to a watcher', async () => {
    const { run, pass, start, calls } = fleet()
    const { read, items } = start()
    await run(read('connecting', { key: 0 }))
    const reads = [read('left', { deadline: 15 }), read('stays'), read('alone', { key: 2, deadline: 15 })]
    await pass(12)
    const seen = collect(items.value$(2))
    await run(Promise.all(reads))
    expect([calls.slice(1), seen.items]).toEqual([['stays'], ['resource']])
  })

  test('calls no loader after a backoff that it has not waited for', async () => {
    const { run, pass, start, calls } = fleet()
    const [failing, { read }] = [start(), start()]
    for (let n = 0; n < 2; n++) await run(failing.read('', { load: () => Promise.reject(new Error('down')) }))
    expect((await run(read('left', { deadline: 30 }))).value).toBe('DeadlineExceeded')
    await pass(1000)
    expect(calls).toEqual([])
  })

  test('calls no loader for the other keys of a getMany that has failed', async () => {
    const { run, pass, start } = fleet()
    const { items } = start({ ...STALE, maxConcurrentLoads: 1 })
    const keys: number[] = []
    const load = (key: number) => (keys.push(key), Promise.reject(new Error('down')))
    await expect(run(items.getMany([1, 2, 3, 4], { load }))).rejects.toThrow('down')
    const before = [...keys]
    await pass(1000)
    expect(keys).toEqual(before)
  })
})

test('a read in a transaction that has passed its deadline calls no loader', async () => {
  const { run, sleep, pass, start, calls } = fleet()
  const { cache, read } = start()
  cache.wrapLoads((_, load) => sleep(20).then(load))
  await run(cache.transaction(() => read('left', { deadline: 15 })))
  await pass(100)
  expect(calls).toEqual([])
})
