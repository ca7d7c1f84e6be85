import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { inspect, promisify } from 'node:util'
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { expect, test } from 'vitest'
import { createCache } from '../../src/index.js'
import { instrumentFeed } from '../../src/otel/index.js'
import { follow } from '../../src/postgres/index.js'
import { cleanUp, until } from '../support/index.js'
import { startPostgres, version } from './server.js'
import { becomes, looks, openShop, PRODUCTS, refusal } from './shop.js'

const postgres = await startPostgres()

async function expectToWork(shop, { prices }) {
  await prices.get(1)
  await shop.sql('UPDATE product SET price = 20')
  await becomes(() => prices.get(1), 20)
}

test('on a server as it is installed, nothing is created, and the SQL of the error sets everything up', async () => {
  const stock = await startPostgres({ wal_level: 'replica', max_slot_wal_keep_size: -1 })
  const shop = await openShop(stock, { publish: false })
  const app = shop.app()
  const error = await refusal(app.follow())
  expect(error).toMatchObject({ name: 'FeedError', _tag: 'SetupNeeded' })
  expect(error.sql).toEqual([
    `ALTER SYSTEM SET wal_level = 'logical';`,
    '-- Restart PostgreSQL before you go on.',
    `CREATE PUBLICATION "${shop.slot}" FOR TABLE public.product;`,
    `ALTER SYSTEM SET max_slot_wal_keep_size = '10GB';`,
    'SELECT pg_reload_conf();',
    `SELECT pg_create_logical_replication_slot('${shop.slot}', 'pgoutput'${version < 17 ? '' : ', failover => true'});`,
  ])
  expect(error.message).toContain(error.sql.join('\n'))
  expect(await shop.slotRow()).toBeUndefined()
  for (const statement of error.sql)
    await (statement.startsWith('--') ? stock.stop().then(stock.start) : shop.sql(statement))
  await app.follow()
  await expectToWork(shop, app)
})

const PARTITIONED = `CREATE TABLE product (id int PRIMARY KEY, price int DEFAULT 10) PARTITION BY HASH (id);
  CREATE TABLE part PARTITION OF product FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO product VALUES (1)`

test.each([
  ['lacks public.product', 'WITH (publish_via_partition_root = false)', PRODUCTS],
  ['lacks public.product', 'WITH (publish_via_partition_root = false)', PARTITIONED],
  ['leaves out some rows', 'FOR TABLE product WHERE (id > 1)', PRODUCTS],
  ['TRUNCATE of a partition', 'FOR TABLE product WITH (publish_via_partition_root)', PARTITIONED],
  ['no primary key', 'FOR ALL TABLES', `${PRODUCTS}; ALTER TABLE product DROP CONSTRAINT product_pkey`],
])('the SQL of the error "%s" corrects it', async (message, publish, schema) => {
  const shop = await openShop(postgres, { publish, schema })
  const app = shop.app()
  await app.bystander()
  const error = await refusal(app.follow())
  expect(error.message).toContain(message)
  expect(await app.bystander()).toBe(1)
  for (const statement of error.sql) await shop.sql(statement)
  await app.follow()
  await expectToWork(shop, app)
})

test('a role needs REPLICATION and nothing else, and a publication may have any name', async () => {
  const shop = await openShop(postgres, { publish: false })
  await shop.sql('CREATE ROLE "App" LOGIN; CREATE PUBLICATION "it\'s, ""odd""" FOR TABLE product')
  await shop.createSlot()
  const app = shop.app()
  const { host, port } = postgres
  const options = { connection: { host, port, user: 'App', database: shop.slot }, publication: `it's, "odd"` }
  await app.bystander()
  const error = await refusal(app.follow(undefined, options))
  expect([error.sql, await app.bystander()]).toEqual([['ALTER ROLE "App" REPLICATION;'], 1])
  await shop.sql(error.sql[0])
  const feed = await app.follow(undefined, options)
  await expectToWork(shop, app)
  await shop.confirmed()
  expect(feed.errors()).toEqual([])
})

