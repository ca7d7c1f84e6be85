// Reads of cold keys, the origin that serves them, and what the readers saw.
import type { Clock } from '../../src/time/clock.js'

export interface PlannedRead {
  readonly at: number
  /** How long a query takes once it has a connection. With 0, the loader needs none. */
  readonly ms: number
  /** How many queries its loader makes, one after another. The default is 1. */
  readonly queries?: number
  /** Whether its loader throws after its queries, whatever the load on the origin. */
  readonly throws?: boolean
  readonly resource?: number
  readonly process?: number
}

export interface Workload {
  /** How many queries the origin runs at once. Others wait for a connection, and fail after `POOL_TIMEOUT_MS`. */
  readonly width: number
  readonly reads: readonly PlannedRead[]
}

export interface Outcome {
  readonly read: PlannedRead
  readonly ms: number
  readonly failed: boolean
}

export const POOL_TIMEOUT_MS = 2000

/** A pool that hands out its connections in order. */
export function originOf(width: number, clock: Clock) {
  const freeAt = width === Infinity ? [] : Array.from({ length: width }, () => 0)
  function query(ms: number, done: (failed: boolean) => void): void {
    if (ms === 0) return void clock.timer(() => done(false), 0)
    const first = freeAt.indexOf(Math.min(...freeAt))
    const waitMs = Math.max(0, (freeAt[first] ?? 0) - clock.now())
    if (waitMs > POOL_TIMEOUT_MS) return void clock.timer(() => done(true), POOL_TIMEOUT_MS)
    if (first >= 0) freeAt[first] = clock.now() + waitMs + ms
    clock.timer(() => done(false), waitMs + ms)
  }
  return function load(read: PlannedRead, done: (failed: boolean) => void, left = read.queries ?? 1): void {
    query(read.ms, (failed) =>
      failed || left === 1 ? done(failed || !!read.throws) : load(read, done, left - 1),
    )
  }
}

/** The times of random arrivals at `perSecond`. */
export function arrivals(random: () => number, perSecond: number, from: number, until: number): number[] {
  const gap = () => (-1000 * Math.log(1 - random())) / perSecond
  const times: number[] = []
  for (let at = from + gap(); at < until; at += gap()) times.push(Math.round(at))
  return times
}

export function logNormal(random: () => number, medianMs: number, sigma: number): number {
  const normal = Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random())
  return Math.ceil(medianMs * Math.exp(sigma * normal))
}

/** A read that fails counts with the time that it took to fail. */
export function summary(outcomes: readonly Outcome[]) {
  const sorted = outcomes.map(({ ms }) => ms).sort((a, b) => a - b)
  const percentile = (share: number) => sorted[Math.floor(share * (sorted.length - 1))]
  const failed = outcomes.filter((outcome) => outcome.failed).length
  return { failed, p50: percentile(0.5), p99: percentile(0.99), longest: percentile(1) }
}
