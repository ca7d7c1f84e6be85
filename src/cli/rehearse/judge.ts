import type { Performance } from './perform.js'
import type { Scenario } from './scenarios.js'

/** What the scheduler of a busy machine may add to a takeover. */
const TAKEOVER_SLACK_MS = 500

/** How soon after a restart the processes are to be coordinated again. */
const RECOVERY_MS = 3000

export interface Verdict {
  readonly law: string
  /** The first thing that broke it, if anything did. */
  readonly broken: string | null
}

type Check = (run: Performance, scenario: Scenario) => string | undefined

const singleFlight: Check = ({ loads, struck }, { fault }) => {
  const aloneUntilMs = fault?._tag === 'Restart' ? (struck?.endMs ?? 0) + RECOVERY_MS : -Infinity
  const busyUntil = new Map<string, number>()
  for (const { key, host, startMs, endMs } of loads) {
    if (host === struck?.victim) continue
    // Without Redis, each process answers only for itself.
    const flight = startMs < aloneUntilMs ? `${host} ${key}` : key
    if (startMs < (busyUntil.get(flight) ?? -Infinity)) return `two loads of ${key} ran at once`
    busyUntil.set(flight, endMs)
  }
  return undefined
}

const progress: Check = ({ reads, loads, struck }, { leaseMs }) => {
  const failed = reads.find((read) => read.error !== undefined)
  if (failed) return `a read of ${failed.key} failed: ${failed.error}`
  if (struck?.victim === undefined) return undefined
  const takeover = loads.find((load) => load.endMs > struck.endMs && load.host !== struck.victim)
  const delayMs = (takeover?.startMs ?? Infinity) - struck.endMs
  return delayMs > leaseMs + TAKEOVER_SLACK_MS ? `the takeover took ${Math.round(delayMs)} ms` : undefined
}

const hitEqualsMiss: Check = ({ reads, loads }) => {
  const wrong = reads.find(({ key, row }) => row && (row.key !== key || loads[row.serial]?.key !== key))
  return wrong && `a read of ${wrong.key} got a value that was never loaded for it`
}

const boundedAge: Check = ({ reads }, { freshForMs, staleForMs }) => {
  const servedMs = new Map<number, number>()
  for (const { row, endMs } of reads)
    if (row) servedMs.set(row.serial, Math.min(endMs, servedMs.get(row.serial) ?? Infinity))
  // A value was committed by the time it was first served. Stores count in whole milliseconds.
  const late = reads.find(
    ({ row, startMs }) =>
      row && startMs - (servedMs.get(row.serial) ?? Infinity) > freshForMs + staleForMs + 2,
  )
  return late && `${late.key} was served after its last window`
}

const neverWaits: Check = ({ reads, loads, startMs }) => {
  const waited = reads.find(
    (read) => read.startMs >= startMs && read.row && (loads[read.row.serial]?.startMs ?? 0) > read.startMs,
  )
  return waited && `a read of ${waited.key} waited for the origin`
}

/** Judges a run by the laws that its scenario puts to the test. */
export function judge(run: Performance, scenario: Scenario): Verdict[] {
  const checks = {
    'single-flight': singleFlight,
    progress,
    'hit-equals-miss': hitEqualsMiss,
    'bounded-age': boundedAge,
    ...(scenario.fault?._tag === 'Restart' && { 'survives-restart': neverWaits }),
    ...(scenario.staleForMs > 0 && { 'stale-never-waits': neverWaits }),
  }
  return Object.entries(checks).map(([law, check]) => ({ law, broken: check(run, scenario) ?? null }))
}
