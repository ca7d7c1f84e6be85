import type { ClusterOptions } from 'ioredis'
import { connect, drivers, owned, startRedis } from './redis.js'
import { until } from './until.js'

const SLOTS = 16_384

async function startNode() {
  const server = await startRedis(
    '--cluster-enabled yes --cluster-node-timeout 1500 --repl-diskless-sync-delay 0'.split(' '),
  )
  const admin = connect(server)
  return { ...server, admin, id: await admin.cluster('MYID') }
}

export type ClusterNode = Awaited<ReturnType<typeof startNode>>

/** Three primaries with a third of the slots each. `replicas[i]` follows `primaries[i]`. */
export async function startCluster({ withReplicas = false } = {}) {
  const nodes = await Promise.all(Array.from({ length: withReplicas ? 6 : 3 }, startNode))
  const primaries = nodes.slice(0, 3)
  const replicas = nodes.slice(3)
  const everyNode = (holds: (node: ClusterNode) => Promise<boolean>) =>
    until(async () => (await Promise.all(nodes.map(holds))).every(Boolean))

  for (const [i, node] of nodes.entries()) {
    await node.admin.cluster('SET-CONFIG-EPOCH', i + 1)
    const slots = Array.from({ length: SLOTS }, (_, slot) => slot)
    if (i < 3)
      await node.admin.cluster(
        'ADDSLOTS',
        slots.filter((slot) => third(slot) === i),
      )
  }
  for (const [i, node] of nodes.entries())
    for (const other of nodes.slice(0, i)) await node.admin.cluster('MEET', other.host, other.port)
  for (const [i, replica] of replicas.entries()) {
    await until(() => replica.admin.cluster('REPLICATE', primaries[i]!.id))
    await until(async () => (await replica.admin.info('replication')).includes('master_link_status:up'))
  }
  await everyNode(async ({ admin }) => (await admin.cluster('INFO')).includes('cluster_state:ok'))
  await everyNode(async ({ admin }) => {
    const table = String(await admin.cluster('NODES'))
    return table.split('slave').length - 1 === replicas.length
  })

  return {
    nodes,
    primaries,
    replicas,
    /** Which of `primaries` was given the key's slot at the start. */
    indexOf: async (key: string) => third(await nodes[0]!.admin.cluster('KEYSLOT', key)),
    connect: (options: ClusterOptions = {}, driver = drivers[0]) =>
      owned(
        new driver.Cluster(
          primaries.map(({ host, port }) => ({ host, port })),
          options,
        ),
      ),
  }
}

/** One endpoint that refuses a command whose keys are in several slots, as a service with hidden shards does. */
export async function startShardedEndpoint() {
  const node = await startNode()
  await node.admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, SLOTS - 1)
  await until(async () => (await node.admin.cluster('INFO')).includes('cluster_state:ok'))
  return node
}

const third = (slot: number) => Math.floor((slot * 3) / SLOTS)
