// What may be seen after a write.
import { UNANSWERED_MS } from '../../../src/testing/network.js'
import { CONFIRMED_MS, HARMLESS_STALL_MS, ROUNDING_MS } from '../contract.js'
import {
  type Breach,
  CUT_OFF,
  type Evidence,
  overlaps,
  type Predicate,
  type Sighting,
  type Source,
  TROUBLED,
} from '../evidence.js'
import type { Read, Write } from '../history.js'
import { asSeenBy, recoveredAt, wasLost } from '../recovery.js'
import { inProcess, ms, told } from '../wording.js'

type Objection = (sighting: Sighting, source: Source) => string | undefined

/** Reports each sighting that no possible source of its value would justify. */
export function* objections(evidence: Evidence, object: Objection): Iterable<Breach> {
  for (const sighting of evidence.sightings) {
    const last = sighting.sources.at(-1)
    const reason = last && object(sighting, last)
    if (reason && sighting.sources.every((source) => object(sighting, source)))
      yield { at: sighting.end, key: sighting.key, message: `${told(sighting)}, ${reason}` }
  }
}

/** When a write ended the value for such a sighting. After `markStale`, only its freshness ends at once. */
function endOf(evidence: Evidence, write: Write, { asFresh, seen, end }: Sighting): number {
  const { staleFor, staleIfErrorFor } = evidence.settings
  const hasWindows = write.kind === 'markStale' && !asFresh && seen.source !== undefined
  const windowsMs = hasWindows ? staleFor + staleIfErrorFor : 0
  // If a failover has lost the mark, the windows count from its repeat.
  return windowsMs > 0 ? recoveredAt(evidence, write, end) + windowsMs + ROUNDING_MS : write.end
}

/** Whether the process made the value itself, at a time when the store could not tell it to drop it. */
function unjudged(evidence: Evidence, { process }: Sighting, source: Source): boolean {
  const until = source.end + evidence.slackMs
  return source.process === process && evidence.suffered(process, CUT_OFF, source.start, until)
}

export const noResurrection: Predicate = (evidence) =>
  objections(evidence, (sighting, source) => {
    if (source._tag !== 'Load' || sighting.how === 'held') return undefined
    const write = evidence.superseding(source).find((write) => {
      // A lost `markStale` has fenced no load, and its repeat only makes the value stale.
      const unfenced =
        write.kind === 'markStale' && !sighting.asFresh && wasLost(evidence, write, sighting.end)
      const end = unfenced
        ? recoveredAt(evidence, write, sighting.end)
        : asSeenBy(evidence, write, sighting).end
      if (write.error || end > source.end || end > sighting.start) return false
      return write.process === sighting.process || !unjudged(evidence, sighting, source)
    })
    return write && `although ${inProcess(write)} overtook that load`
  })

export const readYourWrites: Predicate = (evidence) =>
  objections(evidence, (sighting, source) => {
    const { by, process, start } = sighting
    const madeAt = source._tag === 'Load' ? source.start : source.end
    if (by._tag === 'Read' && by.mode === 'refresh' && madeAt < start)
      return 'whose load began before the call'
    // A write that failed counts too: it ends the local copy, and the key bypasses the store until its replay.
    const write = evidence
      .superseding(source)
      .find(
        (write) =>
          write.process === process && write.error !== 'Closed' && endOf(evidence, write, sighting) < start,
      )
    return write && `after its own ${inProcess(write)}`
  })

/** The longest that a process may take to notice a write, given what happened to it. */
function allowedLagMs(evidence: Evidence, write: Write, { process, start, end }: Sighting): number {
  const { slackMs, settings } = evidence
  if (evidence.suffered(process, CUT_OFF, Math.max(write.start, start - CONFIRMED_MS), end))
    return Math.max(CONFIRMED_MS, settings.offlineFor) + ROUNDING_MS
  if (evidence.suffered(process, TROUBLED, write.start, end)) return CONFIRMED_MS + ROUNDING_MS
  return Math.min(slackMs, CONFIRMED_MS + ROUNDING_MS)
}

