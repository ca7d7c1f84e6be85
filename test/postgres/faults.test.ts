import { expect, test } from 'vitest'
import { cleanUp, committed, startProxy, until } from '../support/index.js'
import { startPostgres } from './server.js'
import { becomes, looks, openShop } from './shop.js'

const postgres = await startPostgres()
const RAISE = 'UPDATE product SET price = price + 10 WHERE id = 1'

test('a writer that is killed after its commit leaves no old value', async () => {
  const shop = await openShop(postgres)
  const { prices, follow } = shop.app()
  await follow()
  expect(await prices.get(1)).toBe(10)
  const writer = await shop.spawn('writer')
  expect(await writer.exited).toEqual([null, 'SIGKILL'])
  await becomes(() => prices.get(1), 20)
})

test('of processes that start together, one reads the slot, and another takes over when it closes', async () => {
  const shop = await openShop(postgres)
  const calls = []
  const feeds = await Promise.all([0, 1, 2].map((n) => shop.app().follow({ product: () => calls.push(n) })))
  for (const turn of [1, 2]) {
    const reader = await until(() => feeds.find((feed) => feed.stats().consuming))
    await shop.sql(RAISE)
    await shop.confirmed()
    expect(calls.slice(turn - 1)).toEqual([feeds.indexOf(reader)])
    await reader.close()
  }
  expect(feeds.flatMap((feed) => feed.errors())).toEqual([])
})

test.each([
  ['is killed', 'SIGKILL'],
  ['freezes', 'SIGSTOP'],
])('when the reader %s in the middle of a change, another process finishes it', async (_, signal) => {
  const shop = await openShop(postgres)
  const reader = await shop.spawn('stuck')
  const { prices, follow, bystander } = shop.app()
  const feed = await follow()
  await Promise.all([prices.get(1), bystander()])
  await shop.sql(RAISE)
  await until(() => reader.messages.includes('handling'))
  await looks(feed)
  expect([feed.stats().consuming, await prices.get(1)]).toEqual([false, 10])
  reader.child.kill(signal)
  await until(async () => (await prices.get(1)) === 20, 30_000)
  expect([feed.stats().consuming, await bystander()]).toEqual([true, 1])
})

test('a commit that begins at the confirmed position is not skipped by the next reader', async () => {
  const shop = await openShop(postgres)
  const { prices, follow, bystander } = shop.app()
  const first = await follow()
  await Promise.all([prices.get(1), bystander()])
  const open = await shop.pool.connect()
  cleanUp(() => open.release())
  await open.query(`BEGIN; ${RAISE}`)
  await shop.sql('UPDATE product SET price = 0 WHERE id = 2')
  await shop.confirmed()
  await first.close()
  await open.query('COMMIT')
  await follow()
  await becomes(() => prices.get(1), 20)
  expect(await bystander()).toBe(1)
})

test.each([
  ['awaits', (prices) => (row) => prices.invalidate(row.id)],
  ['does not await', (prices) => (row) => void prices.invalidate(row.id)],
])(
  'while Redis is stopped, the position is held for a handler that %s its invalidation',
  async (_, handler) => {
    const shop = await openShop(postgres)
    const proxy = await startProxy(shop.redis)
    const first = shop.app(proxy)
    const feed = await first.follow({ product: handler(first.prices) })
    await first.prices.get(1)
    await committed(first.cache)
    // The proxy keeps requests from waiting in the stopped server's sockets, so the old value survives in Redis.
    proxy.silence()
    shop.redis.freeze()
    await shop.sql(RAISE)
    const lsn = await shop.walEnd()
    await until(() => feed.errors('StoreUnavailable').length)
    await looks(feed)
    expect(await shop.isConfirmed(lsn)).toBe(false)
    expect(feed.stats().lagBytes).toBeGreaterThan(0)
    expect(feed.stats().lagMs).toBeGreaterThan(1000)

    // The process ends, and with it the cache's own memory of the failed write.
    await feed.close()
    await expect(first.cache.close({ drain: 0 })).rejects.toThrow('writes never reached')
    shop.redis.thaw()
    const second = shop.app()
    expect(await second.prices.get(1)).toBe(10)
    const next = await second.follow()
    await becomes(() => second.prices.get(1), 20)
    await until(() => shop.isConfirmed(lsn))
    expect(next.stats().invalidatedAll.newSlot).toBe(0)
  },
)

test('a feed starts while Redis is down, and goes on by itself after each outage', async () => {
  const shop = await openShop(postgres)
  const { prices, follow } = shop.app()
  await shop.redis.kill()
  const feed = await follow()
  await until(() => feed.errors('StoreUnavailable').length)
  await shop.redis.restart()
  await until(() => feed.stats().consuming)
  await prices.get(1)
  await shop.redis.kill()
  await shop.sql(RAISE)
  await until(() => !feed.stats().consuming)
  await shop.redis.restart()
  await shop.confirmed()
  expect(await prices.get(1)).toBe(20)
})

test('a reader that is cut off from Redis leaves the slot to a process that is not', async () => {
  const shop = await openShop(postgres)
  const proxy = await startProxy(shop.redis)
  await shop.app(proxy).follow()
  const { prices, follow } = shop.app()
  const feed = await follow()
  await prices.get(1)
  proxy.silence()
  await shop.sql(RAISE)
  await becomes(() => prices.get(1), 20)
  expect(feed.stats().consuming).toBe(true)
})

test('a replication connection that falls silent is replaced', async () => {
  const shop = await openShop(postgres)
  const proxy = await startProxy(postgres)
  const { prices, follow } = shop.app()
  const feed = await follow(undefined, {
    connection: shop.url.replace(`:${postgres.port}`, `:${proxy.port}`),
  })
  await prices.get(1)
  // The pool connects first.
  const [, replication] = proxy.links
  replication.silent = true
  await shop.sql(RAISE)
  await until(async () => (await prices.get(1)) === 20, 30_000)
  expect(feed.errors('DatabaseUnavailable')).not.toEqual([])
})
