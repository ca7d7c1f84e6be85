// Counts are read from `stats()` when the SDK collects. Listening to `events$` would make every hit pay.
import type { Attributes } from '@opentelemetry/api'
import type { CacheStats, ResourceStats } from '../index.js'
import { COUNTER, GAUGE, LEVEL, type Metric, metric } from './observe.js'

const perResource =
  (field: keyof ResourceStats, attributes?: Attributes): Metric<CacheStats>['read'] =>
  ({ resources }) =>
    Object.entries(resources).map(([resource, counts]) => [counts[field], { resource, ...attributes }])

// prettier-ignore
export const CACHE_METRICS: readonly Metric<CacheStats>[] = [
  metric('hits', COUNTER, '{read}', 'Reads answered from the local tier or the store.', (stats) => [
    ...perResource('localHits', { tier: 'local' })(stats),
    ...perResource('storeHits', { tier: 'store' })(stats),
  ]),
  metric('stale_hits', COUNTER, '{read}', 'Hits whose value was not fresh.', perResource('staleHits')),
  metric('misses', COUNTER, '{read}', 'Reads that had to wait for a load.', perResource('misses')),
  metric('loads', COUNTER, '{key}', 'Keys loaded from the origin.', perResource('loads')),
  metric('failed_loads', COUNTER, '{key}', 'Loads that failed or timed out.', perResource('failedLoads')),
  metric('lease_waits', COUNTER, '{wait}', 'Waits for a load in another process.', perResource('leaseWaits')),
  metric('refused_commits', COUNTER, '{commit}', 'Loads that a write overtook.', perResource('refusedCommits')),
  metric('writes', COUNTER, '{write}', 'Sets and invalidations.', perResource('writes')),
  metric('evictions', COUNTER, '{copy}', 'Copies dropped to make room.', perResource('evictions')),
  metric('undecodable', COUNTER, '{record}', 'Stored values that did not decode.', perResource('undecodable')),
  metric('running_loads', LEVEL, '{call}', 'Loader calls that are running.', perResource('runningLoads')),
  metric('queued_loads', LEVEL, '{call}', 'Loader calls that wait for a slot.', perResource('queuedLoads')),
  metric('load_limit', GAUGE, '{call}', 'Loader calls that may run at once, if there is a limit.', (stats) =>
    perResource('loadLimit')(stats).filter(([limit]) => limit < Infinity),
  ),
  metric('watched_keys', LEVEL, '{key}', 'Keys that have a subscriber.', perResource('watchedKeys')),
  metric('local.entries', LEVEL, '{copy}', 'Copies in the local tier.', ({ local }) => [[local.entries]]),
  metric('local.size', LEVEL, 'By', 'Encoded size of the local tier.', ({ local }) => [[local.bytes]]),
  metric('store.pending_writes', LEVEL, '{write}', 'Failed writes to replay.', ({ store }) => [[store.pendingWrites]]),
  metric('store.healthy', GAUGE, '', '1 while the store answers, or else 0.', ({ store }) => [
    [store.healthy ? 1 : 0],
  ]),
]
