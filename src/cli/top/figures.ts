// From the totals that processes report to rates, ratios and percentiles.
import type { Activity, ResourceReport } from '../../control/report/report.js'

/** What one process has said about one resource at one moment. */
export type Totals = Pick<ResourceReport, 'activity' | 'loadTimes'>

/** Two reports of one process, by its own clock. A resource has no `before` if it was defined between them. */
export interface Interval {
  readonly before: Totals | undefined
  readonly after: Totals
  readonly seconds: number
}

/** A figure is `null` if there is nothing to measure: no two reports, no read, no load, or no limit. */
export interface Figures {
  readonly readsPerSecond: number | null
  readonly hitRatio: number | null
  readonly localHitRatio: number | null
  readonly storeHitRatio: number | null
  readonly staleRatio: number | null
  readonly loadsPerSecond: number | null
  readonly errorsPerSecond: number | null
  readonly writesPerSecond: number | null
  readonly evictionsPerSecond: number | null
  readonly loadP50Ms: number | null
  readonly loadP95Ms: number | null
  readonly runningLoads: number
  readonly queuedLoads: number
  readonly loadLimit: number | null
}

export const sum = <A>(items: readonly A[], of: (item: A) => number): number =>
  items.reduce((total, item) => total + of(item), 0)

const rounded = (figure: number): number => Number(figure.toPrecision(4))

/** How many loads a second took each duration, shortest first. */
function loadTimesOf(intervals: readonly Interval[]): [number, number][] {
  const rates = new Map<number, number>()
  for (const { before, after, seconds } of intervals) {
    const earlier = new Map(before?.loadTimes)
    for (const [ms, count] of after.loadTimes) {
      const added = count - (earlier.get(ms) ?? 0)
      if (added > 0) rates.set(ms, (rates.get(ms) ?? 0) + added / seconds)
    }
  }
  return [...rates].sort(([a], [b]) => a - b)
}

function percentile(loadTimes: readonly [number, number][], share: number): number | null {
  let left = share * sum(loadTimes, ([, rate]) => rate)
  for (const [ms, rate] of loadTimes) if ((left -= rate) <= 0) return ms
  return null
}

export function figuresOf(all: readonly Interval[]): Figures {
  const intervals = all.filter(({ seconds }) => seconds > 0)
  const rateOf = (count: Exclude<keyof Activity, 'loadLimit'>): number =>
    sum(intervals, ({ before, after, seconds }) => {
      const added = after.activity[count] - (before?.activity[count] ?? 0)
      return Math.max(0, added) / seconds
    })
  const measured = (rate: number): number | null => (intervals.length > 0 ? rounded(rate) : null)
  const [local, store] = [rateOf('localHits'), rateOf('storeHits')]
  const reads = local + store + rateOf('misses')
  const ofReads = (rate: number): number | null => (reads > 0 ? rounded(rate / reads) : null)
  const loadTimes = loadTimesOf(intervals)
  const limit = sum(all, ({ after }) => after.activity.loadLimit ?? Infinity)
  return {
    readsPerSecond: measured(reads),
    hitRatio: ofReads(local + store),
    localHitRatio: ofReads(local),
    storeHitRatio: ofReads(store),
    staleRatio: ofReads(rateOf('staleHits')),
    loadsPerSecond: measured(rateOf('loads')),
    errorsPerSecond: measured(rateOf('failedLoads')),
    writesPerSecond: measured(rateOf('writes')),
    evictionsPerSecond: measured(rateOf('evictions')),
    loadP50Ms: percentile(loadTimes, 0.5),
    loadP95Ms: percentile(loadTimes, 0.95),
    runningLoads: sum(all, ({ after }) => after.activity.runningLoads),
    queuedLoads: sum(all, ({ after }) => after.activity.queuedLoads),
    loadLimit: all.length > 0 && limit < Infinity ? limit : null,
  }
}
