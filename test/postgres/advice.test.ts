// The SQL that errors suggest must never stop the application's own writes.
import { expect, test } from 'vitest'
import { until } from '../support/index.js'
import { startPostgres } from './server.js'
import { becomes, openShop, PRODUCTS, refusal } from './shop.js'

const postgres = await startPostgres()
const KEYLESS = `${PRODUCTS}; ALTER TABLE product DROP CONSTRAINT product_pkey`
const GENERATED = 'ALTER TABLE product ADD doubled int GENERATED ALWAYS AS (id * 2) STORED'
const RAISE = 'UPDATE product SET price = price + 10'

async function expectHarmless(shop, error) {
  for (const statement of error.sql) await shop.sql(statement)
  await shop.sql(RAISE)
}

/** The error of a handler that reads a column which is not in the key. */
async function columnError(shop) {
  const feed = await shop.app().follow({ product: (row) => row.price })
  await shop.sql(`${RAISE} WHERE id = 1`)
  const error = await until(() => feed.errors('ColumnMissing')[0])
  await feed.close()
  return error
}

test.each([
  ['its own', 'FOR TABLE product (id, price)', PRODUCTS],
  ['another', 'FOR ALL TABLES', `${PRODUCTS}; CREATE PUBLICATION other FOR TABLE product (id)`],
])('a full identity is not suggested if %s publication lists the columns', async (_, publish, schema) => {
  const shop = await openShop(postgres, { publish, schema })
  const error = await columnError(shop)
  expect(error.message).toContain('lists its columns')
  await expectHarmless(shop, error)
})

test('advice for a table with a generated column leaves it writable', async () => {
  const shop = await openShop(postgres, { schema: `${PRODUCTS}; ${GENERATED}` })
  await expectHarmless(shop, await columnError(shop))
})

test.each([
  ['a generated column', `${KEYLESS}; ${GENERATED}`],
  ['that and a full identity', `${KEYLESS}; ${GENERATED}; ALTER TABLE product REPLICA IDENTITY FULL`],
  [
    'a list of columns',
    `${KEYLESS}; CREATE PUBLICATION other FOR TABLE product (id) WITH (publish = 'insert')`,
  ],
])('the setup of a table with no key and %s leaves it writable', async (_, schema) => {
  const shop = await openShop(postgres, { publish: false, schema })
  await expectHarmless(shop, await refusal(shop.app().follow()))
})

test('a publication of inserts is not made to publish the updates of other tables', async () => {
  const schema = `${PRODUCTS}; CREATE TABLE visit AS SELECT 1 AS id`
  const shop = await openShop(postgres, { publish: `FOR ALL TABLES WITH (publish = 'insert')`, schema })
  const error = await refusal(shop.app().follow())
  expect(error.message).toContain('leaves out some kinds')
  await expectHarmless(shop, error)
  await shop.sql('DELETE FROM visit')
})

test('the advice for one partition covers the others', async () => {
  const schema = `CREATE TABLE product (id int PRIMARY KEY, price int DEFAULT 10) PARTITION BY LIST (id);
    CREATE TABLE one PARTITION OF product FOR VALUES IN (1); CREATE TABLE two PARTITION OF product FOR VALUES IN (2);
    INSERT INTO product VALUES (1), (2)`
  const shop = await openShop(postgres, { schema })
  for (const statement of (await columnError(shop)).sql) await shop.sql(statement)
  const { prices, follow } = shop.app()
  const feed = await follow({ product: (row) => row.price && prices.invalidate(row.id) })
  await prices.get(2)
  await shop.sql(`${RAISE} WHERE id = 2`)
  await becomes(() => prices.get(2), 20)
  expect(feed.errors().filter(({ message }) => message.includes('"two"'))).toEqual([])
})

test('where RDS has its role for replication, that is what a role is to be granted', async () => {
  const shop = await openShop(postgres)
  await shop.sql('CREATE ROLE app LOGIN; CREATE ROLE rds_replication')
  const connection = { host: postgres.host, port: postgres.port, user: 'app', database: shop.slot }
  const error = await refusal(shop.app().follow(undefined, { connection }))
  expect(error.sql).toEqual(['GRANT rds_replication TO app;'])
})
