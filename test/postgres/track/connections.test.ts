// Tracking must not change what the application's queries and transactions do.
import { AsyncLocalStorage } from 'node:async_hooks'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import DataLoader from 'dataloader'
import pg from 'pg'
import { firstValueFrom } from 'rxjs'
import { expect, test } from 'vitest'
import { cleanUp, until } from '../../support/index.js'
import { startPgBouncer } from '../pgbouncer.js'
import { startPostgres } from '../server.js'
import { openTrackedShop, PRICE, SCHEMA, withClient } from './tracked-shop.js'

const postgres = await startPostgres()
const open = async (options?, schema?) => (await openTrackedShop(postgres, { schema })).start(options)
const priceOn = async (on, id = 1) => (await on.query(PRICE, [id])).rows[0].price

test('a value that was read in an earlier transaction goes to its own reader only, and so does a whole of it', async () => {
  const { cached, pool } = await open()
  const ambient = new AsyncLocalStorage()
  let began
  const loading = new Promise((resolve) => (began = resolve))
  const price = cached(() => (began(), priceOn(ambient.getStore() ?? pool)))
  const label = cached(async () => `€${Number(await price())}`)
  const shown = []
  await withClient(pool, async (client) => {
    await client.query('BEGIN; UPDATE product SET price = 99')
    const inside = ambient.run(client, () => label())
    await loading
    label.value$().subscribe((value) => shown.push(value))
    expect(await Promise.all([inside, label(), price()])).toEqual(['€99', '€10', 10])
    await client.query('ROLLBACK')
  })
  await until(() => shown.length)
  expect([await label(), shown]).toEqual(['€10', ['€10']])
})

test('a stream that began in a transaction, and whose loads are slow, keeps no reader from its value', async () => {
  const { cached, pool } = await open()
  const ambient = new AsyncLocalStorage()
  const price = cached(() => sleep(150).then(() => priceOn(ambient.getStore() ?? pool)))
  await withClient(pool, async (client) => {
    await client.query('BEGIN; UPDATE product SET price = 99')
    const subscription = ambient.run(client, () => price.value$().subscribe())
    const inside = ambient.run(client, () => firstValueFrom(price.value$()))
    const values = await Promise.race([Promise.all([inside, price()]), sleep(10_000)])
    subscription.unsubscribe()
    await client.query('ROLLBACK')
    expect(values).toEqual([99, 10])
  })
})

test("the error of another reader's failed transaction is not shared either", async () => {
  const { cached, pool } = await open()
  const ambient = new AsyncLocalStorage()
  const price = cached(() => priceOn(ambient.getStore() ?? pool))
  await withClient(pool, async (client) => {
    await client.query('BEGIN; SELECT 1 / 0').catch(() => undefined)
    const inside = ambient.run(client, () => price()).catch(({ code }) => code)
    expect(await Promise.all([inside, price()])).toEqual(['25P02', 10])
    await client.query('ROLLBACK')
  })
})

test("a loader's own transaction keeps its writes, its settings and its order, also where planning fails", async () => {
  const { cached, pool } = await open({ poolOptions: { max: 1 } })
  const run = cached(() =>
    withClient(pool, async (client) => {
      const values = [1]
      // None is awaited before the next is sent.
      const results = Promise.all([
        client.query('BEGIN'),
        client.query('SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SET LOCAL jit = on'),
        client.query('UPDATE product SET price = price + 1 WHERE id = $1', values),
        client.query('SELECT 1 AS one INTO TEMP scratch'),
        client.query('SELECT id = 1 AS first FROM product GROUP BY id = 1 ORDER BY 1'),
        client.query(`SELECT current_setting('jit') AS jit, current_setting('enable_indexscan') AS scans`),
        client.query('COMMIT'),
      ])
      values[0] = 2
      return (await results).slice(4).map(({ command, rows }) => [command, ...rows])
    }),
  )
  expect(await run()).toEqual([
    ['SELECT', { first: false }, { first: true }],
    ['SELECT', { jit: 'on', scans: 'on' }],
    ['COMMIT'],
  ])
  expect([await priceOn(pool, 1), await priceOn(pool, 2)]).toEqual([11, 10])
  expect((await pool.query('TABLE pg_prepared_statements')).rows).toEqual([])
})

