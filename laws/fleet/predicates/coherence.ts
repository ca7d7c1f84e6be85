// What may be seen after a write. Each rule holds for a value that is seen itself, and for one that is seen as a part.
import { CONFIRMED_MS, ROUNDING_MS, UNANSWERED_MS } from '../contract.js'
import type { Evidence, Source } from '../evidence.js'
import { CUT_OFF, TROUBLED } from '../faults.js'
import { overlaps, type Write } from '../history.js'
import { asSeenBy, recoveredAt, wasLost } from '../recovery.js'
import type { Predicate, Ruling } from '../ruling.js'
import type { Sighting } from '../sightings.js'
import { inProcess, ms, told } from '../wording.js'

type Objection = (sighting: Sighting, source: Source) => string | undefined

/** A breach, if no possible source of the value would justify the sighting. */
export function rulingOn(sighting: Sighting, object: Objection): Ruling {
  const last = sighting.sources.at(-1)
  const reason = last && object(sighting, last)
  if (!reason || !sighting.sources.every((source) => object(sighting, source))) return 'kept'
  return {
    at: sighting.end,
    key: sighting.whole?.key ?? sighting.key,
    message: `${told(sighting)}, ${reason}`,
  }
}

/** What a law says about the writes that came before a sighting. */
interface Rule {
  /** Whether the law speaks of this write at all. */
  covers(evidence: Evidence, write: Write, sighting: Sighting, source: Source): boolean
  /** Whether the sighting may no longer show a value from before the write. */
  binds(evidence: Evidence, write: Write, sighting: Sighting, source: Source): boolean
  reason(write: Write, sighting: Sighting): string
}

/** A sighting is a case if the law covers an earlier write. It is excused if a value from before the last such write would have passed. */
export function* applying(evidence: Evidence, rule: Rule, sightings: readonly Sighting[]): Iterable<Ruling> {
  const object: Objection = (sighting, source) => {
    const write = evidence
      .superseding(source)
      .find(
        (write) =>
          write.end < sighting.start &&
          rule.covers(evidence, write, sighting, source) &&
          rule.binds(evidence, write, sighting, source),
      )
    return write && rule.reason(write, sighting)
  }
  for (const sighting of sightings) {
    const source = sighting.sources.at(-1)
    if (!source) continue
    const ruling = rulingOn(sighting, object)
    if (ruling !== 'kept') yield ruling
    const latest = evidence
      .reaching(source)
      .findLast((write) => write.end < sighting.start && rule.covers(evidence, write, sighting, source))
    if (latest) yield rule.binds(evidence, latest, sighting, source) ? 'kept' : 'excused'
  }
}

/** For how long a value may be seen, though not as fresh, after it has become stale. */
export function windowsMs({ settings }: Evidence, { asFresh, seen, whole }: Sighting): number {
  return asFresh || (seen.source === undefined && !whole) ? 0 : settings.staleFor + settings.staleIfErrorFor
}

/** When a write ended the value for such a sighting. After `markStale`, only its freshness ends at once. */
function endOf(evidence: Evidence, write: Write, sighting: Sighting): number {
  const restMs = write.kind === 'markStale' ? windowsMs(evidence, sighting) : 0
  if (restMs === 0) return write.end
  // If the mark was lost or has failed, the windows count from its repeat. Those of a whole count from its load, if that is later.
  const loadedAt = sighting.whole ? madeAt(evidence, sighting.whole) : 0
  return Math.max(recoveredAt(evidence, write, sighting.end), loadedAt) + restMs + ROUNDING_MS
}

/** When the value was stored, or if it never was, when its load ended. */
export const madeAt = (evidence: Evidence, source: Source): number =>
  Math.max(source.end, evidence.commitOf(source)?.end ?? 0)

/** Whether the process made the value itself, at a time when the store could not tell it to drop it. */
function madeWhileCutOff(
  { faults, slackMs }: Evidence,
  { process, whole }: Sighting,
  source: Source,
): boolean {
  const made = whole ?? source
  return made.process === process && faults.wasCutOff(process, made.start, made.end + slackMs)
}

