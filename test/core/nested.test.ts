// Loaders that read the cache, and whose async context code runs in.
import { AsyncLocalStorage } from 'node:async_hooks'
import { firstValueFrom, filter, lastValueFrom, map } from 'rxjs'
import { expect, test, vi } from 'vitest'
import { collect, define, follow, memoryFleet, pass, useFakeTime } from './rig.js'

useFakeTime()
const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms))

function shop(readPrice: (prices: any, id: number) => unknown, priceOptions = {}) {
  const origin = { price: 100 }
  const { cache, items: prices } = define({ load: (_id: number) => origin.price, ...priceOptions })
  const load = vi.fn((id: number) => readPrice(prices, id))
  return { origin, cache, prices, load, pages: cache.define('page', { load, freshFor: '1h' }) as any }
}

const doors = {
  get: (prices, id) => prices.get(id),
  getMany: async (prices, id) => (await prices.getMany([id]))[0],
  task: async (prices, id) => (await prices.task(id)()).right,
  value$: (prices, id) => prices.value$(id),
  state$: (prices, id) =>
    prices.state$(id).pipe(
      filter((state: any) => 'value' in state),
      map((state: any) => state.value),
    ),
  'peek, or else get': (prices, id) => prices.peek(id).value ?? prices.get(id),
  'a timer': (prices, id) => new Promise((resolve) => setImmediateReal(() => resolve(prices.get(id)))),
}
const setImmediateReal = setImmediate

test.each(
  Object.keys(doors).flatMap((door) => [
    [door, 'cold'],
    [door, 'held'],
  ]),
)('a read through %s makes a %s value a part', async (door, state) => {
  const { origin, prices, pages, load } = shop(doors[door])
  if (state === 'held') await prices.get(7)
  expect([await pages.get(7), await pages.get(7)]).toEqual([100, 100])
  expect(load).toHaveBeenCalledTimes(1)
  origin.price = 444
  await prices.invalidate(7)
  expect(await pages.get(7)).toBe(444)
})

test.each([
  ['a read', (prices, id) => prices.get(id, { tracked: false }), {}],
  ['a resource', (prices, id) => prices.get(id), { tracked: false }],
  ['warm', async (prices, id) => (await lastValueFrom(prices.warm([id])), 100), {}],
])('%s that is not tracked adds no part', async (_, read, options) => {
  const { prices, pages, load } = shop(read, options)
  await pages.get(7)
  await prices.invalidate(7)
  expect(await pages.get(7)).toBe(100)
  expect(load).toHaveBeenCalledTimes(1)
})

test('a read that a loader leaves behind adds no part to anything', async () => {
  let later: Promise<unknown> | undefined
  let go = () => {}
  const { prices, pages, load } = shop((own, id) => {
    later = new Promise<void>((resolve) => (go = resolve)).then(() => own.get(id))
    return 'page'
  })
  await pages.get(7)
  go()
  await later
  await prices.invalidate(7)
  await pages.get(7)
  expect(load).toHaveBeenCalledTimes(1)
})

test('a whole of a part that shouldCache turned down is stored, and follows it', async () => {
  const { origin, prices, pages, load } = shop(doors.get, { shouldCache: () => false })
  expect([await pages.get(7), await pages.get(7), load.mock.calls.length]).toEqual([100, 100, 1])
  origin.price = 444
  await prices.invalidate(7)
  expect(await pages.get(7)).toBe(444)
})

test('watchers never see a whole that read a part before and after one write', async () => {
  const { origin, prices, pages } = shop(async (own, id) => [
    await own.get(id),
    await sleep(100).then(() => own.get(id)),
  ])
  const [values, states] = [collect(pages.value$(7)), collect<any>(pages.state$(7))]
  await pass(50)
  origin.price = 444
  await prices.invalidate(7)
  await pass(1000)
  expect(values.items).toEqual([[444, 444]])
  expect(states.items.flatMap(({ value }) => value ?? [])).not.toContain(100)
})

