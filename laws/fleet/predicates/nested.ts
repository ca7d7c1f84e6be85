// Wholes, transactions and replicas.
import { OUTLASTED_FRESH_MS, ROUNDING_MS, WATCH_PAUSE_MS } from '../contract.js'
import type { Evidence, Source } from '../evidence.js'
import { CUT_OFF, HAMPERED, RECORD_LOST } from '../faults.js'
import { type Load, overlaps, type Read, type Write } from '../history.js'
import { isWhole, partsOf } from '../keys.js'
import { recoveredAt } from '../recovery.js'
import { type Predicate, type Ruling, unless } from '../ruling.js'
import type { Sighting } from '../sightings.js'
import { inProcess, ms, told } from '../wording.js'
import {
  allowedLagMs,
  applying,
  madeAt,
  othersWrites,
  OVERTAKEN,
  OWN_WRITES,
  rulingOn,
  shownOnce,
  windowsMs,
} from './coherence.js'
import { mayFallBack, waitedFor } from './lifetimes.js'
import { endsInTime } from './progress.js'
import { replacing } from './reloads.js'

const LOSSES = [...RECORD_LOST, 'failover'] as const

/**
 * The parts in the wholes that were seen. If a nested read fell back on a stale value, the whole is stale too, and yet it
 * is all that the callers who waited for it can get.
 */
export const partsSeenIn = (evidence: Evidence): Sighting[] =>
  evidence.partSightings.map((sighting) => {
    const { asFresh, how, whole, key, start } = sighting
    if (!asFresh || how !== 'read' || start > madeAt(evidence, whole!) + evidence.slackMs) return sighting
    const fellBack = evidence
      .ingredients(whole)
      .some(
        (part) =>
          [part.key, ...partsOf(part.key)].includes(key) && mayFallBack(evidence, part.by as Read, part.key),
      )
    return fellBack ? { ...sighting, asFresh: false } : sighting
  })

/** Whether the whole went on to read a later value of the part, which would not have lasted through another load. */
function wasOutlasted(evidence: Evidence, { key, sources: [source] }: Sighting, whole: Source): boolean {
  const nextEndsAt = whole.end + WATCH_PAUSE_MS + (whole.end - whole.start) + evidence.slackMs
  const isBrief = (later: Source): boolean => {
    const commit = evidence.commitOf(later)
    return (
      later.start > source!.start &&
      commit !== undefined &&
      commit.start + commit.commit!.freshMs < nextEndsAt
    )
  }
  return evidence.ingredients(whole).some((part) => part.key === key && part.sources.some(isBrief))
}

/** A whole is not fresh once one of its parts has another value in the store. */
function followsReloads(evidence: Evidence, sighting: Sighting): Ruling | undefined {
  const { faults, slackMs } = evidence
  const { whole, asFresh, start, end } = sighting
  if (!asFresh || sighting.sources.length > 1 || !evidence.storedAs(sighting.sources[0]?.id)) return undefined
  const reload = replacing(evidence, sighting).find((step) => !step.commit?.empty && step.end < start)
  if (!reload) return undefined
  // If a write came first, the other rules apply.
  if (evidence.superseding(sighting.sources[0]!).some((write) => write.start < reload.end)) return undefined
  const wholes = [
    whole!,
    ...evidence.ingredients(whole).flatMap((part) => (isWhole(part.key) ? part.sources : [])),
  ]
  const isNew = start <= madeAt(evidence, whole!) + OUTLASTED_FRESH_MS + slackMs
  if (isNew && wholes.some((each) => wasOutlasted(evidence, sighting, each))) return 'excused'
  const since = reload.end + slackMs
  const unsure =
    faults.suffered(reload.process, HAMPERED, reload.start, since) ||
    faults.struck(LOSSES, sighting.sources[0]!.start, end)
  if (
    unsure ||
    start - since <= allowedLagMs(evidence, reload.start, sighting) ||
    waitedFor(evidence, sighting, whole!)
  )
    return 'excused'
  return rulingOn(
    sighting,
    () => `as fresh ${ms(start - reload.end)} after that part was reloaded with another value`,
  )
}

export const partsFollow: Predicate = function* (evidence) {
  const parts = partsSeenIn(evidence)
  for (const rule of [OVERTAKEN, OWN_WRITES, othersWrites(false)]) yield* applying(evidence, rule, parts)
  for (const sighting of parts) {
    const ruling = followsReloads(evidence, sighting)
    if (ruling) yield ruling
  }
}

/** The write that ended one value that the whole read, and that the store had applied before the other was loaded. */
function writeBetween(evidence: Evidence, whole: Source): Write | undefined {
  const parts = evidence.ingredients(whole).flatMap(({ sources }) => (sources.length === 1 ? sources : []))
  for (const old of parts)
    for (const write of evidence.superseding(old))
      if (
        parts.some(
          (newer) => newer.key === old.key && (newer === write || newer.start > recoveredAt(evidence, write)),
        )
      )
        return write
  return undefined
}

