// How long a value lives, and what a read may wait for meanwhile.
import {
  CONFIRMED_MS,
  LONGEST_BACKOFF_MS,
  OUTLASTED_FRESH_MS,
  ROUNDING_MS,
  UNANSWERED_MS,
} from '../contract.js'
import type { Evidence, Source } from '../evidence.js'
import { HAMPERED, TROUBLED } from '../faults.js'
import { failed, type Load, overlaps, type Read, type StoreStep } from '../history.js'
import { isWhole, partsOf } from '../keys.js'
import { type Predicate, unless } from '../ruling.js'
import type { Sighting } from '../sightings.js'
import { inProcess, ms } from '../wording.js'
import { rulingOn } from './coherence.js'
import { answersTo, grantOf, isOutdated } from './reloads.js'

/** The latest that each window of a value can end, by the options alone. */
function windows(evidence: Evidence, source: Source, { seen, end, key }: Sighting) {
  const { freshFor, staleFor, staleIfErrorFor, missingFor } = evidence.settingsOf(key)
  const commit = evidence.commitOf(source, end)
  // A value that was never stored is counted from the end of its load.
  const from = (commit?.end ?? source.end) + ROUNDING_MS
  if (seen.source === undefined)
    return { fresh: from + missingFor, stale: from + missingFor, last: from + missingFor }
  return {
    fresh: from + freshFor,
    stale: from + freshFor + staleFor,
    last: from + freshFor + staleFor + staleIfErrorFor,
  }
}

/** Whether a load of the key failed during the read, or so shortly before it that the fleet may still be backing off. */
export function inBackoff(evidence: Evidence, read: Read, key: number): boolean {
  const { faults, slackMs } = evidence
  const since = faults.lastAwake(read.process, read.start, slackMs) - LONGEST_BACKOFF_MS - slackMs
  return evidence.loadsOf(key, read).some((load) => {
    const failedAt = evidence.liveUntil(load)
    if (!failed(load) || failedAt > read.end) return false
    // The backoff counts from when the store has heard of the failure.
    const reported = evidence
      .stepsOf(key)
      .findLast(
        (step) =>
          step.op === 'release' &&
          step.process === load.process &&
          overlaps(step, failedAt, read.end) &&
          faults.suffered(load.process, HAMPERED, step.start, step.start),
      )
    return (
      Math.max(failedAt, reported?.end ?? 0) + 2 * UNANSWERED_MS > since ||
      faults.lastAwake(load.process, since, slackMs + UNANSWERED_MS) < failedAt + UNANSWERED_MS
    )
  })
}

/** Whether a read had cause to take an old value in place of the load that it waited for. */
export const mayFallBack = (evidence: Evidence, read: Read, key: number): boolean =>
  read.end - read.start >= (evidence.settings.softTimeout ?? Infinity) - ROUNDING_MS ||
  inBackoff(evidence, read, key)

/** Whether the value is the outcome of a load in the caller's process that it joined. It gets that, however short its life. */
function justLoaded({ faults, slackMs }: Evidence, { process, start }: Sighting, source: Source): boolean {
  const ended = source.end + slackMs
  const verdictMs = faults.suffered(process, HAMPERED, source.end, ended) ? 2 * UNANSWERED_MS : 0
  return source.process === process && faults.lastAwake(process, start, ROUNDING_MS) < ended + verdictMs
}

/** Whether the caller joined its process's wait for that value. Such a wait ends at the commit's notice, or else within 3 s. */
function joinedWait(evidence: Evidence, sighting: Sighting, source: Source): boolean {
  const { faults, slackMs } = evidence
  const { process, start, end, how, whole } = sighting
  const commit = evidence.commitOf(source, end)
  if (how !== 'read' || !commit) return false
  const key = (whole ?? sighting).key
  const refused = answersTo(evidence, { process, key }, commit.end).at(-1)
  const unheard =
    faults.suffered(process, TROUBLED, refused?.start ?? start, start) ||
    waitsUnknown(evidence, sighting, commit)
  const until = commit.end + slackMs + (unheard ? CONFIRMED_MS + 2 * UNANSWERED_MS : 0)
  return refused?.answer === 'Held' && faults.lastAwake(process, start, slackMs) < until
}

/** Whether the caller waited for the load of the source, in its own process or another. */
export const waitedFor = (evidence: Evidence, sighting: Sighting, source: Source): boolean =>
  sighting.how !== 'held' &&
  (justLoaded(evidence, sighting, source) || joinedWait(evidence, sighting, source))

