import type { CacheError } from '../machine/errors.js'
import type { Hub } from './hub.js'

/** Refuses new work at once, gives running work `drainMs`, and then aborts it and frees its leases. */
export async function close(hub: Hub, drainMs: number): Promise<void> {
  for (const keyspace of hub.keyspaces.values()) keyspace.boardLookups()
  hub.closing = hub.draining = true
  for (const keyspace of hub.keyspaces.values()) keyspace.copies.dropAll()
  closeCells(hub)
  await idle(hub, drainMs)
  hub.draining = false
  closeCells(hub, hub.closedError())
  // Only requests to the store remain, and those always settle.
  await idle(hub, Infinity)
  await hub.replay.flush()
  hub.replay.stop()
  hub.coherence.stop()
  hub.session.close()
  hub.telemetry.complete()
}

function closeCells(hub: Hub, error?: CacheError): void {
  for (const { cells } of hub.keyspaces.values())
    for (const cell of Array.from(cells.values())) cell.close(error)
}

async function idle(hub: Hub, atMostMs: number): Promise<void> {
  if (hub.idle || atMostMs === 0) return
  let cancel: (() => void) | undefined
  await new Promise<void>((resolve) => {
    hub.onIdle = () => hub.idle && resolve()
    if (atMostMs < Infinity) cancel = hub.clock.timer(resolve, atMostMs)
  })
  cancel?.()
}
