// Each rule of the limits on loads, against origins that are simulated on a virtual clock.
import { expect, test } from 'vitest'
import { createCache } from '../../src/index.js'
import { simulatedFleet, virtualClock } from '../../src/testing/index.js'
import { seededRandom } from '../../src/testing/random.js'
import { cleanUp } from '../support/cleanup.js'
import { collect, follow, heapUsed, times } from '../core/rig.js'

function setUp(options = {}) {
  const clock = virtualClock()
  const cache = createCache({ clock, random: seededRandom(1), ...options })
  cleanUp(() => clock.run(cache.close({ drain: 0 })))
  const define = (name: string, load: (id: number) => unknown, more = {}): any =>
    cache.define(name, { load, freshFor: '1h', ...more })
  /** Reads `count` cold keys at once, and gives how long that took and how many failed. */
  async function flood(resources: any[], count: number, from = 0) {
    const began = clock.now()
    const reads = times(count, (n) => resources[Math.floor((n * resources.length) / count)].get(from + n))
    const results = await clock.run(Promise.allSettled(reads))
    return { ms: clock.now() - began, failed: results.filter(({ status }) => status === 'rejected').length }
  }
  return { clock, cache, define, flood }
}

/** Ten connections, 100 ms a query, and an error after waiting 2 s for a connection. */
function pool(clock: ReturnType<typeof virtualClock>) {
  const freeAt = times(10, () => 0)
  const waits: { at: number; ms: number }[] = []
  async function query() {
    const at = clock.now()
    const ms = Math.max(0, freeAt.sort((a, b) => a - b)[0] - at)
    waits.push({ at, ms })
    if (ms > 2000) throw (await clock.sleep(2000), new Error('no connection'))
    freeAt[0] = at + ms + 100
    await clock.sleep(ms + 100)
    return 'row'
  }
  const longestWaitAfter = (time: number) =>
    Math.max(...waits.filter(({ at }) => at >= time).map(({ ms }) => ms))
  return { query, longestWaitAfter }
}

test.each([1, 5, 10])(
  '1,500 cold keys of %i resources on a pool of 10 all succeed, and leave room for others',
  async (count) => {
    const { clock, define, flood } = setUp()
    const { query, longestWaitAfter } = pool(clock)
    const { ms, failed } = await flood(
      times(count, (n) => define(`r${n}`, query)),
      1500,
    )
    expect(failed).toBe(0)
    expect(longestWaitAfter(4000)).toBeLessThan(500)
    expect(ms).toBeLessThan(1.25 * 15_000)
  },
)

test('a resource that comes late to a busy pool does not take its queue for the usual time', async () => {
  const { clock, define } = setUp()
  const { query, longestWaitAfter } = pool(clock)
  const reads: Promise<unknown>[] = []
  for (let n = 0; n < 6; n++) {
    reads.push(define(`r${n}`, query).getMany(times(500, (id) => id)))
    await clock.advance(1500)
  }
  await clock.run(Promise.all(reads))
  expect(longestWaitAfter(12_000)).toBeLessThan(500)
})

test('the limit holds while the store is down', async () => {
  const fleet = simulatedFleet()
  const process = fleet.spawn()
  const { query, longestWaitAfter } = pool(fleet.clock)
  process.partition()
  await fleet.clock.run(
    process.cache.define('r', { load: query, freshFor: '1h' }).getMany(times(1500, (n) => n)),
  )
  expect(longestWaitAfter(4000)).toBeLessThan(500)
  await fleet.close()
})

test('2,000 cold keys on an origin that takes 200 ms at any concurrency are done within 2 s', async () => {
  const { clock, cache, define, flood } = setUp()
  const { ms } = await flood([define('r', () => clock.sleep(200))], 2000)
  expect(ms).toBeLessThanOrEqual(1600)
  expect(cache.stats().resources.r.loadLimit).toBeGreaterThan(500)
})

test('an origin whose times vary widely is not taken for a busy one', async () => {
  const { clock, define, flood } = setUp()
  const random = seededRandom(1)
  // Nine loads in ten take 50 to 250 ms, and the rest up to 2 s.
  const load = () => clock.sleep(Math.round(random() < 0.9 ? 50 + 200 * random() : 2000 * random()))
  expect((await flood([define('r', load)], 3000)).ms).toBeLessThan(5000)
})

