import { expect, test } from 'vitest'
import { redisStore } from '../../../src/redis/index.js'
import { committed, connect, startCluster, startProxy, until } from '../../support/index.js'
import { startPostgres } from '../server.js'
import { openTrackedShop, PRICE, SCHEMA } from './tracked-shop.js'

const postgres = await startPostgres()
const LIST = 'SELECT id FROM product WHERE category = $1 ORDER BY id'
const each = (text, values = [1, 2, 3]) => values.map((value) => [text, value])

test('a moved row reloads its two lists and the page built from them, in another process, and no other list', async () => {
  const shop = await openTrackedShop(postgres)
  await shop.start()
  const { query, cached, loads } = await shop.start()
  const page = cached(async () => (await query(LIST, 3)).length)
  const seen = { 1: [], 2: [], 3: [], page: [] }
  for (const category of [1, 2, 3])
    query.value$(LIST, category).subscribe((rows) => seen[category].push(rows.map(({ id }) => id)))
  page.value$().subscribe((count) => seen.page.push(count))
  await until(() => Object.values(seen).every((values) => values.length === 1))
  await shop.sql('UPDATE product SET category = 3 WHERE id = 1')
  await until(() => seen.page.length === 2 && seen[1].length === 2 && seen[3].length === 2)
  expect(seen).toEqual({
    1: [[1, 2], [2]],
    2: [[3, 4]],
    3: [
      [5, 6],
      [1, 5, 6],
    ],
    page: [2, 3],
  })
  expect(loads.filter(([, category]) => category === 2)).toHaveLength(1)
})

const shared = await (await openTrackedShop(postgres)).start()
const WITH_REVIEWS = 'SELECT * FROM product p LEFT JOIN review r ON r.product = p.id'
const SET_PRICE = 'UPDATE product SET price = price + 1 WHERE id = 2'
const SET_STARS = 'UPDATE review SET stars = stars + 1 WHERE id = 2'

test.each([
  ['a lookup by key', SET_PRICE, each(PRICE), [1]],
  ['a key in other spellings', SET_PRICE, each(PRICE, ['01', '02', ' 2', 2n]), [1, 2, 3]],
  [
    'a key in the text',
    SET_PRICE,
    [1, 2].map((id) => [`SELECT * FROM product WHERE id = ${id} LIMIT 1`]),
    [1],
  ],
  ['an empty result', 'INSERT INTO product VALUES (8)', each(PRICE, [7, 8]), [1]],
  [
    'an array of keys',
    SET_PRICE,
    each('SELECT * FROM product WHERE id = ANY ($1)', [[1, 3], [2, 3], '{4,2}', '{4}', []]),
    [1, 2],
  ],
  [
    'a list by tenant',
    SET_PRICE,
    each('SELECT count(*) FROM product WHERE tenant = $1', ['tenant 0', 'tenant 1']),
    [0],
  ],
  [
    'a key within a tenant',
    SET_PRICE,
    each(`SELECT * FROM product WHERE tenant = 'tenant 0' AND id = $1`, [2, 4]),
    [0],
  ],
  ['either of two keys', SET_PRICE, each('SELECT * FROM product WHERE id = $1 OR category = 3'), [1]],
  ['a row with its children', SET_STARS, each(`${WITH_REVIEWS} WHERE p.id = $1`), [1]],
  ['rows with their children', SET_STARS, each(`${WITH_REVIEWS} WHERE p.id IN ($1, 6)`), [1]],
  [
    'children in a subquery',
    SET_STARS,
    each('SELECT (SELECT avg(stars) FROM review WHERE product = p.id) FROM product p WHERE id = $1'),
    [1],
  ],
  [
    'two counts',
    SET_STARS,
    each(
      'SELECT (SELECT count(*) FROM product WHERE id = $1), (SELECT count(*) FROM review WHERE product = $1) AS reviews',
    ),
    [1],
  ],
  [
    'a query of another table',
    SET_STARS,
    [['SELECT count(*) FROM product'], ['SELECT count(*) FROM review']],
    [1],
  ],
  [
    'a new table, an index and a grant',
    'CREATE TABLE note (id int PRIMARY KEY); CREATE INDEX ON product (price); GRANT SELECT ON product TO PUBLIC',
    each(PRICE),
    [],
  ],
  ['a temporary table', 'CREATE TEMP TABLE product (id int); DROP TABLE pg_temp.product', each(PRICE), []],
  [
    'an altered table',
    'ALTER TABLE review ADD COLUMN title text',
    [[PRICE, 1], ['SELECT * FROM review WHERE id = 1']],
    [1],
  ],
])('only its own rows invalidate %s', async (_, write, calls, expected) =>
  expect(await shared.reloadedBy(write, calls)).toEqual(expected),
)

