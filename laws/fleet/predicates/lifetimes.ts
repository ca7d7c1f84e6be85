// How long a value lives, and what a read may wait for meanwhile.
import { UNANSWERED_MS } from '../../../src/testing/network.js'
import { CONFIRMED_MS, ROUNDING_MS } from '../contract.js'
import {
  type Evidence,
  failed,
  HAMPERED,
  type Predicate,
  type Sighting,
  type Source,
  TROUBLED,
} from '../evidence.js'
import type { Load, Read, StoreStep } from '../history.js'
import { KEYS } from '../scenario.js'
import { inProcess, ms } from '../wording.js'
import { objections } from './coherence.js'

/** The latest that each window of a value can end, by the options alone. */
function windows(evidence: Evidence, source: Source, { seen, end }: Sighting) {
  const { freshFor, staleFor, staleIfErrorFor, missingFor } = evidence.settings
  const commit = evidence.commitOf(source, end)
  // A value that was never stored is counted from the end of its load.
  const bornAt = commit?.end ?? source.end
  const from = bornAt + ROUNDING_MS
  if (seen.source === undefined)
    return { fresh: from + missingFor, stale: from + missingFor, last: from + missingFor }
  return {
    fresh: from + freshFor,
    stale: from + freshFor + staleFor,
    last: from + freshFor + staleFor + staleIfErrorFor,
  }
}

/** Whether a read had one of the three reasons to take the value that is kept for errors. */
function mayFallBack(evidence: Evidence, read: Read, key: number): boolean {
  if (read.end - read.start >= (evidence.settings.softTimeout ?? Infinity) - ROUNDING_MS) return true
  return evidence.loadsOf(key, read).some((load) => failed(load) && evidence.liveUntil(load) < read.end)
}

/** Whether the value is the outcome of a flight that the caller joined. It gets that, however short its life. */
function justLoaded(evidence: Evidence, { process, start }: Sighting, source: Source): boolean {
  const ended = source.end + evidence.slackMs
  const verdictMs = evidence.suffered(process, HAMPERED, source.end, ended) ? 2 * UNANSWERED_MS : 0
  return source.process === process && evidence.lastAwake(process, start, ROUNDING_MS) < ended + verdictMs
}

/** Whether the caller joined a wait for another process's load. To a `fresh` read, that is a just-loaded value too. */
function joinedWait({ steps, slackMs }: Evidence, { process, key, start, how }: Sighting): boolean {
  const asks = steps.filter(
    (step) => step.op === 'acquire' && step.process === process && step.key === key && step.end < start,
  )
  // The latest replies may not have arrived yet.
  const heard = Math.max(
    0,
    asks.findLastIndex(({ end }) => end < start - slackMs),
  )
  return how === 'read' && asks.slice(heard).some(({ answer }) => answer === 'Held')
}

export const boundedAge: Predicate = function* (evidence) {
  yield* objections(evidence, (sighting, source) => {
    const { by, how, start, end, asFresh, key, process } = sighting
    const { fresh, stale, last } = windows(evidence, source, sighting)
    if (how !== 'held' && justLoaded(evidence, sighting, source)) return undefined
    if (asFresh && start > fresh && !joinedWait(evidence, sighting))
      return `${ms(start - fresh)} after its freshness ended`
    if (start > last) return `${ms(start - last)} after its last window`
    if (by._tag !== 'Read') return undefined
    if (start > stale && !mayFallBack(evidence, by, key))
      return 'from staleIfErrorFor, though no load had failed'
    const overdue = by.mode !== 'getMany' && end > last + evidence.slackMs
    return overdue && !evidence.suffered(process, HAMPERED, start, end)
      ? `${ms(end - last)} after its last window`
      : undefined
  })
  const { loadTimeout, leaseFor } = evidence.settings
  const grants = new Map<string, StoreStep>()
  for (const step of evidence.steps) {
    const lease = `${step.process} ${step.key} ${step.token} ${step.stamp}`
    if (step.answer === 'Granted') grants.set(lease, step)
    if (step.answer !== 'accepted') continue
    const tookMs = step.start - (grants.get(lease)?.end ?? Infinity)
    grants.delete(lease)
    if (tookMs > loadTimeout + leaseFor + ROUNDING_MS)
      yield {
        at: step.end,
        message: `the store accepted a commit of p${step.process} ${ms(tookMs)} after its grant`,
      }
  }
}

