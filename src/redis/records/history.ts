import type { History, Session } from '../../store/port.js'
import type { PrimaryClient } from '../connections/primary-client.js'
import type { Topology } from '../connections/topology.js'
import { HISTORY } from '../scripts/history.js'
import { HEAD_BYTES } from '../scripts/prelude.js'
import { type Keyed, type Results, runJob } from './batches.js'
import { headInStart, historyInHead, microsOf, nextNonce } from './format.js'

interface Wanted extends Keyed {
  readonly version: string
  history: Results<History>[number] | undefined
}

const LAST_BYTE = String(HEAD_BYTES - 1)

/** The port's `history`. The keys may be of any resources, even ones that this process has not defined. */
export async function histories(
  topology: Topology,
  ...[keys, keepMs, create]: Parameters<Session['history']>
): Promise<Results<History>> {
  const stem = `${topology.prefix}:`
  const wanted = keys.map(({ resource, version, id }): Wanted => ({
    id: `${resource}:${id}`,
    version,
    history: undefined,
  }))
  // On a Cluster a script takes one key, and costs several times as much as the command in it.
  if (topology.slots && keepMs === 0 && !create)
    await topology.byNode(
      wanted,
      ({ id }) => stem + id,
      (node, some) => readHeads(node, topology.keyPrefix + stem, some),
    )
  const left = wanted.filter(({ history }) => history === undefined)
  const results = await runJob(topology, {
    lua: HISTORY,
    stem,
    items: left,
    args: () => (create ? [String(keepMs), nextNonce()] : [String(keepMs)]),
    parse(reply, chunk) {
      const [time, ...heads] = (reply as string).split('}')
      const now = Number(time)
      return chunk.map(({ version }, index) => historyInHead(heads[index] ?? '', version, now))
    },
  })
  left.forEach((item, index) => (item.history = results[index]))
  return wanted.map(({ history }) => history as Results<History>[number])
}

/** As in a plain read, a redirection, a refusal or a long head is left to the script. */
async function readHeads(node: PrimaryClient, stem: string, wanted: readonly Wanted[]): Promise<void> {
  const ranges = wanted.map(({ id }) => [stem + id, '0', LAST_BYTE])
  const [starts, time] = await node.request(2, (commands, index) =>
    index === 0 ? commands.readEach('getrange', ranges) : commands.send('time', []).catch(() => null),
  )
  if (!Array.isArray(starts) || !Array.isArray(time)) return
  const now = microsOf(time)
  wanted.forEach((item, index) => {
    const start: unknown = starts[index]
    const head = Buffer.isBuffer(start) ? headInStart(start.toString()) : undefined
    if (head !== undefined) item.history = historyInHead(head, item.version, now)
  })
}
