// An acknowledged write survives a change of primary.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Redis } from 'ioredis'
import { describe, expect, test } from 'vitest'
import { Database, keys, openShop, type Shop } from '../outages/shop.js'
import {
  connect,
  drivers,
  startCluster,
  startProxy,
  startRedis,
  startSentinel,
  startShardedEndpoint,
  until,
} from '../support/index.js'

const isPrimary = async (admin: Redis) => (await admin.info('replication')).includes('role:master')

/** Lets the replica catch up, and then keeps it from getting any more. */
async function pauseReplication(primary: Redis, replica: Redis) {
  const offsetOf = async (admin: Redis) =>
    Number(/master_repl_offset:(\d+)/.exec(await admin.info('replication'))![1])
  const offset = await offsetOf(primary)
  await until(async () => (await offsetOf(replica)) >= offset)
  await replica.config('SET', 'masterauth', 'wrong')
  await primary.client('KILL', 'TYPE', 'replica' as 'slave')
}

async function startPair() {
  const primary = await startRedis(['--repl-diskless-sync-delay', '0'])
  const replica = await startRedis(['--replicaof', primary.host, String(primary.port)])
  const admins = [connect(primary), connect(replica)] as const
  await until(async () => (await admins[1].info('replication')).includes('master_link_status:up'))
  // A new replica gets no writes until it has acknowledged its first copy.
  await admins[0].set('barrier', 1)
  await admins[0].wait(1, 5000)
  return { primary, replica, admins, proxy: await startProxy(primary) }
}

const IDS = keys(12)
const readAll = async ({ prices, tagged, batched }: Shop) => ({
  ended: await prices.getMany(IDS.map((id) => `ended-${id}`)),
  marked: await prices.getMany(
    IDS.map((id) => `marked-${id}`),
    { fresh: true },
  ),
  set: await prices.getMany(IDS.map((id) => `set-${id}`)),
  tag: await tagged.getMany(IDS.map((id) => `tag-${id}`)),
  all: await batched.getMany(IDS.map((id) => `all-${id}`)),
})
const everywhere = (price: number) =>
  Object.fromEntries(['ended', 'marked', 'set', 'tag', 'all'].map((kind) => [kind, IDS.map(() => price)]))

async function writeInEveryWay({ cache, prices, batched }: Shop, database: Database) {
  for (const kind of Object.keys(everywhere(0)))
    for (const id of IDS) database.prices.set(`${kind}-${id}`, 444)
  await Promise.all([
    prices.invalidateMany(IDS.map((id) => `ended-${id}`)),
    ...IDS.flatMap((id) => [prices.markStale(`marked-${id}`), prices.set(`set-${id}`, 444)]),
    cache.invalidateTag(IDS.map((id) => `tag:tag-${id}`)),
    batched.invalidateAll(),
  ])
}

test('a planned Sentinel failover loses none of the invalidations that go on meanwhile', async () => {
  const sentinel = await startSentinel()
  const database = new Database()
  const shops = [...drivers.map((driver) => sentinel.connect({}, driver)), sentinel.address].map((where) =>
    openShop(where, database),
  )
  const ids = keys(60)
  for (const shop of shops) await shop.prices.getMany(ids)

  for (const [turn, id] of ids.entries()) {
    if (turn === 5) await sentinel.failOver()
    database.prices.set(id, 444)
    await shops[turn % shops.length]!.prices.invalidate(id)
    await sleep(100)
  }
  const successor = connect(sentinel.replica)
  expect(await isPrimary(successor)).toBe(true)
  await until(async () => (await successor.keys('shop:price:*')).length === 0)
  for (const shop of [...shops, openShop(sentinel.connect(), database)])
    expect(await shop.prices.getMany(ids)).toEqual(ids.map(() => 444))
  expect(database.calls).toHaveLength(2 * ids.length)
})

test('writes that a killed primary never replicated are applied again under Sentinel', async () => {
  const sentinel = await startSentinel()
  const database = new Database()
  const writers = drivers.map((driver) => openShop(sentinel.connect({}, driver), database))
  for (const shop of writers) expect(await readAll(shop)).toEqual(everywhere(100))
  await pauseReplication(connect(sentinel.primary), connect(sentinel.replica))
  await writeInEveryWay(writers[0]!, database)
  await sentinel.primary.kill()

  await until(() => isPrimary(connect(sentinel.replica)))
  for (const shop of writers) await shop.recovered()
  for (const shop of [...writers, openShop(sentinel.connect(), database)])
    expect(await readAll(shop)).toEqual(everywhere(444))
})

test.for(drivers)('and on a Cluster, with $name', async (driver) => {
  const cluster = await startCluster({ withReplicas: true })
  const database = new Database()
  const writer = openShop(cluster.connect({}, driver), database)
  expect(await readAll(writer)).toEqual(everywhere(100))
  const index = await cluster.indexOf('shop::tags')
  const [primary, replica] = [cluster.primaries[index]!, cluster.replicas[index]!]
  await pauseReplication(primary.admin, replica.admin)
  await writeInEveryWay(writer, database)
  expect((await replica.admin.keys('shop:price:ended-*')).length).toBeGreaterThan(0)
  await primary.kill()
  await replica.admin.cluster('FAILOVER', 'TAKEOVER')

  await until(async () => (await replica.admin.keys('shop:price:ended-*')).length === 0)
  await writer.recovered()
  const survivors = cluster.primaries.filter((node) => node !== primary).map(({ url }) => url)
  for (const shop of [writer, openShop({ cluster: survivors }, database)])
    expect(await readAll(shop)).toEqual(everywhere(444))
})

