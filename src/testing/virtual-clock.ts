import { AsyncResource } from 'node:async_hooks'
import { setImmediate } from 'node:timers'
import { type Duration, toMs } from '../options/duration.js'
import { Options } from '../options/options.js'
import { CacheError } from '../machine/errors.js'
import type { Clock } from '../time/clock.js'
import { TimerQueue } from '../time/timer-queue.js'

/** A clock that starts at 0 and moves only when it is told to. */
export interface VirtualClock extends Clock {
  /** Runs every timer that falls due within `duration`, in order, and the promises that each one settles. */
  advance(duration: Duration): Promise<void>
  /** Advances until `work` settles, and gives its outcome. Rejects if it is still pending `within` (1 h). */
  run<A>(work: PromiseLike<A>, options?: { readonly within?: Duration | undefined }): Promise<A>
  /** Resolves once the clock has advanced by `duration`. It stands for a slow origin in a loader. */
  sleep(duration: Duration): Promise<void>
  /** How many timers are still to run. */
  pendingTimers(): number
}

/** More timers than this in a chain at one instant would never let time pass. */
const MAX_CHAIN = 100_000

// Captured at import, so that a test runner's fake timers do not stop this clock.
const nextTurn = setImmediate
const settle = (): Promise<void> => new Promise((resolve) => nextTurn(resolve))

/** Heartbeats never end, so neither would a wait for ever. */
export function finiteMs(duration: Duration, subject: string): number {
  const result = toMs(duration, subject)
  if (result < Infinity) return result
  throw new CacheError('InvalidOption', `${subject} must be finite.`)
}

/** A clock for `createCache` and `memoryStore`, with which an hour of expiries takes a few milliseconds. */
export function virtualClock(): VirtualClock {
  const queue = new TimerQueue<() => void>()
  let nowMs = 0
  /** How many timers, each set by the one before, led to the running one without time passing. */
  let chain = 0

  const timer: Clock['timer'] = (action, delayMs) => {
    // Like `setTimeout`, a timer runs in the async context that set it.
    const context = new AsyncResource('VirtualTimer')
    const dueMs = delayMs > 0 ? nowMs + delayMs : nowMs
    const depth = dueMs === nowMs ? chain + 1 : 0
    const entry = queue.add(dueMs, () => {
      chain = depth > MAX_CHAIN ? 0 : depth
      if (depth > MAX_CHAIN)
        throw new Error(`Timers keep setting timers at ${nowMs} ms, so time cannot pass.`)
      context.runInAsyncScope(action)
    })
    return () => queue.remove(entry)
  }

  const runUntil = async (limitMs: number, done: () => boolean): Promise<void> => {
    await settle()
    for (let next = queue.first; next && next.at <= limitMs && !done(); next = queue.first) {
      queue.remove(next)
      nowMs = Math.max(nowMs, next.at)
      next.item()
      await settle()
    }
    chain = 0
  }

  return {
    now: () => nowMs,
    timer,
    pendingTimers: () => queue.size,
    async sleep(duration) {
      const delayMs = toMs(duration, 'The duration of sleep')
      await new Promise<void>((resolve) => timer(resolve, delayMs))
    },
    async advance(duration) {
      const limitMs = nowMs + finiteMs(duration, 'The duration of advance')
      await runUntil(limitMs, () => false)
      nowMs = Math.max(nowMs, limitMs)
    },
    async run(work, options) {
      const withinMs = new Options(options, 'run', ['within']).finiteDuration('within') ?? 3_600_000
      const outcome = Promise.resolve(work)
      let settled = false
      const note = (): void => void (settled = true)
      outcome.then(note, note)
      await runUntil(nowMs + withinMs, () => settled)
      if (settled) return outcome
      throw new Error(
        `The promise is still pending, and no timer is due within ${withinMs} ms of virtual time. ` +
          'It may be waiting for real I/O, a real timer or a crashed process.',
      )
    },
  }
}
