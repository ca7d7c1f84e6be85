// One part of the deployment fails, and the rest works.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Redis } from 'ioredis'
import { expect, test } from 'vitest'
import { run } from '../cli/run.js'
import { Database, keys, openShop } from '../outages/shop.js'
import {
  committed,
  connect,
  drivers,
  startCluster,
  startProxy,
  startRedis,
  startSentinel,
  startShardedEndpoint,
  until,
} from '../support/index.js'

const connectionsOf = async (admin: Redis) =>
  Number(/total_connections_received:(\d+)/.exec(await admin.info('stats'))![1])

test('a shard that is down behind a single endpoint fails only its own keys, and costs no connection', async () => {
  const { url, admin } = await startShardedEndpoint()
  await admin.config('SET', 'cluster-require-full-coverage', 'no')
  const { prices, recovered } = openShop(url, new Database())
  await prices.get('first')
  const slots = await Promise.all(
    ['read', 'written'].map((id) => admin.cluster('KEYSLOT', `shop:price:${id}`)),
  )
  await admin.cluster('DELSLOTS', ...slots)
  const before = await connectionsOf(admin)

  const write = prices.invalidate('written').catch((error) => error._tag)
  expect(await Promise.all([prices.get('read'), prices.get('other')])).toEqual([100, 100])
  expect(await write).toBe('StoreUnavailable')
  expect(await admin.exists('shop:price:other')).toBe(1)
  expect(await connectionsOf(admin)).toBe(before)
  await admin.cluster('ADDSLOTS', ...slots)
  await recovered()
})

test('a write that such a shard has lost is applied again when it is back, and the outage is reported', async () => {
  const { url, admin } = await startShardedEndpoint()
  await admin.config('SET', 'cluster-require-full-coverage', 'no')
  const database = new Database()
  const shop = openShop(url, database)
  await shop.prices.get('k')
  await committed(shop.cache)
  const old = (await admin.getBuffer('shop:price:k'))!
  database.prices.set('k', 444)
  await shop.prices.invalidate('k')

  await admin.set('shop:price:k', old)
  const slot = await admin.cluster('KEYSLOT', 'shop:price:k')
  await admin.cluster('DELSLOTS', slot)
  expect(await shop.prices.get('k')).toBe(444)
  expect(shop.warnings().filter((message) => message.startsWith('Some keys'))).toHaveLength(1)
  await admin.cluster('ADDSLOTS', slot)
  await shop.recovered()
  expect(await openShop(url, database).prices.get('k')).toBe(444)
})

test.for(drivers)(
  'a key that is moving to a dead node is loaded from the origin with $name',
  async (driver) => {
    const cluster = await startCluster()
    const { prices } = openShop(cluster.connect({}, driver), new Database())
    await prices.get('first')
    const index = await cluster.indexOf('shop:price:k')
    const [from, to] = [cluster.primaries[index]!, cluster.primaries[(index + 1) % 3]!]
    for (const { admin } of cluster.primaries) await admin.config('SET', 'cluster-node-timeout', 15_000)
    const slot = await from.admin.cluster('KEYSLOT', 'shop:price:k')
    await to.admin.cluster('SETSLOT', slot, 'IMPORTING', from.id)
    await from.admin.cluster('SETSLOT', slot, 'MIGRATING', to.id)
    await to.kill()
    const before = await connectionsOf(from.admin)
    // An unhandled rejection fails the run.
    expect(await prices.get('k')).toBe(100)
    expect((await connectionsOf(from.admin)) - before).toBeLessThan(20)
  },
)

test('a silent Sentinel fails no write, and keeps no connection after close', async () => {
  const { sentinel, primary, address } = await startSentinel()
  const silent = await startProxy(sentinel)
  silent.silence()
  const sentinels = [{ host: silent.host, port: silent.port }, ...address.sentinels]
  const shop = openShop({ ...address, sentinels }, new Database())
  await shop.prices.set('k', 1)
  await connect(primary).client('KILL', 'TYPE', 'normal')
  await shop.prices.invalidate('k')
  await shop.cache.close()
  await until(() => silent.links.size === 0)
  expect(await connect(primary).exists('shop:price:k')).toBe(0)
})