/** Whether it is a `peek` while the commit is on its way, in a process where a reader has waited for the load. */
function peeksAfterRead(evidence: Evidence, { by, process, start }: Sighting, made: Source): boolean {
  if (by._tag !== 'Watch' || by.stream !== 'peek' || made.process !== process) return false
  const { faults, slackMs, watches } = evidence
  // Until it has given a value, `value$` is a reader who waits.
  const readers = [
    ...evidence.readsOf(made.key),
    ...watches.filter(({ key, stream }) => key === made.key && stream === 'value$'),
  ]
  const waited = readers.some(
    (reader) => reader.process === process && overlaps(reader, made.start, made.end),
  )
  const slowMs = faults.suffered(process, TROUBLED, made.end, start) ? 2 * UNANSWERED_MS : 0
  const isCommitting = faults.lastAwake(process, start, ROUNDING_MS) <= made.end + slackMs + slowMs
  return waited && isCommitting
}

export const OVERTAKEN: Rule = {
  covers(_, write, { how, whole }, source) {
    const made = whole ?? source
    return (
      made._tag === 'Load' &&
      how !== 'held' &&
      !write.error &&
      write.end < made.end &&
      (!whole || write.start > whole.start)
    )
  },
  binds(evidence, write, sighting, source) {
    const { asFresh, whole, process, start } = sighting
    // A mark fences no load of a whole, and neither does one that was lost. It only makes the value stale.
    const mayBeStale = write.kind === 'markStale' && !asFresh
    if (mayBeStale && whole) return false
    const end =
      mayBeStale && wasLost(evidence, write, sighting.end)
        ? recoveredAt(evidence, write, sighting.end)
        : asSeenBy(evidence, write, sighting).end
    if (end > (whole ?? source).end || end > start) return false
    if (write.process === process) return true
    return (
      !madeWhileCutOff(evidence, sighting, source) && !peeksAfterRead(evidence, sighting, whole ?? source)
    )
  },
  reason: (write) => `although ${inProcess(write)} overtook that load`,
}

export const OWN_WRITES: Rule = {
  covers: (_, write, { process }) => write.process === process && write.error !== 'Closed',
  binds: (evidence, write, sighting) => endOf(evidence, write, sighting) < sighting.start,
  reason: (write) => `after its own ${inProcess(write)}`,
}

/** The longest that a process may take to notice what happened at `since`, given what happened to it. */
export function allowedLagMs(
  { faults, slackMs, settings }: Evidence,
  since: number,
  { process, start, end }: Sighting,
): number {
  if (faults.suffered(process, CUT_OFF, Math.max(since, start - CONFIRMED_MS), end))
    return Math.max(CONFIRMED_MS, settings.offlineFor) + ROUNDING_MS
  if (faults.suffered(process, TROUBLED, since, end)) return CONFIRMED_MS + ROUNDING_MS
  return Math.min(slackMs, CONFIRMED_MS + ROUNDING_MS)
}

/** Subscribers who are cut off are shown the value of their own load when it ends, as stale, however long it took. */
export function shownOnce(evidence: Evidence, sighting: Sighting, source: Source): boolean {
  const { how, asFresh, process, start, whole } = sighting
  const shownBy = (whole ?? source).end + 2 * UNANSWERED_MS + evidence.slackMs
  return (
    how === 'emitted' &&
    !asFresh &&
    evidence.faults.lastAwake(process, start, ROUNDING_MS) < shownBy &&
    madeWhileCutOff(evidence, sighting, source)
  )
}

/** For the writes of other processes: those that a failover has lost, or all the others. */
export const othersWrites = (lost: boolean): Rule => ({
  covers: (evidence, write, { process, end }) =>
    write.process !== process && write.error !== 'Closed' && wasLost(evidence, write, end) === lost,
  binds(evidence, write, sighting, source) {
    if (sighting.start <= endOf(evidence, write, sighting)) return false
    const seen = asSeenBy(evidence, write, sighting)
    return (
      sighting.start - seen.end > allowedLagMs(evidence, write.error ? write.start : seen.start, sighting) &&
      !shownOnce(evidence, sighting, source)
    )
  },
  reason: (write, { start }) => `${ms(start - write.end)} after ${inProcess(write)}`,
})

export const noResurrection: Predicate = (evidence) => applying(evidence, OVERTAKEN, evidence.sightings)

export const readYourWrites: Predicate = function* (evidence) {
  yield* applying(evidence, OWN_WRITES, evidence.sightings)
  for (const sighting of evidence.sightings)
    if (sighting.by._tag === 'Read' && sighting.by.mode === 'refresh')
      yield rulingOn(sighting, ({ start }, source) =>
        (source._tag === 'Load' ? source.start : source.end) < start
          ? 'whose load began before the call'
          : undefined,
      )
}

export const boundedLag: Predicate = (evidence) => applying(evidence, othersWrites(false), evidence.sightings)
