// When a write that met a failover must be in force again.
import { type Evidence, FENCES, HAMPERED, overlaps, type Sighting } from './evidence.js'
import type { StoreStep, Write } from './history.js'

interface Recovery {
  readonly failoverAt: number
  /** Whether this failover or an earlier one lost the write. */
  readonly lost: boolean
  /** From then on the write is on the primary, and every process uses that primary. It is `Infinity` if nobody could repeat it. */
  readonly at: number
}

const stepsOf = ({ steps }: Evidence, { process, start, end, kind, key }: Write): StoreStep[] =>
  steps.filter(
    (step) =>
      step.process === process &&
      step.start > start &&
      step.end < end &&
      FENCES.includes(step.op) &&
      (step.op === 'tag') === (kind === 'invalidateTag') &&
      (step.key === undefined || (step.key === key && kind !== 'invalidateAll')),
  )

/** When the process had made the write or heard of it, or `Infinity`. */
function knownAt(evidence: Evidence, write: Write, process: number): number {
  if (process === write.process) return write.end
  const heardAt = ({ op, key, time }: StoreStep): number =>
    evidence.history.facts.find(
      (fact) =>
        fact._tag === 'Hearing' &&
        fact.process === process &&
        fact.time === time &&
        fact.op === (op === 'write' ? 'ended' : op) &&
        (key === undefined || !!fact.keys?.includes(key)),
    )?.start ?? Infinity
  return Math.max(write.end, ...stepsOf(evidence, write).map(heardAt))
}

/** When a process has had a few round trips without a fault. That is never, if it crashes or closes first. */
function repeatedBy(evidence: Evidence, process: number, from: number): number {
  let calmAt = from
  for (const fault of evidence.faults.toSorted((a, b) => a.start - b.start)) {
    const hampers = (fault.process === process || fault.process === -1) && HAMPERED.includes(fault.kind)
    const afterMs = evidence.aftermathMs(fault)
    if (hampers && fault.kind !== 'full' && overlaps(fault, calmAt - afterMs, calmAt + evidence.slackMs))
      calmAt = Math.max(calmAt, fault.end + afterMs)
  }
  return calmAt + evidence.slackMs
}

function recover(evidence: Evidence, write: Write): Recovery[] {
  const own = stepsOf(evidence, write)
  let lost = false
  let at = write.end
  return evidence.losses.map(({ failover, steps }) => {
    // A failover can lose a repeat too.
    if (own.some((step) => steps.includes(step)) || (lost && at >= failover.since!)) {
      const repeats = evidence.history.processes.map((_, process) =>
        repeatedBy(evidence, process, Math.max(failover.end, knownAt(evidence, write, process))),
      )
      lost = true
      at = Math.min(...repeats)
    } else if (overlaps(failover, write.start, at)) at = Math.max(at, failover.end)
    return { failoverAt: failover.start, lost, at }
  })
}

const recoveries = new WeakMap<Write, Recovery[]>()

function recoveryOf(evidence: Evidence, write: Write, until: number): Recovery | undefined {
  if (evidence.losses.length === 0) return undefined
  if (!recoveries.has(write)) recoveries.set(write, recover(evidence, write))
  return recoveries.get(write)!.findLast(({ failoverAt }) => failoverAt < until)
}

/** Whether a failover before `until` lost the write. */
export const wasLost = (evidence: Evidence, write: Write, until = Infinity): boolean =>
  recoveryOf(evidence, write, until)?.lost ?? false

/** When the write was in force, given the failovers before `until`. Without any, that is its end. */
export const recoveredAt = (evidence: Evidence, write: Write, until = Infinity): number =>
  recoveryOf(evidence, write, until)?.at ?? write.end

/** To a process that has neither made a write nor heard of it, the write happens when it has been recovered. */
export function asSeenBy(evidence: Evidence, write: Write, { process, start, end }: Sighting): Write {
  const at = recoveredAt(evidence, write, end)
  return at === write.end || knownAt(evidence, write, process) < start
    ? write
    : { ...write, start: at, end: at }
}
