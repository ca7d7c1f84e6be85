import type { History, Session } from '../../store/port.js'
import type { Topology } from '../connections/topology.js'
import { HISTORY } from '../scripts/history.js'
import { type Results, runJob } from './batches.js'
import { historyInHead, nextNonce } from './format.js'

/** The port's `history`. The keys may be of any resources, even ones that this process has not defined. */
export const histories = (
  topology: Topology,
  ...[keys, keepMs, create]: Parameters<Session['history']>
): Promise<Results<History>> =>
  runJob(topology, {
    lua: HISTORY,
    stem: `${topology.prefix}:`,
    items: keys.map(({ resource, version, id }) => ({ id: `${resource}:${id}`, version })),
    args: () => (create ? [String(keepMs), nextNonce()] : [String(keepMs)]),
    parse(reply, chunk) {
      const [now, ...heads] = reply as string[]
      return chunk.map(({ version }, index) => historyInHead(heads[index] ?? '', version, Number(now)))
    },
  })
