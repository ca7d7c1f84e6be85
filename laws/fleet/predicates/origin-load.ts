// How much work reaches the origin.
import {
  CONFIRMED_MS,
  FIRST_LIMIT,
  FIRST_LIMIT_MS,
  ROUNDING_MS,
  SHORTEST_BACKOFF_MS,
  UNANSWERED_MS,
} from '../contract.js'
import { type Evidence, FENCES } from '../evidence.js'
import { HAMPERED, TROUBLED } from '../faults.js'
import { type Hearing, type Load, overlaps, type StoreStep, succeeded } from '../history.js'
import { isWhole, partsOf, resourceOf } from '../keys.js'
import { type Predicate, type Ruling, unless } from '../ruling.js'
import { inProcess, ms } from '../wording.js'
import { grantOf, isDue, isOutdated, needsNoLease, refreshes } from './reloads.js'

const hampered = ({ faults }: Evidence, load: Load, until: number): boolean =>
  faults.suffered(load.process, HAMPERED, load.start, until)

/** Each load with the one before it, of the same key and version, when no write or loss came between them. */
function* successions(evidence: Evidence): Iterable<readonly [Load, Load]> {
  const latest = new Map<string, Load[]>()
  for (const load of evidence.loads) {
    const slot = `${load.key} ${evidence.version(load)}`
    const earlier = latest.get(slot) ?? []
    for (const before of earlier)
      if (evidence.fences(load.key, before.start - evidence.slackMs, load.start).length === 0)
        yield [before, load]
    latest.set(slot, [...earlier.filter((other) => evidence.liveUntil(other) > load.start), load])
  }
}

/** Whether a notice may be of a write of the key or of one of its parts. */
const announces = ({ op, keys }: Hearing, key: number): boolean =>
  FENCES.includes(op) && (keys?.some((each) => each === key || partsOf(key).includes(each)) ?? true)

/** A process that has no store to ask still shares its own flight, unless it hears of a write or makes one. */
function mustShare(evidence: Evidence, first: Load, second: Load): boolean {
  const { faults } = evidence
  const { process, key } = first
  if (process !== second.process || grantOf(evidence, first)) return false
  // A batch waits for the replies about all its keys, so a lost one lets a write come between a load's flight and its start.
  const delayed =
    evidence.settings.batching && faults.suffered(process, ['lostReply'], first.start, second.start)
  const since = first.start - evidence.slackMs - (delayed ? UNANSWERED_MS : 0)
  // The repeat of a write can be the first that the process hears of it.
  const hears = (hearing: Hearing): boolean =>
    announces(hearing, key) && hearing.process === process && overlaps(hearing, first.start, second.start)
  return (
    !evidence.writes.some((write) => overlaps(write, since, second.start)) &&
    !evidence.hearings.some(hears) &&
    !faults.suffered(process, ['lateNotice', 'stall', 'lateRequest', 'resentRequest'], since, second.start)
  )
}

/**
 * Whether a whole was loaded in vain, although nothing happened to it, its parts or its process at that time: it was not
 * stored, or the store had lost one of the values that it was built from.
 */
function isWasted(evidence: Evidence, load: Load): boolean {
  const { faults, slackMs } = evidence
  const { process, key, start, end } = load
  if (!isWhole(key) || load.result !== 'value' || load.abortedAt !== undefined || !grantOf(evidence, load))
    return false
  const [since, until] = [start - slackMs, end + slackMs]
  const isCalm =
    evidence.fences(key, since, until).length === 0 &&
    !faults.suffered(process, TROUBLED, start - CONFIRMED_MS, until) &&
    partsOf(key).every(
      (part) => !evidence.stepsOf(part).some((step) => step.op === 'commit' && overlaps(step, since, until)),
    )
  const commits = evidence
    .ingredients(load)
    .flatMap(({ sources }) => sources.map(({ id }) => evidence.storedAs(id)))
  if (!isCalm || commits.includes(undefined)) return false
  const isEvicted = (commit: StoreStep | undefined): boolean =>
    faults.all.some(
      (fault) => fault.kind === 'evict' && fault.key === commit!.key && overlaps(fault, commit!.end, start),
    )
  return !evidence.commitOf(load) || commits.some(isEvicted)
}

export const singleFlight: Predicate = function* (evidence) {
  const isRefresh = refreshes(evidence)
  for (const [first, second] of successions(evidence)) {
    const { key, start: at } = second
    const overlapping = evidence.liveUntil(first) > at
    const commit = overlapping || first.result !== 'value' ? undefined : evidence.commitOf(first)
    const freshMs = commit?.commit ? commit.start + commit.commit.freshMs - at : 0
    // The loss of a part's record costs each process one load of the whole.
    if (
      first.process === second.process &&
      !overlapping &&
      isWasted(evidence, first) &&
      isWasted(evidence, second)
    )
      yield {
        at: second.end + evidence.slackMs,
        key,
        message: `both ${inProcess(first)} and ${inProcess(second)} were loaded in vain`,
      }
    // A slow reply makes a process understate the life that a value has left.
    const misled =
      commit !== undefined && evidence.faults.suffered(second.process, HAMPERED, commit.start, at)
    const troubled = misled || hampered(evidence, first, at) || hampered(evidence, second, at)
    if (troubled && !(overlapping && mustShare(evidence, first, second))) yield 'excused'
    else if (needsNoLease(evidence, first) || needsNoLease(evidence, second)) yield 'excused'
    else if (overlapping)
      yield { at, key, message: `${inProcess(second)} began while ${inProcess(first)} was running` }
    else if (freshMs < evidence.slackMs || isDue(evidence, second, first, freshMs)) yield 'kept'
    else if (isOutdated(evidence, first, at) || isRefresh(second)) yield 'excused'
    else
      yield {
        at,
        key,
        message: `${inProcess(second)} began while value #${first.id} had ${ms(freshMs)} of freshness left`,
      }
  }
}

