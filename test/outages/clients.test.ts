import type { RedisOptions } from 'ioredis'
import { describe, expect, test } from 'vitest'
import { certificate, connect, drivers, startRedis, until } from '../support/index.js'
import { expectEveryFeature } from './features.js'
import { Database, openShop } from './shop.js'

const evicting = ['--maxmemory', '100mb', '--maxmemory-policy', 'allkeys-lru']

describe.each(drivers)('$name', (driver) => {
  async function expectToWork(options: RedisOptions, server?: Awaited<ReturnType<typeof startRedis>>) {
    const address = server ?? (await startRedis(evicting))
    const database = new Database()
    const a = openShop(connect(address, options, driver), database)
    const b = openShop(connect(address, options, driver), database)
    await expectEveryFeature(a, b, database)
    expect([a, b].flatMap((shop) => [...shop.outages(), ...shop.warnings()])).toEqual([])
  }

  test.for<RedisOptions>([
    {},
    { keyPrefix: 'app[1]:' },
    { db: 3 },
    { lazyConnect: true },
    { enableAutoPipelining: true },
    { enableOfflineQueue: false },
    { lazyConnect: true, enableOfflineQueue: false },
    { stringNumbers: true },
    { maxRetriesPerRequest: 0, autoResendUnfulfilledCommands: false, autoResubscribe: false },
    // ioredis 6 speaks RESP3 unless told otherwise, and ioredis 5 only RESP2.
    ...(driver === drivers[0] ? [{ protocol: 2 } as const, { replyMapping: 'resp3' } as const] : []),
  ])('every feature works with %j', (options) => expectToWork(options))

  test('every feature works with a password', async () => {
    await expectToWork({ password: 'secret' }, await startRedis([...evicting, '--requirepass', 'secret']))
  })

  test('every feature works over TLS', async () => {
    const { ca, args } = certificate()
    const server = await startRedis((port) => [...args(port), ...evicting])
    await expectToWork({ tls: { ca, servername: 'localhost' } }, server)
  })

  test('an ACL user without channels is told the rule to add, and that rule is enough', async () => {
    const server = await startRedis(evicting)
    const admin = connect(server)
    await admin.acl('SETUSER', 'app', 'on', '>secret', '~shop:*', 'resetchannels', '+@all', '-@admin')
    const login = { username: 'app', password: 'secret' }
    const database = new Database()
    const a = openShop(connect(server, login, driver), database)
    const b = openShop(connect(server, login, driver), database)

    expect(await b.prices.get('k')).toBe(100)
    const warning = await until(() => b.warnings().find((message) => message.includes('&')))
    expect(warning).not.toContain('secret')
    const rule = '&shop:*'
    expect(warning).toContain(rule)
    await expect(a.prices.set('k', 444)).rejects.toMatchObject({
      _tag: 'StoreRefused',
      message: expect.stringContaining(rule),
    })
    await expect(a.cache.close({ drain: 0 })).rejects.toThrow(/1 write never reached/)

    await admin.flushall()
    await admin.acl('SETUSER', 'app', rule)
    await expectToWork(login, server)
  })

  test.for<RedisOptions>([{ db: 1 }, { keyPrefix: 'other:' }])(
    'a cache with %j shares neither records nor notices with one without',
    async (options) => {
      const server = await startRedis()
      const database = new Database()
      const apart = openShop(connect(server, options, driver), new Database())
      const [shop, witness] = [0, 1].map(() => openShop(connect(server, {}, driver), database))
      await shop!.prices.set('k', 1)
      const seen = witness!.watch('sync')
      const states: string[] = []
      witness!.prices.state$('k').subscribe(({ _tag }) => states.push(_tag))
      await shop!.prices.set('sync', 1)
      await until(() => seen.at(-1) === 1 && states.at(-1) === 'Fresh')
      states.length = 0

      expect(await apart.prices.get('k')).toBe(100)
      await apart.prices.invalidate('k')
      await apart.prices.invalidateAll()
      await shop!.prices.set('sync', 2)
      await until(() => seen.at(-1) === 2)
      expect(states).toEqual([])
      expect(await openShop(connect(server), database).prices.get('k')).toBe(1)
    },
  )

  test('a first connection that takes a second does not open the breaker', async () => {
    const server = await startRedis()
    const database = new Database()
    await openShop(connect(server), database).prices.set('k', 444)
    server.freeze()
    const shop = openShop(connect(server, {}, driver), database)
    setTimeout(server.thaw, 1000)
    expect(await shop.prices.get('k')).toBe(444)
    expect(shop.outages()).toEqual([])
  })

  test("close leaves the user's client open, and no connection of the cache's own", async () => {
    const client = connect(await startRedis(), {}, driver)
    const shop = openShop(client, new Database())
    await shop.prices.get('k')
    await shop.cache.close()
    await until(async () => /connected_clients:1\b/.test(await client.info('clients')))
  })
})
