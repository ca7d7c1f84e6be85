import { AsyncLocalStorage } from 'node:async_hooks'
import { firstValueFrom, lastValueFrom } from 'rxjs'
import { expect, test, vi } from 'vitest'
import { simulatedFleet } from '../../src/testing/index.js'
import { collect, define, follow, manualLoader, memoryFleet, pass, useFakeTime } from './rig.js'

useFakeTime()
const outside = AsyncLocalStorage.snapshot()

/** A database of one value, whose transactions see their own updates, and two processes that cache it. */
function shop(options = {}) {
  const open = new AsyncLocalStorage<{ price?: number }>()
  const database = {
    price: 100,
    update: (price: number) => void (open.getStore()!.price = price),
    transaction: <A>(work: () => Promise<A>) =>
      open.run({}, async () => {
        const result = await work()
        database.price = open.getStore()!.price ?? database.price
        return result
      }),
  }
  const load = vi.fn((_id: number) => open.getStore()?.price ?? database.price)
  const start = memoryFleet()
  const [here, there] = [start(), start()].map((cache) => {
    const prices: any = cache.define('price', {
      load,
      tags: () => ['prices'],
      freshFor: '1h',
      ...options,
    } as any)
    return {
      cache,
      prices,
      pages: cache.define('page', { load: (id: number) => prices.get(id), freshFor: '1h' }),
    }
  })
  const inTransaction = <A>(work: () => Promise<A>) =>
    here.cache.transaction(() => database.transaction(work))
  return { database, load, here, there, inTransaction }
}

test.each([
  ['get', ({ prices }) => prices.get(7)],
  ['getMany', async ({ prices }) => (await prices.getMany([7]))[0]],
  ['refresh', ({ prices }) => prices.refresh(7)],
  ['value$', ({ prices }) => firstValueFrom(prices.value$(7))],
  ['the loader of a whole', ({ pages }) => pages.get(7)],
])('what %s loads in a transaction that rolls back is neither stored nor shared', async (_, read) => {
  const { database, here, there, inTransaction } = shop()
  const rolledBack = new Error('rolled back')
  const outcome = inTransaction(async () => {
    database.update(444)
    expect(await read(here)).toBe(444)
    throw rolledBack
  })
  const meanwhile = here.pages.get(7)
  await expect(outcome).rejects.toBe(rolledBack)
  expect([await meanwhile, await here.prices.get(7), await there.pages.get(7)]).toEqual([100, 100, 100])
})

test.each([
  ['invalidate', ({ prices }) => prices.invalidate(7)],
  ['invalidateMany', ({ prices }) => prices.invalidateMany([7])],
  ['set', ({ prices }) => prices.set(7, 1)],
  ['markStale', ({ prices }) => prices.markStale(7)],
  ['refresh', ({ prices }) => prices.refresh(7)],
  ['invalidateAll', ({ prices }) => prices.invalidateAll()],
  ['invalidateTag', ({ cache }) => cache.invalidateTag('prices')],
])('%s is held until the commit, and reads after it go to the loader', async (_, write) => {
  const { database, load, here, there, inTransaction } = shop()
  await here.pages.get(7)
  const result = await inTransaction(async () => {
    database.update(444)
    expect([await here.prices.get(7), load.mock.calls.length]).toEqual([100, 1])
    await write(here)
    expect([await here.prices.get(7), await here.pages.get(7), here.prices.peek(7)._tag]).toEqual([
      444,
      444,
      'Expired',
    ])
    expect(await there.pages.get(7)).toBe(100)
    return 'done'
  })
  expect([result, await here.pages.get(7), await there.pages.get(7)]).toEqual(['done', 444, 444])
})

test('a stale value starts no refresh inside a transaction, and warm loads outside it', async () => {
  const { database, here, inTransaction } = shop({ staleFor: '1h' })
  await here.prices.get(7)
  await here.prices.markStale(7)
  follow(
    inTransaction(async () => {
      database.update(444)
      await here.prices.get(7)
      await lastValueFrom(here.prices.warm([8]))
      throw new Error('rolled back')
    }),
  )
  await pass()
  expect([here.prices.peek(7), here.prices.peek(8)]).toMatchObject([{ value: 100 }, { value: 100 }])
})

