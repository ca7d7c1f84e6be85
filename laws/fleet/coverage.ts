import { FIRST_LIMIT, JOURNAL_MS, UNANSWERED_MS } from './contract.js'
import type { Evidence } from './evidence.js'
import { CUT_OFF } from './faults.js'
import { type Fault, overlaps, type StoreStep } from './history.js'
import { isWhole } from './keys.js'
import { spared } from './predicates/failovers.js'
import { takeovers } from './predicates/leases.js'
import { escaped } from './predicates/reloads.js'
import { recoveredAt, wasLost } from './recovery.js'

const count = <A>(items: readonly A[], holds: (item: A) => unknown): number =>
  items.reduce((sum, item) => sum + (holds(item) ? 1 : 0), 0)
const faults = (kind: Fault['kind']) => (evidence: Evidence) =>
  count(evidence.faults.all, (fault) => fault.kind === kind)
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
        !evidence.faults.suffered(load.process, [...CUT_OFF, 'stall'], load.start, load.start) &&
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
      faults.all.some(
        (fault) => fault.kind === 'partition' && fault.process === process && overlaps(fault, start, start),
      ),
    ),
  failedWrites: ({ writes }) => count(writes, ({ error }) => error),
  writesThroughStalls: (evidence) =>
    count(
      evidence.writes,
      ({ process, start, end, error }) =>
        !error &&
        end - start > UNANSWERED_MS &&
        evidence.faults.suffered(process, ['storeStall'], start, start),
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
  emptyRestarts: ({ losses }) => count(losses, ({ failover }) => failover.since === -Infinity),
  restartsFromBeforeAProcess: ({ losses, history }) =>
    count(
      losses,
      ({ failover: { since = 0, start } }) =>
        since > 0 && history.processes.some(({ bornAt = 0 }) => bornAt > since && bornAt < start),
    ),
  restartsFromBeforeTheJournal: ({ losses }) =>
    count(losses, ({ failover: { since = 0, start } }) => since > 0 && start - since > JOURNAL_MS),
  readsOfWholes: ({ reads }) => count(reads, ({ keys }) => isWhole(keys[0]!)),
  nestedReads: ({ reads }) => count(reads, ({ within }) => within),
  readsForSeveralLoads: ({ reads }) => count(reads, ({ within = [] }) => within.length > 1),
  partsAfterFailovers: ({ partSightings, losses: [first] }) =>
    count(partSightings, ({ start }) => first && start > first.failover.start),
  readsInTransactions: ({ reads }) => count(reads, ({ transaction }) => transaction),
  circles: ({ circles }) => circles.length,
  writesWithAReplica: ({ writes, settings }) => (settings.originLag ? writes.length : 0),
  readsBeyondTheDefaultLimit: ({ reads, settings }) =>
    count(
      reads,
      ({ keys }) =>
        keys.length > FIRST_LIMIT &&
        !settings.batching &&
        (settings.maxConcurrentLoads ?? settings.sharedLimit) === undefined,
    ),
  loadersBroughtByReads: ({ loads }) => count(loads, ({ broughtBy }) => broughtBy),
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
