import {
  concatMap,
  defer,
  EMPTY,
  firstValueFrom,
  from,
  NEVER,
  Observable,
  of,
  Subject,
  throwError,
  timer,
} from 'rxjs'
import { describe, expect, test } from 'vitest'
import { Cached, FreshetCache, Invalidates, resourceOf } from '../../src/nest/index.js'
import { redisStore } from '../../src/redis/index.js'
import { connect, startProxy, startRedis, until } from '../support/index.js'
import { MINUTE, provide, start } from './rig.js'

class Prices {
  rows: Record<number, number> = { 1: 10, 2: 20 }

  @Cached({ ...MINUTE, tags: (_, [id]) => [`price:${id}`] })
  async find(id: number) {
    return this.rows[id]
  }

  @Invalidates({ method: 'find', args: (id) => [id] })
  run<A extends Promise<unknown> | Observable<unknown>>(_id: number, work: () => A): A {
    return work()
  }

  @Invalidates({ tags: (id) => [`price:${id}`] })
  async byTag(_id: number) {}

  @Invalidates({ method: 'find' })
  async everything() {}

  @Invalidates({ method: 'find', args: (row) => [row.id!] })
  @Invalidates({ tags: ['price:2'] })
  async remove(row: { id?: number }) {
    delete row.id
  }
}

/** With both prices cached, and then changed in the database. */
async function changedPrices() {
  const prices = await provide(Prices)
  const both = () => Promise.all([prices.find(1), prices.find(2)])
  await both()
  prices.rows = { 1: 11, 2: 21 }
  return { prices, both }
}

test.each<[string, (prices: Prices) => Promise<unknown>, number[]]>([
  ['one call', (prices) => prices.run(1, async () => {}), [11, 20]],
  ['a tag', (prices) => prices.byTag(2), [10, 21]],
  ['a whole method', (prices) => prices.everything(), [11, 21]],
  ['by two decorators, and by the arguments as they were', (prices) => prices.remove({ id: 1 }), [11, 21]],
])('invalidates %s', async (_, write, expected) => {
  const { prices, both } = await changedPrices()
  await write(prices)
  expect(await both()).toEqual(expected)
})

test('invalidates only when the method has finished', async () => {
  const prices = await provide(Prices)
  const commit = new Subject<void>()
  const writing = prices.run(1, () => firstValueFrom(commit).then(() => (prices.rows[1] = 11)))
  expect(await prices.find(1)).toBe(10)
  commit.next()
  expect([await writing, await prices.find(1)]).toEqual([11, 11])
})

const failure = new Error('after the write')
test.each<[string, () => any]>([
  ['rejects', () => Promise.reject(failure)],
  ['fails as an Observable', () => throwError(() => failure)],
  [
    'throws',
    () => {
      throw failure
    },
  ],
])('invalidates when the method %s, and keeps its error', async (_, work) => {
  const { prices } = await changedPrices()
  await expect(firstValueFrom(defer(() => prices.run(1, work)))).rejects.toBe(failure)
  expect(await until(async () => (await prices.find(1)) === 11)).toBe(true)
})

test.each<[string, (read: () => Promise<number>) => any]>([
  ['a Promise', (read) => firstValueFrom(timer(1)).then(read)],
  ['a cold Observable', (read) => timer(1).pipe(concatMap(read))],
  ['an Observable that has begun', (read) => from(firstValueFrom(timer(5)).then(read))],
])('a method that returns %s reads what it has written', async (_, work) => {
  const { prices } = await changedPrices()
  expect(await firstValueFrom(from(prices.run(1, () => work(() => prices.find(1)))))).toBe(11)
})

test('what a method reads is not stored, since it may be rolled back', async () => {
  const prices = await provide(Prices)
  await prices.run(1, async () => {
    prices.rows[2] = 99
    await prices.find(2)
    prices.rows[2] = 20
  })
  expect(await prices.find(2)).toBe(20)
})

test('a method may return the result of a cached method whose type is not declared', async () => {
  class Both extends Prices {
    @Cached(MINUTE)
    plain() {
      return Promise.resolve(5)
    }
  }
  const both = await provide(Both)
  expect(await both.run(1, () => both.plain())).toBe(5)
})

