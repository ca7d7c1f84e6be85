import type { ClusterOptions } from 'ioredis'
import { beforeAll, describe, expect, test } from 'vitest'
import { drivers, startCluster, startProxy, until, type ClusterNode } from '../support/index.js'
import { expectEveryFeature, expectToCatchUp } from './features.js'
import { Database, keys, openShop } from './shop.js'
import { startWorkload } from './workload.js'

describe('a Cluster of three primaries', () => {
  let cluster: Awaited<ReturnType<typeof startCluster>>
  const onEach = <A>(action: (admin: ClusterNode['admin']) => Promise<A>) =>
    Promise.all(cluster.primaries.map(({ admin }) => action(admin)))

  beforeAll(async () => {
    cluster = await startCluster()
  })

  describe.each(drivers)('with $name', (driver) => {
    async function pair(options: ClusterOptions = {}) {
      await onEach((admin) => admin.flushall())
      const database = new Database()
      const open = () => openShop(cluster.connect(options, driver), database)
      return { database, a: open(), b: open() }
    }

    test.for<ClusterOptions>([
      {},
      { keyPrefix: 'app:' },
      { enableAutoPipelining: true },
      { lazyConnect: true, enableOfflineQueue: false },
      { scaleReads: 'all' },
    ])('has every feature with %j', async (options) => {
      const { a, b, database } = await pair(options)
      await expectEveryFeature(a, b, database)
      expect([...a.outages(), ...b.outages()]).toEqual([])
    })

    test('takes keys with braces in leases, batches and tags', async () => {
      const { a, b, database } = await pair()
      const odd = ['', '}x', '{a}', '{', '}', '{}', 'a{b}c', '{}{a}', 'é{ü}']
      for (const name of ['prices', 'batched', 'tagged'] as const) {
        database.calls.length = 0
        await Promise.all([a[name].getMany(odd), b[name].getMany(odd)])
        expect(database.calls.flat().sort()).toEqual(odd.toSorted())
        await Promise.all(odd.map((key, i) => a[name].set(key, i)))
        await until(async () => (await b[name].getMany(odd)).every((price, i) => price === i))
      }
      await Promise.all(odd.map((key) => a.cache.invalidateTag(`tag:${key}`)))
      expect(await a.tagged.getMany(odd)).toEqual(odd.map(() => 100))
      expect((await onEach((admin) => admin.info('errorstats'))).join()).not.toContain('CROSSSLOT')
    })

    test.for(['k', '{a}', '}'])('spreads keys that start with %s over the nodes', async (start) => {
      const { a } = await pair()
      await a.batched.getMany(keys(300, start))
      for (const size of await onEach((admin) => admin.dbsize())) expect(size).toBeGreaterThan(60)
    })

    test('sends a batch to each node in a few packets, and to the loader in one call', async () => {
      const { a, database } = await pair()
      await a.batched.getMany(keys(30, 'warm-up'))
      await onEach((admin) => admin.config('RESETSTAT'))
      database.calls.length = 0
      await a.batched.getMany(keys(300))
      expect(database.calls.map((call) => call.length)).toEqual([300])
      // Each node has 100 keys to acquire and to commit.
      for (const stats of await onEach((admin) => admin.info('stats')))
        expect(Number(/total_reads_processed:(\d+)/.exec(stats)?.[1])).toBeLessThan(25)
    })

    test('catches up within 3 s with what was published while the subscriber silently reconnected', async () => {
      const { a, b, database } = await pair()
      await expectToCatchUp(a, b, database, async () => {
        const killed = await onEach((admin) => admin.client('KILL', 'TYPE', 'pubsub'))
        expect(killed.reduce((sum, count) => Number(sum) + Number(count))).toBeGreaterThan(0)
      })
    })
  })

  test('catches up within 3 s while the traffic of the subscriber is dropped', async () => {
    const proxies = await Promise.all(cluster.primaries.map(startProxy))
    const natMap = Object.fromEntries(
      cluster.primaries.map(({ host, port }, i) => [`${host}:${port}`, { host, port: proxies[i]!.port }]),
    )
    await onEach((admin) => admin.flushall())
    const database = new Database()
    const [near, far] = [{}, { natMap }].map((options) => openShop(cluster.connect(options), database))
    await expectToCatchUp(near!, far!, database, async () => {
      await until(() => proxies.some(({ links }) => [...links].some((link) => link.subscriber)))
      for (const proxy of proxies) proxy.silence((link) => link.subscriber)
    })
  })

  test('goes on with the other nodes while one is frozen', async () => {
    await onEach((admin) => admin.flushall())
    const workload = startWorkload((driver) => cluster.connect({}, driver))
    await workload.warmUp()
    workload.declare('partition')
    cluster.primaries[1]!.freeze()
    await workload.runFor(700)
    cluster.primaries[1]!.thaw()
    await workload.finish()
  })

  test('fails no read and breaks no law while the slots of busy keys and of the tags migrate', async () => {
    await onEach((admin) => admin.flushall())
    const workload = startWorkload((driver) => cluster.connect({}, driver))
    await workload.warmUp()
    workload.declare('lostNotice')
    // All go to one node, because nodes that gain slots at the same time can disagree about their owners.
    const to = cluster.primaries[((await cluster.indexOf('tagged::tags')) + 1) % 3]!
    const moves = []
    for (const from of cluster.primaries.filter((node) => node !== to))
      for (const name of await from.admin.keys('*'))
        if (/:(\d|tags)$/.test(name)) moves.push({ from, slot: await from.admin.cluster('KEYSLOT', name) })
    expect(moves.length).toBeGreaterThan(2)

    for (const { from, slot } of moves) {
      await to.admin.cluster('SETSLOT', slot, 'IMPORTING', from.id)
      await from.admin.cluster('SETSLOT', slot, 'MIGRATING', to.id)
    }
    await workload.runFor(500)
    for (const { from, slot } of moves)
      for (const key of await from.admin.cluster('GETKEYSINSLOT', slot, 100))
        await from.admin.migrate(to.host, to.port, key, 0, 5000)
    await workload.runFor(500)
    for (const { from, slot } of moves)
      for (const node of [to, from]) await node.admin.cluster('SETSLOT', slot, 'NODE', to.id)
    await workload.runFor(300)
    await workload.finish()
    expect(workload.writeErrors()).toEqual(new Set())
  })
})

test('a Cluster fails no read when a primary dies, and has every feature after the failover', async () => {
  const cluster = await startCluster({ withReplicas: true })
  const database = new Database()
  const [a, b] = drivers.map((driver) => openShop(cluster.connect({}, driver), database))
  await expectEveryFeature(a!, b!, database, 'before')
  const workload = startWorkload((driver) => cluster.connect({}, driver))
  await workload.warmUp()

  const [primary, replica] = [cluster.primaries[0]!, cluster.replicas[0]!]
  // A failover may lose the last writes, which the laws allow and this test would take for a fault.
  await workload.betweenWrites(async () => {
    await primary.admin.set('b', 1)
    expect(await primary.admin.wait(1, 5000)).toBe(1)
    workload.declare('partition')
    await primary.kill()
  })
  await until(async () => (await replica.admin.info('replication')).includes('role:master'), 30_000)
  await Promise.all(workload.clients.map((client) => until(() => client.get('b'))))
  await workload.finish()

  await Promise.all([a!, b!].map((shop) => until(() => shop.client.get('b')).then(shop.recovered)))
  await expectEveryFeature(a!, b!, database, 'after')
})
