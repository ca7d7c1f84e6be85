// What may be done with a copy, by its age and by how lately the store vouched for it.
import type { Copy, Decoded, Need, NoticeStatus, Policy, Sent, CopyMeta, StepContext } from './model.js'
import type { Entry, Windows } from './protocol.js'

/** How long a copy may be served after it was last confirmed. The law `bounded-lag` (docs/laws.md) tests this. */
export const CONFIRMED_MS = 3000
/** From this age on, a confirmation that is in use is renewed in the background. */
export const RECHECK_MS = 1500
/**
 * Heartbeats stop confirming a copy this long after its own last check. That bounds a change that sent no notice, and shows
 * the store's eviction policy which keys are in use. A copy in use is checked from `OWN_RECHECK_MS` on.
 */
const OWN_CHECK_MS = 30_000
const OWN_RECHECK_MS = 25_000
/** The era of a copy that must be checked before it is served again. */
export const NO_ERA = -1
const OFFLINE_JITTER = 0.1

export const staleUntil = (copy: Copy): number => copy.freshUntil + copy.meta.staleMs
export const deadAt = (copy: Copy): number => staleUntil(copy) + copy.meta.errorMs
export const isOffline = (copy: Copy): boolean => copy.meta.offlineUntil !== undefined

const lastConfirmedAt = ({ era, checkedAt }: Copy, notices: NoticeStatus): number =>
  era === notices.heartbeatEra && notices.heartbeatAt > checkedAt ? notices.heartbeatAt : checkedAt

/** A heartbeat confirms all the copies of its era, except those that the store has failed to answer for. */
export const confirmedAt = (copy: Copy, notices: NoticeStatus): number =>
  isOffline(copy) ? copy.checkedAt : lastConfirmedAt(copy, notices)

/** Only a store inside this process has a heartbeat at `Infinity`, and it changes nothing without a notice. */
const confirmedWithin = (
  copy: Copy,
  notices: NoticeStatus,
  now: number,
  spanMs: number,
  ownMs: number,
): boolean =>
  copy.era === notices.era &&
  !isOffline(copy) &&
  now < lastConfirmedAt(copy, notices) + spanMs &&
  (now < copy.checkedAt + ownMs || notices.heartbeatAt === Infinity)

export const isConfirmed = (copy: Copy, { notices, now }: StepContext): boolean =>
  confirmedWithin(copy, notices, now, CONFIRMED_MS, OWN_CHECK_MS)

/** Whether the copy is due for a check. One that was never stored (stamp 0) is due only once it is unconfirmed. */
export const wantsCheck = (copy: Copy, { notices, now }: StepContext): boolean =>
  copy.stamp === 0
    ? !confirmedWithin(copy, notices, now, CONFIRMED_MS, OWN_CHECK_MS)
    : !confirmedWithin(copy, notices, now, RECHECK_MS, OWN_RECHECK_MS)

/** Whether what a request has read needs no check yet, by the rule for copies. */
export const isReadLately = ({ at, era }: Sent, notices: NoticeStatus, now: number): boolean =>
  era === notices.era &&
  now < Math.max(at, era === notices.heartbeatEra ? notices.heartbeatAt : at) + RECHECK_MS &&
  (now < at + OWN_RECHECK_MS || notices.heartbeatAt === Infinity)

/** Confirmed, or held by a process that is cut off and still within `offlineFor`. */
export const isTrusted = (copy: Copy, context: StepContext): boolean =>
  copy.meta.offlineUntil === undefined
    ? isConfirmed(copy, context)
    : copy.era === context.notices.era && context.now < copy.meta.offlineUntil

/** The copy, if it may stand in for a load that fails or is slow, or be handed to a loader as `previous`. */
export const fallbackOf = (copy: Copy | undefined, context: StepContext): Copy | undefined =>
  copy && context.now < deadAt(copy) && isTrusted(copy, context) ? copy : undefined

/** XFetch: the nearer the deadline and the slower the last load, the likelier a read refreshes early. */
export const isDueEarly = (copy: Copy, now: number, random: number): boolean =>
  now - copy.loadMs * Math.log(1 - random) >= copy.freshUntil

/** Further than this many load times from the deadline, XFetch's odds are below one in 10^8. */
const EARLY_HORIZON = 20

/**
 * Whether `step` would serve the copy and do nothing else, so that a read need not call it. This decides every hit
 * outside the machine, in the local tier and in the store alike.
 */
