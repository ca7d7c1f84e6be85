import type { History, Session } from '../../store/port.js'
import type { PrimaryClient } from '../connections/primary-client.js'
import type { Topology } from '../connections/topology.js'
import { HISTORY } from '../scripts/history.js'
import { HEAD_BYTES } from '../scripts/prelude.js'
import { type Keyed, type Results, runJob } from './batches.js'
import { historyInHead, microsOf, nextNonce } from './format.js'

interface Wanted extends Keyed {
  readonly version: string
  /** Its place in the results. */
  readonly index: number
}

const END_OF_HEAD = '}'.charCodeAt(0)
const HEAD_RANGE = ['0', String(HEAD_BYTES - 1)]

/** The port's `history`. The keys may be of any resources, even ones that this process has not defined. */
export function histories(
  topology: Topology,
  ...[keys, keepMs, create]: Parameters<Session['history']>
): Promise<Results<History>> {
  const wanted = keys.map(({ resource, version, id }, index) => ({
    id: `${topology.prefix}:${resource}:${id}`,
    version,
    index,
  }))
  const byScript = (items: readonly Wanted[]): Promise<Results<History>> =>
    runJob(topology, {
      lua: HISTORY,
      stem: '',
      items,
      args: () => (create ? [String(keepMs), nextNonce()] : [String(keepMs)]),
      parse(reply, chunk) {
        const fields = (reply as string).split('}')
        const now = Number(fields[0])
        return chunk.map(({ version }, index) => historyInHead(fields[1 + index] ?? '', version, now))
      },
    })
  // On a Cluster a script takes one key, and costs several times as much as the command in it.
  return topology.slots && keepMs === 0 && !create
    ? readPlainly(topology, wanted, byScript)
    : byScript(wanted)
}

/** As in a plain read of values, a redirection or a refusal is left to the script, and so is a long head. */
async function readPlainly(
  topology: Topology,
  wanted: readonly Wanted[],
  byScript: (items: readonly Wanted[]) => Promise<Results<History>>,
): Promise<Results<History>> {
  const results = wanted.map(() => undefined) as unknown as Results<History>
  await topology.byNode(
    wanted,
    ({ id }) => id,
    (node, some) => readAt(node, topology.keyPrefix, some, results),
  )
  const left = wanted.filter(({ index }) => results[index] === undefined)
  if (left.length > 0)
    (await byScript(left)).forEach((result, at) => (results[(left[at] as Wanted).index] = result))
  return results
}

async function readAt(
  node: PrimaryClient,
  keyPrefix: string,
  wanted: readonly Wanted[],
  results: Results<History>,
): Promise<void> {
  const keys = wanted.map(({ id }) => keyPrefix + id)
  const [starts, time] = await node.request(2, (commands, index) =>
    index === 0
      ? commands.readEach('getrange', keys, HEAD_RANGE)
      : commands.send('time', []).catch(() => null),
  )
  if (!Array.isArray(starts) || !Array.isArray(time)) return
  const now = microsOf(time)
  wanted.forEach(({ version, index }, at) => {
    const start: unknown = starts[at]
    if (!Buffer.isBuffer(start)) return
    const end = start.indexOf(END_OF_HEAD)
    if (end < 0 && start.length === HEAD_BYTES) return
    results[index] = historyInHead(start.toString('utf8', 0, Math.max(0, end)), version, now)
  })
}
