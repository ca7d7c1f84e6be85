import type { Target } from '../cache.js'
import { checkPrefix, durationOf } from '../flags.js'
import { withFleet } from '../fleet.js'
import { type Outcome, UsageError } from '../outcome.js'
import { showLive } from './live.js'
import { Monitor } from './monitor.js'
import { isSort, SORTS, sorted } from './order.js'
import { printout, summary } from './screens.js'
import { isInteractive, type Terminal } from './terminal.js'
import { paint } from './text.js'

const SHORTEST_MS = 100
const LONGEST_MS = 60_000

export interface Request {
  readonly filter: string
  readonly once?: boolean
  readonly json?: boolean
  readonly every?: string
  readonly sort?: string
  readonly kinds?: boolean
}

function intervalOf(every: string): number {
  const everyMs = durationOf('--every', every)
  if (everyMs < SHORTEST_MS || everyMs > LONGEST_MS) throw new UsageError('--every must be from 100ms to 1m.')
  return everyMs
}

/** Live on a terminal, and else once. Once, it fails if no process answers. */
export async function top(
  target: Target,
  { filter, once, json, every, sort = 'reads', kinds = false }: Request,
  terminal: Terminal = process,
): Promise<Outcome> {
  if (!isSort(sort)) throw new UsageError(`--sort must be one of ${SORTS.join(', ')}.`)
  const everyMs = every === undefined ? undefined : intervalOf(every)
  checkPrefix(target.prefix)
  const { stdout } = terminal
  const colored = stdout.isTTY && stdout.hasColors()

  return withFleet(target, async (fleet) => {
    const monitor = new Monitor(fleet, target, { everyMs, filter, kinds })
    try {
      if (!once && !json && isInteractive(terminal)) {
        await showLive(monitor, terminal, sort, colored)
        return { ok: true, data: {}, text: paint(summary(monitor.snapshot), colored) }
      }
      const snapshot = await monitor.measureOnce()
      return {
        ok: snapshot.processes.length > 0,
        data: { ...snapshot, resources: sorted(snapshot.resources, sort) },
        text: paint(printout(snapshot, sort, stdout.isTTY ? stdout.columns : Infinity), colored),
      }
    } finally {
      monitor.stop()
    }
  })
}