test('a subscription from inside a transaction watches the key afterwards, from outside it', async () => {
  const { database, here, inTransaction } = shop()
  let values, states
  const outcome = follow(
    inTransaction(async () => {
      database.update(444)
      values = collect(here.prices.value$(7))
      states = collect(here.prices.state$(7))
      await here.prices.get(7)
      await here.prices.get(7)
      throw new Error('rolled back')
    }),
  )
  await pass()
  expect([outcome.done, values.items, states.items.at(-1)]).toEqual([
    true,
    [444, 100],
    { _tag: 'Fresh', value: 100 },
  ])
})

test('an inner transaction belongs to the outer one, and a write after the end is sent at once', async () => {
  const { here } = shop()
  await here.prices.getMany([7, 8])
  let late = async () => {}
  await here.cache.transaction(async () => {
    await here.cache.transaction(() => here.prices.invalidate(7))
    expect(here.cache.stats().resources.price.writes).toBe(0)
    late = AsyncLocalStorage.bind(() => here.prices.invalidate(8))
  })
  await late()
  expect([7, 8].map((id) => here.prices.peek(id)._tag)).toEqual(['Expired', 'Expired'])
})

test('a load in a transaction waits for no other load and no slot, and keeps to loadTimeout', async () => {
  const { load, calls } = manualLoader()
  const { cache, items } = define({ load, maxConcurrentLoads: 1, loadTimeout: '1s' })
  follow(items.get(7))
  const reads = [7, 8].map((id) => follow(cache.transaction(() => items.get(id))))
  await pass()
  expect(calls).toHaveLength(3)
  await pass(1000)
  expect(reads.map(({ error }) => error._tag)).toEqual(['LoadTimedOut', 'LoadTimedOut'])
  expect(calls.every(({ context }) => context.signal.aborted)).toBe(true)
})

test('the keys of a getMany share a call of loadMany, and a circle of loaders fails', async () => {
  const loadMany = vi.fn(
    async (ids: number[]) =>
      new Map([[0, ids.includes(0) && (await items.get(0))], ...ids.map((id) => [id, id])] as any),
  )
  const { cache, items } = define({
    loadMany: async (ids) => new Map([...(await loadMany(ids))].filter(([id]) => ids.includes(id))),
  })
  expect(await cache.transaction(() => items.getMany([1, 2, 3]))).toEqual([1, 2, 3])
  expect(loadMany).toHaveBeenCalledTimes(1)
  await expect(cache.transaction(() => items.get(0))).rejects.toMatchObject({ _tag: 'CircularLoad' })
})

test('close waits for a running transaction and its writes', async () => {
  const { here, there } = shop()
  await there.prices.get(7)
  const saving = follow(
    here.cache.transaction(() =>
      new Promise((resolve) => setTimeout(resolve, 100)).then(() => here.prices.invalidate(7)),
    ),
  )
  const closing = follow(here.cache.close())
  await pass(100)
  expect([saving, closing.done, there.prices.peek(7)._tag]).toEqual([
    { done: true, value: undefined },
    true,
    'Expired',
  ])
})

test('it gives its own result while the store is down, reports that, and invalidates when the store is back', async () => {
  vi.useRealTimers()
  const fleet = simulatedFleet()
  const { clock } = fleet
  let price = 100
  const [writer, reader] = [fleet.spawn(), fleet.spawn()].map((process) => ({
    ...process,
    prices: process.cache.define('price', { load: (_id: number) => price, freshFor: '1h' }),
  }))
  await clock.run(reader.prices.get(7))
  const events = collect(writer.cache.events$)
  writer.partition()
  const saving = writer.cache.transaction(
    async () => ((price = 444), await writer.prices.invalidate(7), 'saved'),
  )
  expect(await clock.run(saving)).toBe('saved')
  expect(writer.cache.stats().store.pendingWrites).toBe(1)
  expect(events.items).toContainEqual({
    _tag: 'Warning',
    message: expect.stringContaining('will be tried again'),
  })
  writer.heal()
  await clock.advance('1s')
  expect(await clock.run(reader.prices.get(7))).toBe(444)
  await fleet.close()
})

