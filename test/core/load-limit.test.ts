// The default limit on loads, against origins that are simulated on a virtual clock.
import { expect, test } from 'vitest'
import { createCache } from '../../src/index.js'
import { simulatedFleet, virtualClock } from '../../src/testing/index.js'
import { seededRandom } from '../../src/testing/random.js'
import { cleanUp } from '../support/cleanup.js'
import { collect, follow, heapUsed, times } from './rig.js'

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

test.each([1, 2, 3, 5, 10])(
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

test('without the limit, most of those reads fail', async () => {
  const { clock, define, flood } = setUp({ maxConcurrentLoads: Infinity })
  expect((await flood([define('r', pool(clock).query)], 1500)).failed).toBeGreaterThan(1000)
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

test.each([1, 2, 3, 4, 5])(
  'an origin whose times vary widely is not taken for a busy one (seed %i)',
  async (seed) => {
    const { clock, define, flood } = setUp()
    const random = seededRandom(seed)
    // Nine loads in ten take 50 to 250 ms, and the rest up to 2 s.
    const load = () => clock.sleep(Math.round(random() < 0.9 ? 50 + 200 * random() : 2000 * random()))
    const { ms } = await flood([define('r', load)], 3000)
    expect(ms).toBeLessThan(10_000)
  },
)

test.each([
  [70, 3000],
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

test('after a stall during its first loads, the limit starts again when most loads time out', async () => {
  const { clock, define, flood } = setUp()
  const { query } = pool(clock)
  const stalled = clock.sleep('10s')
  const resource = define('r', () => stalled.then(query))
  const { failed } = await flood([resource], 1500)
  expect(failed).toBeLessThan(500)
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
