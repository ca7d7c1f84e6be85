import { expect, test } from 'vitest'
import { until } from '../support/index.js'
import { startPostgres } from './server.js'
import { becomes, looks, openShop } from './shop.js'

const postgres = await startPostgres()
const SCHEMA = `CREATE TABLE role (id int PRIMARY KEY); INSERT INTO role SELECT generate_series(1, 3)`

/** A process whose roles must never be served unconfirmed. */
function guard(shop) {
  const app = shop.app()
  const load = async (id) => (await shop.sql('SELECT FROM role WHERE id = $1', [id])).length > 0
  const roles = app.cache.define('role', { load, freshFor: '1h', offlineFor: 0 })
  const menus = app.cache.define('menu', { load: (id) => roles.get(id), freshFor: '1h' })
  const follow = (role = (row) => roles.invalidate(row.id), options = {}) => app.follow({ role }, options)
  return { ...app, roles, menus, follow }
}

test('while the slot is gone, a deleted role is not served, and caching resumes with a new slot', async () => {
  const shop = await openShop(postgres, { schema: SCHEMA })
  const running = guard(shop)
  const feed = await running.follow()
  await until(() =>
    shop.sql(
      `SELECT pg_terminate_backend(active_pid, 1000), pg_drop_replication_slot(slot_name)
       FROM pg_replication_slots WHERE slot_name = $1`,
      [shop.slot],
    ),
  )
  await until(() => feed.errors('SetupNeeded').length)
  const started = guard(shop)
  const feeds = [feed, await started.follow()]
  const served = () =>
    Promise.all([running, started].flatMap(({ roles, menus }) => [roles.get(1), menus.get(1)]))
  expect(await served()).toEqual([true, true, true, true])
  await shop.sql('DELETE FROM role WHERE id = 1')
  expect(await served()).toEqual([false, false, false, false])
  expect(await running.bystander()).toBe(await running.bystander())

  await shop.createSlot()
  await shop.confirmed()
  await Promise.all(feeds.map((each) => looks(each)))
  await running.roles.get(2)
  expect(running.roles.peek(2)._tag).toBe('Fresh')
})

test('nor is it while a handler holds the feed up, in any process', async () => {
  const shop = await openShop(postgres, { schema: SCHEMA })
  const [reader, other] = [guard(shop), guard(shop)]
  let release
  const stuck = new Promise((resolve) => (release = resolve))
  await reader.follow((row) => stuck.then(() => reader.roles.invalidate(row.id)), { handlerTimeout: '1m' })
  const feed = await other.follow()
  await shop.confirmed()
  await looks(feed)
  expect([await other.menus.get(1), await other.bystander()]).toEqual([true, 1])
  await shop.sql('DELETE FROM role WHERE id = 1')
  try {
    for (const { menus } of [other, reader]) await becomes(() => menus.get(1), false)
    expect(await other.bystander()).toBe(1)
    expect(feed.events).toContainEqual({ _tag: 'Warning', message: expect.stringContaining('behind') })
  } finally {
    release()
  }
})

test("nor while PostgreSQL refuses the feed's role", async () => {
  const shop = await openShop(postgres, { schema: SCHEMA })
  await shop.sql('CREATE ROLE follower LOGIN REPLICATION')
  const { roles, follow } = guard(shop)
  await follow(undefined, { connection: postgres.url(shop.slot, 'follower') })
  expect(await roles.get(1)).toBe(true)
  await shop.sql('ALTER ROLE follower NOLOGIN')
  await shop.sql(`SELECT pg_terminate_backend(pid, 1000) FROM pg_stat_activity WHERE usename = 'follower'`)
  await shop.sql('DELETE FROM role WHERE id = 1')
  await becomes(() => roles.get(1), false)
})

test('while PostgreSQL is down, the cache goes on serving', async () => {
  const own = await startPostgres()
  const { menus, follow } = guard(await openShop(own, { schema: SCHEMA }))
  const feed = await follow()
  await menus.get(1)
  await own.stop()
  await until(() => feed.stats().lagMs > 7000)
  expect(await menus.get(1)).toBe(true)
})