test('the isolation level can be set in one text with a query', async () => {
  const { cached, pool, write } = await open()
  const price = cached(() =>
    withClient(pool, async (client) => {
      await client.query('BEGIN')
      const results = await client.query(
        'SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT price FROM product WHERE id = 1; COMMIT',
      )
      return results[1].rows[0].price
    }),
  )
  expect(await price()).toBe(10)
  await write('UPDATE product SET price = 20')
  expect(await price()).toBe(20)
})

test('a text with several statements runs once, and a wrong one gives its own error', async () => {
  const { query, cached, pool } = await open()
  await cached(
    async () => (await pool.query('SELECT 1; COMMIT; UPDATE product SET price = price + 1')).length,
  )()
  expect(await priceOn(pool)).toBe(11)
  await expect(query('SELECT nothing FROM product')).rejects.toMatchObject({ code: '42703', position: '8' })
  await expect(query(PRICE)).rejects.toMatchObject({ code: '42P02' })
})

test('every form of a query is tracked, on a client too', async () => {
  const shop = await openTrackedShop(postgres)
  const { cached, feed, write } = await shop.start()
  const client = new pg.Client(shop.url)
  expect(feed.track(feed.track(client))).toBe(client)
  await client.connect()
  cleanUp(() => client.end())
  const withCallback = (send) => new Promise((resolve) => send((_error, result) => resolve(result)))
  class Tagged {
    values = [1]
    get text() {
      return PRICE
    }
  }
  const forms = [
    () => client.query({ text: PRICE, values: [1], name: 'price' }),
    () => client.query({ text: PRICE }, [1]),
    () => client.query(new Tagged()),
    () => withCallback((done) => client.query(PRICE, [1], done)),
    () => withCallback((callback) => client.query({ text: PRICE, values: [1], callback })),
    async () => (await once(client.query(new pg.Query(PRICE, [1], () => undefined)), 'end'))[0],
    () => client.query('/* a /* nested */ comment */ SELECT price FROM product WHERE id = 1;'),
    () => client.query(`-- it's\nSELECT price FROM product WHERE $a$;'$a$ <> E'\\'' AND id = 1;`),
  ].map((send) => cached(async () => (await send()).rows[0].price))
  const readAll = () => Promise.all(forms.map((read) => read()))
  expect(await readAll()).toEqual(forms.map(() => 10))
  await write('UPDATE product SET price = 20 WHERE id = 1')
  expect(await readAll()).toEqual(forms.map(() => 20))
})

test('a cursor that is closed at once has been sent by then', async () => {
  const { cached, pool } = await open()
  // `pg-cursor` ignores an earlier `close`, and would then keep its connection for ever.
  class Cursor extends pg.Query {
    isSent = false
    submit(connection) {
      this.isSent = true
      return super.submit(connection)
    }
    close = async () => this.isSent
  }
  const closes = cached(() =>
    withClient(pool, async (client) => {
      const cursor = client.query(new Cursor(PRICE, [1]))
      const [wasSent] = await Promise.all([cursor.close(), once(cursor, 'end')])
      return wasSent
    }),
  )
  expect(await closes()).toBe(true)
})

test('a pipelined client answers its queries before it ends', async () => {
  const shop = await openTrackedShop(postgres)
  const { cached, feed } = await shop.start()
  const client = feed.track(new pg.Client({ connectionString: shop.url, pipeline: true }))
  await client.connect()
  const prices = cached(() => Promise.all([priceOn(client, 1), priceOn(client, 2), client.end()]))
  expect((await prices()).slice(0, 2)).toEqual([10, 10])
})

