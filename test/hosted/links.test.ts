// Redis stalls, or is far away.
import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { Database, keys, openShop } from '../outages/shop.js'
import { connect, startCluster, startProxy, startRedis, startSentinel, until } from '../support/index.js'

async function timed<A>(work: Promise<A>) {
  const start = performance.now()
  const [result] = await Promise.allSettled([work])
  return { ...result, ms: performance.now() - start }
}

function runJob(...args: string[]) {
  const program = fileURLToPath(new URL('job.ts', import.meta.url))
  return promisify(execFile)(process.execPath, ['--import', 'tsx', program, ...args], { timeout: 30_000 })
}

test('a job that invalidates three keys during a stall of 400 ms, closes and exits loses none', async () => {
  const server = await startRedis()
  const admin = connect(server)
  await openShop(admin, new Database()).prices.getMany(['a', 'b', 'c'])
  const { stdout } = await runJob('stall', JSON.stringify(server.url))
  expect(stdout).toBe('fulfilled,fulfilled,fulfilled,fulfilled\n')
  expect(await admin.exists('shop:price:a', 'shop:price:b', 'shop:price:c')).toBe(0)
})

test('the process exits when the user has closed their client and not the cache', async () => {
  const [server, sentinel, cluster] = await Promise.all([startRedis(), startSentinel(), startCluster()])
  for (const driver of ['ioredis', 'ioredis5'])
    for (const where of [server.url, sentinel.address, [cluster.primaries[0]!.url]])
      expect(await runJob(driver, JSON.stringify(where))).toEqual({ stdout: 'done\n', stderr: '' })
})

test('a stall of 2 s fails no kind of write, and reads go on', async () => {
  const server = await startRedis()
  const database = new Database()
  const { cache, prices, tagged, batched } = openShop(connect(server), database)
  await Promise.all([prices.getMany(['a', 'b']), tagged.get('c'), batched.get('d')])
  for (const key of 'abcd') database.prices.set(key, 444)
  server.freeze()
  setTimeout(server.thaw, 2000)
  const writes = Promise.all([
    cache.invalidateTag('tag:c'),
    batched.invalidateAll(),
    prices.invalidate('a'),
    prices.markStale('b'),
    prices.set('e', 1),
  ])
  const read = await timed(prices.get('a'))
  expect(read).toMatchObject({ value: 444 })
  expect(read.ms).toBeLessThan(1000)
  const late = tagged.set('f', 2)
  await Promise.all([writes, late])

  const peer = openShop(connect(server), database)
  const reads = [peer.prices.getMany('abe'.split('')), peer.tagged.getMany(['c', 'f']), peer.batched.get('d')]
  expect(await Promise.all(reads)).toEqual([[444, 444, 1], [444, 2], 444])
})

test('in a longer outage writes fail at once, and close says how many are owed', async () => {
  const server = await startRedis()
  const { cache, prices } = openShop(connect(server), new Database())
  await prices.get('a')
  server.freeze()
  const [first, second] = [await timed(prices.invalidate('a')), await timed(prices.invalidate('b'))]
  expect([first, second]).toMatchObject([0, 1].map(() => ({ reason: { _tag: 'StoreUnavailable' } })))
  expect(first.ms).toBeLessThan(4000)
  expect(second.ms).toBeLessThan(200)
  await expect(cache.close({ drain: 100 })).rejects.toThrow('2 writes never reached the store')
})

test('close waits for Redis to come back, and applies the writes that are owed', async () => {
  const server = await startRedis()
  const { cache, prices } = openShop(connect(server), new Database())
  await prices.get('a')
  server.freeze()
  await expect(prices.invalidate('a')).rejects.toMatchObject({ _tag: 'StoreUnavailable' })
  setTimeout(server.thaw, 500)
  await cache.close()
  expect(await connect(server).exists('shop:price:a')).toBe(0)
})

test('a round trip that grows to 300 ms opens the breaker once, and the cache goes on storing', async () => {
  const server = await startRedis()
  const proxy = await startProxy(server)
  const shop = openShop(connect(proxy), new Database())
  await shop.prices.get('first')
  proxy.delay(300)
  await shop.prices.set('written', 1)
  for (const key of keys(5)) await shop.prices.get(key)
  expect(shop.outages().length).toBeLessThanOrEqual(1)
  expect(await connect(server).keys('shop:price:k*')).toHaveLength(5)
})

test('a 4 MB value on a 20 Mbit/s link is stored, and so are the writes behind it', async () => {
  const server = await startRedis()
  const proxy = await startProxy(server)
  const shop = openShop(connect(proxy), new Database())
  const pages = shop.cache.define('page', { load: (_key: number) => '', freshFor: '1m' })
  await shop.prices.get('first')
  proxy.throttle(20)
  const large = pages.set(1, 'x'.repeat(4_000_000))
  await until(() => connect(server).exists('shop:page:1'))
  await Promise.all([large, shop.prices.set('small', 1), shop.prices.invalidate('first')])
  expect(await connect(server).strlen('shop:page:1')).toBeGreaterThan(4_000_000)
  expect(shop.outages()).toEqual([])
})

test('readTimeout sets how long reads wait for a silent Redis', async () => {
  const server = await startRedis()
  const shop = openShop(server.url, new Database(), { store: { readTimeout: '1500ms' } })
  await shop.prices.get('first')
  server.freeze()
  setTimeout(server.thaw, 700)
  await shop.prices.get('second')
  expect(shop.outages()).toEqual([])
  server.freeze()
  expect((await timed(shop.prices.get('third'))).ms).toBeGreaterThan(1400)
})

test("a blocking command on the user's client does not hold up the cache", async () => {
  const client = connect(await startRedis())
  const shop = openShop(client, new Database())
  client.blpop('jobs', 0).catch(() => {})
  await shop.prices.set('k', 1)
  expect(shop.outages()).toEqual([])
})
