// What a key does unprompted, and when it next needs the clock.
import { deadAt, isOffline, isTrusted, staleUntil, wantsCheck } from './copy.js'
import type { KeyState, Policy, Watch, World } from './model.js'
import { mainOf, type Turn } from './turn.js'

/** A watched key reloads at most this often. */
export const RELOAD_EVERY_MS = 100
/** Allows for the round trips and a late timer when a refresh must end before a deadline. */
const HEAD_START_MS = 50

function refreshAt({ copy, trouble }: KeyState, watch: Watch, policy: Policy): number {
  const earliest = Math.max(watch.loadAfter, watch.restUntil, trouble?.retryAt ?? -Infinity)
  if (!copy) return earliest
  const leadMs = 2 * copy.loadMs + HEAD_START_MS
  const byAge = copy.freshUntil - (copy.terms.staleMs === 0 || policy.refreshAhead ? leadMs : 0)
  return Math.max(earliest, Math.min(byAge, (copy.terms.offlineUntil ?? Infinity) - leadMs))
}

/** Keeps a watched key loaded and confirmed. It ends every step. */
export function tendWatch(turn: Turn): void {
  const { watch, copy } = turn
  if (!watch) return
  if (watch.blind && (!copy || isTrusted(copy, turn))) turn.watch = { ...watch, blind: false }
  if (!mainOf(turn) && turn.now >= refreshAt(turn, watch, turn.policy)) turn.refresh()
  // A check that just failed would fail again, so an offline copy waits for the link to change.
  else if (copy && (isOffline(copy) ? copy.era !== turn.link.era : wantsCheck(copy, turn))) turn.check()
}

/** When the key next needs a `Tick`. It is `Infinity` for a key at rest. */
export function wakeAt(state: KeyState, { now, policy }: World): number {
  let at = Infinity
  for (const { phase } of state.flights) {
    if (phase._tag === 'Waiting') at = Math.min(at, phase.until)
    if (phase._tag === 'Loading') at = Math.min(at, phase.renewAt, phase.load.began.at + policy.loadTimeoutMs)
  }
  const { watch, copy } = state
  if (!watch) return at
  if (!mainOf(state)) at = Math.min(at, refreshAt(state, watch, policy))
  if (!copy) return at
  const edges = [copy.freshUntil, staleUntil(copy), deadAt(copy), copy.terms.offlineUntil ?? Infinity]
  return Math.min(at, ...edges.filter((edge) => edge > now))
}
