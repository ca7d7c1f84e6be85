// What callers get, and what they must not notice of one another.
import { CONFIRMED_MS, ROUNDING_MS, UNANSWERED_MS } from '../contract.js'
import type { Evidence } from '../evidence.js'
import { HAMPERED, TROUBLED } from '../faults.js'
import { failed, type Fault, type Finding, type Load, overlaps, type Read, type Write } from '../history.js'
import { partsOf } from '../keys.js'
import { recoveredAt } from '../recovery.js'
import { type Predicate, type Ruling, unless } from '../ruling.js'
import { inProcess, told, valueName } from '../wording.js'
import { leasesLeft } from './leases.js'
import { inBackoff } from './lifetimes.js'
import { escaped, isOutdated, isWatched } from './reloads.js'

const OWN_ENDINGS: readonly Read['error'][] = ['DeadlineExceeded', 'Aborted', 'Closed']

const outcomeOf = ({ error, values }: Read): string => error ?? valueName(values![0]!)

/** The reads that waited for the load from well before its end. */
function waitersOf(evidence: Evidence, load: Load): Read[] {
  const { slackMs } = evidence
  const { process, key, start, end } = load
  const waiters = evidence.readsOf(key).filter(
    (read) =>
      (read.mode === 'get' || read.mode === 'fresh') &&
      read.process === process &&
      read.start < end - slackMs &&
      read.end > end &&
      read.end < Infinity &&
      // A loader that has its value may still be waiting for its slot.
      read.within === undefined &&
      !read.transaction &&
      !OWN_ENDINGS.includes(read.error),
  )
  if (waiters.length < 2) return []
  // A load that was fenced keeps its readers, while the next one runs beside it.
  const fenced = evidence
    .loadsOf(key, load)
    .some((other) => other.process === process && other.start < start && evidence.liveUntil(other) > end)
  // No write can fence a load that has no lease, so a waiter's escape answers only those who came before it.
  const latest = escaped(evidence, load) ? start - slackMs : Infinity
  return waiters.filter((read) => read.start <= latest && !(fenced && read.start < start))
}

export const oneOutcome: Predicate = function* (evidence) {
  const { slackMs, settings, faults } = evidence
  for (const load of evidence.loads) {
    const { process, key, start, end } = load
    const sharing = waitersOf(evidence, load)
    if (sharing.length < 2 || load.abortedAt !== undefined) continue
    const since = Math.min(start, sharing[0]!.start) - slackMs
    const until = end + slackMs
    const overtaken = evidence.fences(key, since, until).length > 0 || isOutdated(evidence, load, until)
    // A part that is refreshed ends the failure of its whole, as a write does.
    const refreshed = partsOf(key).some((part) =>
      evidence.readsOf(part).some((read) => read.mode === 'refresh' && overlaps(read, since, until)),
    )
    // The load of a whole takes over the faults of the loads that it joins.
    const joined = evidence
      .ingredients(load)
      .flatMap(({ sources }) => sources.filter((part) => part.process === process && part.end >= start))
    const firstAt = Math.min(since, ...joined.map((part) => part.start))
    const disturbed = overtaken || refreshed || faults.suffered(process, TROUBLED, firstAt, until)
    for (const read of sharing) {
      // Only a read that is not `fresh` may fall back on an older value.
      const other = sharing.find(
        ({ mode }) => mode === read.mode || settings.staleIfErrorFor + settings.staleFor === 0,
      )!
      if (other === read) continue
      const mayGiveUp = (waiter: Read): boolean =>
        settings.staleIfErrorFor > 0 &&
        waiter.mode === 'get' &&
        waiter.end - waiter.start >= (settings.softTimeout ?? Infinity) - ROUNDING_MS
      const describe = () =>
        `${inProcess(other)} got ${outcomeOf(other)} and ${inProcess(read)} got ${outcomeOf(read)}, though both waited for load #${load.id}`
      if (disturbed || mayGiveUp(read) || mayGiveUp(other)) yield 'excused'
      else yield unless(outcomeOf(read) !== outcomeOf(other), Math.max(read.end, other.end), describe, key)
    }
  }
}

/** Whether the load outlasted its time by `at`. In a batch, that runs while the other keys' leases are still on their way. */
function timedOut(evidence: Evidence, { process, key, start, end }: Load, at: number): boolean {
  const { faults, slackMs } = evidence
  const { loadTimeout, batching } = evidence.settingsOf(key)
  const slowMs = faults.suffered(process, HAMPERED, start, start) ? 2 * UNANSWERED_MS : 0
  const beganAt = batching
    ? faults.lastAwake(process, start, slackMs + slowMs) - slackMs - slowMs
    : start - ROUNDING_MS
  return Math.min(end, at) > beganAt + loadTimeout
}

