// On a Cluster, a heartbeat of each primary confirms all copies, so they cost nothing until one of them changes.
import { beforeAll, expect, test } from 'vitest'
import { callsOf } from '../redis/session.js'
import { drivers, startCluster, until, type ClusterNode } from '../support/index.js'
import { LAG_MS } from './features.js'
import { Database, keys, openShop } from './shop.js'

let cluster: Awaited<ReturnType<typeof startCluster>>
const admins = () => cluster.primaries.map(({ admin }) => admin)

beforeAll(async () => {
  cluster = await startCluster({ withReplicas: true })
})

/** The commands that the primaries have run, those inside scripts included. */
async function commands() {
  const stats = await Promise.all(admins().map((admin) => admin.info('stats')))
  return stats.reduce((sum, text) => sum + Number(/total_commands_processed:(\d+)/.exec(text)![1]), 0)
}

async function keyOn(primary: number, start: string) {
  for (const key of keys(100, start)) if ((await cluster.indexOf(`shop:price:${key}`)) === primary) return key
  throw new Error('No key is on that primary.')
}

const subscribersOf = async ({ admin }: ClusterNode) =>
  String(await admin.client('LIST', 'TYPE', 'PUBSUB')).match(/ sub=[1-9]/g)?.length ?? 0

test('3,000 unchanged copies in use cost under 200 commands a second', async () => {
  const database = new Database()
  const { batched } = openShop(cluster.connect(), database)
  const ids = keys(3000)
  await batched.getMany(ids)

  /** Copies that no heartbeat confirms are checked twice in this time. */
  async function commandsPerSecond() {
    const [before, start] = [await commands(), performance.now()]
    await until(async () => (await batched.getMany(ids)) && performance.now() > start + 3200)
    return (((await commands()) - before) * 1000) / (performance.now() - start)
  }
  // A busy machine can delay a subscription or a heartbeat, and every copy is then rightly checked once.
  await until(async () => (await commandsPerSecond()) < 200, 20_000)
  expect(database.calls.flat()).toHaveLength(3000)
})

test('first loads that nobody waits for publish nothing', async () => {
  const { prices, batched, tagged } = openShop(cluster.connect(), new Database())
  const before = await callsOf('publish', ...admins())
  await Promise.all([prices.get('first'), tagged.get('first'), batched.getMany(keys(50, 'first'))])
  await prices.invalidate('first')
  expect((await callsOf('publish', ...admins())) - before).toBe(1)
})

test('a write whose notice is lost while its slot moves reaches readers and watchers in 3 s', async () => {
  const [, from, to] = cluster.primaries as [ClusterNode, ClusterNode, ClusterNode]
  const database = new Database()
  const key = await keyOn(1, 'moved')
  const [reader, watcher] = drivers.map((driver) => openShop(cluster.connect({}, driver), database))
  const seen = watcher.watch(key)
  await reader.prices.get(key)
  await until(() => seen.length > 0)

  const name = `shop:price:${key}`
  const slot = await from.admin.cluster('KEYSLOT', name)
  await to.admin.cluster('SETSLOT', slot, 'IMPORTING', from.id)
  await from.admin.cluster('SETSLOT', slot, 'MIGRATING', to.id)
  for (const each of await from.admin.cluster('GETKEYSINSLOT', slot, 100))
    await from.admin.migrate(to.host, to.port, each, 0, 5000)
  for (const { admin } of [to, from]) await admin.cluster('SETSLOT', slot, 'NODE', to.id)
  // This is an invalidation on the new owner, whose message the bus between the nodes has dropped.
  database.prices.set(key, 444)
  expect(await to.admin.del(name)).toBe(1)
  await until(async () => (await reader.prices.get(key)) === 444 && seen.at(-1) === 444, LAG_MS)
})

test('a process listens to the successor of a dead primary, although it uses none of its keys', async () => {
  const [primary, replica] = [cluster.primaries[0]!, cluster.replicas[0]!]
  const key = await keyOn(2, 'kept')
  for (const driver of drivers) openShop(cluster.connect({}, driver), new Database()).watch(key)
  await until(async () => (await subscribersOf(primary)) === drivers.length)
  await primary.kill()
  await replica.admin.cluster('FAILOVER', 'TAKEOVER')
  await until(async () => (await subscribersOf(replica)) === drivers.length)
})
