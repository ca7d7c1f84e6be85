import assert from 'node:assert/strict'
import { setImmediate, setTimeout } from 'node:timers/promises'
import { profiled } from './profile.js'

export function quantile(values, q) {
  const sorted = Float64Array.from(values).sort()
  const position = (sorted.length - 1) * q
  const below = sorted[Math.floor(position)]
  return below + (sorted[Math.ceil(position)] - below) * (position % 1)
}

export const median = (values) => quantile(values, 0.5)

/** Milliseconds on the system's monotonic clock, which all processes of a host share. */
export const hostNow = () => Number(process.hrtime.bigint()) / 1e6

/** The bytes in use after a full collection, typed arrays and buffers included. */
export async function liveBytes() {
  for (let pass = 0; pass < 2; pass++) {
    await setImmediate()
    globalThis.gc()
  }
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return heapUsed + arrayBuffers
}

export async function until(condition, what) {
  const end = performance.now() + 30_000
  while (!condition()) {
    assert.ok(performance.now() < end, `gave up waiting until ${what}`)
    await setTimeout(1)
  }
}

/**
 * Has `callers` await `call(i)` in a loop, for i counting up from `from`, until `ms` have passed or `count`
 * calls are made. Each result must satisfy `isRight`. With `breathe`, for calls that do no I/O, each caller
 * lets the event loop turn about once a millisecond, as a server would, and reads the clock only then.
 */
export async function drive({ call, isRight, callers, from = 0, ms = Infinity, count = Infinity, breathe }) {
  const start = performance.now()
  const limit = from + count
  let next = from
  let last
  async function caller() {
    let stride = 1
    for (let now = start; now - start < ms && next < limit;) {
      let i, result
      for (let n = 0; n < stride && next < limit; n++) {
        i = next++
        result = await call(i)
        if (!isRight(result, i)) assert.fail(`call ${i} gave the wrong result`)
      }
      last = { i, result }
      const before = now
      now = performance.now()
      if (breathe) {
        if (now - before < 1) stride *= 2
        await setImmediate()
      }
    }
  }
  await Promise.all(Array.from({ length: callers }, caller))
  return { calls: next - from, seconds: (performance.now() - start) / 1000, last }
}

/** `drive` as the timed part of a round, which is what a profile covers. */
export const timed = (options) => profiled(() => drive(options))
