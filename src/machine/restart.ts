// A store that has restarted lacks the records of most copies. Dropping those would start the whole fleet cold, so they
// are served as stale while they are reloaded one by one, for as long as they would be served in an outage.
import { confirmedAt, deadAt, RECHECK_MS, staleUntil } from './copy.js'
import type { Copy, Sent, StepContext } from './model.js'

/** The reloads are spread over this share of the time that is left, so that the last one ends in time. */
const RELOADING_SHARE = 0.8
const LONGEST_RELOADING_MS = 60_000

/** Until when the copy may be kept if the store has no record of it. Only notices can tell of a write meanwhile. */
function keptUntil(copy: Copy, { notices, now, policy }: StepContext): number {
  const { restart, heartbeatAt } = notices
  if (!restart || now >= Math.max(restart.at, heartbeatAt) + RECHECK_MS) return -Infinity
  if (copy.meta.reloadAt !== undefined) return deadAt(copy)
  const lastConfirmedAt = confirmedAt(copy, restart.before)
  const wasCurrent = lastConfirmedAt >= restart.before.heartbeatAt && copy.checkedAt < restart.at
  return wasCurrent ? (copy.meta.offlineUntil ?? lastConfirmedAt + policy.offlineMs) : -Infinity
}

/** Whether a reader will be served the copy, whether or not the store has its record. */
export const survivesRestart = (copy: Copy, context: StepContext): boolean =>
  context.now < Math.min(keptUntil(copy, context), staleUntil(copy))

/** What is left of a copy whose record is gone. Its `turn`, in [0, 1), is the same in every process. */
export function afterRestart(
  copy: Copy,
  context: StepContext,
  { era }: Sent,
  turn: number,
): Copy | undefined {
  const { now, notices } = context
  const until = keptUntil(copy, context)
  if (!notices.restart || now >= until) return undefined
  const { at } = notices.restart
  const checkedAt = Math.max(at, notices.heartbeatAt)
  if (copy.meta.reloadAt !== undefined)
    return { ...copy, checkedAt, era, meta: { ...copy.meta, offlineUntil: undefined } }

  const reloadingMs = Math.min(LONGEST_RELOADING_MS, RELOADING_SHARE * (until - at))
  const reloadAt = Math.min(copy.freshUntil, at + Math.floor(turn * reloadingMs))
  const freshUntil = Math.min(now, copy.freshUntil)
  const staleMs = Math.min(until, staleUntil(copy)) - freshUntil
  const errorMs = Math.min(until, deadAt(copy)) - freshUntil - staleMs
  const meta = { ...copy.meta, staleMs, errorMs, reloadAt, offlineUntil: undefined }
  return { ...copy, freshUntil, checkedAt, era, meta }
}
