import type { FleetLaw } from '../violation.js'
import type { Evidence } from './evidence.js'
import {
  hitEqualsMiss,
  independence,
  isolation,
  noLeaks,
  oneOutcome,
  ownContext,
  writesEndBackoff,
} from './predicates/callers.js'
import { boundedLag, noResurrection, readYourWrites } from './predicates/coherence.js'
import { survivesFailover } from './predicates/failovers.js'
import { leaseExclusive, leaseExpires, leaseOwned } from './predicates/leases.js'
import { boundedAge, spread, staleNeverWaits } from './predicates/lifetimes.js'
import { nestedProgress, noMix, partsFollow, privateTransactions, replicaLag } from './predicates/nested.js'
import { backoff, loadLimit, singleFlight } from './predicates/origin-load.js'
import { progress } from './predicates/progress.js'
import { survivesRestart } from './predicates/restarts.js'
import { orderedStreams } from './predicates/streams.js'
import { honestWrites } from './predicates/writes.js'
import type { Breach, Predicate } from './ruling.js'

/** Causes come before their effects, so that the first law broken is the most telling. */
const predicates: Record<FleetLaw, Predicate> = {
  'lease-owned': leaseOwned,
  'lease-exclusive': leaseExclusive,
  'lease-expires': leaseExpires,
  'honest-writes': honestWrites,
  'hit-equals-miss': hitEqualsMiss,
  isolation,
  'private-transactions': privateTransactions,
  'survives-failover': survivesFailover,
  'no-resurrection': noResurrection,
  'read-your-writes': readYourWrites,
  'bounded-lag': boundedLag,
  'parts-follow': partsFollow,
  'no-mix': noMix,
  'replica-lag': replicaLag,
  'survives-restart': survivesRestart,
  spread,
  'bounded-age': boundedAge,
  'single-flight': singleFlight,
  'load-limit': loadLimit,
  backoff: (evidence) => [...backoff(evidence), ...writesEndBackoff(evidence)],
  independence,
  'one-outcome': oneOutcome,
  'stale-never-waits': staleNeverWaits,
  'own-context': ownContext,
  'no-leaks': noLeaks,
  progress,
  'nested-progress': nestedProgress,
  'ordered-streams': orderedStreams,
}

/** The name of every law of a fleet. */
export const fleetLaws = Object.keys(predicates) as readonly FleetLaw[]

export interface Verdict extends Breach {
  readonly law: FleetLaw
}

/** For each law, how many of its cases were judged, and how many were excused. */
export type Tally = Record<FleetLaw, { judged: number; excused: number }>

export const noTally = (): Tally =>
  Object.fromEntries(fleetLaws.map((law) => [law, { judged: 0, excused: 0 }])) as Tally

export const judgedShare = ({ judged, excused }: Tally[FleetLaw]): number => judged / (judged + excused || 1)

/** The first breach of the first of `laws` that the history breaks. It looks at nothing but the history. */
export function judge(
  evidence: Evidence,
  laws: readonly FleetLaw[] = fleetLaws,
  tally = noTally(),
): Verdict | undefined {
  for (const law of laws)
    for (const ruling of predicates[law](evidence)) {
      if (typeof ruling === 'object') return { law, ...ruling }
      tally[law][ruling === 'kept' ? 'judged' : 'excused']++
    }
  return undefined
}
