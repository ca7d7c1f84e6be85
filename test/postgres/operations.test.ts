// What operators do to a server, its slots and its publications.
import pg from 'pg'
import { expect, test } from 'vitest'
import { cleanUp, until } from '../support/index.js'
import { startPostgres, version } from './server.js'
import { becomes, looks, openShop, poolOf, refusal } from './shop.js'

const postgres = await startPostgres()
const RAISE = 'UPDATE product SET price = price + 10 WHERE id = 1'

/** A shop whose slot has been read, and whose first price is cached. Nobody reads the slot now. */
async function pausedShop() {
  const shop = await openShop(postgres)
  const { prices, follow } = shop.app()
  await follow().then((feed) => shop.confirmed().then(feed.close))
  await shop.released()
  expect(await prices.get(1)).toBe(10)
  return shop
}

test.each([
  ['in the URL', (shop) => `${shop.url}?query_timeout=1&statement_timeout=300`],
  [
    "in pg's defaults",
    (shop) => {
      pg.defaults.query_timeout = 1000
      cleanUp(() => (pg.defaults.query_timeout = undefined))
      return shop.url
    },
  ],
  [
    'of the role',
    async (shop) => {
      await shop.sql('CREATE ROLE hasty LOGIN REPLICATION')
      for (const name of ['statement', 'idle_session', ...(version < 17 ? [] : ['transaction'])])
        await shop.sql(`ALTER ROLE hasty SET ${name}_timeout = 300`)
      return postgres.url(shop.slot, 'hasty')
    },
  ],
])('timeouts %s do not end the connections of a feed', async (_, connectionOf) => {
  const shop = await openShop(postgres, { schema: 'CREATE TABLE product (id int PRIMARY KEY, notes text)' })
  const connection = await connectionOf(shop)
  let release
  const released = new Promise((resolve) => (release = resolve))
  cleanUp(release)
  const feed = await shop.app().follow({ product: () => released }, { connection })
  const pids = () =>
    shop.sql('SELECT pid FROM pg_stat_activity WHERE datname = $1 AND application_name > $2 ORDER BY 1', [
      shop.slot,
      '',
    ])
  const before = await pids()
  // It is larger than the sockets hold, so the server stays in the transaction in which it sends it.
  await shop.sql(`INSERT INTO product SELECT generate_series(1, 20000), repeat('x', 1000)`)
  await looks(feed, 3)
  release()
  await until(() => feed.stats().changes === 20_000)
  expect(feed.errors()).toEqual([])
  expect(await pids()).toEqual(expect.arrayContaining(before))
})

test.each([
  [
    'the slot is advanced',
    (slot) => [RAISE, `SELECT pg_replication_slot_advance('${slot}', pg_current_wal_lsn())`],
  ],
  [
    'the publication leaves out updates',
    (slot) => [
      `ALTER PUBLICATION ${slot} SET (publish = 'insert')`,
      RAISE,
      `ALTER PUBLICATION ${slot} SET (publish = 'insert, update, delete, truncate')`,
    ],
  ],
  [
    'the publication is made again',
    (slot) => [`DROP PUBLICATION ${slot}`, RAISE, `CREATE PUBLICATION ${slot} FOR ALL TABLES`],
  ],
])('if %s while nobody reads, the next reader invalidates everything', async (_, statements) => {
  const shop = await pausedShop()
  for (const statement of statements(shop.slot)) await shop.sql(statement)
  const { prices, follow } = shop.app()
  const feed = await follow()
  expect(await prices.get(1)).toBe(20)
  await until(() => feed.events.filter(({ _tag }) => _tag === 'Lag').length > 2)
  expect(feed.stats().invalidatedAll.skipped).toBe(1)
})

test('a publication that is made again between two looks of the reader loses no change', async () => {
  const shop = await pausedShop()
  const { prices, follow } = shop.app()
  await follow()
  await shop.sql(`DROP PUBLICATION ${shop.slot}; ${RAISE}; CREATE PUBLICATION ${shop.slot} FOR ALL TABLES`)
  await becomes(() => prices.get(1), 20)
})

test('slots of one name on two servers can serve one cache', async () => {
  const shop = await pausedShop()
  const other = await startPostgres()
  const pool = poolOf(other.url())
  await pool.query(
    `CREATE TABLE product (id int PRIMARY KEY); CREATE PUBLICATION ${shop.slot} FOR ALL TABLES`,
  )
  await pool.query(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, [shop.slot])
  await shop.app().follow(undefined, { connection: other.url() })
  const feed = await shop.app().follow()
  expect(feed.stats()).toMatchObject({ consuming: true, invalidatedAll: { skipped: 0 } })
})

test.skipIf(version < 19)('a publication of all tables except a followed one is refused', async () => {
  const shop = await openShop(postgres, { publish: 'FOR ALL TABLES EXCEPT (TABLE product)' })
  const error = await refusal(shop.app().follow())
  expect([error.message, error.sql]).toEqual([expect.stringContaining('among its exceptions'), []])
})

test('pg_stat_replication shows the confirmed position, also while nothing is written', async () => {
  const shop = await openShop(postgres)
  const feed = await shop.app().follow()
  await shop.confirmed()
  for (let look = 0; look < 3; look++) {
    await looks(feed, 1)
    const { active_pid } = await shop.slotRow()
    const [{ flush_lsn }] = await shop.sql('SELECT * FROM pg_stat_replication WHERE pid = $1', [active_pid])
    expect(flush_lsn && (await shop.isConfirmed(flush_lsn))).toBe(true)
  }
})

test.skipIf(version < 17)('the suggested slot is still there when a standby is promoted', async () => {
  const primary = await startPostgres()
  const shop = await openShop(primary, { publish: false })
  await shop.sql(`SELECT pg_create_physical_replication_slot('standby', true)`)
  await primary.stop()
  const standby = await startPostgres(
    { primary_conninfo: primary.url(), primary_slot_name: 'standby', hot_standby_feedback: 'on' },
    primary.folder,
  )
  await primary.start()
  for (const statement of (await refusal(shop.app().follow())).sql) await shop.sql(statement)
  const first = await shop.app().follow()
  const pool = poolOf(standby.url(shop.slot))
  await until(async () => {
    await shop.sql('SELECT pg_log_standby_snapshot()')
    await pool.query('SELECT pg_sync_replication_slots()')
    return (await pool.query('SELECT FROM pg_replication_slots WHERE synced AND NOT temporary')).rowCount
  }, 40_000)
  await first.close()
  await primary.stop('crash')

  // It starts in the middle of the failover.
  const ids = []
  const feed = await shop
    .app()
    .follow({ product: (row) => ids.push(row.id) }, { connection: standby.url(shop.slot) })
  await pool.query('SELECT pg_promote()')
  await until(() => feed.stats().consuming)
  await pool.query(RAISE)
  await until(() => ids.includes(1))
})
