// This process's own writes of a key. It does not hear its own notices, so it must work out what the record holds.
import { heard, written } from './changes.js'
import { markedStale } from './copy.js'
import { copyOfEncoded } from './loading.js'
import type { KeyEvent, KeyState, WriteKind } from './model.js'
import type { Transition } from './transition.js'

/** The number that the next write will have. */
export const nextWrite = ({ writes }: KeyState): number => (writes?.latest ?? 0) + 1

/**
 * The store refuses a `set` that a later write has replaced, unless its first half was redirected or sent again and
 * ran after that write. So a `set` must not offer its value once this process has called another write.
 */
export const isLatestWrite = ({ writes }: KeyState, write: number): boolean => writes?.latest === write

export function beginWrite(next: Transition, kind: WriteKind): void {
  const running = (next.writes?.running ?? 0) + 1
  next.writes = { latest: nextWrite(next), running, raced: running > 1 }
  written(next, kind === 'marked' && next.copy ? markedStale(next.copy, next.now) : undefined)
}

export function endWrite(next: Transition, { outcome }: Extract<KeyEvent, { _tag: 'Written' }>): void {
  const { writes } = next
  if (!writes) return
  next.writes = writes.running > 1 ? { ...writes, running: writes.running - 1 } : undefined
  if (outcome === 'failed') heard(next, 'ended')
  else if (writes.raced || outcome === 'replaced') heard(next, 'unknown')
  else if (outcome !== 'applied') written(next, copyOfEncoded(next, outcome.encoded, outcome, outcome.sent))
}
