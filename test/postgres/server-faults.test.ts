import { expect, test } from 'vitest'
import { seenBy } from '../../src/postgres/visibility.js'
import { until } from '../support/index.js'
import { startPostgres } from './server.js'
import { becomes, looks, openShop } from './shop.js'

const RAISE = 'UPDATE product SET price = price + 10 WHERE id = 1'

// A crash can undo commits that were not yet on disk, and whose values were cached.
test.each([
  ['cleanly', 0],
  ['crash', 1],
])('a feed goes on after PostgreSQL is restarted (%s), with %i full invalidations', async (how, flushes) => {
  const postgres = await startPostgres()
  const shop = await openShop(postgres)
  const { prices, follow, bystander } = shop.app()
  const feed = await follow()
  await Promise.all([prices.get(1), bystander()])
  await shop.sql(RAISE)
  await becomes(() => prices.get(1), 20)
  await postgres.stop(how)
  await until(() => feed.errors('DatabaseUnavailable').length && !feed.stats().consuming)
  await postgres.start()
  await shop.sql(RAISE)
  await shop.confirmed()
  expect([await prices.get(1), await bystander()]).toEqual([30, 1 + flushes])
})

test('a commit that waits for a synchronous standby is handled only once it is visible', async () => {
  const postgres = await startPostgres({ synchronous_standby_names: 'standby', synchronous_commit: 'local' })
  const shop = await openShop(postgres)
  const { prices, follow } = shop.app()
  let calls = 0
  const feed = await follow({ product: (row) => (calls++, prices.invalidate(row.id)) })
  const values = []
  prices.value$(1).subscribe((value) => values.push(value))
  await until(() => values.length)
  const commit = shop.sql(`SET LOCAL synchronous_commit = on; ${RAISE}`)
  await until(
    async () => (await shop.sql(`SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)).length,
  )
  const lsn = await shop.walEnd()
  await until(
    async () => (await shop.sql('SELECT FROM pg_stat_replication WHERE sent_lsn >= $1', [lsn])).length,
  )
  await looks(feed)
  expect([calls, await shop.isConfirmed(lsn)]).toEqual([0, false])

  // This ends the wait, as the standby's answer would.
  await shop.sql(`ALTER SYSTEM SET synchronous_standby_names = ''`)
  await shop.sql('SELECT pg_reload_conf()')
  await commit
  await until(() => values.at(-1) === 20)
  expect(calls).toBe(1)
})

test('visibility is judged rightly where transaction ids wrap around', () => {
  const at = 2 ** 32
  const isSeen = seenBy(`${at - 3}:${at + 6}:${at - 3},${at + 4}`)
  expect([at - 4, at - 3, 3, 4, 5, 6, 7].filter((xid) => isSeen(xid | 0))).toEqual([at - 4, 3, 5])
  expect([2 ** 31 - 1, 2 ** 31, 2 ** 31 + 1].map((xid) => seenBy(`9:${2 ** 31 + 1}:`)(xid | 0))).toEqual([
    true,
    true,
    false,
  ])
})

test('a slot that outgrows max_slot_wal_keep_size invalidates everything, and again when it is replaced', async () => {
  const postgres = await startPostgres({ max_slot_wal_keep_size: '1MB' })
  const shop = await openShop(postgres)
  const { prices, follow } = shop.app()
  await follow().then((feed) => shop.confirmed().then(feed.close))
  await prices.get(1)
  await until(async () => {
    await shop.sql(`UPDATE product SET price = 20; SELECT pg_switch_wal()`)
    await shop.sql('CHECKPOINT')
    return (await shop.slotRow()).wal_status === 'lost'
  })
  expect(await prices.get(1)).toBe(10)
  const feed = await follow()
  const error = await until(() => feed.errors('SetupNeeded')[0])
  expect(error.message).toContain('is lost')
  expect(await prices.get(1)).toBe(20)

  await shop.sql(RAISE)
  for (const statement of error.sql) await shop.sql(statement)
  await until(() => feed.stats().consuming)
  expect(await prices.get(1)).toBe(30)
})

test('a slot that is dropped under a running feed is reported and not made again, and nothing is missed', async () => {
  const shop = await openShop(await startPostgres())
  const { prices, follow } = shop.app()
  const feed = await follow()
  await prices.get(1)
  await until(async () => {
    await shop.sql('SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots')
    await shop.sql('UPDATE product SET price = 20')
    return shop.sql('SELECT pg_drop_replication_slot($1)', [shop.slot])
  })
  const error = await until(() => feed.errors('SetupNeeded')[0])
  expect(await prices.get(1)).toBe(20)
  await shop.sql(RAISE)
  await looks(feed)
  expect([await shop.slotRow(), feed.stats().invalidatedAll.setup]).toEqual([undefined, 1])
  for (const statement of error.sql) await shop.sql(statement)
  await becomes(() => prices.get(1), 30)
})

test('a slot that was replaced while no process ran invalidates everything, and an ordinary start does not', async () => {
  const shop = await openShop(await startPostgres())
  const { prices, follow } = shop.app()
  const run = async () => {
    const feed = await follow()
    await shop.confirmed()
    await feed.close()
    await shop.released()
    return feed.stats().invalidatedAll.newSlot
  }
  expect([await run(), await run(), await prices.get(1)]).toEqual([1, 0, 10])
  await shop.sql('SELECT pg_drop_replication_slot($1)', [shop.slot])
  await shop.sql(RAISE)
  await shop.createSlot()
  expect([await run(), await prices.get(1)]).toEqual([1, 20])
})
