// Values whose loaders read the cache, on each kind of store and on real time.
import { setTimeout } from 'node:timers/promises'
import { firstValueFrom } from 'rxjs'
import { describe, expect, test, vi } from 'vitest'
import { collect, times } from '../core/rig.js'
import { until } from '../support/index.js'
import { fleets } from './fleets.js'

describe.each(await fleets())('on $name', ({ fleet }) => {
  function shop(priceOptions = {}, pageOptions = {}) {
    const start = fleet()
    const origin = { price: 100 as number | null, pageLoads: 0, beforePage: async () => {} }
    function spawn() {
      const cache = start()
      const prices: any = cache.define('price', {
        load: (_id: number) => origin.price,
        tags: () => ['prices'],
        freshFor: '1h',
        ...priceOptions,
      } as any)
      const pages: any = cache.define('page', {
        async load(id: number) {
          origin.pageLoads++
          const price = await prices.get(id)
          await origin.beforePage()
          return `costs ${price}`
        },
        freshFor: '1h',
        ...pageOptions,
      })
      const sites = cache.define('site', { load: (id: number) => pages.get(id), freshFor: '1h' })
      return { cache, prices, pages, sites }
    }
    return { origin, spawn, start }
  }

  const writes = {
    invalidate: ({ prices }) => prices.invalidate(7),
    set: ({ prices }) => prices.set(7, 444),
    invalidateTag: ({ cache }) => cache.invalidateTag('prices'),
    invalidateAll: ({ prices }) => prices.invalidateAll(),
    markStale: ({ prices }) => prices.markStale(7),
    refresh: ({ prices }) => prices.refresh(7),
  }

  test.each(Object.keys(writes))(
    '%s of a part reaches its wholes at every level and in every process',
    async (name) => {
      const { origin, spawn } = shop()
      const [writer, watcher, reader] = [spawn(), spawn(), spawn()]
      for (const { sites } of [writer, reader]) expect(await sites.get(7)).toBe('costs 100')
      const seen = collect(watcher.sites.value$(7))
      await until(() => seen.items.length === 1)
      expect(origin.pageLoads).toBe(1)

      origin.price = 444
      await writes[name](writer)
      expect(await writer.sites.get(7)).toBe('costs 444')
      await until(() => seen.items.length === 2)
      expect(seen.items).toEqual(['costs 100', 'costs 444'])
      await vi.waitFor(async () => expect(await reader.sites.get(7)).toBe('costs 444'))
    },
  )

  test.each(Object.keys(writes))(
    'a process that starts after %s of a part does not take the stored whole',
    async (name) => {
      const { origin, spawn } = shop()
      const [first, writer] = [spawn(), spawn()]
      await first.sites.get(7)
      await first.cache.close()
      origin.price = 444
      await writes[name](writer)
      expect(await spawn().sites.get(7)).toBe('costs 444')
    },
  )

  test.each(['invalidate', 'set', 'invalidateTag', 'invalidateAll'])(
    'a load of a whole that %s of a part overtakes is not stored',
    async (name) => {
      const { origin, spawn } = shop()
      const [loader, writer] = [spawn(), spawn()]
      origin.beforePage = async () => {
        origin.beforePage = async () => {}
        origin.price = 444
        await writes[name](writer)
      }
      expect(await loader.pages.get(7)).toBe('costs 100')
      expect(await loader.pages.get(7)).toBe('costs 444')
      expect(await spawn().pages.get(7)).toBe('costs 444')
    },
  )

  test('a missing value is a part too', async () => {
    const { origin, spawn } = shop()
    const { cache, pages } = spawn()
    origin.price = null
    expect(await pages.get(7)).toBe('costs null')
    origin.price = 5
    await cache.invalidateTag('prices')
    expect(await pages.get(7)).toBe('costs 5')
  })

  test('a whole is not fresh until it has the new value of a part that was marked stale', async () => {
    let price: number | Error = 100
    const load = async () => (price instanceof Error ? Promise.reject(price) : price)
    const { origin, spawn } = shop({ staleFor: '1h', load }, { staleFor: '1h' })
    const { prices, pages } = spawn()
    await pages.get(7)
    price = new Error('down')
    await prices.markStale(7)
    const states = collect<any>(pages.state$(7))
    await until(() => origin.pageLoads >= 3)
    const late = spawn().pages
    expect(await late.get(7)).toBe('costs 100')
    expect(late.peek(7)._tag).not.toBe('Fresh')
    price = 444
    await until(() => states.items.at(-1)._tag === 'Fresh')
    expect(states.items.filter(({ _tag }) => _tag === 'Fresh')).toEqual([
      { _tag: 'Fresh', value: 'costs 444' },
    ])
  })

  test('the loader of a whole waits for a part that was marked stale', async () => {
    const { origin, spawn } = shop({ staleFor: '1h' })
    const { prices, pages } = spawn()
    await pages.get(7)
    origin.price = 444
    await prices.markStale(7)
    expect([await pages.get(7), origin.pageLoads]).toEqual(['costs 444', 2])
  })

  test('a whole outlives the age of its part, even if that is loaded again with an equal value, and still follows its next write', async () => {
    const { origin, spawn, start } = shop()
    const define = () => {
      const cache = start({ leaseFor: 200 })
      const prices = cache.define('price', {
        load: (_id: number) => origin.price,
        freshFor: 50,
        loadTimeout: 200,
      })
      return { prices, pages: cache.define('page', { load: (id: number) => prices.get(id), freshFor: '1h' }) }
    }
    const { prices, pages } = define()
    await pages.get(7)
    await setTimeout(60)
    await prices.get(7)
    origin.price = 444
    // Without the whole, the part's record would be gone by then.
    await setTimeout(500)
    expect(await define().pages.get(7)).toBe(100)
    await spawn().prices.invalidate(7)
    expect(await define().pages.get(7)).toBe(444)
  })

  test('a whole is stored although its load outlasts the record of a part', async () => {
    const start = fleet()
    const load = vi.fn()
    const define = () => {
      const cache = start({ leaseFor: 200 })
      const prices = cache.define('price', { load: () => 1, freshFor: 50, loadTimeout: 200 })
      load.mockImplementation(async () => setTimeout(600, await prices.get()))
      return cache.define('page', { load, freshFor: '1h' })
    }
    await define().get(1)
    await define().get(1)
    expect(load).toHaveBeenCalledTimes(1)
  })

  test('a whole follows parts of a resource that this process has not defined', async () => {
    const { origin, spawn, start } = shop()
    const writer = spawn()
    await writer.pages.get(7)
    const pages = start().define('page', { load: (_id: number) => 'own', freshFor: '1h' })
    expect(await pages.get(7)).toBe(`costs ${origin.price}`)
    await writer.prices.invalidate(7)
    await vi.waitFor(async () => expect(await pages.get(7)).toBe('own'))
  })

  test('a whole may have 10,000 parts', async () => {
    const start = fleet()
    const changed = new Map<number, number>()
    const load = vi.fn()
    const define = () => {
      const cache = start()
      const items = cache.define('item', {
        loadMany: (ids: number[]) => new Map(ids.map((id) => [id, changed.get(id) ?? 1])),
        freshFor: '1h',
      })
      const sum = async () => (load(), await items.getMany(times(10_000, (n) => n))).reduce((a, b) => a! + b!)
      return { items, total: cache.define('total', { load: sum, freshFor: '1h' }) }
    }
    const [a, b] = [define(), define()]
    expect([await a.total.get(), await b.total.get()]).toEqual([10_000, 10_000])
    expect(load).toHaveBeenCalledTimes(1)
    changed.set(9_999, 2)
    await b.items.invalidate(9_999)
    expect(await b.total.get()).toBe(10_001)
  })

  test('a read of another cache in a loader is confirmed with its store', async () => {
    const { origin, spawn } = shop()
    const [writer, reader] = [spawn(), spawn()]
    const outer = fleet()().define('outer', { load: (_id: number) => reader.prices.get(7), freshFor: '1h' })
    for (let round = 0; round < 20; round++) {
      await reader.prices.get(7)
      const before = reader.cache.stats().resources.price
      expect(await outer.get(round)).toBe(origin.price)
      expect(reader.cache.stats().resources.price.localHits).toBe(before.localHits)
      origin.price = round
      await writer.prices.invalidate(7)
    }
  })

  describe('with originLag', () => {
    /** The replica shows a write 150 ms after it. */
    function lagging() {
      const replica = { before: 100, after: 100, writtenAt: 0 }
      const load = vi.fn(() => (performance.now() < replica.writtenAt + 150 ? replica.before : replica.after))
      const update = () => Object.assign(replica, { after: 444, writtenAt: performance.now() })
      return { ...shop({ load, originLag: 400 }), load, update }
    }

    test.each(['invalidate', 'markStale', 'invalidateTag', 'invalidateAll'])(
      'a value that is loaded just after %s is fresh only until the lag is over, and so are its wholes',
      async (name) => {
        const { spawn, update, load } = lagging()
        const [writer, reader] = [spawn(), spawn()]
        await reader.pages.get(0)
        update()
        await writes[name](writer)
        await writer.cache.close()
        await reader.sites.get(7)
        await setTimeout(450)
        for (const { sites } of [reader, spawn()])
          expect(await firstValueFrom(sites.value$(7))).toBe('costs 444')
        const loads = load.mock.calls.length
        await setTimeout(50)
        expect(await spawn().prices.get(7)).toBe(444)
        expect(load).toHaveBeenCalledTimes(loads)
      },
    )

    test('values that no write came before, and values that were set, keep their whole lifetime', async () => {
      const { spawn, load, origin } = lagging()
      const { prices, pages } = spawn()
      await prices.set(8, 5)
      await pages.getMany([7, 8])
      await setTimeout(450)
      expect(await spawn().pages.getMany([7, 8])).toEqual(['costs 100', 'costs 5'])
      expect([load.mock.calls.length, origin.pageLoads]).toEqual([1, 2])
    })
  })
})
