// `invalidateAll`: deleting a resource's records a page of SCAN at a time, so that reads pay nothing for it.
import { CacheError } from '../../machine/errors.js'
import { unavailable } from '../errors.js'
import type { NodeConnection } from '../connections/node-connection.js'
import type { Records } from './records.js'
import type { Topology } from '../connections/topology.js'

const PAGE = 1000
const GLOB = /[\\*?[\]]/g

export async function sweep(topology: Topology, records: Records): Promise<CacheError | undefined> {
  const { cluster } = topology
  // A record that moves to a node which has been scanned escapes that pass, but not the next.
  for (let passes = cluster ? 2 : 1; passes > 0; passes--) {
    if (cluster) {
      const refreshed = new Promise((resolve, reject) =>
        cluster.refreshSlotsCache((error) => (error ? reject(error) : resolve(0))),
      )
      const outcome = await topology.nodeOf(records.stem).await(refreshed)
      if (outcome instanceof CacheError) return outcome
    }
    const errors = await Promise.all(
      topology.primaries().map(({ node }) => sweepNode(topology, node, records)),
    )
    const error = errors.find(Boolean)
    if (error) return error
  }
  return undefined
}

async function sweepNode(
  topology: Topology,
  node: NodeConnection,
  records: Records,
): Promise<CacheError | undefined> {
  const stem = topology.keyPrefix + records.stem
  // The keys that are no records have an empty name where a resource's would be.
  const pattern = `${stem.replace(GLOB, '\\$&')}${records.stem === `${topology.prefix}:` ? '[^:]*' : '*'}`
  let cursor = '0'
  let socket: unknown
  do {
    const { client } = node
    if (node.error || !client) return node.error ?? unavailable('a node of the Cluster is not connected.')
    const page = await node.await(client.scan(cursor, 'MATCH', pattern, 'COUNT', PAGE))
    if (page instanceof CacheError) return page
    // A cursor means nothing to another server, so the scan starts again after a reconnection.
    const moved = cursor !== '0' && socket !== client.stream
    if (moved) return sweepNode(topology, node, records)
    socket = client.stream
    cursor = page[0]
    const results = await records.invalidate(
      'ended',
      page[1].map((key) => key.slice(stem.length)),
      true,
    )
    const error = results.find((result) => result !== true)
    if (error) return error
  } while (cursor !== '0')
  return undefined
}
