// What the outcome of a write says about the store.
import { HARMLESS_STALL_MS, ROUNDING_MS } from '../contract.js'
import type { Evidence } from '../evidence.js'
import { CUT_OFF } from '../faults.js'
import { overlaps, type StoreStep, type Write } from '../history.js'
import { type Predicate, unless } from '../ruling.js'
import { inProcess } from '../wording.js'

const OPS = {
  invalidate: 'ended',
  markStale: 'marked',
  set: 'write',
  invalidateTag: 'tag',
  invalidateAll: 'all',
}
const OUTAGES = CUT_OFF.filter((kind) => kind !== 'storeStall' && kind !== 'owing')

/** A process that was blocked through a failover finds its requests unanswered, as if it had been cut off. */
const sleptThroughFailover = ({ faults }: Evidence, { process, start, end }: Write): boolean =>
  faults.suffered(process, ['stall'], start, end) && faults.suffered(process, ['failover'], start, end)

/** Whether anything cut the writer off, other than one short stall of the store. */
function mayFail(evidence: Evidence, write: Write): boolean {
  const { faults } = evidence
  const { process, start, end } = write
  if (sleptThroughFailover(evidence, write)) return true
  if (faults.suffered(process, [...OUTAGES, 'close'], start, end)) return true
  if (!faults.suffered(process, ['storeStall'], start, end)) return false
  // A process that is blocked itself cannot tell when the store came back.
  if (faults.suffered(process, ['stall'], start, end)) return true
  // Stalls that follow each other closely are one outage to a process.
  let [from, to] = [Infinity, -Infinity]
  for (const fault of faults.all) {
    if (fault.kind !== 'storeStall' || fault.start > end) continue
    const gapMs = faults.aftermathMs(fault)
    if (!overlaps(fault, from, to + gapMs) && to + gapMs < start) from = fault.start
    to = Math.max(to, fault.end)
  }
  return to - from > HARMLESS_STALL_MS + ROUNDING_MS || faults.suffered(process, OUTAGES, from, end)
}

/** Whether a `set` that waited for the store learnt meanwhile of another write or a `refresh`, and so only invalidates. */
function gaveWay(evidence: Evidence, write: Write): boolean {
  const { process, key, start, end } = write
  return (
    evidence.concerning(key).some((other) => other !== write && evidence.mayLand(other, start, end)) ||
    evidence.readsOf(key).some((read) => read.mode === 'refresh' && overlaps(read, start, end)) ||
    evidence.hearings.some(
      (hearing) =>
        hearing.process === process && (hearing.keys?.includes(key) ?? true) && overlaps(hearing, start, end),
    )
  )
}

function wasApplied(evidence: Evidence, write: Write): boolean {
  const { process, key, start, end, kind } = write
  const applied = evidence.steps.filter(
    (step) =>
      step.process === process &&
      step.start > start &&
      step.end < end &&
      (step.op === 'tag' || evidence.touches(step, key)),
  )
  const waited = evidence.faults.wasCutOff(process, start, end)
  // With no later window, `markStale` is `invalidate`. A write that waited may be sent as an invalidation that covers it.
  const stands = ({ op }: StoreStep): boolean =>
    op === OPS[kind] ||
    (op === 'ended' && kind === 'markStale') ||
    (waited && kind !== 'invalidateTag' && (op === 'all' || (op === 'ended' && kind !== 'invalidateAll')))
  if (!applied.some(stands)) return false
  if (kind !== 'set' || applied.some(({ op }) => op === 'commit')) return true
  // A `set` has no value left to store if its tag was invalidated or its record lost.
  const voided = evidence
    .fences(key, start, end)
    .some((fence) => fence._tag === 'Fault' || fence.op === 'tag')
  return voided || (waited && gaveWay(evidence, write))
}

export const honestWrites: Predicate = function* (evidence) {
  for (const write of evidence.writes) {
    const { end, error, held } = write
    if (end === Infinity) continue
    if (!error)
      yield unless(
        !wasApplied(evidence, write),
        end,
        () => `${inProcess(write)} resolved before the store applied it`,
      )
    else if (held || mayFail(evidence, write)) yield 'excused'
    else
      yield {
        at: end,
        message: `${inProcess(write)} failed with ${error} on a store that was healthy, or only stalled`,
      }
  }
}
