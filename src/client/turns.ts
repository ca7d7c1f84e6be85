/** Runs `change` now or, if another is under way, as soon as that has ended. */
export type InTurn = (change: () => void) => void

/** Subscribers are called in the middle of a change, and may themselves call `reconnect` or `close`. */
export function takingTurns(): InTurn {
  const changes: (() => void)[] = []
  return (change) => {
    if (changes.push(change) > 1) return
    try {
      for (const next of changes) next()
    } finally {
      changes.length = 0
    }
  }
}
