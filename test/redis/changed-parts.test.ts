// Wholes whose parts are loaded again, on each kind of store.
import { setTimeout } from 'node:timers/promises'
import { describe, expect, test, vi } from 'vitest'
import { collect, times } from '../core/rig.js'
import { until } from '../support/index.js'
import { fleets } from './fleets.js'

describe.each(await fleets())('on $name', ({ fleet }) => {
  function shop(pageOf = (prices): Promise<unknown> => prices.get(7)) {
    const start = fleet()
    const origin = { price: (): unknown => 100, pageLoads: 0 }
    function spawn() {
      const cache = start()
      const prices = cache.define('price', { load: (_id: number) => origin.price(), freshFor: 20 })
      const pages = cache.define('page', { load: () => (origin.pageLoads++, pageOf(prices)), freshFor: '1h' })
      return {
        cache,
        prices,
        pages,
        sites: cache.define('site', { load: () => pages.get(), freshFor: '1h' }),
      }
    }
    return { origin, spawn }
  }

  test('a part that is loaded again with another value reaches its wholes at every level and in every process', async () => {
    const { origin, spawn } = shop()
    const [loader, watcher, reader] = [spawn(), spawn(), spawn()]
    for (const { sites } of [loader, reader]) expect(await sites.get()).toBe(100)
    const seen = collect(watcher.sites.value$())
    await until(() => seen.items.length === 1)
    origin.price = () => 444
    await setTimeout(30)
    expect(await loader.sites.get()).toBe(100)

    expect([await loader.prices.get(7), await loader.sites.get()]).toEqual([444, 444])
    await until(() => seen.items.length === 2)
    expect(seen.items).toEqual([100, 444])
    await vi.waitFor(async () => expect(await reader.sites.get()).toBe(444))
  })

  test('a process that starts after a part has changed does not take the stored whole', async () => {
    const { origin, spawn } = shop()
    const first = spawn()
    await first.sites.get()
    await first.cache.close()
    origin.price = () => 444
    await setTimeout(30)
    await spawn().prices.get(7)
    expect(await spawn().sites.get()).toBe(444)
  })

  test.each([
    ['short', 'é'],
    ['long', 'é'.repeat(5000)],
  ])('an equal %s value changes nothing, whether its part has expired or is refreshed', async (_, text) => {
    const { origin, spawn } = shop()
    const [loader, reader] = [spawn(), spawn()]
    origin.price = () => text
    for (const { sites } of [loader, reader]) await sites.get()
    await setTimeout(30)
    await loader.prices.get(7)
    await loader.prices.refresh(7)
    for (const { sites } of [loader, reader, spawn()]) await sites.get()
    expect(origin.pageLoads).toBe(1)

    origin.price = () => `e${text.slice(1)}`
    expect([await loader.prices.refresh(7), await loader.sites.get()]).toEqual(times(2, origin.price))
  })

  test('a whole whose own load changes its part is kept', async () => {
    const { origin, spawn } = shop()
    const { prices, pages } = spawn()
    await prices.get(7)
    await setTimeout(30)
    origin.price = () => 444
    await pages.get()
    expect([pages.peek(), origin.pageLoads]).toEqual([{ _tag: 'Fresh', value: 444 }, 1])
  })

  test('a whole is kept for a second if a part with a timestamp expires between two of its reads', async () => {
    const { origin, spawn } = shop(async (prices) => [
      await prices.get(7),
      await setTimeout(60).then(() => prices.get(7)),
    ])
    let stamps = 0
    origin.price = () => ++stamps
    const [first, second] = [spawn(), spawn()]
    for (const { sites } of [first, second]) expect(await sites.get()).toEqual([1, 2])
    expect(origin.pageLoads).toBe(1)

    origin.price = () => 3
    await setTimeout(1100)
    for (const { sites } of [first, second]) expect(await sites.get()).toEqual([3, 3])
  })

  test('readers and watchers get a whole whose part changes faster than it loads', async () => {
    let stamps = 0
    const { origin, spawn } = shop(async (prices) => {
      const price = await prices.get(7)
      await other.prices.refresh(7)
      return price
    })
    origin.price = () => ++stamps
    const [other, watcher] = [spawn(), spawn()]
    const states = collect(watcher.sites.state$())
    const values = await Promise.all([spawn(), spawn(), watcher].map(({ sites }) => sites.get()))
    expect(values).toEqual(times(3, () => expect.any(Number)))
    await until(() => states.items.some((state) => 'value' in state))
  })
})