test('under the default replica identity, an update reloads one lookup and every list', async () => {
  const schema = SCHEMA.replaceAll('FULL', 'DEFAULT')
  const { reloadedBy } = await (await openTrackedShop(postgres, { schema })).start()
  const calls = [...each(PRICE), ...each(LIST)]
  expect(await reloadedBy(SET_PRICE, calls)).toEqual([1, 3, 4, 5])
  expect(await reloadedBy('INSERT INTO product VALUES (7, null, 2)', calls)).toEqual([4])
})

test('a partitioned table is as precise, also for a partition that is added later', async () => {
  const schema = `CREATE TABLE product (id int PRIMARY KEY, price int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF product FOR VALUES FROM (0) TO (3); INSERT INTO product VALUES (1, 1), (2, 1)`
  const { reloadedBy, write } = await (await openTrackedShop(postgres, { schema })).start()
  expect(await reloadedBy(SET_PRICE, each(PRICE))).toEqual([1])
  await write('CREATE TABLE high PARTITION OF product DEFAULT')
  expect(await reloadedBy('INSERT INTO high VALUES (3, 1)', each(PRICE))).toEqual([2])
})

test('on a Cluster too, and no text or UUID of a row is in a key', async () => {
  const [shop, cluster] = [await openTrackedShop(postgres), await startCluster()]
  await shop.start({ store: redisStore(cluster.connect()) })
  const { reloadedBy, cached, pool, write } = await shop.start({ store: redisStore(cluster.connect()) })
  expect(await reloadedBy(SET_PRICE, [...each(PRICE), ...each(LIST)])).toEqual([1, 3])
  const count = cached(
    async () => (await pool.query('SELECT FROM product WHERE tenant = $1', ['hunter2'])).rowCount,
  )
  expect(await count()).toBe(0)
  await write(`UPDATE product SET tenant = 'hunter2' WHERE id = 1`)
  expect(await count()).toBe(1)
  const keys = (await Promise.all(cluster.primaries.map(({ admin }) => admin.keys('*')))).flat()
  expect(keys.filter((key) => key.includes('product.tenant='))).toHaveLength(1)
  expect(keys.join()).not.toContain('hunter2')
})

test('a load of a known query makes one more round trip to Redis, and none more to PostgreSQL', async () => {
  const shop = await openTrackedShop(postgres)
  await shop.start()
  const proxy = await startProxy(shop.redis)
  const { cache, cached, pool, feed } = await shop.start({
    store: redisStore(connect(proxy)),
    poolOptions: { max: 1 },
  })
  await feed.close()
  let answers = 0
  pool.on('connect', (client) => client.connection.on('readyForQuery', () => answers++))
  // Each value is in the text, as Sequelize writes it.
  const loaderOn = (on) =>
    cached(async (id) => (await on.query(`SELECT price FROM product WHERE id = ${id}`)).rows)
  const [tracked, untracked] = [loaderOn(pool), loaderOn(shop.pool)]
  await Promise.all([tracked(1), untracked(1)])
  await committed(cache)
  await pool.query('INSERT INTO review (id) VALUES (9)')
  answers = 0
  proxy.delay(30)
  const tripsOf = async (read) => {
    const trips = proxy.countRoundTrips(/heartbeat|ping/i)
    await read(2)
    await committed(cache)
    return trips()
  }
  expect([await tripsOf(untracked), await tripsOf(tracked)]).toEqual([3, 4])
  expect(answers).toBe(1)
})