function tooOld(evidence: Evidence, sighting: Sighting, source: Source): string | undefined {
  const { by, how, start, end, asFresh, key, process } = sighting
  const { fresh, stale, last } = windows(evidence, source, sighting)
  if (how !== 'held' && justLoaded(evidence, sighting, source)) return undefined
  if (asFresh && start > fresh && !joinedWait(evidence, sighting, source))
    return `${ms(start - fresh)} after its freshness ended`
  if (start > last) return `${ms(start - last)} after its last window`
  if (by._tag !== 'Read') return undefined
  if (start > stale && !mayFallBack(evidence, by, key))
    return 'from staleIfErrorFor, though no load had failed'
  // A read of several keys waits for the last, and a loader waits for its slot.
  const overdue = by.mode !== 'getMany' && by.within === undefined && end > last + evidence.slackMs
  return overdue && !evidence.faults.suffered(process, HAMPERED, start, end)
    ? `${ms(end - last)} after its last window`
    : undefined
}

export const boundedAge: Predicate = function* (evidence) {
  for (const sighting of evidence.sightings) {
    const source = sighting.sources.at(-1)
    const ruling = rulingOn(sighting, (_, each) => tooOld(evidence, sighting, each))
    const late =
      source && sighting.start > windows(evidence, source, sighting)[sighting.asFresh ? 'fresh' : 'last']
    yield ruling === 'kept' && late ? 'excused' : ruling
  }
  const grants = new Map<string, StoreStep>()
  for (const step of evidence.steps) {
    if (step.answer !== 'Granted' && step.answer !== 'accepted') continue
    const lease = `${step.process} ${step.key} ${step.token} ${step.stamp}`
    const tookMs = step.start - (grants.get(lease)?.end ?? Infinity)
    if (step.answer === 'Granted') grants.set(lease, step)
    else grants.delete(lease)
    const { loadTimeout, leaseFor } = evidence.settingsOf(step.key!)
    if (step.answer === 'accepted' && tookMs > loadTimeout + leaseFor + ROUNDING_MS)
      yield {
        at: step.end,
        message: `the store accepted a commit of p${step.process} ${ms(tookMs)} after its grant`,
      }
  }
}

/** Whether a value may have come from a lagging replica, or be built from one that did. */
function mayBeProvisional(evidence: Evidence, source: Source | undefined, until: number): boolean {
  const { originLag = 0 } = evidence.settings
  if (source?._tag !== 'Load' || originLag === 0) return false
  if (isWhole(source.key))
    return evidence
      .ingredients(source)
      .some(({ sources }) => sources.some((part) => mayBeProvisional(evidence, part, until)))
  const since = source.start - originLag - evidence.slackMs
  const remembers = (step: StoreStep): boolean => step.op === 'tag' && overlaps(step, since, until)
  return (
    evidence.fences(source.key, since, until).length > 0 ||
    evidence.steps.some(remembers) ||
    evidence.faults.suffered(source.process, HAMPERED, source.start, until)
  )
}

function readAPartTwice(evidence: Evidence, whole: Source | undefined): boolean {
  const parts = evidence.ingredients(whole)
  return parts.some((a) => parts.some((b) => a !== b && a.key === b.key))
}

export const spread: Predicate = function* (evidence) {
  for (const { commit, end, key } of evidence.steps) {
    if (commit?.source === undefined) continue
    const { freshFor, jitter } = evidence.settingsOf(key!)
    const short = commit.freshMs < freshFor * (1 - jitter) - ROUNDING_MS
    const describe = () =>
      `value #${commit.source} is fresh for ${commit.freshMs} ms, outside the jitter range`
    const source = evidence.source(commit.source)
    const outlasted = commit.freshMs === OUTLASTED_FRESH_MS && readAPartTwice(evidence, source)
    if (short && (outlasted || mayBeProvisional(evidence, source, end))) yield 'excused'
    else yield unless(short || commit.freshMs > Math.ceil(freshFor), end, describe, key)
  }
}

