import { firstValueFrom, of } from 'rxjs'
import { describe, expect, test, vi } from 'vitest'
import {
  collect,
  define,
  follow,
  heapUsed,
  manualLoader,
  memoryFleet,
  pass,
  times,
  useFakeTime,
} from './rig.js'

/** A pool of connections, each of which answers a query in 10 ms. */
function poolOf(size: number) {
  const waiting: (() => void)[] = []
  return async function withConnection<A>(work: (query: (id: number) => Promise<string>) => Promise<A>) {
    if (size-- <= 0) await new Promise<void>((resolve) => waiting.push(resolve))
    try {
      return await work((id) => new Promise((resolve) => setTimeout(resolve, 10, `row ${id}`)))
    } finally {
      size++
      waiting.shift()?.()
    }
  }
}

describe('on fake time', () => {
  useFakeTime()

  describe('a loader at the call site', () => {
    test.each([
      ['ten keys', (n: number) => n],
      ['one key', () => 0],
    ])('lets ten requests that hold all of a pool read %s', async (_, idOf) => {
      const withConnection = poolOf(10)
      const { items } = define({ load: (id: number) => withConnection((query) => query(id)) })
      const requests = follow(
        Promise.all(times(10, (n) => withConnection((query) => items.get(idOf(n), { load: query })))),
      )
      await pass(20)
      expect(requests.value).toEqual(times(10, (n) => `row ${idOf(n)}`))
    })

    test('is used for its own call and the refresh that this starts, and for nothing else', async () => {
      const { items } = define({ load: () => 'resource', staleFor: '1m' })
      expect(await items.get(1, { load: () => 'first' })).toBe('first')
      expect(await items.get(1, { load: () => 'unused' })).toBe('first')
      await pass(10_000)
      expect(await items.get(1, { load: () => 'second' })).toBe('first')
      await pass()
      expect(await items.get(1)).toBe('second')
      const seen = collect(items.value$(1))
      await pass(10_000)
      expect(seen.items).toEqual(['second', 'resource'])
    })

    test('takes the place of loadMany, and shares no batch with it', async () => {
      const loadMany = vi.fn((ids: number[]) => new Map(ids.map((id) => [id, 'batch'])))
      const { items } = define({ loadMany, batchAcrossCallers: true })
      const reads = follow(
        Promise.all([items.get(1), items.getMany([2, 3], { load: (id) => `own ${id}` }), items.get(4)]),
      )
      await pass()
      expect(reads.value).toEqual(['batch', ['own 2', 'own 3'], 'batch'])
      expect(loadMany.mock.calls.map(([ids]) => ids)).toEqual([[1, 4]])
    })

    test('is passed over once its caller has left, if another is waiting', async () => {
      const { load, calls } = manualLoader()
      const { items } = define({ load, maxConcurrentLoads: 1 })
      follow(items.get(0))
      const left = follow(items.get(1, { load: () => 'released', deadline: 5 }))
      const stays = follow(items.get(1, { load: () => 'held' }))
      await pass(10)
      calls[0].resolve(0)
      await pass()
      expect([left.error._tag, stays.value]).toEqual(['DeadlineExceeded', 'held'])
    })

    test('must be a function', async () => {
      await expect(define({ load: String }).items.get(1, { load: 'x' })).rejects.toThrow(/`load`.*a function/)
    })
  })

  describe('getOrSet', () => {
    const MINUTE = { freshFor: '1m', jitter: 0 } as const

    test('loads once for a fleet, and gives each caller a mutable copy', async () => {
      const start = memoryFleet()
      const caches = [start(), start()]
      const load = vi.fn(async () => ({ roles: ['a'], at: new Date(5) }))
      const users = await Promise.all(times(6, (n) => caches[n % 2].getOrSet(['user', 1], load, MINUTE)))
      for (const user of users) expect(user.roles.push('b')).toBe(2)
      expect(await caches[0].getOrSet(['user', '1'], load, MINUTE)).toEqual({ roles: ['a'], at: new Date(5) })
      expect(load).toHaveBeenCalledOnce()
    })

    test('rejects if a resource has taken its name', async () => {
      const cache = memoryFleet()()
      cache.define('getOrSet', { load: () => 1, ...MINUTE })
      await expect(cache.getOrSet('k', () => 2, MINUTE)).rejects.toThrow('already defined')
    })

    test('keeps each key by the lifetimes of its own call', async () => {
      const cache = memoryFleet()()
      let version = 1
      const read = () =>
        Promise.all([
          cache.getOrSet('long', () => version, MINUTE),
          cache.getOrSet('short', () => version, { freshFor: '1s' }),
          cache.getOrSet('stale', () => version, { freshFor: '1s', staleFor: '1m' }),
        ])
      await read()
      version = 2
      await pass(2000)
      expect(await read()).toEqual([1, 2, 1])
      await pass()
      expect(await read()).toEqual([1, 2, 2])
    })

    test('is invalidated by key, by tag and with everything, from a process that never read it', async () => {
      const start = memoryFleet()
      const [reader, writer] = [start(), start()]
      let loads = 0
      const read = () => reader.getOrSet({ user: 1 }, () => ++loads, { ...MINUTE, tags: ['users', 7] })
      await read()
      await writer.invalidateTag('others')
      expect(await read()).toBe(1)
      await writer.invalidate({ user: 1 })
      expect(await read()).toBe(2)
      await writer.invalidateTag(7)
      expect(await read()).toBe(3)
      await writer.invalidateAll()
      expect(await read()).toBe(4)
    })

    test('does not store a load that its tag overtook', async () => {
      const cache = memoryFleet()()
      const { load, calls } = manualLoader()
      const options = { ...MINUTE, tags: ['users'] }
      follow(cache.getOrSet('k', () => load(0, 0), options))
      await pass()
      await cache.invalidateTag('users')
      calls[0].resolve('old')
      await pass()
      expect(await cache.getOrSet('k', () => 'new', options)).toBe('new')
    })

    test("bounds a stored value by the reader's own options", async () => {
      const start = memoryFleet()
      await start().getOrSet('a', () => 'old', { freshFor: '1d' })
      await start().getOrSet('b', () => 'old', { freshFor: '1d' })
      await pass(2000)
      expect(await start().getOrSet('a', () => 'new', { freshFor: '1s' })).toBe('new')
      expect(await start().getOrSet('b', () => 'new', { freshFor: '1d', tags: ['t'] })).toBe('new')
    })

    test('follows the values that its loader reads, and stores nothing in a transaction', async () => {
      const cache = memoryFleet()()
      let price = 1
      const page = () => cache.getOrSet('page', () => cache.getOrSet('price', () => price, MINUTE), MINUTE)
      expect(await cache.transaction(page)).toBe(1)
      price = 2
      expect(await page()).toBe(2)
      price = 3
      await cache.invalidate('price')
      expect(await page()).toBe(3)
    })

    test.each([
      ['InvalidKey', /undefined/, [undefined, String, MINUTE]],
      ['InvalidOption', /second argument/, ['k', Promise.resolve(1), MINUTE]],
      ['InvalidOption', /`freshFor` of getOrSet is required/, ['k', String]],
      ['InvalidOption', /`ttl` of getOrSet is unknown/, ['k', String, { ttl: 5 }]],
      ['InvalidOption', /`tags`.*an array/, ['k', String, { ...MINUTE, tags: 'users' }]],
    ])('rejects with %s: %s', async (_tag, message, args) => {
      const cache: any = memoryFleet()()
      await expect(cache.getOrSet(...args)).rejects.toMatchObject({
        _tag,
        message: expect.stringMatching(message),
      })
    })
  })

  describe('memoize', () => {
    test('has the writes and streams of a resource', async () => {
      const cache = memoryFleet()()
      let loads = 0
      const orders = cache.memoize(
        'orders',
        async (tenant: string, page?: number) => [tenant, page, ++loads],
        {
          freshFor: '1m',
          tags: (_, [tenant]) => [tenant],
        },
      )
      ;(await orders('north')).push('changed')
      expect(await orders('north', undefined)).toEqual(['north', undefined, 1])
      const seen = collect(orders.value$('north', 2))
      await pass(200)
      await orders.invalidate('north', 2)
      await pass(200)
      await orders.set(['north', 2], ['set'])
      expect(seen.items).toEqual([['north', 2, 2], ['north', 2, 3], ['set']])
      seen.stop()
      await cache.invalidateTag('north')
      expect(orders.peek('north')._tag).toBe('Expired')
    })

    test('keeps arguments that only look like those of `map`', async () => {
      const count = (x: string, from = 0, list: string[] = []) => [x, from, list.length]
      const memoized = memoryFleet()().memoize('count', count, { freshFor: '1m' })
      expect(await memoized('a', 1, ['z', 'a', 'q'])).toEqual(['a', 1, 3])
    })

    test('takes a list of tags, as getOrSet does', async () => {
      const cache = memoryFleet()()
      let calls = 0
      const total = cache.memoize('total', () => ++calls, { freshFor: '1m', tags: ['orders'] })
      await total()
      await cache.invalidateTag('orders')
      expect(await total()).toBe(2)
    })

    test('takes no arguments, an Observable, and the extra arguments of `map`', async () => {
      const cache = memoryFleet()()
      let loads = 0
      expect(await firstValueFrom(cache.memoize('all', () => of('all'), { freshFor: 1 }).value$())).toBe(
        'all',
      )
      const user = cache.memoize('user', (id: number) => `${id}.${++loads}`, { freshFor: '1m' })
      expect(await Promise.all([5, 6].map(user))).toEqual(['5.1', '6.2'])
      await user.invalidateMany([[5]])
      expect(await Promise.all([6, 5].map(user))).toEqual(['6.2', '5.3'])
    })

    test('refuses what is no function, and a loader beside it', () => {
      const cache: any = memoryFleet()()
      expect(() => cache.memoize('a', { freshFor: 1 })).toThrow(/then a function/)
      expect(() => cache.memoize('a', String, { freshFor: 1, load: String })).toThrow(/is the loader/)
    })
  })

  describe('redefine', () => {
    test('is what the error for a name in use points to', () => {
      const { cache } = define({ load: String })
      expect(() => cache.define('item', { load: String, freshFor: 1 })).toThrow(/redefine: true/)
    })

    test.each([
      ['other lifetimes', { freshFor: '20s' }],
      ['other limits', { loadTimeout: '5s' }],
    ])('gives two handles the same entries and their own loaders, with %s', async (_, change) => {
      const { cache, items: first } = define({ load: () => 'first' }, { redefine: true })
      await first.get(1)
      const second = cache.define('item', { load: (_id: number) => 'second', freshFor: '10s', ...change })
      expect([await second.get(1), await second.get(2), await first.get(2)]).toEqual([
        'first',
        'second',
        'second',
      ])
      const seen = collect(second.value$(1))
      await first.invalidate(1)
      await pass(200)
      expect(seen.items).toEqual(['first', 'second'])
      await second.invalidate(2)
      expect(await first.get(2)).toBe('first')
    })

    test('keeps a new version apart, and a write still reaches both', async () => {
      let n = 0
      const { cache, items: first } = define({ load: () => `a${++n}` }, { redefine: true })
      const second = cache.define('item', { load: (_id: number) => `b${++n}`, freshFor: '10s', version: 2 })
      expect([await first.get(1), await second.get(1)]).toEqual(['a1', 'b2'])
      await second.invalidate(1)
      expect([await first.get(1), await second.get(1)]).toEqual(['a3', 'b4'])
    })
  })

  test('reads at different depths of await share one call of loadMany', async () => {
    const loadMany = vi.fn((ids: number[]) => new Map(ids.map((id) => [id, id])))
    const { items } = define({ loadMany, batchAcrossCallers: true })
    const after = async (depth: number) => {
      for (let n = 0; n < depth; n++) await Promise.resolve()
      return items.get(depth)
    }
    await Promise.all(times(200, after))
    expect(loadMany.mock.calls.map(([ids]) => ids.length)).toEqual([200])
  })
})

