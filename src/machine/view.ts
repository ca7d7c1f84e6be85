import { CONFIRMED_MS, confirmedAt, deadAt, isOffline, isTrusted, staleUntil } from './copy.js'
import type { Copy, KeyState, StepContext } from './model.js'
import type { State } from './state.js'
import { mainOf } from './transition.js'

/** The key as its users see it. */
export function view(state: KeyState, context: StepContext): State<unknown> {
  const { now } = context
  const { copy } = state
  const main = mainOf(state)
  const error = state.loadBackoff?.error
  const failure = error && { error }

  if (!copy || !isShown(copy, state, context) || now >= (error ? deadAt(copy) : staleUntil(copy))) {
    const checking = state.flights.some(({ role }) => role === 'check')
    const aboutToLoad = state.watch !== undefined && !error
    return { _tag: 'Expired', loading: main !== undefined || checking || aboutToLoad, ...failure }
  }
  const { value } = copy
  if (isOffline(copy)) return { _tag: 'Stale', value, reason: 'disconnected', ...failure }
  const phase = main?.phase
  if (phase?._tag === 'Loading' || phase?._tag === 'Committing' || phase?._tag === 'Releasing') {
    return { _tag: 'Refreshing', value, by: 'self' }
  }
  const waitedForPeer =
    phase?._tag === 'Waiting' ? phase.on === 'holder' : phase?._tag === 'Asking' && main?.round !== undefined
  if (waitedForPeer) return { _tag: 'Refreshing', value, by: 'peer' }
  if (now < copy.freshUntil) return { _tag: 'Fresh', value }
  const reason = copy.meta.reloadAt !== undefined ? 'disconnected' : copy.meta.marked ? 'marked' : 'age'
  return { _tag: 'Stale', value, reason, ...failure }
}

/** The key as it will be once its commit is accepted, if readers have been given that value already. */
export function withEarlyCopy(state: KeyState): KeyState {
  const main = mainOf(state)
  if (main?.phase._tag !== 'Committing' || !main.phase.early || main.phase.changed) return state
  return { ...state, copy: main.phase.early, flights: [], loadBackoff: undefined, watch: undefined }
}

/** Watchers who already see a copy go on seeing it while it is checked, for as long as the lag is in bounds. */
function isShown(copy: Copy, { watch }: KeyState, context: StepContext): boolean {
  if (!watch || watch.hidesCopy) return isTrusted(copy, context)
  return context.now < (copy.meta.offlineUntil ?? confirmedAt(copy, context.notices) + CONFIRMED_MS)
}
