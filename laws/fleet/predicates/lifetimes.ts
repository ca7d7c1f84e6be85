// How long a value lives, and what a read may wait for meanwhile.
import { UNANSWERED_MS } from '../../../src/testing/link.js'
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
import { inProcess, ms } from '../wording.js'
import { objections } from './coherence.js'

/** The latest that each window of a value can end, by the options alone. */
function windows(evidence: Evidence, source: Source, { seen, end }: Sighting) {
  const { freshFor, staleFor, staleIfErrorFor, missingFor } = evidence.settings
  const commit = evidence.commitOf(source, end)
  // A value that was never stored is counted from when its process gave up on the store.
  const bornAt = Math.max(commit?.end ?? 0, source._tag === 'Load' ? source.end : commit ? 0 : source.end)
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
const joinedWait = ({ steps, slackMs }: Evidence, { process, key, start, how }: Sighting): boolean =>
  how === 'read' &&
  steps.findLast(
    (step) =>
      step.op === 'acquire' && step.process === process && step.key === key && step.end < start - slackMs,
  )?.answer === 'Held'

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
export function servable(evidence: Evidence, read: Read, key: number): StoreStep | undefined {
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

export const staleNeverWaits: Predicate = function* (evidence) {
  const { slackMs, history } = evidence
  for (const read of evidence.reads) {
    const { process, start, end, keys, mode } = read
    if (mode !== 'get' || end - start < 1 || end === Infinity) continue
    const commit = servable(evidence, read, keys[0]!)
    // A waiter that misses the notice of a commit waits on, and later readers join it.
    if (!commit || evidence.suffered(process, TROUBLED, commit.start, end)) continue
    // A process that was already loading the key for itself gives its readers that outcome.
    const loading = (load: Load): boolean =>
      load.process === process && load.start < commit.end && evidence.liveUntil(load) > start
    if (evidence.loadsOf(keys[0]!, read).some(loading)) continue
    if (end - start > slackMs)
      yield {
        at: end,
        message: `${inProcess(read)} waited ${ms(end - start)} for a value that the store held`,
      }
    const confirmed =
      commit.process === process &&
      // A notice of any kind about the key may have the copy checked again.
      !evidence.steps.some(
        ({ op, key, end: at }) =>
          (op === 'release' || op === 'commit') && key === keys[0] && at > commit.end && at < end,
      ) &&
      history.processes[process]!.maxEntries >= 3 &&
      start > commit.end + slackMs &&
      start < commit.start + CONFIRMED_MS - slackMs &&
      // A heartbeat may find an old loss only now, if it was asleep.
      !evidence.suffered(process, TROUBLED, 0, end) &&
      evidence.fences(keys[0]!, commit.start - CONFIRMED_MS, end).length === 0 &&
      !evidence.faults.some(({ kind }) => kind === 'flush')
    if (confirmed)
      yield { at: end, message: `${inProcess(read)} waited for the store, though its copy was confirmed` }
  }
}
