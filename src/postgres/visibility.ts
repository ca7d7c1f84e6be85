// PostgreSQL sends a commit once it is on disk, which can be long before queries see it: the commit may still be
// waiting for a synchronous standby. A key that was invalidated in between would be loaded with the old row again.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Database } from './database.js'

const LONGEST_PAUSE_MS = 50

/** The stream's transaction ids are the low 32 bits of a snapshot's, and wrap around. */
const low = (xid: string): number => Number(BigInt.asIntN(32, BigInt(xid)))

/** Gives a test of whether the snapshot sees a committed transaction. */
export function seenBy(snapshot: string): (xid: number) => boolean {
  const [, xmax = '', running = ''] = snapshot.split(':')
  const end = low(xmax)
  const hidden = new Set(running.match(/\d+/g)?.map(low))
  return (xid) => ((xid - end) | 0) < 0 && !hidden.has(xid | 0)
}

/** Yields the changes in groups, each as soon as its transactions are visible. */
export async function* onceVisible<Change extends { readonly xid: number }>(
  database: Database,
  changes: readonly Change[],
  signal: AbortSignal,
): AsyncGenerator<Change[]> {
  for (let pauseMs = 1; changes.length > 0; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    const isSeen = seenBy(await database.snapshot())
    const seen = changes.filter(({ xid }) => isSeen(xid))
    changes = changes.filter(({ xid }) => !isSeen(xid))
    if (seen.length > 0) yield seen
    else await sleep(pauseMs, undefined, { signal })
  }
}