test('a reader who comes after the write of a part does not get a long load that read it before', async () => {
  const { origin, prices, pages } = shop(
    async (own, id) => (await Promise.all([own.get(id), sleep(5000)]))[0],
  )
  const early = follow(pages.get(7))
  await pass(100)
  origin.price = 444
  await prices.invalidate(7)
  const late = follow(pages.get(7))
  await pass(10_000)
  expect([early.value, late.value]).toEqual([100, 444])
})

test.each(['get', 'value$'])(
  'a loader that reads its own key by %s fails at once, with the key',
  async (door) => {
    const { items } = define({ load: (id: number) => doors[door](items, id) })
    await expect(items.get(7)).rejects.toMatchObject({
      _tag: 'CircularLoad',
      message: expect.stringContaining('item:7 → item:7'),
    })
  },
)

test('loaders that read each other fail at once, also when different callers began them', async () => {
  const { items } = define({ load: async (id: number) => (await sleep(10), items.get((id + 1) % 3)) })
  const reads = [0, 1, 2].map((id) => follow(items.get(id)))
  await pass(20)
  expect(reads.map(({ error }) => error?._tag)).toEqual(['CircularLoad', 'CircularLoad', 'CircularLoad'])
  expect(reads[0].error.message).toContain('item:0 → item:1 → item:2 → item:0')
})

test('a circle is found although writes keep giving its key a new load', async () => {
  const { items } = define({ load: async (id: number) => (await items.invalidate(id), items.get(id)) })
  const read = follow(items.get(7))
  await pass(10)
  expect(read.error?._tag).toBe('CircularLoad')
})

test('a loader may read the stale value of its own key', async () => {
  let first = true
  const { items } = define({
    load: async (id: number) => (first ? 1 : 1 + (await items.get(id))),
    staleFor: '1h',
  })
  await items.get(7)
  first = false
  await items.markStale(7)
  await items.get(7)
  await pass()
  expect(items.peek(7)).toEqual({ _tag: 'Fresh', value: 2 })
})

test('the refresh of a part may read the whole that began it', async () => {
  let cold = true
  const { cache, items } = define({ load: async () => (cold ? 1 : 1 + (await pages.get())), staleFor: '1h' })
  const pages: any = cache.define('page', {
    load: async () => (await Promise.all([items.get(), sleep(10)]))[0],
    freshFor: '1h',
  })
  await items.get()
  cold = false
  await pass(10_000)
  const page = follow(pages.get())
  await pass(20)
  expect([page.value, items.peek().value]).toEqual([1, 2])
})

test('a reload runs in the async context of a subscriber who is still there', async () => {
  const request = new AsyncLocalStorage<string>()
  const { items } = define({ load: (_id: number) => request.getStore() })
  const first = request.run('first', () => collect(items.value$(7)))
  const second = request.run('second', () => collect(items.value$(7)))
  await pass(1000)
  first.stop()
  await request.run('writer', () => items.invalidate(7))
  await pass(1000)
  expect(second.items).toEqual(['first', 'second'])
})

test("a subscriber's callbacks run in its own async context, whoever writes", async () => {
  const tenant = new AsyncLocalStorage<string>()
  const cache = memoryFleet()()
  const items = cache.define('item', { load: (_id: number) => 1, freshFor: '1h' })
  const contexts = new Set<unknown>()
  const note = () => void contexts.add(tenant.getStore())
  tenant.run('A', () => collect(items.value$(7)))
  tenant.run('B', () => {
    for (const stream of [items.value$(7), items.state$(7), cache.events$] as any[])
      stream.subscribe({ next: note, complete: note })
  })
  await tenant.run('A', async () => {
    await firstValueFrom(items.value$(7))
    await items.set(7, 2)
    await cache.close()
  })
  expect(contexts).toEqual(new Set(['B']))
})

