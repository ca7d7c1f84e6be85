import { Injectable, NotFoundException } from '@nestjs/common'
import { Decimal } from 'decimal.js'
import { EMPTY, firstValueFrom, isObservable, map, NEVER, Observable, of, retry, timer, toArray } from 'rxjs'
import { describe, expect, test } from 'vitest'
import { Cached, FreshetCache, Invalidates, resourceOf } from '../../src/nest/index.js'
import { virtualClock } from '../../src/testing/index.js'
import { until } from '../support/index.js'
import { MINUTE, provide, start } from './rig.js'

const all = <A>(source: Observable<A>) => firstValueFrom(source.pipe(toArray()))

@Injectable()
class Echo {
  seen: unknown[][] = []
  @Cached(MINUTE)
  async find(...args: unknown[]) {
    return { load: this.seen.push(args) }
  }
}

describe('a method that returns a Promise', () => {
  test('runs once for concurrent calls, and gives each caller a mutable copy', async () => {
    const echo = await provide(Echo)
    const results = await Promise.all([1, 1, 1].map((id) => echo.find(id)))
    results[0].load = 9
    expect([results[1], await echo.find(1), await echo.find(2)]).toEqual([
      { load: 1 },
      { load: 1 },
      { load: 2 },
    ])
    expect(echo.find(1)).toBeInstanceOf(Promise)
  })

  test('is audited with its own `this` and arguments', async () => {
    class Prices {
      price = 1
      @Cached({ ...MINUTE, audit: 1 })
      async find(id: number) {
        return { id, price: this.price }
      }
    }
    const clock = virtualClock()
    const app = await start({ providers: [Prices] }, { clock })
    const prices = app.get(Prices)
    const found: unknown[] = []
    app.get(FreshetCache).events$.subscribe((event) => event._tag === 'Mismatch' && found.push(event))
    await prices.find(7)
    prices.price = 2
    for (let second = 0; second < 5; second++) {
      expect(await prices.find(7)).toEqual({ id: 7, price: 1 })
      await clock.advance('1s')
    }
    expect(found).toMatchObject([{ resource: 'Prices.find', paths: ['value.price'] }])
  })

  test('rejects with its own exception, and an invalidation ends the backoff', async () => {
    class Users {
      rows = new Set<number>()
      @Cached(MINUTE)
      async find(id: number) {
        if (!this.rows.has(id)) throw new NotFoundException()
        return id
      }
      @Invalidates({ method: 'find', args: (id) => [id] })
      async create(id: number) {
        this.rows.add(id)
      }
    }
    const users = await provide(Users)
    for (let n = 0; n < 5; n++) await expect(users.find(1)).rejects.toBeInstanceOf(NotFoundException)
    await users.create(1)
    expect(await users.find(1)).toBe(1)
  })

  test('follows the cached methods that it calls, and takes the options of a resource', async () => {
    class Pages {
      cents = 1
      @Cached({ ...MINUTE, tags: (_, [id]) => [`price:${id}`] })
      async price(_id: number) {
        return this.cents
      }
      @Cached({ ...MINUTE, frozen: true })
      async page(id: number) {
        return { price: await this.price(id) }
      }
    }
    const app = await start({ providers: [Pages] })
    const pages = app.get(Pages)
    expect(Object.isFrozen(await pages.page(7))).toBe(true)
    pages.cents = 2
    expect(await pages.page(7)).toEqual({ price: 1 })
    await app.get(FreshetCache).invalidateTag('price:7')
    expect(await pages.page(7)).toEqual({ price: 2 })
    expect(Object.keys(app.get(FreshetCache).stats().resources)).toEqual(['Pages.price', 'Pages.page'])
  })
})