/** Reports values that are seen too long after a write of another process: one that a failover has lost, or any other. */
export const lagging = (evidence: Evidence, lost: boolean): Iterable<Breach> =>
  objections(evidence, (sighting, source) => {
    // `offlineFor` also counts from a load: subscribers who are cut off are shown its value, as Stale, when it ends.
    const { how, asFresh, process, start } = sighting
    const justLoaded =
      evidence.lastAwake(process, start, ROUNDING_MS) < source.end + 2 * UNANSWERED_MS + evidence.slackMs
    if (how === 'emitted' && !asFresh && justLoaded && unjudged(evidence, sighting, source)) return undefined
    const write = evidence.superseding(source).find((write) => {
      if (write.process === sighting.process || write.error) return false
      if (wasLost(evidence, write, sighting.end) !== lost) return false
      const seen = asSeenBy(evidence, write, sighting)
      if (sighting.start <= endOf(evidence, write, sighting)) return false
      return sighting.start - seen.end > allowedLagMs(evidence, seen, sighting)
    })
    return write && `${ms(sighting.start - write.end)} after ${inProcess(write)}`
  })

export const boundedLag: Predicate = (evidence) => lagging(evidence, false)

/** A process that was blocked through a failover finds its requests unanswered, as if it had been cut off. */
const sleptThroughFailover = (evidence: Evidence, { process, start, end }: Write): boolean =>
  evidence.suffered(process, ['stall'], start, end) && evidence.suffered(process, ['failover'], start, end)

/** Whether anything cut the writer off, other than one short stall of the store. */
function mayFail(evidence: Evidence, write: Write): boolean {
  const { process, start, end } = write
  if (sleptThroughFailover(evidence, write)) return true
  const others = CUT_OFF.filter((kind) => kind !== 'storeStall' && kind !== 'bypass')
  if (evidence.suffered(process, [...others, 'close'], start, end)) return true
  if (!evidence.suffered(process, ['storeStall'], start, end)) return false
  // A process that is blocked itself cannot tell when the store came back.
  if (evidence.suffered(process, ['stall'], start, end)) return true
  // Stalls that follow each other closely are one outage to a process.
  let [from, to] = [Infinity, -Infinity]
  for (const fault of evidence.faults) {
    if (fault.kind !== 'storeStall' || fault.start > end) continue
    const gapMs = evidence.aftermathMs(fault)
    if (!overlaps(fault, from, to + gapMs) && to + gapMs < start) from = fault.start
    to = Math.max(to, fault.end)
  }
  return to - from > HARMLESS_STALL_MS + ROUNDING_MS || evidence.suffered(process, others, from, end)
}

export const honestWrites: Predicate = function* (evidence) {
  const ops = {
    invalidate: 'ended',
    markStale: 'marked',
    set: 'write',
    invalidateTag: 'tag',
    invalidateAll: 'all',
  }
  for (const write of evidence.writes) {
    const { process, start, end, kind, error } = write
    if (error && !mayFail(evidence, write))
      yield {
        at: end,
        message: `${inProcess(write)} failed with ${error} on a store that was healthy, or only stalled`,
      }
    if (error || end === Infinity) continue
    const applied = evidence.steps.filter(
      (step) =>
        step.process === process &&
        step.start > start &&
        step.end < end &&
        (step.key ?? write.key) === write.key,
    )
    // With no later window, `markStale` is `invalidate`. So is a write that is replayed after a stall.
    const replayed = evidence.suffered(process, CUT_OFF, start, end) || sleptThroughFailover(evidence, write)
    const stands = ({ op }: (typeof applied)[number]): boolean =>
      op === ops[kind] ||
      (op === 'ended' && kind === 'markStale') ||
      (replayed && kind !== 'invalidateTag' && (op === 'all' || (op === 'ended' && kind !== 'invalidateAll')))
    const fenced = applied.some(stands)
    // A `set` has no value left to store if its tag was invalidated meanwhile, or if it hears of a write or a
    // `refresh` while it is owed. The write may be the repeat of a lost write, or of an `invalidateAll`, which is always announced.
    const heard = (other: Write): boolean =>
      other !== write &&
      (evidence.mayLand(other, start, end) ||
        (other.start < end && evidence.suffered(process, ['lateNotice'], start, end)) ||
        (other.start < end && (other.kind === 'invalidateAll' || wasLost(evidence, other, end))))
    const refreshes = (read: Read): boolean =>
      read.mode === 'refresh' && read.keys[0] === write.key && overlaps(read, start, end)
    const overtaken =
      evidence.fences(write.key, start, end).some((fence) => fence._tag === 'Fault' || fence.op === 'tag') ||
      (replayed && (evidence.concerning(write.key).some(heard) || evidence.reads.some(refreshes)))
    const offered = kind !== 'set' || overtaken || applied.some(({ op }) => op === 'commit')
    if (!fenced || !offered)
      yield { at: end, message: `${inProcess(write)} resolved before the store applied it` }
  }
}
