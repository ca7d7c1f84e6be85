import type { Load } from './origin.js'
import type { Performance } from './perform.js'

/** The width of one step of `Figures.timeline`. */
export const STEP_MS = 10

export interface Figures {
  readonly reads: number
  readonly failedReads: number
  readonly originLoads: number
  /** The most loads at the origin at once, those waiting for a connection included. */
  readonly peakConcurrency: number
  readonly p50Ms: number
  readonly p99Ms: number
  /** The peak concurrency within each step of time. */
  readonly timeline: readonly number[]
}

/** The figures of a run, without its warming up. */
export function measure({ startMs, ...all }: Performance): Figures {
  // A timer can fire up to two milliseconds early.
  const counts = (event: { readonly startMs: number }) => event.startMs > startMs - 5
  const loads = all.loads.filter(counts)
  const reads = all.reads.filter(counts)
  const latencies = reads.map((read) => read.endMs - read.startMs).sort((a, b) => a - b)
  const percentile = (share: number) =>
    Math.round((latencies[Math.ceil(latencies.length * share) - 1] ?? 0) * 100) / 100
  const endMs = reads.reduce((latest, read) => Math.max(latest, read.endMs), startMs)
  const timeline = concurrency(loads, startMs, Math.floor((endMs - startMs) / STEP_MS) + 1)
  return {
    reads: reads.length,
    failedReads: reads.filter((read) => read.error !== undefined).length,
    originLoads: loads.length,
    peakConcurrency: Math.max(...timeline),
    p50Ms: percentile(0.5),
    p99Ms: percentile(0.99),
    timeline,
  }
}

function concurrency(loads: readonly Load[], startMs: number, steps: number): number[] {
  const changes = loads
    .flatMap((load) => [
      { atMs: load.startMs, by: 1 },
      { atMs: load.endMs, by: -1 },
    ])
    .sort((a, b) => b.atMs - a.atMs)
  let running = 0
  return Array.from({ length: steps }, (_, step) => {
    let peak = running
    while ((changes.at(-1)?.atMs ?? Infinity) < startMs + (step + 1) * STEP_MS)
      peak = Math.max(peak, (running += changes.pop()?.by ?? 0))
    return peak
  })
}
