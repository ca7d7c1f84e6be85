// That reads end, and end soon.
import { CONFIRMED_MS, LONGEST_BACKOFF_MS, MAX_LOADS_OF_A_KEY, ROUNDING_MS } from '../contract.js'
import {
  type Breach,
  type Evidence,
  failed,
  HAMPERED,
  overlaps,
  type Predicate,
  succeeded,
  TROUBLED,
} from '../evidence.js'
import type { Load, Read } from '../history.js'
import { inProcess, ms } from '../wording.js'

/** Two fenced loads, the escape, and one that was under way or is needed for `refresh`. */
const MAX_LOADS_WAITED_FOR = 4

type Interval = readonly [from: number, to: number]

/** The longest part of the read that none of the intervals covers. */
function longestLull({ start, end }: Read, busy: readonly Interval[]): number {
  let longest = 0
  let reached = start
  for (const [from, to] of busy.toSorted(([a], [b]) => a - b)) {
    if (from > end) break
    longest = Math.max(longest, from - reached)
    reached = Math.max(reached, to)
  }
  return Math.max(longest, end - reached)
}

function* endsByDeadline(evidence: Evidence, read: Read): Iterable<Breach> {
  // A preload has no deadline, but it too must end.
  if (read.mode === 'warm' && Math.min(read.end, evidence.death(read.process)) < Infinity) return
  let dueAt = read.start + read.deadlineMs
  for (const fault of evidence.faults)
    if (
      fault.kind === 'stall' &&
      fault.process === read.process &&
      overlaps(fault, dueAt - ROUNDING_MS, dueAt + ROUNDING_MS)
    )
      dueAt = Math.max(dueAt, fault.end)
  if (Math.min(read.end, evidence.death(read.process)) > dueAt + ROUNDING_MS)
    yield { at: dueAt, message: `${inProcess(read)} had not ended by its deadline` }
}

function* neverIdles(evidence: Evidence, read: Read): Iterable<Breach> {
  const { slackMs, settings } = evidence
  const { process, start, end, keys } = read
  const loads = [...new Set(keys)].flatMap((key) => evidence.loadsOf(key, read))
  // With a limit, or in a batch, a read also waits its turn behind other keys.
  const queued = settings.maxConcurrentLoads !== undefined
  const own = (queued ? evidence.loads : loads).filter((load) => load.process === process)
  const living = (load: Load): Interval => [load.start, evidence.liveUntil(load)]
  const backoffMs = loads.some((load) => failed(load) && load.start < end) ? LONGEST_BACKOFF_MS : 0

  const signsOfLife = evidence.steps
    .filter(({ key, answer }) => keys.includes(key ?? NaN) && (answer === 'Granted' || answer === 'held'))
    .map(({ end: at }): Interval => [at, at])
  const lullMs = longestLull(read, [...signsOfLife, ...own.map(living)])
  if (lullMs > Math.max(settings.leaseFor, backoffMs) + slackMs)
    yield {
      at: end,
      message: `${inProcess(read)} waited ${ms(lullMs)} in which no lease was taken or renewed`,
    }

  const since = start - settings.leaseFor - CONFIRMED_MS
  const lost = evidence.faults.some(
    ({ kind, start: at }) => ['evict', 'flush'].includes(kind) && at > since && at < end,
  )
  if (backoffMs > 0 || lost || evidence.suffered(undefined, TROUBLED, since, end)) return
  const fences = keys
    .flatMap((key) => evidence.fences(key, start, end))
    .map(({ end: at }): Interval => [at, at])
  const idleMs = longestLull(read, [...fences, ...[...loads, ...own].map(living)])
  if (idleMs > slackMs)
    yield { at: end, message: `${inProcess(read)} waited ${ms(idleMs)} while nobody loaded` }
}

function* isNotStarved(evidence: Evidence, read: Read): Iterable<Breach> {
  const { process, start, end, keys } = read
  if (keys.length > 1 || evidence.settings.maxConcurrentLoads !== undefined) return
  if (evidence.suffered(process, TROUBLED, start, end)) return
  const loads = evidence.loadsOf(keys[0]!, read)
  // A read waits for its own process's load, whatever the others do meanwhile.
  const own = loads.filter((load) => load.process === process)
  let reached = start
  let count = 0
  for (const load of loads) {
    // A waiter can miss loads that are over within one of its round trips.
    const noticeable = succeeded(load) && load.end - load.start > evidence.slackMs
    if (load.start < reached || load.end > end || !noticeable) continue
    if (
      own.some((other) => other !== load && other.start < load.end && evidence.liveUntil(other) > load.start)
    )
      continue
    reached = load.end
    count++
  }
  if (count > MAX_LOADS_WAITED_FOR)
    yield { at: end, message: `${inProcess(read)} sat through ${count} good loads, one after another` }
}

export const progress: Predicate = function* (evidence) {
  for (const read of evidence.reads) {
    const { process, start, end, healed, error } = read
    yield* endsByDeadline(evidence, read)
    if (healed && error)
      yield { at: end, message: `${inProcess(read)} failed with ${error} after all faults had stopped` }
    if (
      end === Infinity ||
      end - start <= evidence.slackMs ||
      evidence.suffered(process, HAMPERED, start, end)
    )
      continue
    yield* neverIdles(evidence, read)
    yield* isNotStarved(evidence, read)
  }
  for (const write of evidence.writes)
    if (write.end === Infinity && evidence.death(write.process) === Infinity)
      yield { at: write.start, message: `${inProcess(write)} never settled` }
  const running = new Map<string, Load[]>()
  for (const load of evidence.loads) {
    const slot = `${load.process} ${load.key}`
    const live = [
      ...(running.get(slot) ?? []).filter((other) => evidence.liveUntil(other) > load.start),
      load,
    ]
    running.set(slot, live)
    if (live.length > MAX_LOADS_OF_A_KEY)
      yield {
        at: load.start,
        message: `${inProcess(load)} is one of ${live.length} loads of the key in that process`,
      }
  }
}
