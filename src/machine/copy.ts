// What may be done with a copy, by its age and by how lately the store vouched for it.
import type { Copy, Decoded, Link, Moment, Policy, Terms, World } from './model.js'
import type { Content } from './protocol.js'

/** How long after the store vouched for a copy it may be served. This is the bound of `bounded-lag`. */
export const CONFIRMED_MS = 3000
/** From this age on, a confirmation that is in use is renewed in the background. */
export const RECHECK_MS = 1500
/** The era of a copy that must be checked before it is served again. */
export const NO_ERA = -1
const OFFLINE_JITTER = 0.1

export const staleUntil = (copy: Copy): number => copy.freshUntil + copy.terms.staleMs
export const deadAt = (copy: Copy): number => staleUntil(copy) + copy.terms.errorMs
export const isOffline = (copy: Copy): boolean => copy.terms.offlineUntil !== undefined

const vouchedAt = ({ era, checkedAt }: Copy, link: Link): number =>
  era === link.vouchedEra && link.vouchedAt > checkedAt ? link.vouchedAt : checkedAt

/** A heartbeat confirms all the copies of its era, except those that the store has failed to answer for. */
export const confirmedAt = (copy: Copy, link: Link): number =>
  isOffline(copy) ? copy.checkedAt : vouchedAt(copy, link)

const confirmedWithin = (copy: Copy, link: Link, now: number, spanMs: number): boolean =>
  copy.era === link.era && !isOffline(copy) && now < vouchedAt(copy, link) + spanMs

export const isConfirmed = (copy: Copy, { link, now }: World): boolean =>
  confirmedWithin(copy, link, now, CONFIRMED_MS)

/** Whether asking the store about the copy would tell anything. It cannot vouch for one that it never had. */
export const wantsCheck = (copy: Copy, { link, now }: World): boolean =>
  !confirmedWithin(copy, link, now, copy.stamp === 0 ? CONFIRMED_MS : RECHECK_MS)

/** Confirmed, or held by a process that is cut off and still within `offlineFor`. */
export const isTrusted = (copy: Copy, world: World): boolean =>
  copy.terms.offlineUntil === undefined
    ? isConfirmed(copy, world)
    : copy.era === world.link.era && world.now < copy.terms.offlineUntil

/** The copy, if it may stand in for a load that fails or is slow, or be handed to a loader as `previous`. */
export const fallbackOf = (copy: Copy | undefined, world: World): Copy | undefined =>
  copy && world.now < deadAt(copy) && isTrusted(copy, world) ? copy : undefined

/** XFetch: the nearer the deadline and the slower the last load, the likelier a read refreshes early. */
export const isDueEarly = (copy: Copy, now: number, chance: number): boolean =>
  now - copy.loadMs * Math.log(1 - chance) >= copy.freshUntil

/** Further than this many load times from the deadline, XFetch's odds are below one in 10^8. */
const EARLY_HORIZON = 20

/** Whether `step` would serve the copy and do nothing else, so that a read need not call it. */
export const isPlainHit = (copy: Copy, policy: Policy, link: Link, now: number): boolean =>
  (policy.refreshAhead ? now + EARLY_HORIZON * copy.loadMs : now) < copy.freshUntil &&
  confirmedWithin(copy, link, now, RECHECK_MS)

const NO_WINDOWS: Terms = { staleMs: 0, errorMs: 0, marked: false, tags: undefined, offlineUntil: undefined }

export function newCopy(
  { value, bytes }: Decoded,
  { freshMs, staleMs, errorMs, loadMs }: Omit<Content, 'text' | 'tagging'>,
  origin: { readonly stamp: number; readonly marked: boolean; readonly tags: Terms['tags'] },
  sent: Moment,
  policy: Policy,
): Copy {
  const { stamp, marked, tags } = origin
  const usual = staleMs + errorMs === 0 ? NO_WINDOWS : policy.terms
  const terms =
    !marked && tags === undefined && staleMs === usual.staleMs && errorMs === usual.errorMs
      ? usual
      : { staleMs, errorMs, marked, tags, offlineUntil: undefined }
  const freshUntil = sent.at + freshMs
  return {
    value,
    bytes,
    stamp,
    freshUntil,
    checkedAt: sent.at,
    era: sent.era,
    loadMs,
    terms,
  }
}

/** Has the copy checked before its next use. What heartbeats said of it so far still counts for `offlineFor`. */
export const doubted = (copy: Copy, { link, now }: World): Copy => ({
  ...copy,
  checkedAt: Math.min(now, confirmedAt(copy, link)),
  era: NO_ERA,
})

export const markedStale = (copy: Copy, now: number): Copy => ({
  ...copy,
  freshUntil: Math.min(copy.freshUntil, now),
  terms: { ...copy.terms, marked: true },
})

/** The copy after the store failed to answer for it. The jitter keeps a fleet's copies from lapsing together. */
export function cutOff(copy: Copy, { link, now, policy }: World, chance: number): Copy {
  const checkedAt = Math.min(now, confirmedAt(copy, link))
  const offlineUntil =
    copy.terms.offlineUntil ?? checkedAt + Math.floor(policy.offlineMs * (1 - OFFLINE_JITTER * chance))
  return { ...copy, checkedAt, era: link.era, terms: { ...copy.terms, offlineUntil } }
}
