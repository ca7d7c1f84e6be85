// That reads end, and end soon.
import {
  CONFIRMED_MS,
  LEAST_LIMIT,
  LONGEST_BACKOFF_MS,
  MAX_LOADS_OF_A_KEY,
  ROUNDING_MS,
} from '../contract.js'
import type { Evidence } from '../evidence.js'
import { HAMPERED, TROUBLED } from '../faults.js'
import { type Load, overlaps, type Read, succeeded } from '../history.js'
import { isWhole, KEYS } from '../keys.js'
import { type Predicate, type Ruling, unless } from '../ruling.js'
import { inProcess, ms } from '../wording.js'
import { inBackoff } from './lifetimes.js'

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

/** A read ends by its deadline, and succeeds once the faults have stopped. */
export function* endsInTime(evidence: Evidence, read: Read): Iterable<Ruling> {
  const { process, start, end, healed, error } = read
  const endedAt = Math.min(end, evidence.death(process))
  if (healed)
    yield unless(error, end, () => `${inProcess(read)} failed with ${error} after all faults had stopped`)
  // A preload has no deadline, and a loader may wait for its slot after its read. Both must still end.
  if ((read.mode === 'warm' || read.within !== undefined) && endedAt < Infinity) return
  let dueAt = start + read.deadlineMs
  for (const fault of evidence.faults.of(process))
    if (fault.kind === 'stall' && overlaps(fault, dueAt - ROUNDING_MS, dueAt + ROUNDING_MS))
      dueAt = Math.max(dueAt, fault.end)
  yield unless(endedAt > dueAt + ROUNDING_MS, dueAt, () => `${inProcess(read)} had not ended by its deadline`)
}

/** Whether the read may have to wait its turn behind the loads of other keys. */
function mayQueue({ settings, loads }: Evidence, { process, start, end }: Read): boolean {
  if ((settings.maxConcurrentLoads ?? settings.sharedLimit) !== undefined) return true
  const others = loads.filter(
    (load) => load.process === process && !isWhole(load.key) && overlaps(load, start, end),
  )
  return others.length >= LEAST_LIMIT && others.some(({ key }) => !KEYS.includes(key))
}

function neverIdles(evidence: Evidence, read: Read): Ruling {
  const { slackMs, settings, faults } = evidence
  const { process, start, end } = read
  const keys = [...new Set(read.keys)]
  const queued = mayQueue(evidence, read)
  const loads = read.transaction ? evidence.privateLoads : keys.flatMap((key) => evidence.loadsOf(key, read))
  const own = (queued && !read.transaction ? evidence.loads : loads).filter(
    (load) => load.process === process,
  )
  const living = (load: Load): Interval => [load.start, evidence.liveUntil(load)]
  const instant = ({ end: at }: { end: number }): Interval => [at, at]
  const backoffMs = keys.some((key) => inBackoff(evidence, read, key)) ? LONGEST_BACKOFF_MS : 0
  // A slot is also in use while the store is asked for a lease.
  const turns = queued
    ? evidence.steps
        .filter(
          (step) =>
            step.op === 'acquire' &&
            step.process === process &&
            (step.answer === 'Hit' || !keys.includes(step.key!)),
        )
        .map(instant)
    : []
  const circles = queued
    ? evidence.circles
        .filter((circle) => circle.process === process)
        .map((circle): Interval => [circle.start, circle.end])
    : []
  const busy = [...own.map(living), ...turns, ...circles]

  const signsOfLife = keys
    .flatMap((key) => evidence.stepsOf(key))
    .filter(({ answer }) => answer === 'Granted' || answer === 'held')
  const lullMs = longestLull(read, [...signsOfLife.map(instant), ...busy])
  if (lullMs > Math.max(settings.leaseFor, backoffMs) + slackMs)
    return {
      at: end,
      message: `${inProcess(read)} waited ${ms(lullMs)} in which no lease was taken or renewed`,
    }

  const since = start - settings.leaseFor - CONFIRMED_MS
  if (backoffMs > 0 || faults.struck([...TROUBLED, 'evict', 'flush'], since, end)) return 'kept'
  const fences = keys.flatMap((key) => evidence.fences(key, start, end))
  const idleMs = longestLull(read, [...fences.map(instant), ...loads.map(living), ...busy])
  return unless(idleMs > slackMs, end, () => `${inProcess(read)} waited ${ms(idleMs)} while nobody loaded`)
}

function isNotStarved(evidence: Evidence, read: Read): Ruling {
  const { process, start, end, keys } = read
  if (mayQueue(evidence, read) || evidence.faults.suffered(process, TROUBLED, start, end)) return 'excused'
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
  return unless(
    count > MAX_LOADS_WAITED_FOR,
    end,
    () => `${inProcess(read)} sat through ${count} good loads, one after another`,
  )
}

export const progress: Predicate = function* (evidence) {
  for (const read of evidence.reads) {
    const { process, start, end, keys } = read
    if (isWhole(keys[0]!)) continue
    yield* endsInTime(evidence, read)
    if (end === Infinity || end - start <= evidence.slackMs) continue
    yield evidence.faults.suffered(process, HAMPERED, start, end) ? 'excused' : neverIdles(evidence, read)
    if (keys.length === 1 && !read.transaction) yield isNotStarved(evidence, read)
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
