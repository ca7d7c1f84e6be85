// Loaders whose parts are read for them in another loader's async context, on each kind of store.
import { setTimeout } from 'node:timers/promises'
import DataLoader from 'dataloader'
import { describe, expect, test, vi } from 'vitest'
import { times } from '../core/rig.js'
import { fleets } from './fleets.js'

const IDS = times(12, (id) => id)

describe.each(await fleets())('on $name', ({ fleet }) => {
  function shop(
    pageOf: (priceOf: (id: number) => Promise<number>, id: number, prices) => Promise<unknown>,
    start = fleet(),
  ) {
    const cache = start()
    const origin = { price: 100 }
    const prices = cache.define('price', { load: (_id: number) => origin.price, freshFor: '1h' })
    const batch = vi.fn((ids: readonly number[]) => prices.getMany(ids))
    const loader = new DataLoader(batch)
    const load = vi.fn((id: number) => pageOf((key) => loader.load(key), id, prices))
    const pages = cache.define('page', { load, freshFor: '1h' })
    async function raisePrices() {
      origin.price = 444
      loader.clearAll()
      await prices.invalidateMany(IDS)
    }
    return { cache, prices, pages, loader, batch, load, raisePrices }
  }

  test.each([
    ['a key of their own', (priceOf, id) => priceOf(id)],
    ['keys that they share', (priceOf, id) => priceOf(id % 3)],
    ['a key, and then go on', async (priceOf, id) => setTimeout(id, await priceOf(id))],
    [
      'a key, after reading another part themselves',
      async (priceOf, id, prices) => (await prices.get(99), priceOf(id)),
    ],
  ])('all wholes follow if their loaders ask one DataLoader for %s', async (_, pageOf) => {
    const { pages, batch, load, raisePrices } = shop(pageOf)
    for (let round = 0; round < 2; round++) expect(await pages.getMany(IDS)).toEqual(IDS.map(() => 100))
    expect(batch.mock.calls.length).toBeLessThan(4)
    expect(load).toHaveBeenCalledTimes(12)
    await raisePrices()
    expect(await pages.getMany(IDS)).toEqual(IDS.map(() => 444))
  })

  test('a loader can name a part that was read where no load is running', async () => {
    const { pages, loader, raisePrices } = shop(
      async (priceOf, id, prices) => (await prices.get(id), priceOf(id)),
    )
    await loader.load(7)
    await pages.get(7)
    await raisePrices()
    expect(await pages.get(7)).toBe(444)
  })

  test('loads that only run at the same time take no parts from each other', async () => {
    const { cache, prices, pages, load } = shop(async (_, id, own) => setTimeout(5, await own.get(id)))
    const loadUser = vi.fn((id: number) => setTimeout(id, id))
    const users = cache.define('user', { load: loadUser, freshFor: '1h' })
    const readAll = () => Promise.all([pages.getMany(IDS), users.getMany(IDS)])
    await readAll()
    await prices.invalidate(0)
    await readAll()
    expect([load.mock.calls.length, loadUser.mock.calls.length]).toEqual([13, 12])
  })

  test('loads whose parts come in one reply of the store take no parts from each other', async () => {
    const start = fleet()
    const [first, second] = times(2, () =>
      shop(async (_, id, own) => setTimeout(5, await own.get(id)), start),
    )
    await first.prices.getMany(IDS)
    await second.pages.getMany(IDS)
    await second.prices.invalidate(0)
    await second.pages.getMany(IDS)
    expect(second.load).toHaveBeenCalledTimes(13)
  })

  test('a connection that one load opened ties no other to what that load went on to read', async () => {
    let connection: Promise<void> | undefined
    const connect = () => (connection ??= setTimeout(5))
    const { cache, pages, load, raisePrices } = shop(
      async (_, id, own) => (await connect(), await own.get(id)),
    )
    const loadUser = vi.fn(async (id: number) => (await connect(), id))
    const users = cache.define('user', { load: loadUser, freshFor: '1h' })
    await Promise.all([pages.get(0), users.get(0)])
    await raisePrices()
    for (let round = 0; round < 3; round++)
      expect([await pages.get(0), await users.get(0), await users.get(1)]).toEqual([444, 0, 1])
    expect([load.mock.calls.length, loadUser.mock.calls.length]).toEqual([2, 2])
  })

  test('wholes follow a shared promise that was resolved with one that reads later', async () => {
    let shared: Promise<number> | undefined
    const readLater = async (prices) => setTimeout(20).then(() => prices.get(0))
    const { pages, raisePrices } = shop(async (_, id, own) => {
      await setTimeout(id)
      return await (shared ??= readLater(own))
    })
    expect(await pages.getMany([0, 5])).toEqual([100, 100])
    shared = undefined
    await raisePrices()
    expect(await pages.get(5)).toBe(444)
  })

  test("a whole follows a part that comes from DataLoader's own cache", async () => {
    const { pages, batch, raisePrices } = shop((priceOf) => priceOf(0))
    expect([await pages.get(1), await pages.get(2), batch.mock.calls.length]).toEqual([100, 100, 1])
    await raisePrices()
    expect(await pages.get(2)).toBe(444)
  })
})