/** The commit whose value the store could serve without a load throughout the read's first round trips. */
function servable(evidence: Evidence, read: Read, key: number): StoreStep | undefined {
  const { slackMs, settings } = evidence
  const step = evidence.commitsOf(key, read).findLast(({ end }) => end < read.start)
  const source = evidence.source(step?.commit?.source)
  if (!step?.commit || source?._tag !== 'Load' || evidence.commitOf(source) !== step) return undefined
  if (read.start + 2 * slackMs > step.start + step.commit.freshMs + settings.staleFor) return undefined
  const until = read.start + slackMs
  const written = [source, ...evidence.ingredients(source).flatMap(({ sources }) => sources)].some((each) =>
    evidence.superseding(each).some(({ start }) => start < until),
  )
  return written ||
    isOutdated(evidence, source, until) ||
    evidence.fences(key, source.start - slackMs, until).length > 0
    ? undefined
    : step
}

/** From when on a lost notice may still be news to the process at `at`. An idle one finds out in the 3 s after its next use. */
export function unnoticedSince({ reads }: Evidence, process: number, at: number): number {
  const usedAt =
    reads.findLast((read) => read.process === process && read.start < at - CONFIRMED_MS)?.start ?? 0
  return usedAt - CONFIRMED_MS
}

/** Whether the reader's process made that commit lately, and has had no cause to doubt its copy since. */
function isConfirmed(
  evidence: Evidence,
  { process, start, end }: Read,
  commit: StoreStep,
  keyCount: number,
): boolean {
  const { slackMs, history, faults } = evidence
  const key = commit.key!
  // What a part's commit has replaced may become known only after the whole's commit was sent.
  const announced = (step: StoreStep): boolean =>
    (step.op === 'release' || step.op === 'commit') &&
    step.end > commit.end - (step.key === key ? 0 : slackMs) &&
    step.end < end
  const since = unnoticedSince(evidence, process, commit.start)

  return (
    commit.process === process &&
    history.processes[process]!.maxEntries >= keyCount &&
    start > commit.end + slackMs &&
    start < commit.start + CONFIRMED_MS - slackMs &&
    ![key, ...partsOf(key)].some((each) => evidence.stepsOf(each).some(announced)) &&
    evidence.fences(key, commit.start - CONFIRMED_MS, end).length === 0 &&
    !faults.suffered(process, [...TROUBLED, 'flush'], since, end)
  )
}

/** Whether the reader's process was waiting for a record whose end it missed. The commit of a new record sends no notice. */
function waitsUnknown(evidence: Evidence, { process, start }: Read | Sighting, commit: StoreStep): boolean {
  const key = commit.key!
  const held = answersTo(evidence, { process, key }, commit.start).at(-1)
  if (held?.answer !== 'Held' || start > held.end + CONFIRMED_MS + evidence.slackMs) return false
  return evidence.faults
    .of(process)
    .some(
      (fault) =>
        ['flush', 'evict', 'lostNotice'].includes(fault.kind) &&
        evidence.touches(fault, key) &&
        overlaps(fault, held.start, commit.start),
    )
}

export const staleNeverWaits: Predicate = function* (evidence) {
  const { faults, slackMs, settings } = evidence
  const keyCount =
    new Set([...evidence.loads, ...evidence.writes].map(({ key }) => key)).size + evidence.circles.length
  for (const read of evidence.reads) {
    const {
      process,
      start,
      end,
      mode,
      keys: [key = NaN],
    } = read
    // A loader may wait for its slot, and a transaction takes only fresh values.
    if (mode !== 'get' || end === Infinity || read.within !== undefined || read.transaction) continue
    const commit = servable(evidence, read, key)
    if (!commit) continue
    // A process that was already loading the key for itself gives its readers that outcome.
    const loading = (load: Load): boolean =>
      load.process === process &&
      (load.start < commit.end || !grantOf(evidence, load)) &&
      evidence.liveUntil(load) > start
    // A waiter that misses the notice of a commit waits on, and later readers join it.
    const since = Math.max(commit.start, start - CONFIRMED_MS - slackMs)
    if (
      faults.suffered(process, TROUBLED, since, end) ||
      waitsUnknown(evidence, read, commit) ||
      evidence.loadsOf(key, read).some(loading)
    ) {
      yield 'excused'
      continue
    }
    const waited = `${inProcess(read)} waited ${ms(end - start)}`
    // A read that brings its loader may wait for the lease of the refresh that it starts.
    const mayRefresh = settings.refreshAhead || start + slackMs > commit.start + commit.commit!.freshMs
    const immediate = end - start < 1 || (read.bringsLoader && mayRefresh)
    if (end - start > slackMs) yield { at: end, key, message: `${waited} for a value that the store held` }
    else
      yield unless(
        !immediate && isConfirmed(evidence, read, commit, keyCount),
        end,
        () => `${waited} for a confirmed copy`,
        key,
      )
  }
}
