// What the feed owes to tracked values: unpublished tables, changed definitions, replicas and `caughtUp`.
import { expect, test, vi } from 'vitest'
import { createCache, memoryStore } from '../../../src/index.js'
import { Database } from '../../../src/postgres/database.js'
import { follow } from '../../../src/postgres/index.js'
import { CHANGED_TABLE } from '../../../src/postgres/track/catalog.js'
import { redisStore } from '../../../src/redis/index.js'
import { cleanUp, committed, connect, startProxy, until } from '../../support/index.js'
import { startPostgres } from '../server.js'
import { becomes, refusal } from '../shop.js'
import { openTrackedShop, PRICE, SCHEMA } from './tracked-shop.js'

const postgres = await startPostgres()
const PARTLY = {
  schema: `${SCHEMA}; CREATE TABLE rate (percent int); INSERT INTO rate VALUES (19);
    CREATE FUNCTION vat() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN (TABLE rate); END $$`,
  publish: 'FOR TABLE product, review',
}

/** Real time, and a way to skip some. */
function skippingClock() {
  let skippedMs = 0
  const timer = (job: () => void, ms) => {
    const timeout = setTimeout(job, Math.min(ms, 2 ** 30)).unref()
    return () => clearTimeout(timeout)
  }
  return { now: () => performance.now() + skippedMs, timer, skip: (ms) => (skippedMs += ms) }
}

test.each(['TABLE rate', 'SELECT vat()'])(
  '%s, outside the publication, is fresh for 30 s, until the SQL of its one warning is run',
  async (text) => {
    const [shop, clock] = [await openTrackedShop(postgres, PARTLY), skippingClock()]
    const { query, cached, loads, warnings, write } = await shop.start({
      store: memoryStore(),
      cacheOptions: { clock },
    })
    const page = cached(() => query(text))
    const loadsAfter = async (ms) => (clock.skip(ms), await page(), loads.length)
    expect([await loadsAfter(0), await loadsAfter(20_000), await loadsAfter(10_000)]).toEqual([1, 1, 2])
    await until(() => warnings.length)
    await write(warnings[0].split('\n\n')[1])
    expect([await loadsAfter(0), await loadsAfter(60_000)]).toEqual([3, 3])
    await write('UPDATE rate SET percent = 7')
    expect(Object.values((await page())[0])).toEqual([7])
    expect(warnings).toEqual([expect.stringContaining('public.rate')])
  },
)

test('a table in `ignoreTables` gives no warning, no short life and no reload', async () => {
  const [shop, clock] = [await openTrackedShop(postgres, PARTLY), skippingClock()]
  const options = { store: memoryStore(), cacheOptions: { clock }, ignoreTables: ['rate', 'public.review'] }
  const { query, loads, warnings, reloadedBy } = await shop.start(options)
  const calls = [['SELECT * FROM rate, review, product WHERE product.id = 1']]
  expect(await reloadedBy('UPDATE review SET stars = 1', calls)).toEqual([])
  expect(await reloadedBy('UPDATE review SET stars = 2', [['SELECT vat()']])).toEqual([])
  clock.skip(60_000)
  await query(...calls[0])
  expect([loads.length, warnings]).toEqual([2, []])
  expect(await reloadedBy('UPDATE product SET price = 1', calls)).toEqual([0])
})

test('without `tables`, the SQL of the setup publishes every table that has a key, and breaks no write', async () => {
  const shop = await openTrackedShop(postgres, { ...PARTLY, publish: false })
  const error = await refusal(follow(createCache(), { connection: shop.url, slot: shop.slot }))
  for (const statement of error.sql) await shop.sql(statement)
  const { reloadedBy } = await shop.start()
  const calls = [[PRICE, 1], ['TABLE review']]
  expect(await reloadedBy('UPDATE rate SET percent = 1; UPDATE review SET stars = 1', calls)).toEqual([1])
})

test('text under a collation that ignores case depends on its whole table', async ({ skip }) => {
  const shop = await openTrackedShop(postgres)
  await shop
    .sql(`CREATE COLLATION folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false)`)
    .catch(() => skip('This PostgreSQL has no ICU.'))
  const { reloadedBy } = await shop.start()
  const calls = [['SELECT * FROM product WHERE tenant = $1 COLLATE folded', 'TENANT 0']]
  expect(await reloadedBy('UPDATE product SET price = 1 WHERE id = 2', calls)).toEqual([0])
})