test('loads that need no connection do not hide the queue of those that do', async () => {
  const { clock, define, flood } = setUp()
  const { query } = pool(clock)
  const random = seededRandom(1)
  expect((await flood([define('r', () => (random() < 0.5 ? 'known' : query()))], 1500)).failed).toBe(0)
})

test('a burst of very quick loads takes two rounds', async () => {
  const { clock, define, flood } = setUp()
  expect((await flood([define('r', () => clock.sleep(1))], 256)).ms).toBe(2)
})

test.each([
  [110, 4000],
  [1000, 20_000],
])('the limit recovers when a 20 ms origin takes %i ms for good', async (slowMs, withinMs) => {
  const { clock, define, flood } = setUp()
  let loadMs = 20
  const resource = define('r', () => clock.sleep(loadMs))
  await flood([resource], 100)
  loadMs = slowMs
  const { ms, failed } = await flood([resource], 2000, 100)
  expect(failed).toBe(0)
  expect(ms).toBeLessThan(withinMs)
})

test('a limit that the origin bore long ago does not flood it now', async () => {
  const { clock, define, flood } = setUp()
  let query = (): Promise<unknown> => clock.sleep(1)
  const resource = define('r', () => query())
  await flood([resource], 2000)
  await clock.advance('10m')
  query = pool(clock).query
  expect((await flood([resource], 1500, 2000)).failed).toBe(0)
})

test('a stall of an origin that is known to be quick does not let a flood through', async () => {
  const { clock, define, flood } = setUp()
  const { query } = pool(clock)
  let stalled: unknown
  const resource = define('r', async () => (await stalled, query()))
  await flood([resource], 10)
  stalled = clock.sleep('5s')
  expect((await flood([resource], 1500, 10)).failed).toBe(0)
})

test('loads that time out cut the limit, even if they are the first to end', async () => {
  const { clock, define, flood } = setUp()
  const { query } = pool(clock)
  const stalled = clock.sleep('10s')
  const resource = define('r', () => stalled.then(query))
  expect((await flood([resource], 600)).failed).toBeGreaterThan(0)
  expect((await flood([resource], 1500, 600)).failed).toBe(0)
})

test('a key whose loads time out does not make the few others wait', async () => {
  const { clock, define } = setUp()
  const resource = define('r', (id) => (id < 0 ? new Promise(() => {}) : 'row'), { loadTimeout: '1s' })
  for (let id = -1; id > -20; id--) {
    follow(resource.get(id))
    await clock.advance(600)
    const asked = clock.now()
    await clock.run(resource.get(-id))
    expect(clock.now()).toBe(asked)
  }
})

test.each([
  ['errors', 300],
  ['timeouts', 5000],
])(
  'an origin that answers a third of its loads with %s is not taken for a busy one',
  async (_, failsAfterMs) => {
    const { clock, define, flood } = setUp()
    const fail = () => clock.sleep(failsAfterMs).then(() => Promise.reject(new Error('no')))
    const { ms, failed } = await flood([define('r', (id) => (id % 3 ? clock.sleep(300) : fail()))], 600)
    expect(failed).toBe(200)
    expect(ms).toBeLessThan(failsAfterMs + 5000)
  },
)

test('a backlog is served while bearable traffic goes ahead of it', async () => {
  const { clock, define } = setUp()
  const resource = define('r', pool(clock).query)
  const backlog = resource.getMany(times(1000, (id) => id))
  const waits = times(1000, async (n) => {
    await clock.sleep(20 * n)
    await resource.get(1000 + n)
    return clock.now() - 20 * n
  })
  await clock.run(backlog, { within: '25s' })
  expect(Math.max(...(await clock.run(Promise.all(waits.slice(150)))))).toBeLessThan(500)
})

test('a key deep in a backlog goes ahead when a new reader asks for it', async () => {
  const { clock, define } = setUp()
  const resource = define('r', pool(clock).query)
  for (let id = 0; id < 1000; id++) follow(resource.get(id))
  await clock.advance('3s')
  await clock.run(resource.get(400), { within: 500 })
})

test('a fixed limit serves a backlog in order', async () => {
  const { clock, define, flood } = setUp()
  const order: number[] = []
  await flood([define('r', (id) => (order.push(id), clock.sleep(1000)), { maxConcurrentLoads: 1 })], 10)
  expect(order).toEqual(times(10, (id) => id))
})

