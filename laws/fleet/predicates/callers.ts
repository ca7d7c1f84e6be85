// What callers get, and what they must not notice of one another.
import { ROUNDING_MS } from '../contract.js'
import { type Evidence, HAMPERED, overlaps, type Predicate, TROUBLED } from '../evidence.js'
import type { Finding, Load, Read } from '../history.js'
import { inProcess, told, valueName } from '../wording.js'
import { leasesLeft } from './leases.js'
import { escaped } from './origin-load.js'

const OWN_ENDINGS: readonly Read['error'][] = ['DeadlineExceeded', 'Aborted', 'Closed']

const outcomeOf = ({ error, values }: Read): string => error ?? valueName(values![0]!)

export const oneOutcome: Predicate = function* (evidence) {
  const { slackMs, settings } = evidence
  const waiting = evidence.reads.filter(
    ({ mode, start, end, error }) =>
      (mode === 'get' || mode === 'fresh') &&
      end - start > slackMs &&
      end < Infinity &&
      !OWN_ENDINGS.includes(error),
  )
  for (const load of evidence.loads) {
    const { process, key, start, end } = load
    // A load that was fenced keeps its readers, while the next one runs beside it.
    const fenced = evidence.loads.some(
      (other) =>
        other.process === process &&
        other.key === key &&
        other.start < start &&
        evidence.liveUntil(other) > end,
    )
    const sharing = waiting.filter(
      (read) =>
        read.process === process &&
        read.keys[0] === key &&
        read.start < end - slackMs &&
        read.end > end &&
        !(fenced && read.start < start) &&
        // No write can fence a load that has no lease, so a waiter's escape answers only those who came before it.
        !(read.start > start - slackMs && escaped(evidence, load)),
    )
    if (sharing.length < 2 || load.abortedAt !== undefined) continue
    const since = Math.min(start, sharing[0]!.start) - slackMs
    if (evidence.fences(key, since, end + slackMs).length > 0) continue
    if (evidence.suffered(process, TROUBLED, since, end + slackMs)) continue
    for (const read of sharing) {
      // Only a read that is not `fresh` may fall back on an older value.
      const other = sharing.find(
        ({ mode }) => mode === read.mode || settings.staleIfErrorFor + settings.staleFor === 0,
      )!
      const impatient = settings.softTimeout !== undefined && settings.staleIfErrorFor > 0
      if (outcomeOf(read) === outcomeOf(other) || impatient) continue
      const message = `${inProcess(other)} got ${outcomeOf(other)} and ${inProcess(read)} got ${outcomeOf(read)}`
      yield {
        at: Math.max(read.end, other.end),
        message: `${message}, though both waited for load #${load.id}`,
      }
    }
  }
}

/** Whether the load outlasted its time by `at`. In a batch, that runs while the other keys' leases are still on their way. */
function timedOut(evidence: Evidence, { process, start, end }: Load, at: number): boolean {
  const { loadTimeout, batching } = evidence.settings
  if (batching && evidence.suffered(process, HAMPERED, start, start)) return true
  return Math.min(end, at) > start + loadTimeout - (batching ? evidence.slackMs : ROUNDING_MS)
}

/** Whether a read's error has a cause that concerns that read. */
function deserved(evidence: Evidence, read: Read): boolean {
  const { process, keys, start, end, error } = read
  const own = (holds: (load: Load) => boolean): boolean =>
    evidence.loads.some(
      (load) => load.process === process && keys.includes(load.key) && load.start < end && holds(load),
    )
  switch (error) {
    case 'DeadlineExceeded':
      return end > start + read.deadlineMs - ROUNDING_MS
    case 'Aborted':
      return (read.abortedAt ?? Infinity) < end
    case 'Closed':
      return evidence.suffered(process, ['close'], end, end)
    case 'LoadTimedOut':
      return own((load) => timedOut(evidence, load, end))
    case 'InvalidValue':
      return own(({ result }) => result === 'invalid')
    default:
      return own(({ result }) => result === error)
  }
}

