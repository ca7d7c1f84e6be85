import pg from 'pg'
import { expect, test } from 'vitest'
import { cleanUp, until } from '../support/index.js'
import { startPostgres } from './server.js'
import { becomes, looks, openShop, PRODUCTS } from './shop.js'

const postgres = await startPostgres()
const FULL = `${PRODUCTS}; ALTER TABLE product REPLICA IDENTITY FULL`
const COUNT = 'SELECT count(*)::int AS value FROM product WHERE category = $1'

test('an insert, an update and a delete reach another process, and a watched value built from the row', async () => {
  const shop = await openShop(postgres)
  const [a, b] = [shop.app(), shop.app()]
  const feed = await a.follow()
  const total = b.cache.define('total', {
    load: async () => (await b.prices.getMany([1, 2, 3, 4])).reduce((sum, price) => sum + (price ?? 0), 0),
    freshFor: Infinity,
  })
  const totals = []
  total.value$('all').subscribe((value) => totals.push(value))
  await b.bystander()
  for (const [statement, expected] of [
    ['SELECT', 30],
    ['UPDATE product SET price = 20 WHERE id = 1', 40],
    ['INSERT INTO product VALUES (4)', 50],
    ['DELETE FROM product WHERE id = 1', 30],
  ]) {
    await shop.sql(statement)
    await until(() => totals.at(-1) === expected)
  }
  await shop.confirmed()
  expect(await b.bystander()).toBe(1)
  expect(feed.errors()).toEqual([])
  expect(feed.stats()).toMatchObject({ consuming: true, changes: 3 })
})

test('a changed key invalidates the old one and the new', async () => {
  const shop = await openShop(postgres)
  const { prices, follow } = shop.app()
  await follow()
  expect(await prices.getMany([1, 9])).toEqual([10, undefined])
  await shop.sql('UPDATE product SET id = 9 WHERE id = 1')
  await becomes(() => prices.get(1), undefined)
  await becomes(() => prices.get(9), 10)
})

test('rolled-back writes and tables that are not followed invalidate nothing, and hold no WAL', async () => {
  const shop = await openShop(postgres, { schema: `${PRODUCTS}; CREATE TABLE visit (id int PRIMARY KEY)` })
  const { follow, bystander } = shop.app()
  const ids = []
  await follow({ product: (row) => ids.push(row.id) })
  await bystander()
  await shop.sql('BEGIN; UPDATE product SET price = 1; ROLLBACK')
  await shop.sql('INSERT INTO visit VALUES (1); TRUNCATE visit')
  await shop.confirmed()
  expect([ids, await bystander()]).toEqual([[], 1])
})

