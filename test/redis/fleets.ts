import { redisStore } from '../../src/redis/index.js'
import { fleetOn, memoryFleet } from '../core/rig.js'
import { connect, startCluster, startRedis } from '../support/index.js'

/** A way to start the processes of a new fleet on each kind of store. */
export async function fleets() {
  const [server, cluster] = await Promise.all([startRedis(), startCluster()])
  let prefixes = 0
  const on = (client: () => any) => () => fleetOn(() => redisStore(client()), { prefix: `p${prefixes++}` })
  return [
    { name: 'memory', fleet: () => memoryFleet() },
    { name: 'one server', fleet: on(() => connect(server)) },
    { name: 'a Cluster', fleet: on(() => cluster.connect()) },
  ]
}