test('loads that queue for one connection keep their own dependencies', async () => {
  const { cached, pool, write } = await open({ poolOptions: { max: 1 } })
  const loads = []
  const price = cached(
    (id) => (loads.push(id), id % 2 ? priceOn(pool, id) : withClient(pool, (client) => priceOn(client, id))),
  )
  const readAll = () =>
    Promise.all([1, 2, 3, 4, 5, 6].map((id) => Promise.all([priceOn(pool, id), price(id)])))
  await pool.query('SELECT')
  await readAll()
  await write('UPDATE product SET price = 20 WHERE id IN (2, 3)')
  loads.length = 0
  expect((await readAll()).map(([, cached]) => cached)).toEqual([10, 20, 20, 10, 10, 10])
  expect(loads.sort((a, b) => a - b)).toEqual([2, 3])
})

test.each(['a loader', 'code outside any loader'])(
  'a load follows its row in a batch that %s began',
  async (first) => {
    const { cached, pool, write } = await open()
    let batches = 0
    const prices = new DataLoader(
      async (ids) => (
        batches++,
        (await pool.query('SELECT price FROM product WHERE id = ANY ($1) ORDER BY id', [ids])).rows
      ),
      { cache: false, batchScheduleFn: (dispatch) => setTimeout(dispatch, 300) },
    )
    const price = cached((id) => prices.load(id))
    await Promise.all([first === 'a loader' ? price(1) : prices.load(1), price(2)])
    expect(batches).toBe(1)
    await write('UPDATE product SET price = 20 WHERE id = 2')
    expect(await price(2)).toEqual({ price: 20 })
  },
)

test('a batch that no loader began is noticed behind another query of its client', async () => {
  const shop = await openTrackedShop(postgres)
  const { cached, feed, write } = await shop.start()
  const client = feed.track(new pg.Client(shop.url))
  await client.connect()
  cleanUp(() => client.end())
  const prices = new DataLoader(
    async (ids) => {
      void client.query('SELECT pg_sleep(0.05)')
      return (await client.query('SELECT price FROM product WHERE id = ANY ($1) ORDER BY id', [ids])).rows
    },
    { cache: false, batchScheduleFn: (dispatch) => setTimeout(dispatch, 300) },
  )
  const price = cached((id) => prices.load(id))
  await Promise.all([prices.load(1), price(2)])
  await write('UPDATE product SET price = 20 WHERE id = 2')
  expect(await price(2)).toEqual({ price: 20 })
})

test.each([
  ['a function', `SELECT use_tenant()`],
  ['set_config', `SELECT set_config('search_path', 'other', false)`],
  ['SET', `set schema 'other'`],
])('a search path that %s has changed outside a loader is noticed', async (_, change) => {
  const schema = `${SCHEMA}; CREATE SCHEMA other; CREATE TABLE other.product AS TABLE product; ALTER TABLE other.product ADD PRIMARY KEY (id);
    CREATE FUNCTION use_tenant() RETURNS text LANGUAGE sql AS $$ SELECT set_config('search_path', 'other', false) $$`
  const { query, pool, write } = await open({ poolOptions: { max: 1 } }, schema)
  await query(PRICE, 1)
  await query(PRICE, 3)
  await pool.query(change)
  await query(PRICE, 2)
  await write('UPDATE other.product SET price = 20')
  expect(await query(PRICE, 2)).toEqual([{ price: 20 }])
})

test('two caches that track one pool both notice a new search path', async () => {
  const schema = `${SCHEMA}; CREATE SCHEMA other; CREATE TABLE other.product (id int PRIMARY KEY, price int)`
  const shop = await openTrackedShop(postgres, { schema })
  const [first, second] = [await shop.start({ poolOptions: { max: 1 } }), await shop.start()]
  const pool = second.feed.track(first.pool)
  const rows = second.cached(async (id) => (await pool.query(PRICE, [id])).rows)
  await rows(1)
  await rows(2)
  await pool.query('SET search_path = other')
  await first.query(PRICE, 1)
  await rows(3)
  await second.write('INSERT INTO other.product VALUES (3, 20)')
  expect(await rows(3)).toEqual([{ price: 20 }])
})