export const isPlainHit = (copy: Copy, policy: Policy, notices: NoticeStatus, now: number): boolean =>
  (policy.refreshAhead ? now + EARLY_HORIZON * copy.loadMs : now) < copy.freshUntil &&
  confirmedWithin(copy, notices, now, RECHECK_MS, OWN_RECHECK_MS)

/** Whether `step` would serve the copy at once, perhaps starting a refresh or a check. */
export const isServable = (copy: Copy, need: Need, context: StepContext): boolean =>
  need !== 'new' &&
  context.now < (need === 'any' ? staleUntil(copy) : copy.freshUntil) &&
  isConfirmed(copy, context)

const NO_WINDOWS: CopyMeta = {
  staleMs: 0,
  errorMs: 0,
  marked: false,
  tags: undefined,
  offlineUntil: undefined,
}

const BLANK: Copy = {
  value: undefined,
  bytes: 0,
  stamp: 0,
  committedAt: 0,
  createdAt: 0,
  freshUntil: 0,
  checkedAt: 0,
  era: 0,
  loadMs: 0,
  meta: NO_WINDOWS,
}

export function newCopy(
  { value, bytes }: Decoded,
  {
    freshMs,
    staleMs,
    errorMs,
    loadMs,
    computedMs,
    ageMs = 0,
  }: Windows & Partial<Pick<Entry, 'computedMs' | 'ageMs'>>,
  origin: Pick<Entry, 'stamp' | 'createdAt'> & Omit<CopyMeta, 'staleMs' | 'errorMs' | 'offlineUntil'>,
  sent: Sent,
  policy: Policy,
): Copy {
  const { stamp, createdAt = 0, marked, tags, checkpoint, parts, provisional } = origin
  const usual = staleMs + errorMs === 0 ? NO_WINDOWS : policy.meta
  const meta =
    !marked &&
    !tags &&
    !parts &&
    !provisional &&
    !computedMs &&
    staleMs === usual.staleMs &&
    errorMs === usual.errorMs
      ? usual
      : {
          staleMs,
          errorMs,
          marked,
          tags,
          checkpoint,
          parts,
          provisional,
          computedMs,
          offlineUntil: undefined,
        }
  // A spread, and no literal, keeps V8 from allocating copies in the old generation, where they would hold on to dead values.
  const { at, era } = sent
  return {
    ...BLANK,
    value,
    bytes,
    stamp,
    committedAt: at - ageMs,
    createdAt,
    // If the store's clock has gone back, a marked entry can still have time left.
    freshUntil: at + (marked ? Math.min(0, freshMs) : freshMs),
    checkedAt: at,
    era,
    loadMs,
    meta,
  }
}

export function copyOfEntry(decoded: Decoded, entry: Entry, sent: Sent, policy: Policy): Copy {
  const { stamp, createdAt, marked, tagging, parts, provisional } = entry
  const origin = {
    stamp,
    createdAt,
    marked,
    tags: tagging?.tags,
    checkpoint: tagging?.checkpoint,
    parts,
    provisional,
  }
  return newCopy(decoded, entry, origin, sent, policy)
}

/** Returns a copy that must be checked before its next use. `offlineFor` still counts from its last confirmation. */
export const unconfirmed = (copy: Copy, { notices, now }: StepContext): Copy => ({
  ...copy,
  checkedAt: Math.min(now, confirmedAt(copy, notices)),
  era: NO_ERA,
})

/** A copy that has outlived its record no longer has the windows that a mark would start, so nothing is left of it. */
export const markedStale = (copy: Copy, now: number): Copy | undefined =>
  copy.meta.reloadAt === undefined
    ? { ...copy, freshUntil: Math.min(copy.freshUntil, now), meta: { ...copy.meta, marked: true } }
    : undefined

/** The copy after the store failed to answer for it. The jitter keeps a fleet's copies from lapsing together. */
export function cutOff(copy: Copy, { notices, now, policy }: StepContext, random: number): Copy {
  const checkedAt = Math.min(now, confirmedAt(copy, notices))
  const offlineUntil =
    copy.meta.offlineUntil ?? checkedAt + Math.floor(policy.offlineMs * (1 - OFFLINE_JITTER * random))
  return { ...copy, checkedAt, era: notices.era, meta: { ...copy.meta, offlineUntil } }
}
