// What may be seen after a write.
import { UNANSWERED_MS } from '../../../src/testing/network.js'
import { CONFIRMED_MS, ROUNDING_MS } from '../contract.js'
import {
  type Breach,
  CUT_OFF,
  type Evidence,
  type Predicate,
  type Sighting,
  type Source,
  TROUBLED,
} from '../evidence.js'
import type { Write } from '../history.js'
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
function endOf({ settings }: Evidence, write: Write, { asFresh, seen }: Sighting): number {
  const hasWindows = write.kind === 'markStale' && !asFresh && seen.source !== undefined
  const windowsMs = hasWindows ? settings.staleFor + settings.staleIfErrorFor : 0
  return write.end + (windowsMs > 0 ? windowsMs + ROUNDING_MS : 0)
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
      if (write.error || write.end > source.end || write.end > sighting.start) return false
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

export const boundedLag: Predicate = (evidence) =>
  objections(evidence, (sighting, source) => {
    // `offlineFor` also counts from a load: subscribers who are cut off are shown its value, as Stale, when it ends.
    const { how, asFresh, process, start } = sighting
    const justLoaded =
      evidence.lastAwake(process, start, ROUNDING_MS) < source.end + 2 * UNANSWERED_MS + evidence.slackMs
    if (how === 'emitted' && !asFresh && justLoaded && unjudged(evidence, sighting, source)) return undefined
    const write = evidence.superseding(source).find((write) => {
      if (write.process === sighting.process || write.error) return false
      if (sighting.start <= endOf(evidence, write, sighting)) return false
      return sighting.start - write.end > allowedLagMs(evidence, write, sighting)
    })
    return write && `${ms(sighting.start - write.end)} after ${inProcess(write)}`
  })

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
    if (error && !evidence.suffered(process, [...CUT_OFF, 'close'], start, end))
      yield { at: end, message: `${inProcess(write)} failed with ${error} on a healthy store` }
    if (error || end === Infinity) continue
    const applied = evidence.steps.filter(
      (step) =>
        step.process === process &&
        step.start > start &&
        step.end < end &&
        (step.key ?? write.key) === write.key,
    )
    // With no later window, `markStale` is `invalidate`.
    const fenced = applied.some(({ op }) => op === ops[kind] || (kind === 'markStale' && op === 'ended'))
    // A `set` whose tag was invalidated meanwhile has no value left to store.
    const overtaken = evidence
      .fences(write.key, start, end)
      .some((fence) => fence._tag === 'Fault' || fence.op === 'tag')
    const offered = kind !== 'set' || overtaken || applied.some(({ op }) => op === 'commit')
    if (!fenced || !offered)
      yield { at: end, message: `${inProcess(write)} resolved before the store applied it` }
  }
}
