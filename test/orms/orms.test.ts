import pg from 'pg'
import { describe, expect, test, vi } from 'vitest'
import { startPostgres } from '../postgres/server.js'
import { openShop } from '../postgres/shop.js'
import { cleanUp, committed, until } from '../support/index.js'
import { ORMS, type Product, type Queries, SCHEMA } from './orms.js'

const postgres = await startPostgres()
const FOREVER = { freshFor: Infinity }
const pricesOf = (products: Product[]) => Object.fromEntries(products.map(({ id, price }) => [id, price]))

async function open(name: keyof typeof ORMS, poolSize = 5) {
  const shop = await openShop(postgres, { schema: SCHEMA })
  const { cache, follow } = shop.app()
  const feed = await follow({})
  const orm = await ORMS[name](feed, shop.url, poolSize)
  const loads: string[] = []
  const query = vi.spyOn(pg.Client.prototype, 'query')
  cleanUp(() => query.mockRestore())
  return {
    shop,
    cache,
    feed,
    orm,
    /** A resource that notes its loads. */
    define: <A>(resource: string, load: (id: number) => Promise<A>, options = {}) =>
      cache.define(resource, {
        load: (id: number) => (loads.push(`${resource} ${id}`), load(id)),
        ...FOREVER,
        ...options,
      }),
    takeLoads: () => loads.splice(0),
    /** How many queries have asked for several products. */
    batches: () => query.mock.calls.filter(([{ text }]) => /^SELECT .*"id" IN \(/.test(text)).length,
    write: async (sql: string) => {
      await committed(cache)
      await shop.sql(sql)
      await feed.caughtUp({ deadline: '20s' })
    },
  }
}

const READS = {
  product: async (db: Queries, id: number) => (await db.product(id))?.price,
  list: async (db: Queries, id: number) => pricesOf(await db.list(id)),
  async category(db: Queries, id: number) {
    const found = await db.category(id)
    return found ? { name: found.name, prices: pricesOf(found.products) } : undefined
  },
}

describe.each(Object.keys(ORMS) as (keyof typeof ORMS)[])('%s', (name) => {
  test('a row, a list and a row with its children are reloaded for their own rows and for no others', async () => {
    const { orm, feed, define, takeLoads, write } = await open(name)
    const resources = Object.entries(READS).map(([resource, read]) => ({
      read,
      cached: define<unknown>(resource, (id) => read(orm, id)),
    }))
    async function reloaded() {
      for (const { read, cached } of resources)
        for (const id of [1, 2, 3, 4]) expect(await cached.get(id)).toEqual(await read(orm, id))
      return takeLoads().join(', ')
    }
    await reloaded()
    const seen = []
    const expected = [
      ['SELECT', ''],
      ['UPDATE product SET price = 20 WHERE id = 1', 'product 1, list 1, category 1'],
      [
        'UPDATE product SET category_id = 3 WHERE id = 2',
        'product 2, list 1, list 3, category 1, category 3',
      ],
      ['INSERT INTO product VALUES (4, 2, 30)', 'product 4, list 2, category 2'],
      ['DELETE FROM product WHERE id = 3', 'product 3, list 2, category 2'],
      [`INSERT INTO category VALUES (9, 'other'); INSERT INTO product VALUES (9, 9, 1)`, ''],
      // TypeORM joins the category to filter a list by it.
      [
        `UPDATE category SET name = 'green' WHERE id = 1`,
        name === 'TypeORM' ? 'list 1, category 1' : 'category 1',
      ],
      [`INSERT INTO category VALUES (4, 'new')`, name === 'TypeORM' ? 'list 4, category 4' : 'category 4'],
    ]
    for (const [sql] of expected) seen.push([sql, await write(sql).then(reloaded)])
    expect(seen).toEqual(expected)
    expect(feed.events.filter(({ _tag }) => _tag === 'Error' || _tag === 'Warning')).toEqual([])
  })

  test('a load in a transaction that is rolled back leaves nothing', async () => {
    const { orm, cache, define } = await open(name)
    let db: Queries = orm
    const prices = define('cost', (id) => READS.product(db, id))
    const undone = orm.transaction(async (inside) => {
      db = inside
      await inside.setPrice(1, 99)
      throw await prices.get(1)
    })
    await expect(undone).rejects.toBe(99)
    db = orm
    await committed(cache)
    expect(await prices.get(1)).toBe(10)
  })

  test("a loader's own transaction is cached and followed", async () => {
    const { orm, define, takeLoads, write } = await open(name)
    const prices = define('cost', (id) => orm.transaction((inside) => READS.product(inside, id)))
    await prices.get(1)
    await write('UPDATE product SET price = 20 WHERE id = 2')
    expect([await prices.get(1), takeLoads()]).toEqual([10, ['cost 1']])
    await write('UPDATE product SET price = 20 WHERE id = 1')
    expect(await prices.get(1)).toBe(20)
  })

  test('loads that wait for the one connection of a pool each follow their own rows', async () => {
    const { orm, define, takeLoads, write } = await open(name, 1)
    const lists = define('list', (id) => READS.list(orm, id), { maxConcurrentLoads: 50 })
    const ids = Array.from({ length: 30 }, (_, index) => index + 1)
    const [listed] = await Promise.all([lists.getMany(ids), ...ids.map((id) => orm.list(id))])
    expect(listed.slice(0, 3)).toEqual([{ 1: 10, 2: 10 }, { 3: 10 }, {}])
    takeLoads()
    await write('INSERT INTO product VALUES (4, 3, 30)')
    expect((await lists.getMany(ids))[2]).toEqual({ 4: 30 })
    expect(takeLoads()).toEqual(['list 3'])
  })
})

describe("Prisma's batched findUnique", () => {
  /** Its callers go on in one tick, in the order in which they came, so that Prisma makes one query for them. */
  function meeting(callers: number) {
    let start
    const started = new Promise((resolve) => (start = resolve))
    return { arrive: () => (--callers === 0 && start(), started), missing: () => callers }
  }

  test('each of the loaders that share a query follows its row', async () => {
    const { orm, define, write, batches } = await open('Prisma')
    const { arrive } = meeting(3)
    const prices = define('cost', (id) => arrive().then(() => READS.product(orm, id)))
    expect([await prices.getMany([1, 2, 3]), batches()]).toEqual([[10, 10, 10], 1])
    for (const id of [3, 2, 1]) {
      await write(`UPDATE product SET price = 20 WHERE id = ${id}`)
      expect(await prices.get(id)).toBe(20)
    }
  })

  test('so does one that has made a query of its own before', async () => {
    const { orm, define, write, batches } = await open('Prisma')
    const { arrive, missing } = meeting(2)
    const first = define('first', (id) => arrive().then(() => READS.product(orm, id)))
    const second = define('second', (id) =>
      orm
        .list(3)
        .then(arrive)
        .then(() => READS.product(orm, id)),
    )
    const reading = first.get(1)
    await until(() => missing() === 1)
    expect([await second.get(2), await reading, batches()]).toEqual([10, 10, 1])
    await write('UPDATE product SET price = 20 WHERE id = 2')
    expect(await second.get(2)).toBe(20)
  })

  test.each(['before', 'after'])(
    'a loader follows its row if other code joins the batch %s it',
    async (order) => {
      const { orm, define, write, batches } = await open('Prisma')
      const { arrive, missing } = meeting(2)
      const read = (id: number) => arrive().then(() => READS.product(orm, id))
      const prices = define('cost', read)
      const callers = [() => read(1), () => prices.get(2)]
      if (order === 'after') callers.reverse()
      const first = callers[0]()
      await until(() => missing() === 1)
      expect([await callers[1](), await first, batches()]).toEqual([10, 10, 1])
      await write('UPDATE product SET price = 20 WHERE id = 2')
      expect(await prices.get(2)).toBe(20)
    },
  )
})