test.each([
  ['int', '-7', [-7, '-7']],
  ['bigint', '9007199254740993', [9007199254740993n, '9007199254740993']],
  ['bigint', '7', [7, 7n]],
  ['uuid', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', ['a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11']],
  ['text', `{it's} "é" 🍵`, [`{it's} "é" 🍵`]],
])('the %s id %s matches the keys that an application reads with', async (type, id, keys) => {
  const shop = await openShop(postgres, {
    schema: `CREATE TABLE product (id ${type} PRIMARY KEY, price int)`,
  })
  // A common setting, which rounds large ids.
  pg.types.setTypeParser(20, Number)
  cleanUp(() => pg.types.setTypeParser(20, String))
  const { prices, follow } = shop.app()
  await shop.sql('INSERT INTO product VALUES ($1, 0)', [id])
  const feed = await follow()
  await until(() => feed.stats().changes === 1)
  for (const [index, key] of keys.entries()) {
    expect(await prices.get(key)).toBe(index)
    await shop.sql('UPDATE product SET price = price + 1')
    await becomes(() => prices.get(key), index + 1)
  }
  expect(feed.errors()).toEqual([])
})

test('a handler gets the values that a query on the same connection gets', async () => {
  const schema = `CREATE DOMAIN day AS date; CREATE DOMAIN holiday AS day; CREATE DOMAIN flag AS bool;
    CREATE DOMAIN ids AS int[]; CREATE TYPE size AS ENUM ('small'); CREATE DOMAIN fit AS size;
    CREATE TABLE product (day holiday, flag flag, ids ids, fit fit, name text, price numeric, note text,
      PRIMARY KEY (day, flag, name))`
  const shop = await openShop(postgres, { schema })
  const types = new pg.TypeOverrides()
  types.setTypeParser(pg.types.builtins.NUMERIC, Number)
  types.setTypeParser((await shop.sql(`SELECT 'size'::regtype::oid`))[0].oid, (text) => text.toUpperCase())
  const rows = []
  await shop
    .app()
    .follow(
      { product: (row) => rows.push({ ...row }) },
      { connection: { connectionString: shop.url, types } },
    )
  const text = `INSERT INTO product VALUES ('2024-02-03', true, '{1,2}', 'small', $1, 1.50) RETURNING *`
  const queried = await shop.pool.query({ text, values: ['\uFEFFtea'], types })
  await until(() => rows.length)
  expect(rows).toEqual(queried.rows)
  expect(rows).toMatchObject([{ day: new Date(2024, 1, 3), flag: true, fit: 'SMALL', name: '\uFEFFtea' }])
})

test('with a full replica identity, a handler gets every column of both rows, large ones included', async () => {
  const schema = `${FULL}; ALTER TABLE product ADD notes text; ALTER TABLE product ALTER notes SET STORAGE EXTERNAL;
    UPDATE product SET notes = repeat('x', 10000) WHERE id = 1`
  const shop = await openShop(postgres, { schema })
  const rows = []
  const feed = await shop.app().follow({ product: (row) => rows.push({ ...row }) })
  await shop.sql(`UPDATE product SET category = 'pots' WHERE id = 1; DELETE FROM product WHERE id = 2`)
  await until(() => rows.length === 3)
  const notes = 'x'.repeat(10_000)
  expect(rows).toEqual([
    { id: 1, category: 'tea', price: 10, notes },
    { id: 1, category: 'pots', price: 10, notes },
    { id: 2, category: 'tea', price: 10, notes: null },
  ])
  expect(feed.errors()).toEqual([])
})

test.each([
  ['an update', `UPDATE product SET category = 'pots' WHERE id = 1`],
  ['an update of the key', `UPDATE product SET id = 9, category = 'pots' WHERE id = 1`],
  ['a delete', 'DELETE FROM product WHERE id = 1'],
])(
  'an old value that %s did not send invalidates everything, until the SQL of the error is run',
  async (_, write) => {
    const shop = await openShop(postgres)
    const { define, follow, bystander } = shop.app()
    const counts = define('count', COUNT)
    const feed = await follow({ product: (row) => counts.invalidate(row.category) })
    expect(await counts.get('tea')).toBe(3)
    await shop.sql(write)
    await becomes(() => counts.get('tea'), 2)
    await until(() => feed.stats().invalidatedAll.column === 1)
    const [error] = feed.errors('ColumnMissing')
    expect(error.message).toContain('reads "category" of "public"."product"')

    await shop.sql(error.sql[0])
    const loads = await bystander()
    await counts.get('tea')
    await shop.sql('DELETE FROM product WHERE id = 2')
    await becomes(() => counts.get('tea'), 1)
    expect([await bystander(), feed.errors().length]).toEqual([loads, 1])
  },
)

test.each([
  ['misspelt', (row) => row.productId, 'FOR ALL TABLES'],
  ['generated', (row) => row.doubled, 'FOR ALL TABLES'],
  ['left out of the publication', (row) => row.price, 'FOR TABLE product (id)'],
  ['read by a spread', (row) => ({ ...row }).price, 'FOR ALL TABLES'],
  [
    'read by a handler that hides its errors',
    (row) => (async () => row.price)().catch(() => 0),
    'FOR ALL TABLES',
  ],
])('a column that is %s is no silent miss', async (_, product, publish) => {
  const schema = `${PRODUCTS}; ALTER TABLE product ADD doubled int GENERATED ALWAYS AS (id * 2) STORED`
  const shop = await openShop(postgres, { schema, publish })
  const { prices, follow } = shop.app()
  const feed = await follow({ product })
  await prices.get(1)
  await shop.sql('UPDATE product SET price = 20 WHERE id = 1')
  await becomes(() => prices.get(1), 20)
  expect(feed.errors().map(({ _tag }) => _tag)).toEqual(['ColumnMissing'])
})

test('a TRUNCATE invalidates every value, even of a resource that the reader has not defined', async () => {
  const shop = await openShop(postgres)
  const feed = await shop.app().follow()
  const counts = shop.app().define('count', COUNT)
  expect(await counts.get('tea')).toBe(3)
  await shop.sql('TRUNCATE product')
  await becomes(() => counts.get('tea'), 0)
  await until(() => feed.events.some(({ reason }) => reason === 'truncate'))
})

test('a handler that throws once is called again, and nothing else is invalidated', async () => {
  const shop = await openShop(postgres)
  const { prices, follow, bystander } = shop.app()
  const cause = new Error('once')
  const faults = [cause]
  const feed = await follow({
    product: (row) => (faults.length ? Promise.reject(faults.pop()) : prices.invalidate(row.id)),
  })
  await Promise.all([prices.get(1), bystander()])
  await shop.sql('UPDATE product SET price = 20 WHERE id = 1')
  await becomes(() => prices.get(1), 20)
  expect(feed.errors()).toMatchObject([{ _tag: 'HandlerFailed', cause }])
  expect(await bystander()).toBe(1)
})

test.each([
  ['keeps throwing', () => JSON.parse('{'), 'threw an error'],
  ['never ends', () => new Promise(() => undefined), 'handlerTimeout of 20 ms'],
])('a handler that %s invalidates everything once, and the feed goes on', async (_, fail, message) => {
  const shop = await openShop(postgres)
  const { prices, follow } = shop.app()
  const product = (row) => (row.id === 2 ? prices.invalidate(2) : fail())
  const feed = await follow({ product }, { handlerTimeout: 20 })
  await prices.get(3000)
  await shop.sql('INSERT INTO product SELECT generate_series(4, 3000)')
  await shop.confirmed()
  expect(await prices.getMany([2, 3000])).toEqual([10, 10])
  await shop.sql('UPDATE product SET price = 20 WHERE id = 2')
  await becomes(() => prices.get(2), 20)
  expect(feed.errors('HandlerFailed')[0].message).toContain(message)
  expect(feed.stats().invalidatedAll.handler).toBe(1)
})

test('a large transaction waits in PostgreSQL while the handlers are busy, and then arrives whole', async () => {
  const shop = await openShop(postgres, { schema: 'CREATE TABLE product (id int PRIMARY KEY, notes text)' })
  const ids = new Set()
  let release
  const released = new Promise((resolve) => (release = resolve))
  const feed = await shop
    .app()
    .follow({ product: (row) => released.then(() => ids.add(row.id)) }, { handlerTimeout: '1m' })
  cleanUp(release)
  await shop.sql(`INSERT INTO product SELECT generate_series(1, 60000), repeat('x', 1000)`)
  const isBlocked = async () =>
    (
      await shop.sql(
        `SELECT FROM pg_stat_activity WHERE datname = $1 AND wait_event ILIKE 'WalSenderWriteData'`,
        [shop.slot],
      )
    ).length
  await until(isBlocked)
  // A reader without a bound would have taken all 60 MB by now.
  await looks(feed, 3)
  expect(await isBlocked()).toBe(1)
  release()
  await until(() => ids.size === 60_000, 40_000)
  expect(feed.errors()).toEqual([])
})

test('the partitions of a table are followed, as is one that comes or goes', async () => {
  const schema = `CREATE TABLE product (id int PRIMARY KEY, price int DEFAULT 10) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF product FOR VALUES FROM (0) TO (10); INSERT INTO product VALUES (1), (2)`
  const shop = await openShop(postgres, { schema, publish: 'FOR TABLE product' })
  const { prices, follow } = shop.app()
  const feed = await follow()
  for (const [id, statement, price] of [
    [1, 'UPDATE product SET price = 20', 20],
    [1, 'TRUNCATE low', undefined],
    [
      11,
      'CREATE TABLE high PARTITION OF product FOR VALUES FROM (10) TO (20); INSERT INTO product VALUES (11)',
      10,
    ],
    [11, 'UPDATE product SET price = 30', 30],
    [11, 'ALTER TABLE product DETACH PARTITION high', undefined],
  ]) {
    await prices.get(id)
    await shop.sql(statement)
    await becomes(() => prices.get(id), price)
  }
  await until(() => feed.stats().invalidatedAll.schema === 2)
  expect(feed.errors()).toEqual([])
})

test('tables go by their stored names, with or without a schema or quotes', async () => {
  const tables = ['"Product"', 'shop."Order"', 'shop."it\'s"', '"a.b"', 'product', 'shop.product']
  const given = ['Product', '"shop"."Order"', "shop.it's", 'a.b', 'public.product', 'shop.product']
  const schema = `CREATE SCHEMA shop; ${tables.map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY);`).join('')}`
  const shop = await openShop(postgres, { schema })
  const calls = []
  await shop
    .app()
    .follow(Object.fromEntries(given.map((name) => [name, (row) => calls.push([name, row.id])])))
  for (const [index, name] of tables.entries()) await shop.sql(`INSERT INTO ${name} VALUES (${index})`)
  await shop.confirmed()
  expect(calls).toEqual(given.map((name, index) => [name, index]))
})
