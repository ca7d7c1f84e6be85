// The random parts of a key's life: jittered freshness and backoff.
import type { Retry } from './model.js'

/** How much freshness may be shortened: by a fraction of it, or by up to a fixed time. */
export type Jitter = { readonly fraction: number } | { readonly spanMs: number }

/** A whole number of milliseconds, spread evenly over the jitter's range and never above `freshMs`. */
export function jittered(freshMs: number, jitter: Jitter, random: number): number {
  if (freshMs === Infinity) return freshMs
  const spanMs = 'fraction' in jitter ? freshMs * jitter.fraction : Math.min(freshMs, jitter.spanMs)
  return Math.floor(freshMs) - Math.floor(spanMs * random)
}

const SHORTEST_BACKOFF_MS = 100
const LONGEST_BACKOFF_MS = 5000
/**
 * A process that has an error to give its readers retries this much later than the fleet may, which leaves
 * the turn to processes whose readers are still waiting.
 */
export const EXTRA_BACKOFF_MS = 25

/** The fleet's wait after `failures` in a row: none after the first, then doubling, in the upper half of each step. */
export function backoffMs(failures: number, random: number): number {
  if (failures < 2) return 0
  const ceilingMs = Math.min(LONGEST_BACKOFF_MS - EXTRA_BACKOFF_MS, SHORTEST_BACKOFF_MS * 2 ** (failures - 1))
  return Math.floor((ceilingMs * (1 + random)) / 2)
}

const REMEMBERED_MS = 30_000

/** Failures this long ago no longer count as "in a row". */
export const isForgotten = (retry: Retry, now: number): boolean => now >= retry.retryAt + REMEMBERED_MS