test('close gives up on a transaction after the drain, and sends the writes that it holds', async () => {
  const { here, there } = shop()
  await there.prices.get(7)
  let commit = () => {}
  const saving = follow(
    here.cache.transaction(async () => {
      await here.prices.invalidate(7)
      await new Promise<void>((resolve) => (commit = resolve))
      return 'saved'
    }),
  )
  const events = collect(here.cache.events$)
  const closing = follow(here.cache.close({ drain: '1s' }))
  await pass(1000)
  const afterDrain = [closing.done, there.prices.peek(7)._tag]
  commit()
  await pass()
  expect([afterDrain, saving.value]).toEqual([[true, 'Expired'], 'saved'])
  expect(events.items).toContainEqual({ _tag: 'Warning', message: expect.stringContaining('still running') })
})

test('close aborts the load of a transaction after the drain', async () => {
  const { load, calls } = manualLoader()
  const { cache, items } = define({ load })
  const read = follow(cache.transaction(() => items.get(7)))
  await pass()
  follow(cache.close({ drain: '1s' }))
  await pass(1000)
  const afterDrain = [read.error?._tag, calls[0].context.signal.aborted, vi.getTimerCount()]
  await pass(60_000)
  expect(afterDrain).toEqual(['Closed', true, 0])
})

test('an inner transaction that outlives the outer one still holds its writes and shares nothing', async () => {
  const { database, here, there, inTransaction } = shop()
  let go = () => {}
  let inner: Promise<unknown> | undefined
  await here.cache.transaction(() => {
    inner = inTransaction(async () => {
      await new Promise<void>((resolve) => (go = resolve))
      database.update(444)
      await here.prices.get(8)
      await here.prices.invalidate(7)
      return outside(() => there.prices.getMany([7, 8]))
    })
  })
  go()
  expect([await inner, await there.prices.get(7)]).toEqual([[100, 100], 444])
})

test('an inner transaction sees what the outer one has written, and the other way round', async () => {
  const { database, here, inTransaction } = shop()
  const read = () => here.prices.get(7)
  const write = (price: number) => (database.update(price), here.prices.invalidate(7))
  await read()
  expect(await inTransaction(() => write(1).then(() => here.cache.transaction(read)))).toBe(1)
  await read()
  expect(await inTransaction(() => here.cache.transaction(() => write(2)).then(read))).toBe(2)
})

test.each([
  ['a key', ({ prices }) => prices.invalidate(7), [7, 7, 7]],
  ['a list of keys', ({ prices }) => prices.invalidateMany([7, 9]), [7, 7, 7]],
  ['a tag', ({ cache }) => cache.invalidateTag('price:7'), [7, 7, 7]],
  ['a whole', ({ pages }) => pages.invalidate(7), []],
  ['a resource', ({ prices }) => prices.invalidateAll(), [7, 7, 7, 8, 8, 8]],
  ['everything', ({ cache }) => cache.invalidateAll(), [7, 7, 7, 8, 8, 8]],
])('after a write of %s, only the values that it reaches skip the cache', async (_, write, loaded) => {
  for (const where of ['here', 'there'] as const) {
    const { load, inTransaction, ...processes } = shop({ tags: (_price, id) => [`price:${id}`] })
    const [here, there] = [processes.here, processes.there].map((each) => ({
      ...each,
      books: each.cache.define('book', { load: (id: number) => each.pages.get(id), freshFor: '1h' }),
    }))
    await { here, there }[where].books.getMany([7, 8])
    load.mockClear()
    await inTransaction(async () => {
      await write(here)
      for (const id of [7, 8]) for (const each of [here.prices, here.pages, here.books]) await each.get(id)
      expect(here.prices.peek(8)._tag).toBe(loaded.includes(8) ? 'Expired' : 'Fresh')
    })
    expect(load.mock.calls.map(([id]) => id)).toEqual(loaded)
  }
})

test('a missing value skips the cache after any tag is invalidated, since its row may have that tag', async () => {
  let row: string | undefined
  const { cache, items } = define({ load: (_id) => row, tags: (name) => [name] })
  await items.get(7)
  row = 'new'
  expect(await cache.transaction(() => cache.invalidateTag('new').then(() => items.get(7)))).toBe('new')
})
