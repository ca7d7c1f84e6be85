import { inspect } from 'node:util'
import type { Redis } from 'ioredis'
import { describe, expect, test } from 'vitest'
import { connect, drivers, startRedis, until } from '../support/index.js'
import { Database, keys, openShop } from './shop.js'

const refused = { _tag: 'StoreRefused' }
const fill = (admin: Redis) => admin.config('SET', 'maxmemory', 1)

describe.each(drivers)('$name', (driver) => {
  async function start() {
    const server = await startRedis()
    const admin = connect(server)
    await admin.acl('SETUSER', 'app', 'on', '>secret', '~*', '&*', '+@all')
    const database = new Database()
    const open = () => openShop(connect(server, { username: 'app', password: 'secret' }, driver), database)
    return { admin, database, open, shop: open() }
  }

  const troubles: Record<string, (admin: Redis) => Promise<unknown>> = {
    'is full': fill,
    // Its primary is a server of this test's that has nothing to give.
    'is read-only': async (admin) => {
      const primary = await startRedis()
      primary.freeze()
      return admin.replicaof(primary.host, primary.port)
    },
    'denies writes': (admin) => admin.acl('SETUSER', 'app', '-@write'),
    'denies scripts': (admin) => admin.acl('SETUSER', 'app', '-@scripting'),
    'lacks the replicas to write': (admin) => admin.config('SET', 'min-replicas-to-write', 1),
  }

  test.for(Object.keys(troubles))('when Redis %s, set rejects and reads go on', async (trouble) => {
    const { admin, database, shop } = await start()
    await shop.prices.get('held')
    await troubles[trouble]!(admin)

    database.prices.set('held', 444)
    // A replica may be a primary that has just been replaced, so the cache keeps looking for another.
    const failure = trouble === 'is read-only' ? { _tag: 'StoreUnavailable' } : refused
    await expect(shop.prices.set('held', 444)).rejects.toMatchObject(failure)
    await expect(shop.prices.set('new', 1)).rejects.toMatchObject(failure)
    const options = { deadline: 1000 }
    const reads = [shop.prices, shop.tagged, shop.batched].map((resource) => resource.get('cold', options))
    expect(await Promise.all(reads)).toEqual([100, 100, 100])
    expect(await Promise.all(keys(20).map(() => shop.prices.get('shared', options)))).toHaveLength(20)
    expect(database.loadsOf('shared')).toBe(1)
    await until(() => shop.outages().length > 0 && !shop.cache.stats().store.healthy)
  })

  test('a full Redis still serves its records and takes every kind of invalidation', async () => {
    const { admin, database, open, shop } = await start()
    await Promise.all([shop.prices.getMany(['a', 'b']), shop.tagged.get('c'), shop.batched.get('d')])
    await fill(admin)
    for (const key of 'abcd') database.prices.set(key, 444)
    const read = ({ prices, tagged, batched } = open()) =>
      Promise.all([prices.get('a'), prices.get('b'), tagged.get('c'), batched.get('d')])
    expect(await read()).toEqual([100, 100, 100, 100])

    await shop.prices.invalidate('a')
    await shop.prices.markStale('b')
    await shop.cache.invalidateTag('tag:c')
    await shop.batched.invalidateAll()
    expect(await read(shop)).toEqual([444, 444, 444, 444])
    expect(await read()).toEqual([444, 444, 444, 444])
  })

  test('a key of another type is left alone, is reported, and spoils no batch', async () => {
    const { admin, database, shop } = await start()
    await admin.set('shop:batched:k1', 'not ours')
    expect(await shop.batched.getMany(keys(3))).toEqual([100, 100, 100])
    await expect(shop.batched.set('k1', 1)).rejects.toMatchObject(refused)
    await until(() => shop.warnings().some((message) => message.includes('shop:batched:')))
    expect(await admin.exists('shop:batched:k0', 'shop:batched:k2')).toBe(2)
    expect(database.loadsOf('k0')).toBe(1)

    await Promise.allSettled([shop.batched.invalidate('k1'), shop.batched.markStale('k1')])
    await shop.batched.invalidateAll()
    expect(await admin.get('shop:batched:k1')).toBe('not ours')
  })

  test('with a wrong password reads go on, and the reason is reported without it', async () => {
    const server = await startRedis(['--requirepass', 'right'])
    const shop = openShop(connect(server, { password: 'secret' }, driver), new Database())
    expect(await shop.prices.get('k')).toBe(100)
    const reported = inspect(shop.outages(), { depth: null })
    expect(reported).toContain('WRONGPASS')
    expect(reported).not.toContain('secret')
  })

  test('noeviction is warned about once, also across a reconnect', async () => {
    const server = await startRedis(['--maxmemory', '100mb', '--maxmemory-policy', 'noeviction'])
    const shop = openShop(connect(server, {}, driver), new Database())
    await shop.prices.get('k')
    const warnings = () => shop.warnings().filter((message) => message.includes('noeviction'))
    await until(() => warnings().length > 0)
    await server.restart()
    await shop.recovered()
    expect(warnings()).toHaveLength(1)
  })
})
