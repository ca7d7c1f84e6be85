// Runs a workload on the limit and the queue alone, which is many times quicker than through a cache.
import { AdaptiveLimit } from '../../src/cache/load/adaptive-limit.js'
import { Queue } from '../../src/cache/load/queue.js'
import type { Clock } from '../../src/time/clock.js'
import { TimerQueue } from '../../src/time/timer-queue.js'
import { originOf, type Outcome, type PlannedRead, type Workload } from './workload.js'

const DEADLINE_MS = 60_000

export function onModel({ width, reads }: Workload, limited: boolean): Outcome[] {
  const timers = new TimerQueue<() => void>()
  let now = 0
  const clock: Clock = {
    now: () => now,
    timer(action, delayMs) {
      const timer = timers.add(now + delayMs, action)
      return () => timers.remove(timer)
    },
  }
  const query = originOf(width, clock)
  const outcomes = new Map<PlannedRead, Outcome>()
  const answer = (read: PlannedRead, failed: boolean): void => {
    if (!outcomes.has(read)) outcomes.set(read, { read, ms: now - read.at, failed })
  }

  function limiterIn(process: { running: number }) {
    const limit = new AdaptiveLimit(() => process.running - running)
    const waiting = new Set<PlannedRead>()
    const queue = new Queue<PlannedRead>((read) => waiting.has(read))
    let running = 0
    let cancelSilence: (() => void) | undefined

    function admit(): void {
      while (waiting.size > 0 && running < limit.value) {
        const read = (limit.isBacklog(now - queue.oldest!.at) ? queue.pop() : queue.shift())!
        waiting.delete(read)
        const began = limit.onStart(now, ++running)
        process.running++
        query(read, (failed) => {
          limit.onEnd(now, began, failed, running--, waiting.size)
          process.running--
          answer(read, failed)
          admit()
        })
      }
      cancelSilence?.()
      if (waiting.size > 0)
        cancelSilence = clock.timer(() => (limit.onSilence(now), admit()), Math.max(0, limit.silentAt - now))
    }

    return (read: PlannedRead): void => {
      if (running + waiting.size === 0) limit.onFirstLoad(now)
      waiting.add(read)
      queue.push(read)
      admit()
      if (waiting.has(read)) clock.timer(() => (waiting.delete(read), answer(read, true)), DEADLINE_MS)
    }
  }

  const processes: { running: number; limiters: ReturnType<typeof limiterIn>[] }[] = []
  function start(read: PlannedRead): void {
    if (!limited) return query(read, (failed) => answer(read, failed))
    const process = (processes[read.process ?? 0] ??= { running: 0, limiters: [] })
    const limiter = (process.limiters[read.resource ?? 0] ??= limiterIn(process))
    limiter(read)
  }

  for (const read of reads) clock.timer(() => start(read), read.at)
  for (let next = timers.first; next; next = timers.first) {
    timers.remove(next)
    now = next.at
    next.item()
  }
  return [...outcomes.values()]
}
