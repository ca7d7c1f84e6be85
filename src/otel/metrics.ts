// Counts are read from `stats()` when the SDK collects. Listening to `events$` would make every hit pay.
import type { Attributes } from '@opentelemetry/api'
import type { CacheStats, KindStats } from '../index.js'
import { COUNTER, GAUGE, LEVEL, type Metric, metric } from './observe.js'

type Read = Metric<CacheStats>['read']

/** `getOrSet` is reported as its kinds of key, which add up to it. */
const perKind =
  (field: keyof KindStats, attributes?: Attributes): Read =>
  ({ resources, kinds }) =>
    Object.entries(resources).flatMap(([resource, stats]): ReturnType<Read> => {
      if (resource !== 'getOrSet' || !kinds.other) return [[stats[field], { resource, ...attributes }]]
      return Object.entries(kinds).map(([kind, own]) => [own[field], { resource, kind, ...attributes }])
    })

const watchedKeys: Read = ({ resources }) =>
  Object.entries(resources).map(([resource, stats]) => [stats.watchedKeys, { resource }])

const disabled: Read = ({ resources, disabled: { resources: off } }) =>
  [...new Set([...Object.keys(resources), ...off])].map((resource) => [
    off.includes(resource) ? 1 : 0,
    { resource },
  ])

// prettier-ignore
export const CACHE_METRICS: readonly Metric<CacheStats>[] = [
  metric('hits', COUNTER, '{read}', 'Reads answered from the local tier or the store.', (stats) => [
    ...perKind('localHits', { tier: 'local' })(stats),
    ...perKind('storeHits', { tier: 'store' })(stats),
  ]),
  metric('stale_hits', COUNTER, '{read}', 'Hits whose value was not fresh.', perKind('staleHits')),
  metric('misses', COUNTER, '{read}', 'Reads that had to wait for a load.', perKind('misses')),
  metric('loads', COUNTER, '{key}', 'Keys loaded from the origin.', perKind('loads')),
  metric('failed_loads', COUNTER, '{key}', 'Loads that failed or timed out.', perKind('failedLoads')),
  metric('lease_waits', COUNTER, '{wait}', 'Waits for a load in another process.', perKind('leaseWaits')),
  metric('refused_commits', COUNTER, '{commit}', 'Loads that a write overtook.', perKind('refusedCommits')),
  metric('writes', COUNTER, '{write}', 'Sets and invalidations.', perKind('writes')),
  metric('evictions', COUNTER, '{copy}', 'Copies dropped to make room.', perKind('evictions')),
  metric('undecodable', COUNTER, '{record}', 'Stored values that did not decode.', perKind('undecodable')),
  metric('audited', COUNTER, '{value}', 'Stored values that an audit compared with a load.', perKind('audited')),
  metric('mismatches', COUNTER, '{value}', 'Audited values that differ from the origin.', perKind('mismatches')),
  metric('running_loads', LEVEL, '{call}', 'Loader calls that are running.', perKind('runningLoads')),
  metric('queued_loads', LEVEL, '{call}', 'Loader calls that wait for a slot.', perKind('queuedLoads')),
  metric('load_limit', GAUGE, '{call}', 'Loader calls that may run at once, if there is a limit.', (stats) =>
    perKind('loadLimit')(stats).filter(([limit]) => limit < Infinity),
  ),
  metric('watched_keys', LEVEL, '{key}', 'Keys that have a subscriber.', watchedKeys),
  metric('disabled', GAUGE, '', '1 while the resource is disabled, or else 0.', disabled),
  metric('local.entries', LEVEL, '{copy}', 'Copies in the local tier.', ({ local }) => [[local.entries]]),
  metric('local.size', LEVEL, 'By', 'Encoded size of the local tier.', ({ local }) => [[local.bytes]]),
  metric('store.pending_writes', LEVEL, '{write}', 'Failed writes to replay.', ({ store }) => [[store.pendingWrites]]),
  metric('store.healthy', GAUGE, '', '1 while the store answers, or else 0.', ({ store }) => [
    [store.healthy ? 1 : 0],
  ]),
]
