/** Runs `change` now or, if another change is running, right after that one. */
export type InTurn = (change: () => void) => void

/** Needed because subscribers are called in the middle of a change, and may call `reconnect` or `close`. */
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