export const spread: Predicate = function* ({ steps, settings: { freshFor, jitter } }) {
  for (const { commit, end } of steps) {
    if (commit?.source === undefined) continue
    const shortestMs = freshFor * (1 - jitter) - ROUNDING_MS
    if (commit.freshMs > Math.ceil(freshFor) || commit.freshMs < shortestMs)
      yield {
        at: end,
        message: `value #${commit.source} is fresh for ${commit.freshMs} ms, outside the jitter range`,
      }
  }
}

/** The commit whose value the store could serve without a load throughout the read's first round trips. */
function servable(evidence: Evidence, read: Read, key: number): StoreStep | undefined {
  const { slackMs, settings } = evidence
  const version = evidence.version(read)
  const step = evidence.steps.findLast(
    (step) =>
      step.answer === 'accepted' &&
      step.key === key &&
      step.end < read.start &&
      evidence.version(step) === version,
  )
  const source = evidence.loads.find(({ id }) => id === step?.commit?.source)
  if (!step?.commit || !source || evidence.commitOf(source) !== step) return undefined
  if (read.start + 2 * slackMs > step.start + step.commit.freshMs + settings.staleFor) return undefined
  const until = read.start + slackMs
  const written = evidence.superseding(source).some(({ start }) => start < until)
  return written || evidence.fences(key, source.start - slackMs, until).length > 0 ? undefined : step
}

/** Whether the reader's process made that commit lately, and has had no cause to doubt its copy since. */
function isConfirmed(evidence: Evidence, { process, start, end }: Read, commit: StoreStep): boolean {
  const { slackMs, history, steps, faults } = evidence
  const { key = NaN } = commit
  const announced = (step: StoreStep): boolean =>
    (step.op === 'release' || step.op === 'commit') &&
    step.key === key &&
    step.end > commit.end &&
    step.end < end
  return (
    commit.process === process &&
    history.processes[process]!.maxEntries >= KEYS.length &&
    start > commit.end + slackMs &&
    start < commit.start + CONFIRMED_MS - slackMs &&
    !steps.some(announced) &&
    evidence.fences(key, commit.start - CONFIRMED_MS, end).length === 0 &&
    // A heartbeat that was asleep finds an old loss only now.
    !evidence.suffered(process, TROUBLED, 0, end) &&
    !faults.some(({ kind }) => kind === 'flush')
  )
}

/** Whether the reader's process was waiting for a record whose end it missed. The commit of a new record sends no notice. */
function waitsUnknown(
  { steps, faults, slackMs }: Evidence,
  { process, start }: Read,
  commit: StoreStep,
): boolean {
  const { key } = commit
  const held = steps.findLast(
    (step) =>
      step.process === process && step.key === key && step.op === 'acquire' && step.start < commit.start,
  )
  if (held?.answer !== 'Held' || start > held.end + CONFIRMED_MS + slackMs) return false
  return faults.some(
    (fault) =>
      (fault.kind === 'flush' ||
        (fault.kind === 'evict' && fault.key === key) ||
        (fault.kind === 'lostNotice' && fault.process === process)) &&
      fault.start >= held.start &&
      fault.start <= commit.start,
  )
}

export const staleNeverWaits: Predicate = function* (evidence) {
  for (const read of evidence.reads) {
    const {
      process,
      start,
      end,
      mode,
      keys: [key = NaN],
    } = read
    if (mode !== 'get' || end - start < 1 || end === Infinity) continue
    const commit = servable(evidence, read, key)
    // A waiter that misses the notice of a commit waits on, and later readers join it.
    if (!commit || evidence.suffered(process, TROUBLED, commit.start, end)) continue
    if (waitsUnknown(evidence, read, commit)) continue
    // A process that was already loading the key for itself gives its readers that outcome.
    const loading = (load: Load): boolean =>
      load.process === process && load.start < commit.end && evidence.liveUntil(load) > start
    if (evidence.loadsOf(key, read).some(loading)) continue
    const waited = `${inProcess(read)} waited ${ms(end - start)}`
    if (end - start > evidence.slackMs)
      yield { at: end, key, message: `${waited} for a value that the store held` }
    else if (isConfirmed(evidence, read, commit))
      yield { at: end, key, message: `${waited} for a confirmed copy` }
  }
}