test('a slot that is older than its publication is reported, without emptying the cache again and again', async () => {
  const shop = await openShop(postgres, { publish: false })
  await shop.createSlot()
  const app = shop.app()
  expect((await refusal(app.follow())).message).toContain('must be made after its publication')
  await shop.sql('UPDATE product SET price = 15')
  await shop.sql(`CREATE PUBLICATION ${shop.slot} FOR TABLE product`)
  const feed = await app.follow()
  // PostgreSQL 18 passes over such changes, which the new slot's invalidation has covered.
  if (version < 18) {
    const error = await until(() => feed.errors('SetupNeeded')[2])
    expect(feed.stats().invalidatedAll.newSlot).toBe(1)
    for (const statement of error.sql) await until(() => shop.sql(statement))
  }
  await expectToWork(shop, app)
})

test('a table that leaves the publication under a running feed is reported, and nothing is missed', async () => {
  const shop = await openShop(postgres, { publish: 'FOR TABLE product' })
  const app = shop.app()
  const feed = await app.follow()
  await shop.sql(`ALTER PUBLICATION ${shop.slot} DROP TABLE product`)
  const error = await until(() => feed.errors('SetupNeeded')[0])
  await app.prices.get(1)
  await shop.sql('UPDATE product SET price = 20')
  await shop.sql(error.sql[0])
  await becomes(() => app.prices.get(1), 20)
})

test('a lock on a followed table does not hold the feed up', async () => {
  const shop = await openShop(postgres)
  const locker = await shop.pool.connect()
  cleanUp(() => locker.release(true))
  await locker.query('BEGIN; LOCK product')
  const feed = await shop.app().follow()
  await looks(feed)
  expect([feed.stats().consuming, feed.errors()]).toEqual([true, []])
})

test('what SQL cannot correct is refused by name', async () => {
  const schema = `${PRODUCTS}; CREATE VIEW cheap AS TABLE product; CREATE UNLOGGED TABLE draft (id int PRIMARY KEY)`
  const shop = await openShop(postgres, { schema })
  await shop.sql(`SELECT pg_create_physical_replication_slot('physical')`)
  const handler = () => undefined
  const tables = { 'product; DROP TABLE product': handler, cheap: handler, draft: handler }
  const { message, sql } = await refusal(
    shop.app().follow(tables, { slot: 'physical', publication: shop.slot }),
  )
  for (const part of [
    'no table "product; DROP',
    'cheap is not a logged',
    'draft is not a logged',
    'not a lasting pgoutput',
  ])
    expect(message).toContain(part)
  expect(sql).toEqual([])
})

test('a feed refuses to count as a synchronous standby, and to follow a standby', async () => {
  const own = await startPostgres({ synchronous_commit: 'local' })
  const shop = await openShop(own)
  const app = shop.app()
  for (const names of ['*', 'ANY 1 (other, "Freshet-Cache")']) {
    await shop.sql(`ALTER SYSTEM SET synchronous_standby_names = '${names}'`)
    await own.stop().then(own.start)
    expect((await refusal(app.follow())).message).toContain('count as a standby')
  }
  await own.stop()
  await writeFile(join(own.folder, 'standby.signal'), '')
  await own.start()
  const feed = await app.follow()
  expect((await until(() => feed.errors('SetupNeeded')[0])).message).toContain('Connect to the primary')
})

test.each([
  [{ slot: 'Shop-Cache' }, '`slot`'],
  [{ slot: undefined }, '`slot`'],
  [{ connection: undefined }, '`connection`'],
  [{ connection: 'host=db password=hunter2' }, '`connection`'],
  [{ connection: { query() {} } }, '`connection`'],
  [{ tables: new Map() }, '`tables`'],
  [{ tables: ['product'] }, '`tables`'],
  [{ tables: { product: true } }, 'function for "product"'],
  [{ publication: '' }, '`publication`'],
  [{ handlerTimeout: 0 }, '`handlerTimeout`'],
  [{ table: {} }, '`table`'],
])('the options %o are refused', async (given, name) => {
  const options = { connection: postgres.url(), slot: 'shop', tables: { product() {} }, ...given }
  const error = await refusal(follow(createCache(), options))
  expect(error).toMatchObject({ _tag: 'InvalidOption', message: expect.stringContaining(name) })
  expect(error.message).not.toContain('hunter2')
})