test('concurrent loads share the planning of their query, and none of their rows', async () => {
  const { query, pool, reloadedBy } = await (await openTrackedShop(postgres)).start()
  const ids = [1, 2, 3, 4, 5, 6]
  let plannings = 0
  pool.on('connect', (client) =>
    client.connection.on('commandComplete', ({ text }) => (plannings += Number(text === 'PREPARE'))),
  )
  await Promise.all(ids.map(() => pool.query('SELECT pg_sleep(0.05)')))
  await Promise.all(ids.map((id) => query(PRICE, id)))
  // A table's first query is planned twice.
  expect(plannings).toBe(2)
  const calls = ids.map((id) => [PRICE, id])
  for (const [place, id] of ids.entries())
    expect(await reloadedBy(`UPDATE product SET price = 20 WHERE id = ${id}`, calls)).toEqual([place])
})

test.each(['price > ?.5', 'price BETWEEN ? AND ?0', `tenant NOT BETWEEN 'a?' AND 'b?'`])(
  'texts that differ only in the values of %s share a plan',
  async (condition) => {
    const { query, pool } = await (await openTrackedShop(postgres)).start({ poolOptions: { max: 1 } })
    let answers = 0
    pool.on('connect', (client) => client.connection.on('readyForQuery', () => answers++))
    const read = (n) => query(`SELECT id FROM product WHERE ${condition.replaceAll('?', n)}`)
    await read(1)
    answers = 0
    await read(2)
    expect(answers).toBe(1)
  },
)

test('the function in a policy does not count for a role that bypasses it', async () => {
  const schema = `${SCHEMA}; CREATE FUNCTION me() RETURNS text STABLE RETURN current_setting('app.tenant');
    ALTER TABLE product ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON product USING (tenant = me())`
  const { reloadedBy } = await (await openTrackedShop(postgres, { schema })).start()
  expect(await reloadedBy(SET_PRICE, each(PRICE))).toEqual([1])
})

test('a number in the text that a cast rounds stands for its rounded value', async () => {
  const schema = 'CREATE TABLE rate (percent numeric PRIMARY KEY)'
  const { reloadedBy } = await (await openTrackedShop(postgres, { schema })).start()
  const calls = [1.5, 2.5].map((percent) => [`SELECT FROM rate WHERE percent = ${percent}::int`])
  expect(await reloadedBy('INSERT INTO rate VALUES (2)', calls)).toEqual([0])
})

test('the values of one `loadMany` share their rows, and those of a large one their table', async () => {
  const shop = await openTrackedShop(postgres)
  const { cache, pool, write } = await shop.start()
  let loaded = []
  const prices = cache.define('price', {
    async loadMany(ids) {
      loaded.push(...ids)
      const { rows } = await pool.query('SELECT id, price FROM product WHERE id = ANY ($1)', [ids])
      return new Map(rows.map(({ id, price }) => [id, price]))
    },
    freshFor: '1h',
  })
  const many = Array.from({ length: 500 }, (_, n) => 100 + n)
  const readAll = async () => [
    await prices.getMany([1, 2]),
    await prices.getMany([3, 4]),
    await prices.getMany(many),
  ]
  await readAll()
  await committed(cache)
  expect(await connect(shop.redis).strlen('freshet:price:100')).toBeLessThan(500)
  await write(SET_PRICE)
  loaded = []
  expect((await readAll())[0]).toEqual([10, 11])
  expect(loaded).toEqual([1, 2, ...many])
})

test('a large transaction invalidates its table, and not each of its rows', async () => {
  const shop = await openTrackedShop(postgres)
  const { reloadedBy } = await shop.start()
  const redis = connect(shop.redis)
  const calls = [[PRICE, 1], ['SELECT * FROM review WHERE id = 1']]
  expect(await reloadedBy('INSERT INTO product SELECT generate_series(10, 50000)', calls)).toEqual([0])
  expect(Number(/cmdstat_getrange:calls=(\d+)/.exec(await redis.info('commandstats'))[1])).toBeLessThan(6000)
})
