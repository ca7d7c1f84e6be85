/** The source of time. Only differences between its readings matter, so hosts need not agree. */
export interface Clock {
  /** Milliseconds since any fixed moment. It never goes back. */
  now(): number
  /**
   * Runs `action` once after `delayMs`, and returns a function that cancels it.
   * A `weak` timer does not keep the process alive.
   */
  timer(action: () => void, delayMs: number, weak?: boolean): () => void
}

/** `setTimeout` fires at once when it is given more than this. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1

/** Monotonic time. The globals are looked up on each call, so fake timers are followed. */
export const systemClock: Clock = {
  now: () => performance.now(),
  timer(action, delayMs, weak = false) {
    let handle: ReturnType<typeof setTimeout>
    const arm = (leftMs: number): void => {
      const rest = leftMs - LONGEST_TIMEOUT_MS
      handle = rest > 0 ? setTimeout(arm, LONGEST_TIMEOUT_MS, rest) : setTimeout(action, leftMs)
      if (weak) handle.unref?.()
    }
    arm(delayMs)
    return () => clearTimeout(handle)
  },
}
