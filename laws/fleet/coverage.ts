import { UNANSWERED_MS } from '../../src/testing/network.js'
import { CUT_OFF, type Evidence, overlaps } from './evidence.js'
import type { Fault, StoreStep } from './history.js'
import { spared } from './predicates/failovers.js'
import { takeovers } from './predicates/leases.js'
import { escaped } from './predicates/origin-load.js'
import { recoveredAt, wasLost } from './recovery.js'

const count = <A>(items: readonly A[], holds: (item: A) => unknown): number =>
  items.reduce((sum, item) => sum + (holds(item) ? 1 : 0), 0)
const faults = (kind: Fault['kind']) => (evidence: Evidence) =>
  count(evidence.faults, (fault) => fault.kind === kind)
const answers = (answer: StoreStep['answer']) => (evidence: Evidence) =>
  count(evidence.steps, (step) => step.answer === answer)
const errors = (prefix: string) => (evidence: Evidence) =>
  count(evidence.reads, ({ error }) => error?.startsWith(prefix))

/** The events without which a law would hold for want of a case. */
const counters = {
  reads: ({ reads }) => reads.length,
  loads: ({ loads }) => loads.length,
  writes: ({ writes }) => writes.length,
  statesEmitted: ({ watches }) => watches.reduce((sum, { emissions }) => sum + emissions.length, 0),
  batchedLoads: ({ loads }) => loads.length - new Set(loads.map(({ call }) => call)).size,
  leaseWaits: answers('Held'),
  renewals: ({ steps }) => count(steps, ({ op }) => op === 'renew'),
  takeovers,
  refusedCommits: answers('refused'),
  loadsOvertakenByTag: (evidence) =>
    count(evidence.loads, (load) =>
      evidence.superseding(load).some(({ kind, end }) => kind === 'invalidateTag' && end < load.end),
    ),
  escapes: (evidence) =>
    count(
      evidence.loads,
      (load) =>
        !evidence.suffered(load.process, [...CUT_OFF, 'stall'], load.start, load.start) &&
        escaped(evidence, load),
    ),
  backoffs: answers('BackingOff'),
  loaderErrors: errors('error-'),
  loadTimeouts: errors('LoadTimedOut'),
  missedDeadlines: errors('DeadlineExceeded'),
  readsAfterFreshness: (evidence) =>
    count(evidence.sightings, ({ how, sources: [source], start }) => {
      const step = how === 'read' && source && evidence.commitOf(source)
      return step && step.commit && start > step.end + step.commit.freshMs
    }),
  readsWhileCutOff: ({ reads, faults }) =>
    count(reads, ({ process, start }) =>
      faults.some(
        (fault) => fault.kind === 'partition' && fault.process === process && overlaps(fault, start, start),
      ),
    ),
  failedWrites: ({ writes }) => count(writes, ({ error }) => error),
  writesThroughStalls: (evidence) =>
    count(
      evidence.writes,
      ({ process, start, end, error }) =>
        !error && end - start > UNANSWERED_MS && evidence.suffered(process, ['storeStall'], start, start),
    ),
  failovers: faults('failover'),
  writesOnOldPrimary: ({ losses }) =>
    losses.reduce(
      (sum, { failover, steps }) => sum + count(steps, ({ time, start }) => time && start > failover.start),
      0,
    ),
  recoveredWrites: (evidence) =>
    count(evidence.writes, (write) => wasLost(evidence, write) && recoveredAt(evidence, write) < Infinity),
  valuesSparedByRepeats: spared,
  storeStalls: faults('storeStall'),
  crashes: faults('crash'),
  stalls: faults('stall'),
  partitions: faults('partition'),
  lostNotices: faults('lostNotice'),
  lateNotices: faults('lateNotice'),
  resentRequests: faults('resentRequest'),
  lostReplies: faults('lostReply'),
  evictions: faults('evict'),
  flushes: faults('flush'),
  fullStores: faults('full'),
  corruptEntries: faults('corrupt'),
} satisfies Record<string, (evidence: Evidence) => number>

/** How often each kind of event occurred in the histories that were checked. */
export type Coverage = Record<'histories' | keyof typeof counters, number>

const names = Object.keys(counters) as (keyof typeof counters)[]

export const noCoverage = (): Coverage =>
  Object.fromEntries(['histories', ...names].map((name) => [name, 0])) as Coverage

export function addCoverage(total: Coverage, evidence: Evidence): void {
  total.histories++
  for (const name of names) total[name] += counters[name](evidence)
}