test.each([
  ['an unknown role', postgres.url('postgres', 'stranger:hunter2'), '"stranger" does not exist'],
  ['an unknown database', postgres.url('shpo', 'postgres:hunter2'), '"shpo" does not exist'],
  ['a malformed URL', postgres.url('postgres', 'postgres:hunter2').replace(/:\d+/, ':port'), 'Invalid URL'],
])('%s is refused without showing the password', async (_, connection, message) => {
  const error = await refusal(follow(createCache(), { connection, slot: 'shop', tables: { product() {} } }))
  expect(error).toMatchObject({ _tag: 'DatabaseUnavailable', message: expect.stringContaining(message) })
  expect(inspect(error, { depth: 9 })).not.toContain('hunter2')
})

test('a feed whose cache is closed stops without confirming, even if its handler hides the error', async () => {
  const shop = await openShop(postgres)
  const { cache, prices, follow } = shop.app()
  const feed = await follow({
    product: (row) => cache.close({ drain: 0 }).then(() => prices.invalidate(row.id).catch(() => 0)),
  })
  const completed = new Promise((complete) => feed.events$.subscribe({ complete }))
  await shop.sql('UPDATE product SET price = 20')
  const lsn = await shop.walEnd()
  await completed
  await shop.released()
  expect([feed.errors().at(-1)._tag, await shop.isConfirmed(lsn)]).toEqual(['Closed', false])
})

test('an unlimited slot is warned of, as a process warning if nobody subscribes', async () => {
  const shop = await openShop(await startPostgres({ max_slot_wal_keep_size: -1 }))
  const warned = once(process, 'warning')
  const feed = await follow(shop.app().cache, {
    connection: shop.url,
    slot: shop.slot,
    tables: { product() {} },
  })
  cleanUp(feed.close)
  expect((await warned)[0].message).toContain('max_slot_wal_keep_size')
})

test('metrics show the role, the lag, the changes and the errors', async () => {
  const shop = await openShop(postgres)
  let release
  const held = new Promise((resolve) => (release = resolve))
  const feed = await shop.app().follow({ product: (row) => held.then(() => row.price) })
  const reader = new (class extends MetricReader {
    async onForceFlush() {}
    async onShutdown() {}
  })()
  instrumentFeed(feed, { meterProvider: new MeterProvider({ readers: [reader] }) })
  const collect = async () =>
    Object.fromEntries(
      (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics.flatMap(({ descriptor, dataPoints }) =>
        dataPoints.map(({ attributes, value }) => [
          [descriptor.name, ...Object.values(attributes)]
            .join(' ')
            .replace(`freshet.feed.`, '')
            .replace(` ${shop.slot}`, ''),
          value,
        ]),
      ),
    )
  await shop.sql('UPDATE product SET price = 20')
  await until(async () => (await collect()).lag > 1.5)
  expect((await collect()).backlog).toBeGreaterThan(0)
  release()
  await until(async () => (await collect()).lag === 0)
  expect(await collect()).toMatchObject({
    consuming: 1,
    changes: 3,
    'errors ColumnMissing': 1,
    'errors HandlerFailed': 0,
    'invalidated_all column': 1,
  })
})

test('the built entry works by require, and the process exits once the feed is closed', async () => {
  const shop = await openShop(postgres)
  const script = `
    const cache = require('freshet-cache').createCache()
    const [, connection, slot] = process.argv
    const product = (row) => { console.log(row.id); void following.then((feed) => feed.close()) }
    const following = require('freshet-cache/postgres').follow(cache, { connection, slot, tables: { product } })`
  await shop.sql('DELETE FROM product WHERE id = 2')
  const output = await promisify(execFile)(process.execPath, ['-e', script, shop.url, shop.slot])
  expect(output).toEqual({ stdout: '2\n', stderr: '' })
})