test('loads that take 20 s each do not queue until their readers give up', async () => {
  const { clock, define, flood } = setUp()
  const { ms, failed } = await flood([define('r', () => clock.sleep(20_000))], 300)
  expect(failed).toBe(0)
  expect(ms).toBeLessThan(45_000)
})

test('a hung resource does not block the others, and a few hung keys do not block their resource', async () => {
  const { clock, define, flood } = setUp()
  const hung = define('hung', () => new Promise(() => {}))
  const some = define('some', (id) => (id < 16 ? new Promise(() => {}) : clock.sleep(10)))
  for (let id = 0; id < 16; id++) follow(some.get(id))
  for (let id = 0; id < 500; id++) follow(hung.get(id))
  await clock.advance(1)
  expect((await flood([define('other', () => clock.sleep(200))], 2000)).ms).toBeLessThanOrEqual(2400)
  expect((await flood([some], 100, 16)).ms).toBeLessThan(1200)
})

test('200 watched keys that are fresh for 2 s and load in 200 ms never expire', async () => {
  const { clock, define } = setUp()
  const resource = define('r', () => clock.sleep(200).then(() => 1), { freshFor: '2s' })
  const watches = times(200, (id) => collect<any>(resource.state$(id)))
  await clock.advance('30s')
  const expired = watches.flatMap(({ items }) => items.slice(1)).filter(({ _tag }) => _tag === 'Expired')
  expect(expired).toHaveLength(0)
  expect(watches[199].items.length).toBeGreaterThan(25)
})

test('the maxConcurrentLoads of a cache is shared by its resources, in turn', async () => {
  const { clock, cache, define } = setUp({ maxConcurrentLoads: 4 })
  let [running, most] = [0, 0]
  const load = async () => {
    most = Math.max(most, ++running)
    await clock.sleep(10)
    running--
  }
  const big = follow(define('big', load).getMany(times(400, (n) => n)))
  await clock.run(define('small', load).getMany(times(8, (n) => n)))
  expect(clock.now()).toBeLessThanOrEqual(60)
  await clock.advance('2s')
  expect([big.done, most, cache.stats().resources.big.loadLimit]).toEqual([true, 4, 4])
})

test.each([
  ['the resource', {}, { maxConcurrentLoads: 5 }],
  ['the cache', { maxConcurrentLoads: 5 }, {}],
])(
  'loaders that read their parents finish under a limit of %s, and keep to it',
  async (_, cacheOptions, options) => {
    const { clock, define } = setUp(cacheOptions)
    let [running, most] = [0, 0]
    const query = async () => {
      most = Math.max(most, ++running)
      await clock.sleep(10)
      running--
    }
    const categories = define(
      'category',
      async (id) => {
        await query()
        const depth = id === 1 ? 0 : 1 + (await categories.get(id >> 1))
        await query()
        return depth
      },
      options,
    )
    const depths = await clock.run(categories.getMany(times(200, (n) => 256 + n)), { within: '5s' })
    expect([new Set(depths as number[]), most]).toEqual([new Set([8]), 5])
  },
)

test('two resources whose loaders read each other finish under limits of one', async () => {
  const { clock, define } = setUp()
  const [a, b] = ['a', 'b'].map((name, index) =>
    define(name, async (n) => (await clock.sleep(10), n === 0 ? 0 : 1 + (await [b, a][index].get(n - 1))), {
      maxConcurrentLoads: 1,
    }),
  )
  expect(await clock.run(Promise.all([a.get(5), b.get(5)]), { within: '1s' })).toEqual([5, 5])
})

test('reads that gave up in the queue are not kept in memory', async () => {
  const { clock, define } = setUp()
  const items = define('item', () => clock.sleep(5000), { maxConcurrentLoads: 1 })
  const ids = times(3000, (n) => n)
  const before = heapUsed()
  await clock.run(items.getMany(ids, { deadline: 100 }).catch(() => clock.sleep(5000)))
  // V8 holds a function's variables for as long as it is compiling that function in the background.
  await expect.poll(() => heapUsed() - before, { timeout: 5000 }).toBeLessThan(1_500_000)
})
