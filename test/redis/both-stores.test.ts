// Behaviour that depends on the store, on real time, on the memory store and on Redis with each ioredis.
import { firstValueFrom } from 'rxjs'
import { describe, expect, test, vi } from 'vitest'
import { redisStore } from '../../src/redis/index.js'
import { collect, fleetOn, follow, manualLoader, memoryFleet, times } from '../core/rig.js'
import { connect, drivers, startRedis, until } from '../support/index.js'

const server = await startRedis()
let prefixes = 0
const fleets = [
  { name: 'memory', fleet: () => memoryFleet() },
  ...drivers.map((driver) => ({
    name: driver.name,
    fleet: () => fleetOn(() => redisStore(connect(server, {}, driver)), { prefix: `p${prefixes++}` }),
  })),
]

describe.each(fleets)('on $name', ({ fleet }) => {
  function pair(options: object) {
    const start = fleet()
    const caches = [start(), start()] as const
    const [a, b] = caches.map((cache) => cache.define('item', { freshFor: '1m', ...options } as any)) as any[]
    return { a, b, caches, start }
  }

  test('50 readers of a missing key cause one load, and 50 without the cache', async () => {
    const origin = vi.fn(async () => 'value')
    const { a, b } = pair({ load: origin })
    expect(await Promise.all(times(50, (n) => (n % 2 ? a : b).get(1)))).toEqual(times(50, () => 'value'))
    expect(origin).toHaveBeenCalledTimes(1)

    origin.mockClear()
    const plain = new Map()
    await Promise.all(times(50, async () => plain.get(1) ?? plain.set(1, await origin())))
    expect(origin).toHaveBeenCalledTimes(50)
  })

  test.each([
    ['invalidate', 'here'],
    ['invalidate', 'elsewhere'],
    ['set', 'here'],
    ['set', 'elsewhere'],
    ['markStale', 'elsewhere'],
    ['invalidateAll', 'here'],
    ['invalidateAll', 'elsewhere'],
    ['invalidateTag', 'here'],
    ['invalidateTag', 'elsewhere'],
  ])('a load that %s overtakes %s does not come back', async (write, where) => {
    const { load, calls } = manualLoader()
    let price = 100
    const { a, b, caches } = pair({
      load: (key, context) => (price === 100 ? load(key, context) : price),
      tags: write === 'invalidateTag' ? () => ['prices'] : undefined,
      staleFor: '1m',
    })
    const early = a.get(1)
    await until(() => calls.length === 1)
    price = 444
    const writer = where === 'here' ? 0 : 1
    await (write === 'invalidateTag' ? caches[writer].invalidateTag('prices') : [a, b][writer][write](1, 444))
    const late = [a.get(1), b.get(1)]
    calls[0].resolve(100)

    expect(await early).toBe(100)
    expect(await Promise.all([...late, a.get(1), b.get(1)])).toEqual([444, 444, 444, 444])
  })

  test('after invalidate, a failing load gives its error and not the old value', async () => {
    const load = vi.fn().mockResolvedValueOnce('old').mockRejectedValue(new RangeError('down'))
    const { a, b } = pair({ load, staleFor: '1h', staleIfErrorFor: '1h' })
    await a.get(1)
    await a.invalidate(1)
    await expect(a.get(1)).rejects.toBeInstanceOf(RangeError)
    await expect(b.get(1)).rejects.toBeInstanceOf(RangeError)
  })

  test('a loader that throws synchronously frees the lease at once', async () => {
    const load = vi
      .fn(() => 'ok')
      .mockImplementationOnce(() => {
        throw new Error('sync')
      })
    const { a, b, caches } = pair({ load })
    await expect(a.get(1)).rejects.toThrow('sync')
    expect(await b.get(1)).toBe('ok')
    expect(caches[1].stats().resources.item.leaseWaits).toBe(0)
  })

  test('a loader that never settles is aborted at loadTimeout, and a waiter loads next', async () => {
    const { load, calls } = manualLoader()
    const { a, b } = pair({
      load: vi.fn(async () => 'second').mockImplementationOnce(load as any),
      loadTimeout: 150,
    })
    const first = follow(a.get(1, { deadline: '10s' }))
    await until(() => calls.length === 1)
    expect(await b.get(1, { deadline: '2s' })).toBe('second')
    await until(() => first.done)
    expect(first.error._tag).toBe('LoadTimedOut')
    expect(calls[0].context.signal.reason).toBe(first.error)
  })

  test('ten callers of a failing load get its one error', async () => {
    const error = new Error('down')
    const load = vi.fn().mockRejectedValue(error)
    const { a } = pair({ load })
    const outcomes = await Promise.all(times(10, () => a.get(1).catch((thrown) => thrown)))
    expect(outcomes.every((outcome) => outcome === error)).toBe(true)
    expect(load).toHaveBeenCalledTimes(1)
  })

  const row = {
    at: new Date(5),
    big: 2n ** 70n,
    bytes: Buffer.from('ab'),
    map: new Map([[1, new Set(['x'])]]),
    nan: NaN,
  }
  test.each([[0], [false], [''], [null], [undefined], [-0], ['~[1]\n'], ['é😀\ud800'], [row]])(
    '%o loads once and comes back unchanged',
    async (value) => {
      const load = vi.fn(() => value)
      const { a, b } = pair({ load })
      for (const resource of [a, a, b, b]) expect(await resource.get(1)).toStrictEqual(value)
      expect(load).toHaveBeenCalledTimes(1)
    },
  )

  test('awkward keys stay apart, and are invalidated in other processes', async () => {
    const keys = [
      '',
      ' ',
      '}x',
      '{a}',
      'a:b',
      'a\nb',
      '*',
      '~true',
      true,
      7n,
      '7n',
      '\ud800',
      '\ud801',
      '😀',
      ['a'],
      { a: 1 },
    ]
    let round = 0
    const { a, b } = pair({ load: (key) => [round, key] })
    expect(await a.getMany(keys)).toEqual(keys.map((key) => [0, key]))
    round = 1
    expect(await b.getMany(keys)).toEqual(keys.map((key) => [0, key]))
    await Promise.all(keys.map((key) => a.invalidate(key)))
    await until(() => keys.every((key) => b.peek(key)._tag === 'Expired'), 1000)
    expect(await b.getMany(keys)).toEqual(keys.map((key) => [1, key]))
    round = 2
    await b.invalidateAll()
    expect(await b.getMany(keys)).toEqual(keys.map((key) => [2, key]))
  })

  test('versions keep their own values, and a write in one ends both', async () => {
    const start = fleet()
    let price = 1
    const loads = vi.fn()
    const [v1, v2] = [1, 2].map((version) =>
      start().define('item', {
        version,
        freshFor: '1m',
        load: (_id: number) => (loads(), `v${version}:${price}`),
      }),
    )
    expect([await v1.get(1), await v2.get(1), await v1.get(1)]).toEqual(['v1:1', 'v2:1', 'v1:1'])
    await v1.refresh(1)
    expect(
      await start()
        .define('item', { version: 2, freshFor: '1m', load: (_id: number) => 'reloaded' })
        .get(1),
    ).toBe('v2:1')
    price = 2
    await v1.invalidate(1)
    await until(async () => (await v2.get(1)) === 'v2:2', 1000)
    price = 3
    await v1.set(1, 'v1:3')
    await until(async () => (await v2.get(1)) === 'v2:3', 1000)
    expect(await v1.get(1)).toBe('v1:3')
  })

  // With no window at all, a value is gone before another process can read it, so each watching process loads.
  test.each([
    ['30d', 0, 1],
    [Infinity, 0, 1],
    [0, '1m', 1],
    [1.5, '1m', 1],
    [0, 0, 2],
    [1.5, 0, 2],
  ])(
    'freshFor %s with staleFor %s, watched and jittered, neither expires early nor spins',
    async (freshFor, staleFor, loaders) => {
      let loads = 0
      const { a, b } = pair({ load: () => ++loads, freshFor, staleFor, jitter: 0.5 })
      const began = performance.now()
      const seen = [collect(a.value$(1)), collect(b.state$(1))]
      const brief = typeof freshFor === 'number' && freshFor < 2
      await until(() => seen[0].items.length >= (brief ? 2 : 1) && performance.now() > began + 350)
      if (brief) expect(loads).toBeLessThanOrEqual(loaders * (2 + (performance.now() - began) / 100))
      else expect([loads, a.peek(1)._tag, b.peek(1)._tag]).toEqual([1, 'Fresh', 'Fresh'])
      expect(seen[0].error).toBeUndefined()
    },
  )

  test('markStale serves the old value at once while one refresh runs, and a waiting peer says so', async () => {
    const { load, calls } = manualLoader()
    const { a, b } = pair({ load, staleFor: '1m' })
    await a.set(1, 'old')
    await a.markStale(1)
    expect(a.peek(1)).toEqual({ _tag: 'Stale', value: 'old', reason: 'marked' })
    expect(await a.get(1)).toBe('old')
    await until(() => calls.length === 1)
    expect(calls[0].context.previous).toBe('old')
    expect(await b.get(1)).toBe('old')
    await until(() => b.peek(1)._tag === 'Refreshing')
    expect([a.peek(1).by, b.peek(1).by]).toEqual(['self', 'peer'])
    const fresh = b.get(1, { fresh: true })
    calls[0].resolve('new')
    expect(await fresh).toBe('new')
    expect(calls).toHaveLength(1)
  })

  test('refresh waits out a load that began before it, and its value reaches the fleet', async () => {
    const { load, calls } = manualLoader()
    const { a, b, caches } = pair({ load })
    const first = a.get(1)
    await until(() => calls.length === 1)
    const refreshed = Promise.all([b.refresh(1), b.refresh(1), a.refresh(1)])
    await until(() => caches[1].stats().resources.item.leaseWaits === 1)
    calls[0].resolve(1)
    expect(await first).toBe(1)
    const done = follow(refreshed)
    await until(() => (calls.slice(1).forEach((call) => call.resolve(2)), done.done))
    expect(done.value).toEqual([2, 2, 2])
    await until(async () => (await a.get(1)) === 2 && (await b.get(1)) === 2, 1000)
  })

  test('a watcher in another process sees each write', async () => {
    let price = 1
    const { a, b, caches } = pair({ load: () => price, tags: () => ['t'] })
    const seen = collect(b.value$(1))
    const writes = [
      () => a.set(1, price),
      () => a.invalidate(1),
      () => caches[0].invalidateTag('t'),
      () => a.invalidateAll(),
      () => a.refresh(1),
    ]
    for (const write of writes) {
      await until(() => seen.items.at(-1) === price)
      price++
      await write()
    }
    await until(() => seen.items.at(-1) === price)
    expect(seen.items).toEqual([1, 2, 3, 4, 5, 6])
  })

  test('invalidateTag ends the entries that carry the tag, in every resource, and no others', async () => {
    const start = fleet()
    let round = 0
    const define = (cache, name) =>
      cache.define(name, { freshFor: '1m', load: (id) => ({ id, round }), tags: ({ id }) => [id % 2, 'all'] })
    const writer = start()
    for (const name of ['x', 'y']) await define(writer, name).getMany([1, 2, 3])
    round = 1
    await writer.invalidateTag('1')
    const reader = start()
    for (const name of ['x', 'y']) {
      expect((await define(reader, name).getMany([1, 2, 3])).map((item) => item.round)).toEqual([1, 0, 1])
    }
  })

  test('overlapping batches from several processes load each key once', async () => {
    const start = fleet()
    const asked: number[] = []
    const loadMany = async (ids: number[]) => (
      asked.push(...ids),
      new Map(ids.map((id) => [String(id), id * 2]))
    )
    const ranges = times(4, (n) => times(150, (index) => (n % 2 ? 149 - index : index) + 30 * n))
    const results = await Promise.all(
      ranges.map((ids) =>
        start().define('item', { loadMany, freshFor: '1m', maxConcurrentLoads: 1 }).getMany(ids),
      ),
    )
    expect(results).toEqual(ranges.map((ids) => ids.map((id) => id * 2)))
    expect(asked.toSorted((x, y) => x - y)).toEqual(times(240, (id) => id))
  })

  test('an entry that does not decode is reported and replaced', async () => {
    const start = fleet()
    await start()
      .define('item', { freshFor: '1m', load: (_id: number) => 'text' })
      .get(1)
    const cache = start()
    const events = collect(cache.events$)
    const value = (await import('io-ts')).number
    expect(await cache.define('item', { value, freshFor: '1m', load: (_id: number) => 5 }).get(1)).toBe(5)
    expect(
      await start()
        .define('item', { value, freshFor: '1m', load: (_id: number) => 6 })
        .get(1),
    ).toBe(5)
    expect(events.items.filter((event) => event._tag === 'Undecodable')).toHaveLength(1)
  })

  test('a key that is written faster than it loads still answers everywhere', async () => {
    const load = () => new Promise((resolve) => setTimeout(resolve, 30, 'value'))
    const { a, b, start } = pair({ load })
    const writer = start().define('item', { load, freshFor: '1m' })
    const storm = setInterval(() => void writer.invalidate(1).catch(() => {}), 3)
    try {
      const reads = times(20, (n) => (n % 2 ? a : b).get(1, { deadline: '5s' }))
      expect(new Set(await Promise.all([...reads, firstValueFrom(a.value$(1))]))).toEqual(new Set(['value']))
    } finally {
      clearInterval(storm)
    }
  })

  test('close aborts a load that outlasts the drain, and frees its lease', async () => {
    const { load, calls } = manualLoader()
    const { a, b, caches } = pair({ load })
    const read = follow(a.get(1))
    await until(() => calls.length === 1)
    await caches[0].close({ drain: 20 })
    expect([read.error._tag, calls[0].context.signal.aborted]).toEqual(['Closed', true])
    const next = b.get(1)
    await until(() => calls.length === 2)
    calls[1].resolve('ok')
    expect([await next, caches[1].stats().resources.item.leaseWaits]).toEqual(['ok', 0])
  })
})
