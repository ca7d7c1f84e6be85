// Changes that the cache does not make itself, and what it shows to the outside.
import { AsyncLocalStorage } from 'node:async_hooks'
import { execFile } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { promisify } from 'node:util'
import { Redis } from 'ioredis'
import { expect, test, vi } from 'vitest'
import { locateServer } from '../../src/cli/server/locate.js'
import { run } from '../cli/run.js'
import { Database, keys, openShop } from '../outages/shop.js'
import { callsOf } from '../redis/session.js'
import { cleanUp, committed, connect, startCluster, startRedis, until } from '../support/index.js'

test('a record that is deleted by hand is gone within 30 s, and checks move no value', async () => {
  const server = await startRedis()
  const admin = connect(server)
  const database = new Database()
  const shop = openShop(server.url, database)
  const pages = shop.cache.define('page', { load: (_key: number) => 'x'.repeat(1_000_000), freshFor: '1h' })
  const seen = shop.watch('watched')
  await Promise.all([shop.prices.get('read'), pages.get(1), until(() => seen.length > 0)])
  await committed(shop.cache)
  await admin.del('shop:price:read', 'shop:price:watched')
  await admin.config('RESETSTAT')
  for (const key of ['read', 'watched']) database.prices.set(key, 444)

  const isUpToDate = async () =>
    (await pages.get(1)) && (await shop.prices.get('read')) === 444 && seen.at(-1) === 444
  await until(isUpToDate, 30_000)
  await until(
    async () => (await pages.get(1)) && Number(await admin.object('IDLETIME', 'shop:page:1')) < 10,
    2000,
  )
  expect(Number(/total_net_output_bytes:(\d+)/.exec(await admin.info('stats'))![1])).toBeLessThan(100_000)
})

test('a copy is checked before it is served after the machine was suspended', async () => {
  const server = await startRedis()
  const database = new Database()
  const { prices } = openShop(server.url, database)
  await prices.get('k')
  await connect(server).del('shop:price:k')
  database.prices.set('k', 444)
  expect(await prices.get('k')).toBe(100)

  const wallClock = Date.now.bind(Date)
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => wallClock() + 8000)
  cleanUp(() => spy.mockRestore())
  expect(await prices.get('k')).toBe(444)
})

test('a waiter goes on as soon as the commit of an evicted record is refused', async () => {
  const server = await startRedis()
  const database = new Database()
  const [holder, waiter] = [openShop(server.url, database), openShop(server.url, database)]
  const release = database.hold()
  const held = holder.prices.get('k')
  await until(() => database.loadsOf('k') === 1)
  const waited = waiter.prices.get('k', { deadline: 1500 })
  await until(() => waiter.cache.stats().resources.price!.leaseWaits === 1)
  await connect(server).del('shop:price:k')
  release()
  expect(await Promise.all([held, waited])).toEqual([100, 100])
})

test("tracing sees no cached value, and no background command in a request's context", async () => {
  const server = await startRedis()
  const requests = new AsyncLocalStorage<string>()
  const spans: { args: string; request: string | undefined }[] = []
  // OpenTelemetry's instrumentation of ioredis wraps this method, and records these arguments.
  const send = Reflect.get(Redis.prototype, 'sendCommand')
  const spy = vi.spyOn(Redis.prototype, 'sendCommand').mockImplementation(function (
    this: Redis,
    command,
    stream,
  ) {
    spans.push({ args: String(command.args), request: requests.getStore() })
    return send.call(this, command, stream)
  })
  cleanUp(() => spy.mockRestore())

  await requests.run('first', async () => {
    const { prices } = openShop(server.url, new Database())
    await prices.set('k', 987654321)
  })
  expect(spans.map(({ args }) => args).join()).not.toContain('987654321')
  const admin = connect(server)
  spans.length = 0
  await admin.client('KILL', 'TYPE', 'normal')
  const beats = await callsOf('publish', admin)
  await until(async () => (await callsOf('publish', admin)) > beats + 1)
  expect(spans.filter(({ request }) => request)).toEqual([])
})

test('the documented call invalidates a key from redis-cli, on one server and on a Cluster', async () => {
  const manual = readFileSync(new URL('../../docs/operations.md', import.meta.url), 'utf8')
  const script = /redis-cli EVAL "([^"]+)"/.exec(manual)![1]!
  const { path, env } = await locateServer()
  const cli = path.replace(/server$/, 'cli')
  const [server, cluster] = await Promise.all([startRedis(), startCluster()])
  const node = cluster.primaries[0]!
  for (const [where, { url }] of [
    [{ url: server.url, keyPrefix: 'eu:' }, server],
    [{ cluster: [node.url] }, node],
  ] as const) {
    const database = new Database()
    const shop = openShop(where, database)
    for (const key of ['7', 'a:b c', 'é']) {
      const seen = shop.watch(key)
      await until(() => seen.length > 0)
      database.prices.set(key, 444)
      const name = `${'keyPrefix' in where ? where.keyPrefix : ''}shop:price:${key}`
      await promisify(execFile)(cli, ['-c', '-u', url, 'EVAL', script, '1', name, 'shop:invalidate'], { env })
      await until(() => seen.at(-1) === 444, 1200)
    }
  }
})

test('freshet-cache invalidate takes keys, a tag or a resource, on one server and on a Cluster', async () => {
  const [server, cluster] = await Promise.all([startRedis(), startCluster()])
  const node = cluster.primaries[0]!
  for (const [where, url] of [
    [server.url, server.url],
    [{ cluster: [node.url] }, node.url],
  ] as const) {
    const database = new Database()
    const { cache, prices, tagged, batched } = openShop(where, database)
    const orders = cache.define('order', { load: (_key: object) => database.prices.size, freshFor: '1h' })
    const read = async () => [
      ...(await prices.getMany(keys(3))),
      await tagged.get('k0'),
      await batched.get('k0'),
      await orders.get({ tenant: 'a', id: 7 }),
    ]
    await read()
    for (const key of keys(3)) database.prices.set(key, 444)
    const steps = [
      [
        ['price', 'k0', 'k1'],
        '2 records under the prefix "shop":\n  price k0\n  price k1',
        [444, 444, 100, 100, 100, 0],
      ],
      [['--tag', 'tag:k0'], '1 tag under the prefix "shop". Found 1 record.', [444, 444, 100, 444, 100, 0]],
      [
        ['batched', '--all'],
        'every key of "batched" under the prefix "shop". Found 1 record.',
        [444, 444, 100, 444, 444, 0],
      ],
      [
        ['order', '--json-key', '{"id":7,"tenant":"a"}'],
        `1 record under the prefix "shop":\n  order { id: 7, tenant: 'a' }`,
        [444, 444, 100, 444, 444, 3],
      ],
    ] as const
    for (const [args, what, expected] of steps) {
      expect(await run(['invalidate', url, ...args, '--prefix', 'shop'])).toEqual({
        code: 0,
        stdout: `Invalidated ${what}\n`,
        stderr: '',
      })
      await until(async () => JSON.stringify(await read()) === JSON.stringify(expected), 1200)
    }
  }
})

test('freshet-cache invalidate refuses what is unclear, and fails if Redis does', async () => {
  const server = await startRedis()
  for (const args of [['price'], ['price', '7', '--all'], ['price', '--tag', 't'], ['a:b', '7']])
    expect(await run(['invalidate', server.url, ...args])).toMatchObject({ code: 2 })
  await connect(server).acl('SETUSER', 'default', 'resetchannels')
  expect(await run(['invalidate', server.url, 'price', '7'])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('&freshet:*'),
  })
})
