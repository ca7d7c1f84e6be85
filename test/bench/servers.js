import { cleanUpFile } from '../support/cleanup.js'
import { connect, startCluster, startRedis } from '../support/index.js'

const STARTERS = {
  memory: () => [],
  async redis() {
    const server = await startRedis()
    return [{ ...server, admin: connect(server) }]
  },
  async cluster() {
    const { primaries } = await startCluster()
    // The tests' short timeout would take a saturated node for a dead one.
    await Promise.all(primaries.map(({ admin }) => admin.config('SET', 'cluster-node-timeout', 15_000)))
    return primaries
  },
}

const started = {}

/** The servers of a kind of store, emptied. They are started when first needed. */
export async function emptyServers(store) {
  const servers = (started[store] ??= await STARTERS[store]())
  await Promise.all(servers.map(({ admin }) => admin.flushall()))
  return servers
}

export const stopServers = cleanUpFile
