import { once } from 'node:events'
import { Cluster, Redis } from 'ioredis'

export const HOST = '127.0.0.1'

/** A ready ioredis client for the one server, or the cluster, that the run started on `ports`. */
export async function connect(ports, options = {}) {
  const nodes = ports.map((port) => ({ host: HOST, port }))
  const client = nodes.length > 1 ? new Cluster(nodes, options) : new Redis({ ...nodes[0], ...options })
  await once(client, 'ready')
  return client
}

/** A client for each server. */
export const connectEach = (ports) => Promise.all(ports.map((port) => connect([port])))
