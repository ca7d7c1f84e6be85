// How much work reaches the origin.
import { UNANSWERED_MS } from '../../../src/testing/network.js'
import { ROUNDING_MS, SHORTEST_BACKOFF_MS } from '../contract.js'
import { type Evidence, FENCES, HAMPERED, overlaps, type Predicate, succeeded } from '../evidence.js'
import type { Fact, Load, StoreStep } from '../history.js'
import { inProcess, ms } from '../wording.js'

/** The grant under which a load began, if it had one. */
function grantOf({ steps, slackMs }: Evidence, { process, key, start }: Load): StoreStep | undefined {
  const last = steps.findLast(
    (step) => step.op === 'acquire' && step.process === process && step.key === key && step.end < start,
  )
  return last?.answer === 'Granted' && last.end > start - slackMs ? last : undefined
}

/** Whether a load is the escape of a waiter that two holders left with nothing: fenced, or with a value already over. */
export function escaped(evidence: Evidence, load: Load): boolean {
  if (grantOf(evidence, load)) return false
  const { process, key, start } = load
  const earlier = evidence.steps.filter((step) => step.key === key && step.end < start)
  const asks = earlier.filter((step) => step.op === 'acquire' && step.process === process)
  const wait = asks.slice(asks.findLastIndex(({ answer }) => answer === 'Granted') + 1)
  const since = wait[0]?.start ?? start
  const commits = earlier.filter(({ answer, end }) => answer === 'accepted' && end > since)
  return evidence.fences(key, since, start).length + commits.length >= 2
}

/** Besides the escape, a process that has lately tried to replace an undecodable entry leaves it alone. */
export const needsNoLease = (evidence: Evidence, load: Load): boolean =>
  escaped(evidence, load) ||
  (!grantOf(evidence, load) &&
    evidence.faults.some(
      ({ kind, key, start }) => kind === 'corrupt' && key === load.key && start < load.start,
    ))

const hampered = (evidence: Evidence, load: Load, until: number): boolean =>
  evidence.suffered(load.process, HAMPERED, load.start, until)

/** Whether something asked for the key's value to be replaced while it was still fresh. */
export function refreshWanted(evidence: Evidence, { key, start }: Load, since: number): boolean {
  if (evidence.settings.refreshAhead) return true
  if (
    evidence.watches.some(
      (watch) => watch.key === key && watch.stream !== 'peek' && overlaps(watch, since, start),
    )
  )
    return true
  return evidence.reads.some((read) => read.mode === 'refresh' && read.keys[0] === key && read.start < start)
}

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

/** A process that has no store to ask still shares its own flight, unless it hears of a write or makes one. */
function mustShare(evidence: Evidence, first: Load, second: Load): boolean {
  if (first.process !== second.process || grantOf(evidence, first)) return false
  // A batch waits for the replies about all its keys, so a lost one lets a write come between a load's flight and its start.
  const delayed =
    evidence.settings.batching && evidence.suffered(first.process, ['lostReply'], first.start, second.start)
  const since = first.start - evidence.slackMs - (delayed ? UNANSWERED_MS : 0)
  // The repeat of a write can be the first that the process hears of it.
  const hears = (fact: Fact): boolean =>
    fact._tag === 'Hearing' &&
    FENCES.includes(fact.op) &&
    fact.process === first.process &&
    (fact.keys?.includes(first.key) ?? true) &&
    overlaps(fact, first.start, second.start)
  return (
    !evidence.writes.some((write) => overlaps(write, since, second.start)) &&
    !evidence.history.facts.some(hears) &&
    !evidence.suffered(
      first.process,
      ['lateNotice', 'stall', 'lateRequest', 'resentRequest'],
      since,
      second.start,
    )
  )
}

export const singleFlight: Predicate = function* (evidence) {
  for (const [first, second] of successions(evidence)) {
    const at = second.start
    const overlapping = evidence.liveUntil(first) > at
    const commit = overlapping || first.result !== 'value' ? undefined : evidence.commitOf(first)
    const freshMs = commit?.commit ? commit.start + commit.commit.freshMs - at : 0
    if (!overlapping && freshMs < evidence.slackMs) continue
    // A slow reply makes a process understate the life that a value has left.
    const misled = commit !== undefined && evidence.suffered(second.process, HAMPERED, commit.start, at)
    const excused = misled || hampered(evidence, first, at) || hampered(evidence, second, at)
    if (excused && !(overlapping && mustShare(evidence, first, second))) continue
    if (needsNoLease(evidence, first) || needsNoLease(evidence, second)) continue
    if (overlapping)
      yield {
        at,
        key: second.key,
        message: `${inProcess(second)} began while ${inProcess(first)} was running`,
      }
    else if (!refreshWanted(evidence, second, first.end))
      yield {
        at,
        key: second.key,
        message: `${inProcess(second)} began while value #${first.id} had ${ms(freshMs)} of freshness left`,
      }
  }
}

export const backoff: Predicate = function* (evidence) {
  /** How many loads in a row had failed, by the end of each. */
  const failures = new Map<Load, number>()
  const fails = (load: Load): boolean =>
    load.end < Infinity && load.abortedAt === undefined && !succeeded(load)
  for (const [first, second] of successions(evidence)) {
    if (!fails(first) || first.end > second.start) continue
    const count = failures.get(first) ?? 1
    const { key, start } = second
    if (hampered(evidence, first, start) || hampered(evidence, second, start)) continue
    if (!grantOf(evidence, first) || needsNoLease(evidence, second)) continue
    const reset = evidence.reads.some(
      (read) =>
        read.mode === 'refresh' &&
        read.keys[0] === key &&
        read.start < start &&
        (read.end > first.start || read.process === second.process),
    )
    // The store forgets a key's failures with its record.
    const forgotten = start - first.end > evidence.settings.loadTimeout
    const stored = evidence.steps.some(
      (step) => step.answer === 'accepted' && step.key === key && overlaps(step, first.start, start),
    )
    if (reset || forgotten || stored) continue
    failures.set(second, count + 1)
    if (count >= 2 && start - first.end < SHORTEST_BACKOFF_MS - ROUNDING_MS)
      yield {
        at: start,
        key,
        message: `${inProcess(second)} began ${ms(start - first.end)} after ${count} failures in a row`,
      }
  }
}

export const loadLimit: Predicate = function* (evidence) {
  const { loads, steps, slackMs, settings } = evidence
  const { maxConcurrentLoads = Infinity, batching } = settings
  for (const load of maxConcurrentLoads < Infinity || batching ? loads : []) {
    const at = load.start
    const running = loads.filter(
      (other) => other.process === load.process && other.start <= at && evidence.liveUntil(other) > at,
    )
    if (new Set(running.map(({ call }) => call)).size > maxConcurrentLoads)
      yield {
        at,
        message: `${inProcess(load)} began with ${maxConcurrentLoads} loader calls already running`,
      }
    if (running.filter(({ call }) => call === load.call).length > (batching?.maxBatch ?? 1))
      yield { at, message: `${inProcess(load)} is in a call with more keys than maxBatch` }
  }
  for (const { op, answer, process, key, start, end } of steps) {
    if (op !== 'renew' || answer !== 'held' || evidence.suffered(process, HAMPERED, start, end)) continue
    const mine = (load: Load): boolean => load.process === process && load.key === key
    if (
      !loads.some(
        (load) => mine(load) && load.start < end + slackMs && evidence.liveUntil(load) > start - slackMs,
      )
    )
      yield { at: end, message: `p${process} renewed its lease of key ${key} with no load running` }
  }
}