/** Whether a load's signal was aborted for a reason that the contract gives. */
function rightlyAborted(evidence: Evidence, load: Load, at: number): boolean {
  const { process, key, start } = load
  const { onAbandon } = evidence.settings
  if (timedOut(evidence, load, at) || evidence.suffered(process, ['close'], at, at)) return true
  if (evidence.superseding(load).some((write) => write.start < at)) return true
  if (
    evidence.fences(key, start - evidence.slackMs, at).length > 0 ||
    evidence.suffered(process, [...HAMPERED, 'lateNotice'], start, at)
  )
    return true
  const waited = evidence.reads.some(
    (read) =>
      read.process === process &&
      read.keys.length === 1 &&
      read.keys[0] === key &&
      read.start < at &&
      read.end > at + evidence.slackMs &&
      evidence.fences(key, read.start - evidence.slackMs, at).length === 0,
  )
  // Readers from before a notice of a write stay with the load that they had.
  const elsewhere = evidence
    .loadsOf(key, load)
    .some(
      (other) =>
        other !== load && other.process === process && other.start < at && evidence.liveUntil(other) > start,
    )
  return onAbandon === 'abort' && (!waited || elsewhere)
}

export const independence: Predicate = function* (evidence) {
  for (const read of evidence.reads)
    if (read.error && !deserved(evidence, read))
      yield {
        at: read.end,
        message: `${inProcess(read)} failed with ${read.error}, which was not its own to get`,
      }
  for (const load of evidence.loads)
    if (load.abortedAt !== undefined && !rightlyAborted(evidence, load, load.abortedAt))
      yield { at: load.abortedAt, message: `${inProcess(load)} was aborted while it was still wanted` }
}

export const hitEqualsMiss: Predicate = function* (evidence) {
  for (const sighting of evidence.sightings) {
    const { seen, sources, end: at } = sighting
    if (seen.flaw === 'differs' || sources.length === 0)
      yield { at, message: `${told(sighting)}, which is not what the origin gave` }
    else if (evidence.version(sources[0]!) !== evidence.version(sighting))
      yield { at, message: `${told(sighting)}, which belongs to another version` }
  }
}

const findings = ({ history }: Evidence, law: Finding['law']) =>
  history.facts.flatMap((fact) =>
    fact._tag === 'Finding' && fact.law === law
      ? { at: fact.start, message: fact.process < 0 ? fact.message : `in p${fact.process}, ${fact.message}` }
      : [],
  )

export const isolation: Predicate = function* (evidence) {
  for (const sighting of evidence.sightings)
    if (sighting.seen.flaw === 'tampered')
      yield { at: sighting.end, message: `${told(sighting)} as someone else had changed it` }
  yield* findings(evidence, 'isolation')
}

export const ownContext: Predicate = function* ({ loads, watches, settings }) {
  for (const load of settings.batching?.batchAcrossCallers ? [] : loads) {
    const { context, process, key, start: at } = load
    if (context === undefined) continue
    if (context !== 'none' && (context.process !== process || !context.keys.includes(key)))
      yield { at, message: `${inProcess(load)} ran in the context of a caller of key ${context.keys.join()}` }
    const watched = watches.some(
      (watch) => watch.process === process && watch.key === key && overlaps(watch, 0, at),
    )
    if (context === 'none' && !watched)
      yield { at, message: `${inProcess(load)} lost the context of its reader` }
  }
}

export const noLeaks: Predicate = function* (evidence) {
  const { closingAt } = evidence.history
  yield* findings(evidence, 'no-leaks')
  for (const watch of evidence.watches)
    if (watch.end === Infinity && evidence.death(watch.process) === Infinity)
      yield { at: closingAt, message: `${inProcess(watch)} was not completed by close` }
  for (const { process, key } of leasesLeft(evidence))
    yield { at: closingAt, message: `p${process} left its lease of key ${key} behind` }
}