test.for(drivers)(
  'a Sentinel that was not given takes over from the one that was, with $name',
  async (driver) => {
    const group = await startSentinel()
    const addSentinel = async () => {
      const admin = connect(await startRedis(['--sentinel']))
      await admin.call('SENTINEL', 'MONITOR', 'cache', group.primary.host, group.primary.port, 1)
      return admin
    }

    const early = await addSentinel()
    const first = connect(group.sentinel)
    await until(async () => ((await first.call('SENTINEL', 'SENTINELS', 'cache')) as unknown[]).length > 0)
    const shop = openShop(group.connect({ lazyConnect: true }, driver), new Database())
    await shop.prices.set('k', 1)
    const late = await addSentinel()
    for (const admin of [early, late])
      await until(async () => / sub=3 /.test(String(await admin.client('LIST'))))

    await group.sentinel.kill()
    await late.client('KILL', 'TYPE', 'pubsub')
    await until(async () => / sub=3 /.test(String(await late.client('LIST'))))
    await sleep(200)
    expect(await late.client('LIST')).toContain(' sub=3 ')
    await connect(group.primary).client('KILL', 'TYPE', 'normal')
    await shop.prices.invalidate('k')
    expect(await connect(group.primary).exists('shop:price:k')).toBe(0)
  },
)

test('the repeat of an invalidateAll does not hold up other resources', async () => {
  const { url, admin } = await startShardedEndpoint()
  const shop = openShop(url, new Database())
  await shop.batched.invalidateAll()
  await admin.eval("for i = 1, 500000 do redis.call('SET', '{x}' .. i, '') end", 1, '{x}')
  await shop.recovered()
  await admin.config('RESETSTAT')
  await admin.client('KILL', 'TYPE', 'normal')
  const scans = async () =>
    Number(/cmdstat_scan:calls=(\d+)/.exec(await admin.info('commandstats'))?.[1] ?? 0)
  await until(async () => (await scans()) > 0)
  await shop.prices.get('k')
  const early = await scans()
  await until(async () => (await scans()) > 2 * early)
})

test('the command line invalidates through a replica of a Cluster with one shard', async () => {
  const primary = await startShardedEndpoint()
  const replica = await startRedis(['--cluster-enabled', 'yes'])
  const admin = connect(replica)
  await admin.cluster('MEET', primary.host, primary.port)
  await until(() => admin.cluster('REPLICATE', primary.id))
  await until(async () => (await admin.cluster('INFO')).includes('cluster_state:ok'))
  await openShop(primary.url, new Database()).prices.get('7')
  const outcome = await run(['invalidate', `${replica.url}?family=0`, 'price', '7', '--prefix', 'shop'])
  expect(outcome).toMatchObject({ code: 0 })
  expect(await primary.admin.exists('shop:price:7')).toBe(0)
})

test('a planned failover of one Cluster node loses no write, and the cache outlives a restart of all', async () => {
  const cluster = await startCluster({ withReplicas: true })
  const database = new Database()
  const [writer, reader] = [openShop(cluster.connect(), database), openShop(cluster.connect(), database)]
  const ids = keys(40)
  const expectPrice = (price: number) =>
    until(async () => (await reader.prices.getMany(ids)).every((each) => each === price))
  await expectPrice(100)
  for (const [index, id] of ids.entries()) {
    if (index === 5) await cluster.replicas[0]!.admin.cluster('FAILOVER')
    database.prices.set(id, 444)
    await writer.prices.invalidate(id)
    await sleep(25)
  }
  await until(async () => (await cluster.replicas[0]!.admin.role())[0] === 'master')
  await expectPrice(444)

  for (const node of cluster.nodes) await node.kill()
  for (const node of cluster.nodes) await node.restart()
  await Promise.all([writer.recovered(), reader.recovered()])
  await expectPrice(444)
  for (const id of ids) database.prices.set(id, 5)
  await writer.prices.invalidateMany(ids)
  await expectPrice(5)
})