describe.each(drivers)('behind one address, with $name', (driver) => {
  test('a process that only heard of the writes applies them again', async () => {
    const { primary, replica, admins, proxy } = await startPair()
    const database = new Database()
    const [writer, witness] = [0, 1].map(() => openShop(connect(proxy, {}, driver), database)) as [Shop, Shop]
    await readAll(witness)
    const seen = witness.watch('last')
    await pauseReplication(...admins)
    await writeInEveryWay(writer, database)
    await writer.prices.set('last', 1)
    await until(() => seen.at(-1) === 1)
    await writer.cache.close()

    await admins[1].replicaof('NO', 'ONE')
    proxy.retarget(replica)
    await primary.kill()
    await witness.recovered()
    expect(await readAll(witness)).toEqual(everywhere(444))
    expect(await readAll(openShop(connect(replica), database))).toEqual(everywhere(444))
  })

  test('repeating writes that were not lost costs no load, and undoes no later write', async () => {
    const { proxy } = await startPair()
    const database = new Database()
    const shops = [0, 1, 2].map(() => openShop(connect(proxy, {}, driver), database))
    for (const shop of shops) await readAll(shop)
    await writeInEveryWay(shops[0]!, database)
    await shops[1]!.prices.invalidate('later')
    await shops[2]!.prices.set('later', 7)
    await readAll(shops[0]!)
    const loads = database.calls.length

    proxy.cut()
    for (const shop of shops) {
      await shop.recovered()
      expect(await readAll(shop)).toEqual(everywhere(444))
      expect(await shop.prices.get('later')).toBe(7)
    }
    expect(database.calls.length).toBe(loads)
  })

  test('sockets that have gone silent are replaced within 10 s', async () => {
    const { proxy } = await startPair()
    const database = new Database()
    const [a, b] = [0, 1].map(() => openShop(connect(proxy, {}, driver), database)) as [Shop, Shop]
    const seen = b.watch('k')
    await until(async () => (await a.prices.get('k')) === seen.at(-1))
    const old = new Set(proxy.links)
    proxy.silence((link) => old.has(link))

    const start = performance.now()
    await Promise.all([a.recovered(), b.recovered()])
    await a.prices.set('k', 444)
    await until(() => seen.at(-1) === 444)
    expect(performance.now() - start).toBeLessThan(10_000)
  })

  test('sockets that lead to a demoted primary are replaced, and no write fails', async () => {
    const { replica, admins, proxy } = await startPair()
    const database = new Database()
    const [a, b] = [0, 1].map(() => openShop(connect(proxy, {}, driver), database)) as [Shop, Shop]
    const seen = b.watch('k')
    await until(async () => (await a.prices.get('k')) === seen.at(-1))
    await admins[1].replicaof('NO', 'ONE')
    proxy.retarget(replica)
    await admins[0].replicaof(replica.host, replica.port)

    await a.prices.set('k', 444)
    await until(() => seen.at(-1) === 444, 10_000)
    expect(await openShop(connect(replica), database).prices.get('k')).toBe(444)
  })
})

test('a repeat reaches the copies of others, although the new primary has evicted the record', async () => {
  const { replica, admins, proxy } = await startPair()
  const database = new Database()
  const writer = openShop(proxy.url, database)
  await writer.prices.get('k')
  await pauseReplication(...admins)
  await admins[1].replicaof('NO', 'ONE')
  const reader = openShop(replica.url, database)
  expect(await reader.prices.get('k')).toBe(100)
  await admins[1].del('shop:price:k')

  database.prices.set('k', 444)
  await writer.prices.invalidate('k')
  proxy.retarget(replica)
  proxy.cut()
  await until(async () => (await reader.prices.get('k')) === 444, 3000)
})

test('behind a sharded endpoint, a fleet that reconnects repeats each write about once', async () => {
  const endpoint = await startShardedEndpoint()
  const database = new Database()
  const shops = keys(8).map(() => openShop(endpoint.url, database))
  const seen = shops.map((shop) => shop.watch('last'))
  await until(() => seen.every((values) => values.length > 0))
  await Promise.all(shops.map(({ prices }, index) => prices.invalidateMany(keys(1000, `${index}-`))))
  await shops[0]!.prices.set('last', 1)
  await until(() => seen.every((values) => values.at(-1) === 1))

  const notices = async () =>
    Number(/cmdstat_publish:calls=(\d+)/.exec(await endpoint.admin.info('commandstats'))?.[1] ?? 0)
  const scripts = async () =>
    Number(/cmdstat_evalsha:calls=(\d+)/.exec(await endpoint.admin.info('commandstats'))?.[1] ?? 0)
  await endpoint.admin.config('RESETSTAT')
  for (const type of ['pubsub', 'normal'] as const) await endpoint.admin.client('KILL', 'TYPE', type)
  await until(async () => (await scripts()) > 8000)
  // Only heartbeats and the checks of the watched key go on.
  await until(async () => {
    const before = await scripts()
    await sleep(500)
    return (await scripts()) - before < 50
  })
  expect(await scripts()).toBeLessThan(2 * 8000)
  expect(await notices()).toBeLessThan(1000)
})