/** The loads of the read's process whose failure could have given the read its error. */
function causesOf(evidence: Evidence, read: Read): Load[] {
  const { process, keys, end, error, transaction } = read
  const own = transaction
    ? evidence.privateLoads.filter((load) => load.transaction?.id === transaction.id)
    : keys.flatMap((key) => evidence.loadsOf(key, read))
  return own.filter((load) => {
    if (load.process !== process || !keys.includes(load.key) || load.start > end) return false
    if (error === 'LoadTimedOut') return timedOut(evidence, load, end)
    return load.result === (error === 'InvalidValue' ? 'invalid' : error)
  })
}

/** A key's time runs while it waits for its batch, so a stall can use it up before the loader is called. */
function timedOutInBatch(evidence: Evidence, read: Read): boolean {
  const { loadTimeout, batching } = evidence.settingsOf(read.keys[0]!)
  const outlasts = (fault: Fault): boolean =>
    fault.kind === 'stall' &&
    fault.end - fault.start > loadTimeout - evidence.slackMs &&
    overlaps(fault, read.start, read.end)
  return batching !== undefined && evidence.faults.of(read.process).some(outlasts)
}

/** Whether a read's error has a cause that concerns that read. */
function deserved(evidence: Evidence, read: Read): boolean {
  const { process, start, end, error } = read
  if (error === 'DeadlineExceeded') return end > start + read.deadlineMs - ROUNDING_MS
  if (error === 'Aborted') return (read.abortedAt ?? Infinity) < end
  if (error === 'Closed') return evidence.faults.suffered(process, ['close'], end, end)
  if (error === 'LoadTimedOut' && timedOutInBatch(evidence, read)) return true
  return causesOf(evidence, read).some((load) => read.transaction || inBackoff(evidence, read, load.key))
}

/** The write, after the failed load and before the read, that should have ended the backoff. */
function writeSince(evidence: Evidence, load: Load, read: Read): Write | undefined {
  const { faults, slackMs } = evidence
  const failedAt = evidence.liveUntil(load) + slackMs
  if (faults.suffered(load.process, HAMPERED, load.start, failedAt)) return undefined
  // Of a read of several keys that failed, only the key that failed is sure to count.
  const counts = (nested: Read, key: number): boolean =>
    nested.values !== undefined ||
    nested.keys.length === 1 ||
    causesOf(evidence, nested).every((cause) => cause.key === key)
  const wasRead = (key: number): boolean =>
    evidence
      .readsOf(key)
      .some(
        (nested) =>
          nested.within?.includes(load.id) && nested.end < failedAt - slackMs && counts(nested, key),
      )
  // A row that could not be loaded could be created with any tag. If the load was to replace a value, that has the tags.
  const previous = evidence.sightings.find(({ how, by }) => how === 'previous' && by === load)?.sources
  const wouldInvalidate = (write: Write): boolean =>
    write.kind !== 'invalidateTag' ||
    (previous ?? []).every((source) => evidence.superseding(source).includes(write))
  const writes = [
    ...evidence.concerning(load.key).filter(wouldInvalidate),
    ...partsOf(load.key)
      .filter(wasRead)
      .flatMap((part) => evidence.concerning(part).filter(({ kind }) => kind !== 'invalidateTag')),
  ]
  // A later failure in another process starts the fleet's backoff anew, and this one then gives its own last error.
  const failsAgainAfter = (write: Write): boolean =>
    evidence.loadsOf(load.key, read).some((other) => {
      const endedAt = evidence.liveUntil(other)
      return other.process !== read.process && failed(other) && endedAt > write.start && endedAt <= read.end
    })
  return writes.find((write) => {
    if (failsAgainAfter(write)) return false
    const lagMs = faults.suffered(read.process, TROUBLED, write.start, read.end)
      ? Infinity
      : Math.min(slackMs, CONFIRMED_MS)
    return (
      write.start > failedAt && !write.error && recoveredAt(evidence, write, read.end) + lagMs < read.start
    )
  })
}

