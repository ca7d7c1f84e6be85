import type { FleetLaw } from '../violation.js'
import type { Breach, Evidence, Predicate } from './evidence.js'
import {
  hitEqualsMiss,
  independence,
  isolation,
  noLeaks,
  oneOutcome,
  ownContext,
} from './predicates/callers.js'
import { boundedLag, honestWrites, noResurrection, readYourWrites } from './predicates/coherence.js'
import { survivesFailover } from './predicates/failovers.js'
import { leaseExclusive, leaseExpires, leaseOwned } from './predicates/leases.js'
import { boundedAge, spread, staleNeverWaits } from './predicates/lifetimes.js'
import { backoff, loadLimit, singleFlight } from './predicates/origin-load.js'
import { progress } from './predicates/progress.js'
import { orderedStreams } from './predicates/streams.js'

/** Causes come before their effects, so that the first law broken is the most telling. */
const predicates: Record<FleetLaw, Predicate> = {
  'lease-owned': leaseOwned,
  'lease-exclusive': leaseExclusive,
  'lease-expires': leaseExpires,
  'honest-writes': honestWrites,
  'hit-equals-miss': hitEqualsMiss,
  isolation,
  'survives-failover': survivesFailover,
  'no-resurrection': noResurrection,
  'read-your-writes': readYourWrites,
  'bounded-lag': boundedLag,
  spread,
  'bounded-age': boundedAge,
  'single-flight': singleFlight,
  'load-limit': loadLimit,
  backoff,
  independence,
  'one-outcome': oneOutcome,
  'stale-never-waits': staleNeverWaits,
  'own-context': ownContext,
  'no-leaks': noLeaks,
  progress,
  'ordered-streams': orderedStreams,
}

/** The name of every law of a fleet. */
export const fleetLaws = Object.keys(predicates) as readonly FleetLaw[]

export interface Verdict extends Breach {
  readonly law: FleetLaw
}

/** The first breach of the first of `laws` that the history breaks. It looks at nothing but the history. */
export function judge(evidence: Evidence, laws: readonly FleetLaw[] = fleetLaws): Verdict | undefined {
  for (const law of laws) for (const breach of predicates[law](evidence)) return { law, ...breach }
  return undefined
}