test('a `query_timeout` that is too short for planning ends neither the connection nor its transaction', async () => {
  const shop = await openTrackedShop(postgres)
  const { cached, pool } = await shop.start({ poolOptions: { query_timeout: 300 } })
  await withClient(shop.pool, async (locker) => {
    await locker.query('BEGIN; LOCK product')
    const outcomes = cached(() =>
      withClient(pool, async (client) => {
        await client.query('BEGIN')
        const message = await priceOn(client).catch((error) => error.message)
        await locker.query('COMMIT')
        return [message, (await client.query({ text: 'COMMIT', query_timeout: 10_000 })).command]
      }),
    )
    expect(await outcomes()).toEqual(['Query read timeout', 'COMMIT'])
  })
})

test('a connection that is killed while its query is held back fails that query, and not the process', async () => {
  const shop = await openTrackedShop(postgres)
  const { cached, pool } = await shop.start()
  const price = cached(() =>
    withClient(pool, async (client) => {
      await priceOn(client, 1)
      shop.redis.freeze()
      const reading = priceOn(client, 2).catch((error) => error.message)
      const ended = new Promise((resolve) => client.once('end', resolve))
      await shop.sql('SELECT pg_terminate_backend($1)', [client.processID])
      await Promise.race([ended, sleep(1000)])
      shop.redis.thaw()
      return reading
    }),
  )
  expect(await price()).toMatch(/connection error/)
})

test('a load does not stay behind another whose connection stalls while it plans', async () => {
  const { cached, pool, query, write } = await open()
  await query('SELECT stars FROM review')
  await withClient(pool, async (client) => {
    const { stream } = client.connection
    stream.pause()
    const written = stream.bytesWritten
    const stalled = cached(() => priceOn(client))()
    await until(() => stream.bytesWritten > written)
    const rows = await Promise.race([query(PRICE, 2), sleep(5000)])
    stream.resume()
    expect([rows, await stalled]).toEqual([[{ price: 10 }], 10])
  })
  await write('UPDATE product SET price = 20')
  expect(await query(PRICE, 2)).toEqual([{ price: 20 }])
})

test('a query runs while Redis is down, and while its table is locked against planning', async () => {
  const shop = await openTrackedShop(postgres)
  const { query, write } = await shop.start()
  await withClient(shop.pool, async (client) => {
    await client.query('BEGIN; LOCK product')
    const reading = query(PRICE, 1)
    await until(
      async () =>
        (
          await shop.sql(`SELECT FROM pg_stat_activity WHERE query = $1 AND wait_event_type = 'Lock'`, [
            PRICE,
          ])
        ).length,
    )
    await client.query('COMMIT')
    expect(await reading).toEqual([{ price: 10 }])
  })
  await write('UPDATE product SET price = 20')
  expect(await query(PRICE, 1)).toEqual([{ price: 20 }])
  shop.redis.freeze()
  expect(await query(PRICE, 2)).toEqual([{ price: 20 }])
  shop.redis.thaw()
})

test('it works through PgBouncer in transaction mode, and leaves nothing on its servers', async ({
  skip,
}) => {
  const shop = await openTrackedShop(postgres)
  const port = await startPgBouncer(postgres)
  if (!port) skip('There is no PgBouncer.')
  const { query, reloadedBy, pool } = await shop.start({
    poolOptions: { connectionString: shop.url.replace(/:\d+\//, `:${port}/`) },
  })
  const calls = Array.from({ length: 24 }, (_, n) => [
    `SELECT price AS "${n}" FROM product WHERE id = $1`,
    (n % 6) + 1,
  ])
  await Promise.all([
    ...calls.map((call) => query(...call)),
    ...calls.map(() => pool.query('SELECT pg_sleep(0.01)')),
  ])
  expect(await reloadedBy('UPDATE product SET price = 20 WHERE id = 2', calls)).toEqual([1, 7, 13, 19])
  const left = `SELECT pg_sleep(0.1), count(*)::int + (current_setting('enable_indexscan') = 'off')::int AS n FROM pg_prepared_statements`
  expect((await Promise.all([pool.query(left), pool.query(left)])).map(({ rows }) => rows[0].n)).toEqual([
    0, 0,
  ])
})

test.each([undefined, 'postgres://localhost', { query() {} }])('`track` refuses %o', async (given) => {
  const { feed } = await open()
  expect(() => feed.track(given)).toThrow(expect.objectContaining({ _tag: 'InvalidOption' }))
})