/** Poll it: V8's background compiler can hold a function for a moment. */
async function countAlive(refs: WeakRef<object>[]) {
  await new Promise(setImmediate)
  heapUsed()
  return refs.filter((ref) => ref.deref()).length
}

test('a closure is not kept after its call, even by a timer that it left running', async () => {
  const { cache, items } = define({ load: String })
  const timers: NodeJS.Timeout[] = []
  const idle = () => {}
  const read = async (n: number) => {
    const load = () => timers.push(setTimeout(idle, 60_000))
    await (n % 2 ? items.get(n, { load }) : cache.getOrSet(n, load, { freshFor: '1m' }))
    return new WeakRef(load)
  }
  const refs = await Promise.all(times(10, read))
  await expect.poll(() => countAlive(refs), { timeout: 5000 }).toBe(0)
  timers.forEach(clearTimeout)
})

test('thirty reloads keep only the first loader', async () => {
  const cache = memoryFleet({ redefine: true })()
  const reload = async (n: number) => {
    const load = (id: number) => id
    await cache.define('item', { load, freshFor: 1000 + n }).get(n)
    return new WeakRef(load)
  }
  const refs = await Promise.all(times(30, reload))
  await expect.poll(() => countAlive(refs), { timeout: 5000 }).toBe(1)
  expect(cache.stats().resources.item.loads).toBe(30)
})