test('a bad key or tag fails the call before the method runs', async () => {
  class Tagged {
    runs = 0
    @Invalidates({ tags: (tags) => tags })
    async write(_tags: any) {
      this.runs++
    }
  }
  const tagged = await provide(Tagged)
  await expect(tagged.write([undefined])).rejects.toMatchObject({ _tag: 'InvalidKey' })
  await expect(tagged.write('a')).rejects.toThrow(
    '`tags` of @Invalidates on Tagged.write must return an array',
  )
  await expect((await provide(Prices)).run(NaN, async () => tagged.runs++)).rejects.toThrow(/is NaN/)
  expect(tagged.runs).toBe(0)
})

describe('an Observable', () => {
  test('invalidates before each value and before it completes', async () => {
    const prices = await provide(Prices)
    const steps = new Subject<string>()
    const seen: string[] = []
    const note = (step: string) => seen.push(`${step} ${resourceOf(prices, 'find').peek(1)._tag}`)
    prices.run(1, () => steps).subscribe({ next: note, complete: () => note('end') })
    for (const [index, step] of ['a', 'b', undefined].entries()) {
      await prices.find(1)
      expect(resourceOf(prices, 'find').peek(1)._tag).toBe('Fresh')
      if (step) steps.next(step)
      else steps.complete()
      await until(() => seen.length > index)
    }
    expect(seen).toEqual(['a Expired', 'b Expired', 'end Expired'])
  })

  test('invalidates if it has no value, and at each subscription', async () => {
    const { prices } = await changedPrices()
    const write$ = prices.run(1, () => EMPTY)
    for (const price of [11, 12]) {
      prices.rows[1] = price
      await write$.forEach(() => {})
      expect(await prices.find(1)).toBe(price)
    }
  })

  test.each<[string, (prices: Prices) => unknown]>([
    [
      'its subscriber leaves',
      (prices) =>
        prices
          .run(1, () => NEVER)
          .subscribe()
          .unsubscribe(),
    ],
    ['nobody subscribes', (prices) => prices.run(1, () => of('written already'))],
  ])('invalidates if %s', async (_, write) => {
    const { prices } = await changedPrices()
    write(prices)
    expect(await until(async () => (await prices.find(1)) === 11)).toBe(true)
  })
})

test('an invalidation that Redis misses is logged and retried, and the call succeeds', async () => {
  const server = await startRedis()
  const proxy = await startProxy(server)
  const reader = await provide(Prices, { store: redisStore(connect(server)) })
  // Nest has one logger for the process, which is that of the latest application.
  const writer = await start({ providers: [Prices] }, { store: redisStore(connect(proxy)) })
  const prices = writer.get(Prices)
  reader.rows = prices.rows
  expect([await prices.find(1), await reader.find(1)]).toEqual([10, 10])

  proxy.silence()
  expect(await prices.run(1, async () => (prices.rows[1] = 11))).toBe(11)
  expect(writer.logged).toContainEqual(expect.stringMatching(/will be tried again.*Prices\.find/))
  expect(writer.get(FreshetCache).stats().store.pendingWrites).toBe(1)
  expect([await prices.find(1), await reader.find(1)]).toEqual([11, 10])

  proxy.heal()
  await until(async () => (await reader.find(1)) === 11)
})

test('methods that hold all of a pool get hits for the values that they do not invalidate', async () => {
  class Orders extends Prices {
    free = 10

    @Cached(MINUTE)
    async rate() {
      if (this.free === 0) throw new Error('The pool is empty.')
      return 3
    }

    @Invalidates({ method: 'find', args: (id) => [id], tags: (id) => [`order:${id}`] })
    async place(_id: number) {
      this.free--
      await firstValueFrom(timer(1))
      return this.rate()
    }
  }
  const orders = await provide(Orders)
  await orders.rate()
  const ids = Array.from({ length: 10 }, (_, id) => id)
  expect(await Promise.all(ids.map((id) => orders.place(id)))).toEqual(Array(10).fill(3))
})