test.each([
  [
    'a table is swapped for another',
    'CREATE TABLE next (id int PRIMARY KEY, price int); INSERT INTO next VALUES (1, 20); ALTER TABLE product RENAME TO old; ALTER TABLE next RENAME TO product',
  ],
  [
    'a table in an earlier schema hides it',
    'CREATE SCHEMA first; CREATE TABLE first.product (id int PRIMARY KEY, price int); INSERT INTO first.product VALUES (1, 20)',
  ],
  ['a column is converted', 'ALTER TABLE product ALTER price TYPE int USING 2 * price'],
])('a value follows when %s, and then follows the new rows', async (_, change) => {
  const shop = await openTrackedShop(postgres)
  const { query, pool, feed } = await shop.start({ poolOptions: { options: '-c search_path=first,public' } })
  const price = async () => (await query(PRICE, 1))[0].price
  await price()
  await shop.sql(change)
  await becomes(price, 20)
  await pool.query('UPDATE product SET price = 30')
  await feed.caughtUp()
  expect(await price()).toBe(30)
})

test.each([
  ['is taken out of a group', 'GRANT staff TO clerk', 'REVOKE staff FROM clerk'],
  ['may no longer bypass policies', 'ALTER ROLE clerk BYPASSRLS', 'ALTER ROLE clerk NOBYPASSRLS'],
])('a value follows when its role %s, and then follows the policy', async (_, grant, revoke) => {
  const schema = `${SCHEMA}; DROP ROLE IF EXISTS clerk; CREATE ROLE clerk;
    DO $$ BEGIN CREATE ROLE staff; EXCEPTION WHEN duplicate_object THEN END $$; ${grant};
    GRANT SELECT ON product, review TO PUBLIC; ALTER TABLE product ENABLE ROW LEVEL SECURITY;
    CREATE POLICY every_row ON product TO staff USING (true);
    CREATE POLICY liked ON product USING (id IN (SELECT product FROM review WHERE stars = 5))`
  const shop = await openTrackedShop(postgres, { schema })
  const { query, write } = await shop.start({ poolOptions: { options: '-c role=clerk' } })
  const count = async () => (await query('TABLE product')).length
  expect(await count()).toBe(6)
  await write(revoke)
  expect(await count()).toBe(0)
  await write('UPDATE review SET stars = 5 WHERE id = 1')
  expect(await count()).toBe(1)
})

test.each([
  ['runs', 'ALTER TABLE product ALTER price TYPE int USING 2 * price'],
  ['runs', 'ALTER TABLE product DROP price, ADD price int DEFAULT 20'],
  ['does not run', 'ALTER TABLE product ALTER price TYPE int USING 2 * price'],
])("while a feed %s, %s invalidates a handler's values and tracked ones", async (state, change) => {
  const shop = await openTrackedShop(postgres)
  const [{ prices, follow }, other] = [shop.app(), await shop.start()]
  await other.feed.close()
  await shop.released()
  const feed = await follow()
  await shop.confirmed()
  const both = async () => [await prices.get(1), (await other.query(PRICE, 1))[0].price].join()
  expect(await both()).toBe('10,10')
  if (state !== 'runs') await feed.close().then(shop.released)
  await shop.sql(change)
  if (state !== 'runs') await follow()
  await becomes(both, '20,20')
})

test('a function that was replaced while no feed ran invalidates tracked values only, and a handover alone nothing', async () => {
  const schema = `${SCHEMA}; CREATE FUNCTION one() RETURNS int IMMUTABLE RETURN 1`
  const shop = await openTrackedShop(postgres, { schema })
  const { bystander } = shop.app()
  const first = await shop.start()
  const read = async (process) => [
    (await process.query('SELECT one()'))[0].one,
    process.loads.length,
    await bystander(),
  ]
  const restart = async ({ feed, cache }, change) => {
    await committed(cache)
    await feed.close().then(shop.released)
    await shop.sql(change)
    return shop.start()
  }
  expect(await read(first)).toEqual([1, 1, 1])
  const second = await restart(first, 'SELECT')
  expect(await read(second)).toEqual([1, 0, 1])
  expect(
    await read(await restart(second, 'CREATE OR REPLACE FUNCTION one() RETURNS int IMMUTABLE RETURN 2')),
  ).toEqual([2, 1, 1])
})

test('a TRUNCATE is announced when it is read again after a failure', async () => {
  const shop = await openTrackedShop(postgres)
  const { query, feed } = await shop.start()
  const counts = async () => [(await query('TABLE product')).length, (await query('TABLE review')).length]
  await feed.caughtUp()
  await shop.confirmed()
  expect(await counts()).toEqual([6, 6])
  const { rows } = Database.prototype as { rows: (...args) => Promise<never[]> }
  let described = 0
  const spy = vi.spyOn(Database.prototype, 'rows').mockImplementation(function (
    this: Database,
    text,
    values,
  ) {
    const fails = text === CHANGED_TABLE && ++described === 2
    return fails ? Promise.reject(new Error('The connection is lost.')) : rows.call(this, text, values)
  })
  cleanUp(() => spy.mockRestore())
  await shop.sql('TRUNCATE product, review')
  await feed.caughtUp({ deadline: '30s' })
  expect(await counts()).toEqual([0, 0])
})

