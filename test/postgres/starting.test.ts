// What `follow` says when it starts, and what must not keep an application from starting.
import { expect, test } from 'vitest'
import { columnsRead } from '../../src/postgres/columns-read.js'
import { until } from '../support/index.js'
import { startPostgres } from './server.js'
import { becomes, looks, openShop, PRODUCTS, refusal } from './shop.js'

const postgres = await startPostgres()
const FULL = 'ALTER TABLE public.product REPLICA IDENTITY FULL;'
const warnings = (feed) => feed.events.filter(({ _tag }) => _tag === 'Warning').map(({ message }) => message)

test('a process starts and serves while PostgreSQL is down, and follows once it is back', async () => {
  const own = await startPostgres()
  const shop = await openShop(own)
  const first = shop.app()
  await first.follow().then((feed) => shop.confirmed().then(feed.close))
  await Promise.all([first.prices.get(1), first.prices.get(2), first.bystander()])
  await shop.sql('UPDATE product SET price = 20 WHERE id = 1')
  await own.stop()

  const { prices, follow } = shop.app()
  const feed = await follow()
  await until(() => feed.errors('DatabaseUnavailable').length)
  expect(await prices.get(2)).toBe(10)
  await own.start()
  await becomes(() => prices.get(1), 20)
  expect(await first.bystander()).toBe(1)
})

test('a process starts without its slot, gives the SQL at once, and follows once that is run', async () => {
  const shop = await openShop(postgres)
  await shop.sql('SELECT pg_drop_replication_slot($1)', [shop.slot])
  const { prices, follow } = shop.app()
  const feed = await follow()
  await new Promise(setImmediate)
  const [error] = feed.errors('SetupNeeded')
  expect(await prices.get(1)).toBe(10)
  await shop.sql('UPDATE product SET price = 20')
  for (const statement of error.sql) await shop.sql(statement)
  await becomes(() => prices.get(1), 20)
})

test('a pool that is tracked while PostgreSQL is down is followed once it is back', async () => {
  const own = await startPostgres()
  const shop = await openShop(own)
  await own.stop()
  const { prices, follow } = shop.app()
  const feed = await follow({})
  feed.track(shop.pool)
  await own.start()
  expect(await prices.get(1)).toBe(10)
  await shop.sql('UPDATE product SET price = 20')
  await feed.caughtUp({ deadline: '20s' })
  expect(await prices.get(1)).toBe(20)
})

test('a process starts while PostgreSQL has no replication connection to spare', async () => {
  const shop = await openShop(await startPostgres({ max_wal_senders: 0 }))
  const feed = await shop.app().follow()
  expect((await until(() => feed.errors()[0])).message).toContain('max_wal_senders')
})

test('a handler that reads more than the key is warned of before the first write, and is not called', async () => {
  const shop = await openShop(postgres)
  const calls = []
  const feed = await shop.app().follow({ product: (row) => calls.push(row.id, row.category) })
  await looks(feed)
  expect(warnings(feed)).toEqual([expect.stringContaining('reads "category"')])
  expect(warnings(feed)[0]).toContain(FULL)
  expect(calls).toEqual([])
})

test('the SQL of a first setup provides for the columns that a handler reads', async () => {
  const shop = await openShop(postgres, { publish: false })
  const categories = []
  const tables = { product: ({ category }) => categories.push(category) }
  for (const statement of (await refusal(shop.app().follow(tables))).sql) await shop.sql(statement)
  const feed = await shop.app().follow(tables)
  await shop.sql(`UPDATE product SET category = 'pots' WHERE id = 1`)
  await until(() => categories.length === 2)
  expect([categories, feed.errors(), warnings(feed)]).toEqual([['tea', 'pots'], [], []])
})

test.each([
  ['the key', 'PRIMARY KEY (id, category)', 0],
  ['an index that is the identity', 'UNIQUE (category, id), REPLICA IDENTITY USING INDEX own', 0],
  ['what the key only includes', 'PRIMARY KEY (id) INCLUDE (category)', 1],
])('the warning goes by the identity: a column of %s', async (_, constraint, count) => {
  const schema = `${PRODUCTS}; ALTER TABLE product DROP CONSTRAINT product_pkey, ADD CONSTRAINT own ${constraint}`
  const shop = await openShop(postgres, { schema })
  const feed = await shop.app().follow({ product: (row) => row.category })
  await looks(feed, 1)
  expect(warnings(feed)).toHaveLength(count)
})

test.each([
  ['row => f(row.id, row?.kind)', ['id', 'kind']],
  ['async r=>{await f(r.id),g(`c:${r["a b"]}`,[...r.tags])}', ['id', 'a b', 'tags']],
  ['async product($row) { f($row.größe) }', ['größe']],
  [
    'function (row, more) { const { id, kind: k = 1 } = row; const { no } = row.json }',
    ['json', 'id', 'kind'],
  ],
  ['({ id, "kind": k }) => f(other.price)', ['id', 'kind']],
  ['(row) => f("http://a", row.id, arrow.no, other.row.no) // row.no\n /* row.no */', ['id']],
  ['() => f(row.no, (row) => row.no)', []],
  ['function () { [native code] }', []],
])('the source %s reads %o', (source, columns) =>
  expect(columnsRead(Object.assign(() => undefined, { toString: () => source }))).toEqual(columns),
)
