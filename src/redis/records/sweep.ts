// `invalidateAll`: deleting a resource's records a page of SCAN at a time, so that reads pay nothing for it.
import { CacheError } from '../../machine/errors.js'
import type { Commands } from '../connections/commands.js'
import type { PrimaryClient } from '../connections/primary-client.js'
import type { Topology } from '../connections/topology.js'
import { messageOf, unavailable } from '../errors.js'
import type { Records } from './records.js'

const PAGE = '1000'
const GLOB = /[\\*?[\]]/g

/** With `before`, it deletes only the records that were created before that time. */
export async function sweep(
  topology: Topology,
  records: Records,
  before: number | undefined,
): Promise<CacheError | undefined> {
  const { slots } = topology
  // A record that moves to a node which has been scanned escapes that pass, but not the next.
  for (let passes = slots ? 2 : 1; passes > 0; passes--) {
    const failure = topology.nodes.find(({ error }) => error)?.error ?? (await slots?.refresh())
    if (failure) return failure instanceof CacheError ? failure : unavailable(messageOf(failure))
    const errors = await Promise.all(
      topology
        .primaries()
        .map(({ address }) => sweepNode(topology, topology.nodeAt(address), records, before)),
    )
    const error = errors.find(Boolean)
    if (error) return error
  }
  return undefined
}

async function sweepNode(
  topology: Topology,
  node: PrimaryClient,
  records: Records,
  before: number | undefined,
): Promise<CacheError | undefined> {
  const stem = topology.keyPrefix + records.stem
  // The keys that are no records have an empty name where a resource's would be.
  const pattern = `${stem.replace(GLOB, '\\$&')}${records.stem === `${topology.prefix}:` ? '[^:]*' : '*'}`
  let cursor = '0'
  let scanned: Commands | undefined
  do {
    const page = await node.requestOne((commands) => {
      // A cursor means nothing to another server, so the scan starts again on a new connection.
      if (commands !== scanned) [scanned, cursor] = [commands, '0']
      return commands.send('scan', [cursor, 'MATCH', pattern, 'COUNT', PAGE])
    })
    if (page instanceof CacheError) return page
    const [next, keys] = page as [string, string[]]
    cursor = next
    const ids = keys.map((key) => key.slice(stem.length))
    const results = await records.invalidate(
      'ended',
      ids,
      before === undefined ? undefined : ids.map(() => before),
      true,
    )
    const error = results.find((result) => result instanceof CacheError)
    if (error) return error
  } while (cursor !== '0')
  return undefined
}
