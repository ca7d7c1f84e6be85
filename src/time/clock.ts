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
/** A busy process compares the two clocks no more often than this, since a local hit takes far less time. */
const COMPARE_EVERY_MS = 0.05

const RealDate = Date
/** The time that passed while `performance.now()` stood still. */
let missedMs = 0
/** `Date.now()` is at most this far ahead of `performance.now()`. */
let aheadMs = Infinity
let comparedAt = -Infinity
let lastReading = NaN
let lastDate = Date

/** Counts a step forward of the wall clock as time that has passed, and ignores a step back. */
function compareClocks(before: number): void {
  // Fake timers have been switched on or off.
  if (Date !== lastDate) [lastDate, aheadMs] = [Date, Infinity]
  const wallMs = Date.now()
  const mostAheadMs = wallMs + 1 - before
  comparedAt = performance.now()
  const hasJumped = wallMs - comparedAt > aheadMs
  if (hasJumped) missedMs += Math.ceil(mostAheadMs - aheadMs)
  if (hasJumped || mostAheadMs < aheadMs) aheadMs = mostAheadMs
}

/**
 * Monotonic time that also counts the time for which the machine was suspended. The globals are looked up on each call,
 * so it follows fake timers, also those that replace `Date` and not `performance`.
 */
export const systemClock: Clock = {
  now() {
    const reading = performance.now()
    const isRunning = reading > lastReading && Date === RealDate && Date === lastDate
    lastReading = reading
    if (!isRunning || reading > comparedAt + COMPARE_EVERY_MS) compareClocks(reading)
    return reading + missedMs
  },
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
