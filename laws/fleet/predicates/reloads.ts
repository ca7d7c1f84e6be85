// The reasons for which a key may be loaded although it has a fresh value, or a load elsewhere. Each has an end.
import {
  CONFIRMED_MS,
  CORRUPT_FOR_MS,
  EARLIEST_REFRESH_LOADS,
  LONGEST_BACKOFF_MS,
  WATCH_LEAD_LOADS,
  WATCH_LEAD_MS,
} from '../contract.js'
import type { Evidence, Source } from '../evidence.js'
import { HAMPERED } from '../faults.js'
import { type Load, overlaps, type Read, type StoreStep } from '../history.js'
import { isWhole } from '../keys.js'
import type { Sighting } from '../sightings.js'

/** What the store told a process about the lease of a key, up to `until`. */
export const answersTo = (
  evidence: Evidence,
  { process, key }: { process: number; key: number },
  until: number,
): StoreStep[] =>
  evidence
    .stepsOf(key)
    .filter((step) => step.op === 'acquire' && step.process === process && step.end < until)

/** The grant under which a load began, if it had one. */
export function grantOf(evidence: Evidence, load: Load): StoreStep | undefined {
  const last = answersTo(evidence, load, load.start).at(-1)
  return last?.answer === 'Granted' && last.end > load.start - evidence.slackMs ? last : undefined
}

export const isWatched = (
  evidence: Evidence,
  { process, key }: { process: number; key: number },
  from: number,
  to: number,
): boolean =>
  evidence.watches.some(
    (watch) =>
      watch.process === process && watch.key === key && watch.stream !== 'peek' && overlaps(watch, from, to),
  )

/** When the wait that a load ends began: at the first refusal of the lease since the process last had it or loaded. */
function waitingSince(evidence: Evidence, load: Load): number {
  const { process, key, start } = load
  const ownLoad = evidence
    .loadsOf(key, load)
    .findLast((other) => other.process === process && other.start < start)
  let since = start
  let next = start
  for (const { answer, start: at } of answersTo(evidence, load, start).toReversed()) {
    if (answer === 'Granted' || at < (ownLoad?.start ?? 0)) break
    // A waiter asks again within a backoff, unless it waits for a slot. A longer pause is between two waits.
    const paused = next - at > Math.max(CONFIRMED_MS, LONGEST_BACKOFF_MS) + evidence.slackMs
    const wanted =
      isWatched(evidence, load, at, next) ||
      evidence
        .readsOf(key)
        .some((read) => read.process === process && overlaps(read, at, next - evidence.slackMs))
    if (paused && !wanted) break
    next = at
    if (answer === 'Held') since = at
  }
  return since
}

/** Whether a load is the escape of a waiter that two holders left with nothing: fenced, or with a value already over. */
export function escaped(evidence: Evidence, load: Load): boolean {
  if (grantOf(evidence, load)) return false
  const { key, start } = load
  const since = waitingSince(evidence, load)
  const commits = evidence
    .stepsOf(key)
    .filter((step) => step.answer === 'accepted' && overlaps(step, since, start))
  // An outdated whole that the waiter found in the store is a load in vain too.
  const found = evidence.commitsOf(key, load).findLast(({ end }) => end < since)
  const whole = isWhole(key) && since < start ? evidence.source(found?.commit?.source) : undefined
  const outdated = whole !== undefined && isOutdated(evidence, whole, since)
  return evidence.fences(key, since, start).length + commits.length + Number(outdated) >= 2
}

/** Whether the store held a corrupt value of the key just before the load. It does until a value replaces it or a write removes it. */
function metCorruption(evidence: Evidence, load: Load): boolean {
  const { key, start } = load
  const asked = answersTo(evidence, load, start).at(-1)
  const lineage = asked && evidence.lineages[asked.primary ?? 0]!
  const last = lineage?.findLast((fact) => {
    if (fact.start >= asked!.start - evidence.slackMs && fact._tag === 'StoreStep') return false
    if (fact.start >= start || !evidence.touches(fact, key)) return false
    if (fact._tag === 'Fault') return fact.kind === 'corrupt'
    return (
      ['write', 'ended', 'all'].includes(fact.op) ||
      (fact.answer === 'accepted' && evidence.version(fact) === evidence.version(load))
    )
  })
  return last?._tag === 'Fault' && start < last.start + CORRUPT_FOR_MS + evidence.slackMs
}

export const needsNoLease = (evidence: Evidence, load: Load): boolean =>
  !grantOf(evidence, load) && (escaped(evidence, load) || metCorruption(evidence, load))

/** Hands out the calls of `refresh`. Each excuses one load: in its process, while it waits or else the next one. */
export function refreshes(evidence: Evidence): (load: Load) => boolean {
  const spent = new Map<Read, Load>()
  return (load) => {
    const { process, key, start } = load
    const isNext = (read: Read): boolean =>
      !evidence
        .loadsOf(key, load)
        .some((other) => other.process === process && other.start > read.end && other.start < start)
    // The call that ends first goes first, so that one which waits for longer is left for a later load.
    const call = evidence
      .readsOf(key)
      .toSorted((a, b) => a.end - b.end)
      .find(
        (read) =>
          read.mode === 'refresh' &&
          read.process === process &&
          read.start < start &&
          (spent.get(read) ?? load) === load &&
          (read.end > start - evidence.slackMs || (read.error !== undefined && isNext(read))),
      )
    if (call) spent.set(call, load)
    return call !== undefined
  }
}

/** Whether a watcher, or a read under `refreshAhead`, may replace the source's value when it has `leftMs` of freshness. */
export function isDue(evidence: Evidence, load: Load, source: Source, leftMs: number): boolean {
  const { slackMs, settings } = evidence
  const { process, key, start } = load
  // A value that was `set` has no load time of its own, and takes that of an earlier one.
  const loads =
    source._tag === 'Load' ? [source] : evidence.loadsOf(key, source).filter(({ end }) => end < source.end)
  const loadMs = Math.max(
    0,
    ...loads.map((each) => each.end - (grantOf(evidence, each)?.start ?? each.start) + 1),
  )
  const slowed = evidence.faults.suffered(source.process, HAMPERED, source.start, source.start)
    ? CONFIRMED_MS
    : 0
  const within = (times: number, extraMs: number): boolean =>
    leftMs <= times * (loadMs + slowed) + extraMs + slackMs
  if (within(WATCH_LEAD_LOADS, WATCH_LEAD_MS) && isWatched(evidence, load, source.start, start)) return true
  const read = evidence
    .readsOf(key)
    .some((read) => read.process === process && overlaps(read, source.end, start))
  return settings.refreshAhead && read && within(EARLIEST_REFRESH_LOADS, 0)
}

/** The commits that gave a part another value than the one that a loader read. */
export function replacing(evidence: Evidence, part: Sighting): StoreStep[] {
  const [first] = part.sources
  const since = first ? (evidence.storedAs(first.id)?.end ?? first.start) : 0
  return evidence
    .commitsOf(part.key, part)
    .filter(({ start, commit }) => start > since && (commit?.empty || commit?.source !== part.seen.source))
}

/** Whether, by `until`, one of the values that a whole was built from had been written, lost or replaced. */
export const isOutdated = (evidence: Evidence, whole: Source, until: number): boolean =>
  evidence
    .ingredients(whole)
    .some(
      (part) =>
        evidence.fences(part.key, (part.sources[0]?.start ?? 0) - evidence.slackMs, until).length > 0 ||
        replacing(evidence, part).some(({ start }) => start < until),
    )
