// Counts are read from `stats()` when the SDK collects. Listening to `events$` would make every hit pay.
import type { Attributes, BatchObservableResult, Meter, Observable } from '@opentelemetry/api'
import type { Cache, CacheStats, ResourceStats } from '../index.js'

type Kind = 'createObservableCounter' | 'createObservableUpDownCounter' | 'createObservableGauge'

interface Metric {
  readonly name: string
  readonly kind: Kind
  readonly unit: string
  readonly description: string
  readonly read: (stats: CacheStats) => (readonly [value: number, attributes?: Attributes])[]
}

const COUNTER = 'createObservableCounter'
const LEVEL = 'createObservableUpDownCounter'

const perResource =
  (field: keyof ResourceStats, attributes?: Attributes): Metric['read'] =>
  ({ resources }) =>
    Object.entries(resources).map(([resource, counts]) => [counts[field], { resource, ...attributes }])

const metric = (
  name: string,
  kind: Kind,
  unit: string,
  description: string,
  read: Metric['read'],
): Metric => ({
  name: `freshet.${name}`,
  kind,
  unit,
  description,
  read,
})

// prettier-ignore
const METRICS: readonly Metric[] = [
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
  metric('load_limit', 'createObservableGauge', '{call}', 'Loader calls that may run at once, if there is a limit.', (stats) =>
    perResource('loadLimit')(stats).filter(([limit]) => limit < Infinity),
  ),
  metric('watched_keys', LEVEL, '{key}', 'Keys that have a subscriber.', perResource('watchedKeys')),
  metric('local.entries', LEVEL, '{copy}', 'Copies in the local tier.', ({ local }) => [[local.entries]]),
  metric('local.size', LEVEL, 'By', 'Encoded size of the local tier.', ({ local }) => [[local.bytes]]),
  metric('store.pending_writes', LEVEL, '{write}', 'Failed writes to replay.', ({ store }) => [[store.pendingWrites]]),
  metric('store.healthy', 'createObservableGauge', '', '1 while the store answers, or else 0.', ({ store }) => [
    [store.healthy ? 1 : 0],
  ]),
]

/** Returns the function that stops observing. */
export const observeStats = (cache: Pick<Cache, 'stats'>, meter: Meter, common: Attributes): (() => void) => {
  const instruments = new Map<Observable, Metric['read']>(
    METRICS.map(({ name, kind, unit, description, read }) => [
      meter[kind](name, { unit, description }),
      read,
    ]),
  )
  const collect = (result: BatchObservableResult): void => {
    const stats = cache.stats()
    for (const [instrument, read] of instruments) {
      for (const [value, attributes] of read(stats))
        result.observe(instrument, value, { ...common, ...attributes })
    }
  }
  meter.addBatchObservableCallback(collect, [...instruments.keys()])
  return () => meter.removeBatchObservableCallback(collect, [...instruments.keys()])
}
