// The switch in the store: one record that never expires, changed under its lease and announced by its commit.
import type { Core } from '../../cache/core.js'
import { ReservedRecords } from '../../cache/remote/reserved-records.js'
import { CacheError } from '../../machine/errors.js'
import { latestAt, NO_POSITIONS, type Positions, positionsIn, textOf } from './positions.js'

const RECORDS = new ReservedRecords(':switch', { leaseMs: 1000, commitWithinMs: 5000, keptMs: Infinity })
export const SWITCH = RECORDS.scope
export const SWITCH_ID = 'state'

const RETRY_MS = 20
/** Long enough for the leases of a few holders that have crashed. */
const GIVE_UP_MS = 5000

export async function readRecord({ gateway }: Core): Promise<Positions | CacheError> {
  const text = await RECORDS.read(gateway, SWITCH_ID)
  return text instanceof CacheError ? text : positionsIn(text)
}

/** Stores what `change` makes of the record, and gives that. It is handed the store's time, and may be called again. */
export async function changeRecord(
  core: Core,
  change: (stored: Positions, now: number) => Positions,
): Promise<Positions | CacheError> {
  const { clock, lifecycle } = core.runtime
  const until = clock.now() + GIVE_UP_MS
  while (clock.now() < until && lifecycle.state !== 'closed') {
    const outcome = await tryChange(core, change)
    if (outcome) return outcome
    await new Promise<void>((resolve) => clock.timer(resolve, RETRY_MS))
  }
  return new CacheError('StoreUnavailable', 'The store did not take the change of the switch in time.')
}

/** Gives nothing if another process was in the way. */
export async function tryChange(
  core: Core,
  change: (stored: Positions, now: number) => Positions,
): Promise<Positions | CacheError | undefined> {
  let changed = NO_POSITIONS
  const outcome = await RECORDS.write(core.gateway, SWITCH_ID, (text, now) => {
    const stored = positionsIn(text)
    changed = change(stored, Math.max(now, latestAt(stored) + 1))
    return textOf(changed)
  })
  if (outcome instanceof CacheError) return outcome
  return outcome ? changed : undefined
}
