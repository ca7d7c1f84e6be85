// The switch in the store: one record that never expires, changed under its lease and announced by its commit.
import * as E from 'fp-ts/lib/Either.js'
import type { Core } from '../../cache/core.js'
import { CacheError } from '../../machine/errors.js'
import type { Batch, RecordScope, Reply, Take } from '../../store/port.js'
import { latestAt, type Positions, positionsIn, textOf } from './positions.js'

/** No resource has this name. */
export const SWITCH: RecordScope = { resource: ':switch', version: '1', leaseMs: 1000, commitWithinMs: 5000 }
export const SWITCH_ID = 'state'

const FOR_EVER = { freshMs: Infinity, staleMs: 0, errorMs: 0, loadMs: 0, computedMs: 0, tagging: undefined }
const RETRY_MS = 20
/** Long enough for the leases of a few holders that have crashed. */
const GIVE_UP_MS = 5000

async function only<A>(task: Batch<A>): Promise<A | CacheError> {
  const results = await task()
  return E.isLeft(results) ? results.left : (results.right[0] as A | CacheError)
}

/** A plain read would not do: it gives no entry when it is in doubt. */
const ask = ({ gateway }: Core, take: Take, after?: number): Promise<Reply | CacheError> =>
  only(gateway.session.acquire(SWITCH, gateway.token(), [{ id: SWITCH_ID, take, known: 0, after }]))

export async function readRecord(core: Core): Promise<Positions | CacheError> {
  const reply = await ask(core, 'never')
  if (reply instanceof CacheError) return reply
  return reply._tag === 'Denied' ? reply.error : positionsIn(reply.entry?.text)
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
  // Unless its lease was forced, the first value of a record is not announced.
  const reply = await ask(core, 'force', Infinity)
  if (reply instanceof CacheError) return reply
  if (reply._tag === 'Denied') return reply.error
  if (reply._tag !== 'Granted') return undefined
  const { lease, entry } = reply
  const stored = positionsIn(entry?.text)
  const changed = change(stored, Math.max(lease.stamp, latestAt(stored) + 1))
  const content = { ...FOR_EVER, text: textOf(changed) }
  const outcome = await only(core.gateway.session.commit(SWITCH, [{ id: SWITCH_ID, lease, content }]))
  if (outcome instanceof CacheError) return outcome
  return outcome ? changed : undefined
}
