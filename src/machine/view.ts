import { CONFIRMED_MS, confirmedAt, deadAt, isOffline, isTrusted, staleUntil } from './copy.js'
import type { Copy, KeyState, World } from './model.js'
import type { State } from './state.js'
import { mainOf } from './turn.js'

/** The key as its users see it. */
export function view(state: KeyState, world: World): State<unknown> {
  const { now } = world
  const { copy } = state
  const main = mainOf(state)
  const error = state.trouble?.error
  const failure = error && { error }

  if (!copy || !isShown(copy, state, world) || now >= (error ? deadAt(copy) : staleUntil(copy))) {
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
  return { _tag: 'Stale', value, reason: copy.terms.marked ? 'marked' : 'age', ...failure }
}

/** Watchers who already see a copy go on seeing it while it is checked, for as long as the lag is in bounds. */
function isShown(copy: Copy, { watch }: KeyState, world: World): boolean {
  if (!watch || watch.blind) return isTrusted(copy, world)
  return world.now < (copy.terms.offlineUntil ?? confirmedAt(copy, world.link) + CONFIRMED_MS)
}