/** Each category's depth, by way of its parent's. */
function categories(parentOf: (id: number) => number | undefined, options: object) {
  const depthOf = async (id: number) => {
    const parent = parentOf(id)
    return parent === undefined ? root.depth : 1 + (await items.get(parent))
  }
  const root = { depth: 0 }
  const loadMany = vi.fn(async (ids: number[]) => {
    const depths = await Promise.all(ids.map(depthOf))
    return new Map(ids.map((id, index) => [id, depths[index]]))
  })
  const { cache, items } = define({ loadMany, ...options })
  return { root, cache, items, loadMany }
}

test.each([{}, { maxConcurrentLoads: 1 }])(
  'a loadMany may read a key of its own batch, with %o',
  async (options) => {
    const { root, cache, items, loadMany } = categories((id) => (id > 0 ? id - 1 : undefined), options)
    const ids = [5, 0, 3, 1, 4, 2]
    expect(await items.getMany(ids)).toEqual(ids)
    loadMany.mockClear()
    expect(await items.getMany(ids)).toEqual(ids)
    expect(loadMany).not.toHaveBeenCalled()
    expect(cache.stats().resources.item).toMatchObject({ failedLoads: 0, runningLoads: 0 })
    root.depth = 10
    await items.invalidate(0)
    expect(await items.get(5)).toBe(15)
  },
)

test('callers whose keys share a batch do not fail because one key is built from the other', async () => {
  const { cache, items } = define({
    batchAcrossCallers: true,
    loadMany: async (ids: number[]) => {
      const page = ids.includes(1) && (await pages.get(0))
      return new Map(ids.map((id) => [id, id === 1 ? `in ${page}` : 'item']))
    },
  })
  const pages: any = cache.define('page', { load: (id: number) => items.get(id), freshFor: '1h' })
  expect(await Promise.all([items.get(0), items.get(1)])).toEqual(['item', 'in item'])
})

test('a real circle in a batch fails, and the other keys are loaded', async () => {
  const { items } = categories((id) => ({ 1: 2, 2: 1 })[id], { batchAcrossCallers: true })
  const reads = [0, 1, 2, 3].map((id) => follow(items.get(id)))
  await pass()
  expect(reads.map(({ value, error }) => error?._tag ?? value)).toEqual([
    0,
    'CircularLoad',
    'CircularLoad',
    0,
  ])
})

test.each([{}, { staleFor: '1h' }])(
  'watched wholes that share a part with a timestamp come to rest, with %o',
  async (options) => {
    const { cache, items: times } = define({ load: () => Date.now(), freshFor: 10 })
    const load = vi.fn((_id: number) => times.get())
    const pages = cache.define('page', { load, freshFor: '1h', ...options } as any) as any
    const watchers = []
    for (let id = 0; id < 5; id++) {
      watchers.push(collect(pages.value$(id)))
      await pass(30)
    }
    await pass(1000)
    load.mockClear()
    await pass(10_000)
    expect(load).not.toHaveBeenCalled()
    expect(new Set(watchers.map(({ items }) => items.at(-1))).size).toBe(1)
  },
)

test('a promise that all loads await ties them to the parts of the load that made it only for a while', async () => {
  let ready: Promise<unknown> | undefined
  const { prices, pages, load } = shop(async (own, id) => (await (ready ??= own.get(0)), id))
  await pages.get(0)
  await prices.invalidate(0)
  await pass(30_000)
  expect([await pages.get(1), await pages.get(1), load.mock.calls.length]).toEqual([1, 1, 2])
})

test.each(['\0price', '\0price:1'])(
  'the tag %j, which looks like the name of a part, is invalidated',
  async (tag) => {
    const cache = memoryFleet()()
    let loads = 0
    const prices = cache.define('price', { load: (id: number) => id, freshFor: '1h' })
    const pages = cache.define('page', {
      load: async (id: number) => (id === 0 ? prices.get(2) : ++loads),
      tags: (_page, id) => (id === 0 ? [] : [tag]),
      freshFor: '1h',
    })
    await pages.getMany([0, 1])
    await pages.invalidate(0)
    await cache.invalidateTag(tag)
    expect(await pages.get(1)).toBe(2)
  },
)