export const noMix: Predicate = function* (evidence) {
  for (const sighting of evidence.sightings) {
    const {
      how,
      by,
      key,
      process,
      end,
      sources: [whole],
    } = sighting
    if (how !== 'emitted' || by._tag !== 'Watch' || !isWhole(key) || !whole) continue
    // Until it has given a value, `value$` is a caller who waits.
    const waiting = sighting.start < end - evidence.history.latenessMs
    if (
      waiting ||
      evidence.faults.suffered(process, CUT_OFF, whole.start, end) ||
      evidence.faults.suffered(whole.process, CUT_OFF, whole.start, whole.end + evidence.slackMs)
    )
      yield 'excused'
    else {
      const write = writeBetween(evidence, whole)
      yield unless(
        write,
        end,
        () => `${told(sighting)}, which read a part both before and after ${inProcess(write!)}`,
        key,
      )
    }
  }
}

export const privateTransactions: Predicate = function* (evidence) {
  if (evidence.reads.every(({ transaction }) => !transaction)) return
  for (const sighting of [...evidence.sightings, ...evidence.partSightings]) {
    const { by } = sighting
    const own = by._tag === 'Read' ? by.transaction : undefined
    // A loader that has timed out can go on reading after its transaction.
    const wrote =
      own &&
      evidence.reads.some((read) => read.transaction?.id === own.id && !read.within && read.end >= by.end) &&
      own.wrote
    yield rulingOn(sighting, (_, source) => {
      const theirs = source._tag === 'Load' ? source.transaction : undefined
      if (theirs && theirs.id !== own?.id) return 'which another transaction had loaded'
      return wrote && evidence.reaches(wrote, source) && !theirs?.wrote
        ? "which lacks its own transaction's write"
        : undefined
    })
  }
}

/** The writes that the replica may not have had when the load read it. */
const missedBy = (evidence: Evidence, load: Load): Write[] =>
  evidence
    .reaching(load)
    .filter(
      ({ start, error }) =>
        start <= load.start &&
        start > load.start - (evidence.settingsOf(load.key).originLag ?? 0) + ROUNDING_MS &&
        error !== 'Closed',
    )

/** When a load that missed the write has to be out of sight. It is `Infinity` if the store could not tell that it had. */
function replacedBy(evidence: Evidence, write: Write, sighting: Sighting, load: Load): number {
  const { faults, slackMs, settings } = evidence
  const { whole, end } = sighting
  const appliedAt = recoveredAt(evidence, write, end)
  const loadedAt = madeAt(evidence, whole ?? load)
  const forgets = faults.all.some(
    (fault) =>
      LOSSES.includes(fault.kind) &&
      evidence.touches(fault, load.key) &&
      overlaps(fault, write.start, loadedAt + slackMs),
  )
  const unasked = [load, whole ?? load].some(({ process, start, end }) =>
    faults.suffered(process, CUT_OFF, start, end + slackMs),
  )
  if (forgets || unasked) return Infinity
  const dueAt = Math.max(appliedAt, loadedAt) + settings.originLag! + slackMs
  return dueAt + windowsMs(evidence, sighting) + allowedLagMs(evidence, write.start, sighting) + ROUNDING_MS
}

export const replicaLag: Predicate = function* (evidence) {
  if (!evidence.settings.originLag) return
  for (const sighting of [...evidence.sightings, ...partsSeenIn(evidence)]) {
    const overdue = (source: Source): Write | undefined =>
      source._tag === 'Load' &&
      !source.transaction &&
      !waitedFor(evidence, sighting, sighting.whole ?? source) &&
      !shownOnce(evidence, sighting, source)
        ? missedBy(evidence, source).find(
            (write) => sighting.start > replacedBy(evidence, write, sighting, source),
          )
        : undefined
    const source = sighting.sources.at(-1)
    const write = source && evidence.reaching(source).findLast(({ end }) => end < sighting.start)
    if (!write || isWhole(sighting.key)) continue
    const ruling = rulingOn(sighting, (_, each) => {
      const missed = overdue(each)
      return missed && `which a replica gave within originLag of ${inProcess(missed)}`
    })
    const due = sighting.start > write.end + evidence.settings.originLag + windowsMs(evidence, sighting)
    yield ruling !== 'kept' || due ? ruling : 'excused'
  }
}

export const nestedProgress: Predicate = function* (evidence) {
  for (const read of evidence.reads) if (isWhole(read.keys[0]!)) yield* endsInTime(evidence, read)
  for (const { process, id, start, end, error } of evidence.circles) {
    const { faults } = evidence
    if (
      Math.min(evidence.death(process), faults.firstAt(process, 'close')) <= end &&
      error !== 'CircularLoad' &&
      faults.suffered(process, ['crash', 'close'], start, end)
    )
      yield 'excused'
    else
      yield unless(
        error !== 'CircularLoad',
        Math.min(end, evidence.history.closingAt),
        () => `circle #${id} in p${process} was not refused with CircularLoad`,
      )
  }
}
