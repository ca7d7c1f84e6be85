// When a watched key reloads or checks its copy, and when any key's next timer is due.
import { CONFIRMED_MS, confirmedAt, deadAt, isOffline, isTrusted, staleUntil, wantsCheck } from './copy.js'
import type { KeyState, Policy, Watch, StepContext } from './model.js'
import { mainOf, type Transition } from './transition.js'

/** A watched key reloads at most this often. */
export const RELOAD_EVERY_MS = 100
/** Allows for the round trips and a late timer when a refresh must end before a deadline. */
const HEAD_START_MS = 50

function refreshAt({ copy, loadBackoff }: KeyState, watch: Watch, policy: Policy): number {
  const earliest = Math.max(watch.loadAfter, watch.restUntil, loadBackoff?.retryAt ?? -Infinity)
  if (!copy) return earliest
  if (copy.meta.reloadAt !== undefined) return Math.max(earliest, copy.meta.reloadAt)
  const leadMs = 2 * copy.loadMs + HEAD_START_MS
  const byAge = copy.freshUntil - (copy.meta.staleMs === 0 || policy.refreshAhead ? leadMs : 0)
  return Math.max(earliest, Math.min(byAge, (copy.meta.offlineUntil ?? Infinity) - leadMs))
}

/** Keeps a watched key loaded and confirmed. It ends every step. */
export function tendWatch(next: Transition): void {
  const { watch, copy } = next
  if (!watch) return
  if (watch.hidesCopy && (!copy || isTrusted(copy, next))) next.watch = { ...watch, hidesCopy: false }
  if (!mainOf(next) && next.now >= refreshAt(next, watch, next.policy)) next.refresh()
  // A check that just failed would fail again, so an offline copy waits for the notices to change.
  else if (copy && (isOffline(copy) ? copy.era !== next.notices.era : wantsCheck(copy, next))) next.check()
}

/** When the key next needs a `Tick`. It is `Infinity` for a key at rest. */
export function wakeAt(state: KeyState, { now, policy, notices }: StepContext): number {
  let at = Infinity
  for (const { phase } of state.flights) {
    if (phase._tag === 'Waiting') at = Math.min(at, phase.until)
    if (phase._tag === 'Loading') at = Math.min(at, phase.renewAt, phase.load.began.at + policy.loadTimeoutMs)
  }
  const { watch, copy } = state
  if (!watch) return at
  if (!mainOf(state)) at = Math.min(at, refreshAt(state, watch, policy))
  if (!copy) return at
  // A stored copy is checked before its confirmation ends, and one that was never stored only then.
  const confirmedUntil = copy.stamp === 0 ? confirmedAt(copy, notices) + CONFIRMED_MS : Infinity
  const edges = [copy.freshUntil, staleUntil(copy), deadAt(copy), copy.meta.offlineUntil ?? confirmedUntil]
  return Math.min(at, ...edges.filter((edge) => edge > now))
}