/** The half of `backoff` that says when it ends. */
export function* writesEndBackoff(evidence: Evidence): Iterable<Ruling> {
  for (const read of evidence.reads) {
    const causes = read.error && !read.transaction ? causesOf(evidence, read) : []
    const writes = causes.map((load) => writeSince(evidence, load, read))
    if (causes.length === 0) continue
    const describe = () =>
      `${inProcess(read)} failed with ${read.error}, which is from before ${inProcess(writes.at(-1)!)}`
    yield unless(writes.every(Boolean), read.end, describe, causes[0]!.key)
  }
}

/** Whether a load's signal was aborted for a reason that the contract gives. */
function abortRuling(evidence: Evidence, load: Load, at: number): Ruling {
  const { faults, slackMs } = evidence
  const { process, key, start } = load
  if (timedOut(evidence, load, at) || faults.suffered(process, ['close'], at, at)) return 'kept'
  const breach = { at, key, message: `${inProcess(load)} was aborted while it was still wanted` }
  if (evidence.settings.onAbandon !== 'abort') return breach
  const waiters = evidence
    .readsOf(key)
    .filter(
      (read) =>
        read.process === process &&
        read.keys.length === 1 &&
        !read.transaction &&
        read.within === undefined &&
        read.start < at &&
        read.end > at + slackMs,
    )
  if (waiters.length === 0) return 'kept'
  // Readers from before a write stay with the load that they had, and later ones get another.
  const since = Math.min(start, waiters.at(-1)!.start) - slackMs
  const written = [key, ...partsOf(key)].some((each) =>
    evidence.concerning(each).some((write) => overlaps(write, since, at)),
  )
  const another = evidence
    .loadsOf(key, load)
    .some(
      (other) =>
        other !== load && other.process === process && other.start < at && evidence.liveUntil(other) > start,
    )
  const split =
    written || another || evidence.fences(key, since, at).length > 0 || isOutdated(evidence, load, at)
  return split || faults.suffered(process, [...HAMPERED, 'lateNotice'], start, at) ? 'excused' : breach
}

export const independence: Predicate = function* (evidence) {
  for (const read of evidence.reads)
    if (read.error)
      yield unless(
        !deserved(evidence, read),
        read.end,
        () => `${inProcess(read)} failed with ${read.error}, which was not its own to get`,
      )
  for (const load of evidence.loads)
    if (load.abortedAt !== undefined) yield abortRuling(evidence, load, load.abortedAt)
}

export const hitEqualsMiss: Predicate = function* (evidence) {
  for (const sighting of evidence.sightings) {
    const { seen, sources, end: at } = sighting
    if (seen.flaw === 'differs' || sources.length === 0)
      yield { at, message: `${told(sighting)}, which is not what the origin gave` }
    else
      yield unless(
        evidence.version(sources[0]!) !== evidence.version(sighting),
        at,
        () => `${told(sighting)}, which belongs to another version`,
      )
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
    yield unless(
      sighting.seen.flaw === 'tampered',
      sighting.end,
      () => `${told(sighting)} as someone else had changed it`,
    )
  yield* findings(evidence, 'isolation')
}

export const ownContext: Predicate = function* (evidence) {
  for (const load of evidence.loads) {
    const { context, process, key, start: at, broughtBy } = load
    const bringer = broughtBy !== undefined && evidence.readsOf(key).find(({ id }) => id === broughtBy)
    if (bringer)
      yield unless(
        bringer.end < at,
        at,
        () => `${inProcess(load)} called the loader of ${inProcess(bringer)} after that had returned`,
        key,
      )
    if (context === undefined) continue
    if (evidence.settingsOf(key).batching?.batchAcrossCallers) yield 'excused'
    else if (context === 'none')
      yield unless(
        !isWatched(evidence, load, 0, at),
        at,
        () => `${inProcess(load)} lost the context of its reader`,
      )
    else
      yield unless(
        context.process !== process || !context.keys.includes(key),
        at,
        () => `${inProcess(load)} ran in the context of a caller of key ${context.keys.join()}`,
      )
  }
}

export const noLeaks: Predicate = function* (evidence) {
  const { closingAt, processes } = evidence.history
  yield* findings(evidence, 'no-leaks')
  for (const watch of evidence.watches)
    if (watch.end === Infinity && evidence.death(watch.process) === Infinity)
      yield { at: closingAt, message: `${inProcess(watch)} was not completed by close` }
  for (const { process, key } of leasesLeft(evidence))
    yield { at: closingAt, message: `p${process} left its lease of key ${key} behind` }
  for (const process of processes.keys()) yield evidence.death(process) < Infinity ? 'excused' : 'kept'
}