describe('keys', () => {
  class Range {
    constructor(public from: Date) {}
  }
  class Query {
    page = 1
    search?: string
    ranges = [new Range(new Date(5))]
  }

  test('a DTO is the same key as its fields, and the method still gets the DTO', async () => {
    const echo = await provide(Echo)
    await echo.find(new Query())
    await echo.find({ ranges: [{ from: new Date(5) }], page: 1 })
    await echo.find(Object.assign(new Query(), { page: 2 }))
    expect(echo.seen).toStrictEqual([[new Query()], [Object.assign(new Query(), { page: 2 })]])
  })

  test('an optional argument may be left out or undefined, and keeps its place', async () => {
    const echo = await provide(Echo)
    for (const args of [[], [undefined], [1], [1, undefined], [undefined, 1], [1, null]])
      await echo.find(...args)
    expect(echo.seen).toEqual([[], [1], [undefined, 1], [1, null]])
  })

  test('classes with methods, and hidden fields, tell keys apart', async () => {
    class Active {
      sql() {}
    }
    class Deleted {
      sql() {}
    }
    const hiding = (value: number) => Object.defineProperty(new Query(), 'tenant', { value })
    const echo = await provide(Echo)
    for (const arg of [new Active(), new Deleted(), new Active(), hiding(1), hiding(2)]) await echo.find(arg)
    expect(echo.seen.map(([arg]: any) => arg.tenant ?? arg.constructor)).toEqual([Active, Deleted, 1, 2])
  })

  test('a field named __proto__ is data', async () => {
    const echo = await provide(Echo)
    await echo.find(JSON.parse('{"__proto__":{"admin":true}}'))
    await echo.find({})
    expect(echo.seen.map(([arg]: any) => [Object.keys(arg), arg.admin])).toEqual([
      [['__proto__'], undefined],
      [[], undefined],
    ])
  })

  test('a registered type keeps its own form', async () => {
    const types = {
      Decimal: {
        is: (x: unknown) => x instanceof Decimal,
        encode: String,
        decode: (text: string) => new Decimal(text),
      },
    }
    const echo = await provide(Echo, { types })
    for (const text of ['1.0', '1', '2'])
      await echo.find(Object.assign(new Query(), { max: new Decimal(text) }))
    expect(echo.seen.length).toBe(2)
  })

  class Secret {
    #id = 1
    id() {
      return this.#id
    }
  }
  const circular = Object.assign(new Query(), { self: {} })
  circular.self = circular
  test.each([
    [new Secret(), /instance of Secret/],
    [new Decimal(1), /instance of Decimal. Use plain data in the key, or register `Decimal: /],
    [() => 1, /is a function/],
    [circular, /circular. Use `key`/],
  ])('what a key cannot hold is refused: %#', async (arg, message) => {
    const error = await (await provide(Echo)).find(arg).catch((error) => error)
    expect(error).toMatchObject({ _tag: 'InvalidKey', message: expect.stringMatching(message) })
    expect(error.message).toContain('Echo.find')
  })

  test('an argument that changes after the call does not put a value under the wrong key', async () => {
    class Lists {
      @Cached(MINUTE)
      async page(query: Query) {
        return query.page
      }
      @Cached({ ...MINUTE, key: (query) => query.page })
      async keyed(query: Query) {
        return query.page
      }
    }
    const lists = await provide(Lists)
    const query = new Query()
    const [page, keyed] = [lists.page(query), lists.keyed(query)]
    query.page = 2
    await expect(keyed).rejects.toThrow(/key changed/)
    expect([await page, await lists.keyed(new Query())]).toEqual([1, 1])
  })

  test('with `key`, the method gets the very arguments of the call', async () => {
    class Rows {
      @Cached({ ...MINUTE, key: (id) => id })
      async find(id: number | undefined, connection: { queries: number }) {
        return [id, ++connection.queries]
      }
    }
    const rows = await provide(Rows)
    const [first, second] = [{ queries: 0 }, { queries: 0 }]
    await rows.find(1, first)
    await rows.find(1, second)
    expect([first.queries, second.queries]).toEqual([1, 0])
    await expect(rows.find(undefined, first)).rejects.toMatchObject({ _tag: 'InvalidKey' })
  })
})

describe('a method that returns an Observable', () => {
  class Feed {
    runs = 0
    source: Observable<unknown> = timer(1).pipe(map(() => 'value'))
    @Cached({ ...MINUTE, onAbandon: 'abort' })
    read(): Observable<unknown> {
      this.runs++
      return this.source
    }
  }

  test('runs at a subscription, and then emits once and completes', async () => {
    const feed = await provide(Feed)
    const read$ = feed.read()
    await new Promise(setImmediate)
    expect([feed.runs, 'then' in read$]).toEqual([0, false])
    expect(await Promise.all([all(read$), all(read$), all(feed.read())])).toEqual([
      ['value'],
      ['value'],
      ['value'],
    ])
    expect(feed.runs).toBe(1)
  })

  test('completes with no value if the method does, and stores nothing', async () => {
    const feed = Object.assign(await provide(Feed), { source: EMPTY as Observable<unknown> })
    expect(await all(feed.read())).toEqual([])
    feed.source = of(undefined)
    expect(await all(feed.read())).toEqual([undefined])
  })

  test('fails, rather than drop values, if the method emits several', async () => {
    const feed = Object.assign(await provide(Feed), { source: of(1, 2) })
    await expect(all(feed.read())).rejects.toThrow(/"Feed.read" emitted more than one value.*toArray/)
  })

  test('can be retried', async () => {
    const feed = await provide(Feed)
    feed.source = new Observable((to) =>
      feed.runs < 2 ? to.error(new Error('503')) : of('up').subscribe(to),
    )
    expect(await all(feed.read().pipe(retry(1)))).toEqual(['up'])
  })

  test('is unsubscribed from when its last caller leaves', async () => {
    const feed = await provide(Feed)
    let left = false
    feed.source = new Observable((to) => NEVER.subscribe(to).add(() => (left = true)))
    const subscription = feed.read().subscribe()
    await until(() => feed.runs === 1)
    subscription.unsubscribe()
    expect(await until(() => left)).toBe(true)
  })
})

test('a method whose return type is not declared works as either, on a miss and on a hit', async () => {
  class Plain {
    runs = 0
    @Cached(MINUTE)
    promised(id: number) {
      return Promise.resolve([id, ++this.runs])
    }
    @Cached(MINUTE)
    observed(id: number) {
      return of([id, ++this.runs])
    }
  }
  const plain = await provide(Plain)
  for (const _ of ['miss', 'hit']) {
    expect(await plain.promised(7).finally(() => {})).toEqual([7, 1])
    expect(await all(plain.observed(8).pipe(map(String)))).toEqual(['8,2'])
  }
  expect(isObservable(plain.observed(8))).toBe(true)
  expect(await plain.promised(NaN).catch((error) => error._tag)).toBe('InvalidKey')
  void plain.promised(9)
  await until(() => plain.runs === 3)
})

describe('resourceOf', () => {
  class Query {
    constructor(readonly page: number) {}
    get skip() {
      return this.page * 10
    }
  }
  class Stock {
    count = 1
    @Cached({ ...MINUTE, staleFor: '1m' })
    async list(query: Query) {
      return query.skip + this.count
    }
    @Cached({ ...MINUTE, key: (query) => `page ${query.page}` })
    async keyed(query: Query) {
      return query.skip + this.count
    }
  }

  test.each(['list', 'keyed'] as const)('streams and writes the values of %s', async (method) => {
    const app = await start({ providers: [Stock] })
    const stock = app.get(Stock)
    const resource = resourceOf(stock, method)
    const query = new Query(1)
    const seen: number[] = []
    const ended = resource.value$(query).forEach((value) => seen.push(value))
    const writes = [
      () => resource.invalidate(query),
      () => resource.markStale(query),
      () => resource.refresh(query),
      () => resource.invalidateMany([[query]]),
      () => resource.invalidateAll(),
      () => resource.set([query], 99),
    ]
    for (const write of writes) {
      await until(() => seen.length === stock.count)
      stock.count++
      await write()
    }
    expect([await stock[method](query), resource.peek(query)._tag]).toEqual([99, 'Fresh'])
    await app.close()
    await ended
    expect(seen).toEqual([11, 12, 13, 14, 15, 16, 99])
  })

  test('a call gets its value if it joins the load of a subscriber who leaves', async () => {
    const stock = await provide(Stock)
    for (let turns = 0; turns < 30; turns++) {
      const subscription = resourceOf(stock, 'list').state$(new Query(turns)).subscribe()
      const read = stock.list(new Query(turns))
      for (let n = 0; n < turns; n++) await Promise.resolve()
      subscription.unsubscribe()
      expect(await read).toBe(turns * 10 + 1)
    }
  })

  test('shows a bad key as a state, and refuses a method that is not cached', async () => {
    const stock = await provide(Stock)
    expect(await all(resourceOf(stock, 'list').state$(new Query(NaN)))).toMatchObject([
      { _tag: 'Expired', error: { _tag: 'InvalidKey' } },
    ])
    await expect(resourceOf(stock as any, 'lost').invalidateAll()).rejects.toThrow(
      'Stock.lost is not a @Cached',
    )
    expect(() => resourceOf(new Stock(), 'list').peek(new Query(1))).toThrow(/did not create it/)
  })
})