test("within a resource's `originLag` of a change, a value is fresh only until that is over", async () => {
  const [shop, clock] = [await openTrackedShop(postgres), skippingClock()]
  const { cached, pool, write } = await shop.start({ store: memoryStore(), cacheOptions: { clock } })
  const loads = []
  const price = cached(async (id) => (loads.push(id), (await pool.query(PRICE, [id])).rows), {
    originLag: '20s',
  })
  const readBoth = async () => [await price(1), await price(2)]
  clock.skip(20_001)
  await readBoth()
  await write('UPDATE product SET price = 20 WHERE id = 2')
  await readBoth()
  clock.skip(20_001)
  await readBoth()
  await readBoth()
  expect(loads).toEqual([1, 2, 2, 2])
})

test('while `sql.<slot>` is disabled, every read loads, and its query is the only one', async () => {
  const shop = await openTrackedShop(postgres)
  const { cache, query, loads, pool } = await shop.start({ poolOptions: { max: 1 } })
  let answers = 0
  pool.on('connect', (client) => client.connection.on('readyForQuery', () => answers++))
  await query(PRICE, 1)
  await cache.disable(`sql.${shop.slot}`)
  answers = 0
  for (const text of [PRICE, PRICE, 'SELECT stars FROM review WHERE id = $1']) await query(text, 1)
  expect([loads.length, answers]).toEqual([4, 3])
})

test('a role that may not read the catalogs gets its results, uncached, and one warning', async () => {
  const schema = `${SCHEMA}; CREATE ROLE blind; GRANT SELECT ON product TO blind; REVOKE SELECT ON pg_publication FROM PUBLIC`
  const shop = await openTrackedShop(postgres, { schema })
  const { cache, query, loads } = await shop.start({ poolOptions: { options: '-c role=blind' } })
  const warnings = []
  cache.events$.subscribe(({ _tag, message }) => _tag === 'Warning' && warnings.push(message))
  for (let reads = 1; reads <= 2; reads++) {
    expect([await query(PRICE, 1), loads.length]).toEqual([[{ price: 10 }], reads])
    await committed(cache)
  }
  expect(warnings.filter((text) => text.includes('tracked'))).toEqual([
    expect.stringContaining('pg_publication'),
  ])
})

test('after `caughtUp`, a process whose notices are slow reads its own write, each time', async () => {
  const shop = await openTrackedShop(postgres)
  await shop.start()
  const proxy = await startProxy(shop.redis)
  const { query, feed } = await shop.start({ store: redisStore(connect(proxy)) })
  proxy.delay(60, ({ subscriber }) => subscriber)
  const request = async (id) => {
    for (let price = 1; price <= 8; price++) {
      await shop.sql('UPDATE product SET price = $2 WHERE id = $1', [id, price])
      await feed.caughtUp()
      expect(await query(PRICE, id)).toEqual([{ price }])
    }
  }
  await Promise.all([1, 2, 3].map(request))
})

test('`caughtUp` waits for handlers, has a deadline, and ends with its feed', async () => {
  const shop = await openTrackedShop(postgres)
  let finish
  const handling = new Promise((resolve) => (finish = resolve))
  const { feed } = await shop.start({ tables: { product: () => handling } })
  cleanUp(finish)
  await shop.sql('UPDATE product SET price = 20 WHERE id = 1')
  const patient = feed.caughtUp({ deadline: '30s' })
  await expect(feed.caughtUp({ deadline: 300 })).rejects.toMatchObject({ _tag: 'DeadlineExceeded' })
  await expect(feed.caughtUp({ timeout: 300 })).rejects.toMatchObject({ _tag: 'InvalidOption' })
  finish()
  await patient
  await feed.close()
  await expect(feed.caughtUp()).rejects.toMatchObject({ _tag: 'Closed' })
})

test('disabling sql.<slot> stops every value with tracked SQL, and no other', async () => {
  const shop = await openTrackedShop(postgres)
  const { cache, query, cached, loads } = await shop.start()
  let others = 0
  const [page, other] = [cached(() => query(PRICE, 1)), cached(() => ++others)]
  const loadsOfTwoReads = async () => {
    const before = loads.length
    for (const read of [page, other, page, other]) await read()
    return loads.length - before
  }
  expect(await loadsOfTwoReads()).toBe(1)
  await cache.disable(`sql.${shop.slot}`)
  expect(await loadsOfTwoReads()).toBe(2)
  await cache.enable()
  expect([await loadsOfTwoReads(), others]).toEqual([1, 1])
})