export const backoff: Predicate = function* (evidence) {
  /** How many loads in a row had failed, by the end of each. */
  const failures = new Map<Load, number>()
  const isRefresh = refreshes(evidence)
  const fails = (load: Load): boolean =>
    load.end < Infinity && load.abortedAt === undefined && !succeeded(load)
  for (const [first, second] of successions(evidence)) {
    if (!fails(first) || first.end > second.start) continue
    const { key, start } = second
    // The store forgets a key's failures with its record.
    const forgotten = start - first.end > evidence.settingsOf(key).loadTimeout
    const stored = evidence
      .stepsOf(key)
      .some((step) => step.answer === 'accepted' && overlaps(step, first.start, start))
    if (forgotten || stored) continue
    const alone = !grantOf(evidence, first) || needsNoLease(evidence, second)
    const reset =
      isRefresh(second) ||
      [key, ...partsOf(key)].some((each) =>
        evidence.readsOf(each).some((read) => read.mode === 'refresh' && overlaps(read, first.start, start)),
      )
    // The notice of a write can come late, or twice.
    const written = evidence.hearings.some(
      (hearing) => announces(hearing, key) && overlaps(hearing, first.start, start),
    )
    if (alone || reset || written || hampered(evidence, first, start) || hampered(evidence, second, start)) {
      yield 'excused'
      continue
    }
    const count = failures.get(first) ?? 1
    failures.set(second, count + 1)
    const describe = () =>
      `${inProcess(second)} began ${ms(start - first.end)} after ${count} failures in a row`
    yield unless(count >= 2 && start - first.end < SHORTEST_BACKOFF_MS - ROUNDING_MS, start, describe, key)
  }
}

const callsAmong = (loads: readonly Load[]): number => new Set(loads.map(({ call }) => call)).size

/** `own` is every load of the load's process. */
function withinLimits(evidence: Evidence, load: Load, own: readonly Load[]): Ruling {
  const { start: at, key } = load
  const { maxConcurrentLoads, sharedLimit, batching } = evidence.settingsOf(key)
  const waits = ({ id, key }: Load): boolean =>
    isWhole(key) && evidence.reads.some((read) => read.within?.includes(id) && overlaps(read, at, at))
  const running = own.filter((other) => other.start <= at && evidence.liveUntil(other) > at && !waits(other))
  const isAlike = (other: Load): boolean => resourceOf(other.key) === resourceOf(key)
  const first = own.find(isAlike)!
  const untried =
    at < first.start + FIRST_LIMIT_MS - evidence.slackMs &&
    !own.some((other) => isAlike(other) && evidence.liveUntil(other) < at)
  const mayGrow =
    !untried || sharedLimit !== undefined || evidence.faults.suffered(load.process, HAMPERED, first.start, at)
  const limit = maxConcurrentLoads ?? (mayGrow ? Infinity : FIRST_LIMIT)
  const breach = (what: string): Ruling => ({ at, message: `${inProcess(load)} ${what}` })
  if (callsAmong(running.filter(isAlike)) > limit)
    return breach(`began with ${limit} loader calls already running`)
  if (callsAmong(running) > (sharedLimit ?? Infinity))
    return breach(`began with ${sharedLimit} loader calls of the cache already running`)
  if (running.filter(({ call }) => call === load.call).length > (batching?.maxBatch ?? 1))
    return breach('is in a call with more keys than maxBatch')
  return limit < Infinity || sharedLimit !== undefined ? 'kept' : 'excused'
}

export const loadLimit: Predicate = function* (evidence) {
  const { loads, steps, slackMs, faults, history } = evidence
  for (const process of history.processes.keys()) {
    const own = loads.filter((load) => load.process === process)
    for (const load of own) yield withinLimits(evidence, load, own)
  }
  for (const step of steps) {
    const { op, answer, process, key, start, end } = step
    if (op !== 'renew' || answer !== 'held') continue
    const runs = (load: Load): boolean =>
      load.process === process && load.start < end + slackMs && evidence.liveUntil(load) > start - slackMs
    if (!evidence.loadsOf(key!, step).some(runs) && !faults.suffered(process, HAMPERED, start, end))
      yield { at: end, message: `p${process} renewed its lease of key ${key} with no load running` }
  }
}
