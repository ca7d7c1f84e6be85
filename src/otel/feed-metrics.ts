import type { FeedStats } from '../postgres/events.js'
import { COUNTER, GAUGE, type Metric, metric } from './observe.js'

const one =
  (read: (stats: FeedStats) => number): Metric<FeedStats>['read'] =>
  (stats) => [[read(stats), { slot: stats.slot }]]

const each =
  (field: 'errors' | 'invalidatedAll', label: string): Metric<FeedStats>['read'] =>
  (stats) =>
    Object.entries(stats[field]).map(([name, count]) => [count, { slot: stats.slot, [label]: name }])

// prettier-ignore
export const FEED_METRICS: readonly Metric<FeedStats>[] = [
  metric('feed.consuming', GAUGE, '', '1 in the process that reads the slot, or else 0.', one(({ consuming }) => Number(consuming))),
  metric('feed.lag', GAUGE, 's', 'How long WAL has waited to be confirmed.', one(({ lagMs }) => lagMs / 1000)),
  metric('feed.backlog', GAUGE, 'By', 'WAL that is not yet confirmed.', one(({ lagBytes }) => lagBytes)),
  metric('feed.changes', COUNTER, '{change}', 'Changes of followed tables that were handled.', one(({ changes }) => changes)),
  metric('feed.errors', COUNTER, '{error}', 'Errors of the feed.', each('errors', 'error')),
  metric('feed.invalidated_all', COUNTER, '{invalidation}', 'Times that the feed invalidated everything.', each('invalidatedAll', 'reason')),
]
