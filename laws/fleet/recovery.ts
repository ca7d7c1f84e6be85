// When a write that failed, or met a failover, must be in force.
import { type Evidence, FENCES } from './evidence.js'
import { overlaps, type StoreStep, type Write } from './history.js'
import type { Sighting } from './sightings.js'

interface Recovery {
  readonly failoverAt: number
  /** Whether this failover or an earlier one lost the write. */
  readonly lost: boolean
  /** From then on the write is on the primary, and every process uses that primary. It is `Infinity` if nobody could repeat it. */
  readonly at: number
}

/** What the store did for the write before it settled. */
const stepsOf = (evidence: Evidence, { process, start, end, kind, key }: Write): StoreStep[] =>
  evidence.steps.filter(
    (step) =>
      step.process === process &&
      step.start > start &&
      step.end < end &&
      FENCES.includes(step.op) &&
      (kind === 'invalidateTag'
        ? step.op === 'tag'
        : step.op !== 'tag' &&
          evidence.touches(step, key) &&
          (step.op === 'all' || kind !== 'invalidateAll')),
  )

/** When the process had made the write or heard of it, or `Infinity`. */
function knownAt(evidence: Evidence, write: Write, process: number): number {
  if (process === write.process) return write.end
  if (write.error) return Infinity
  const heardAt = ({ op, key, time }: StoreStep): number =>
    evidence.hearings.find(
      (hearing) =>
        hearing.process === process &&
        hearing.time === time &&
        hearing.op === (op === 'write' ? 'ended' : op) &&
        (key === undefined || !!hearing.keys?.includes(key)),
    )?.start ?? Infinity
  return Math.max(write.end, ...stepsOf(evidence, write).map(heardAt))
}

/** When the store had the write, failovers aside. */
const appliedAt = ({ faults }: Evidence, write: Write): number =>
  write.error ? faults.retriedBy(write) : write.end

function recover(evidence: Evidence, write: Write): Recovery[] {
  const { faults, history } = evidence
  const own = stepsOf(evidence, write)
  let lost = false
  let at = appliedAt(evidence, write)
  return evidence.losses.map(({ failover, steps }) => {
    // A failover can lose a repeat too.
    const repeated = lost || (write.error !== undefined && write.start < failover.end)
    if (own.some((step) => steps.includes(step)) || (repeated && at >= failover.since!)) {
      const inForceAt = at
      const repeats = history.processes.map(({ bornAt = -Infinity }, process) => {
        // One that started later cannot tell what was lost, and must invalidate all that is older than itself.
        const cameLater = !history.network?.anonymous && bornAt > inForceAt && bornAt < failover.start
        const from = Math.max(failover.end, cameLater ? bornAt : knownAt(evidence, write, process))
        return faults.calmAt(process, from)
      })
      lost = true
      at = Math.max(appliedAt(evidence, write), Math.min(...repeats))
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

/** When the write was in force, given the failovers before `until`. Without any fault, that is its end. */
export const recoveredAt = (evidence: Evidence, write: Write, until = Infinity): number =>
  recoveryOf(evidence, write, until)?.at ?? appliedAt(evidence, write)

/** To a process that has neither made a write nor heard of it, the write happens when it has been recovered. */
export function asSeenBy(evidence: Evidence, write: Write, { process, start, end }: Sighting): Write {
  const at = recoveredAt(evidence, write, end)
  return at === write.end || knownAt(evidence, write, process) < start
    ? write
    : { ...write, start: at, end: at }
}
