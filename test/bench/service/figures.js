// From what a run saw to its figures, their medians and the verdicts on them.
import { median } from '../measure.js'
import { digits } from '../report/metrics.js'
import { CONTENDERS } from './settings.js'

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0)

function percentile(times, share) {
  const sorted = times.map(({ ms }) => ms).sort((a, b) => a - b)
  return sorted[Math.ceil(share * sorted.length) - 1]
}

/** The most queries that were asked for in any one second. */
function peak(queries) {
  const times = queries.map(({ askedMs }) => askedMs).sort((a, b) => a - b)
  let [most, first] = [0, 0]
  for (const [last, time] of times.entries()) {
    while (times[first] <= time - 1000) first++
    most = Math.max(most, last - first + 1)
  }
  return most
}

/** The mean number of queries between `fromMs` and `toMs` that were past `stage` and had not ended. */
export function meanQueries(queries, stage, fromMs, toMs) {
  const overlapMs = (query) => Math.min(query.endedMs, toMs) - Math.max(query[stage], fromMs)
  return sum(queries.map(overlapMs).filter((ms) => ms > 0)) / (toMs - fromMs)
}

function figuresOf({ times, queries, cpuMs, failures, wrong }, { seconds, atSecond }) {
  const served = queries.filter(({ endedMs }) => endedMs !== undefined)
  const windows = Array.from({ length: seconds * 10 }, (_, tenth) => tenth * 100)
  return {
    failed: failures.length,
    wrong: wrong.length,
    cpuMs,
    queries: queries.length,
    hotQueries: queries.filter(({ kind }) => kind === 'bestsellers').length,
    busyMs: sum(served.map(({ beganMs, endedMs }) => endedMs - beganMs)),
    worstBusyMs: 1000 * Math.max(...windows.map((ms) => meanQueries(served, 'beganMs', ms, ms + 1000))),
    peak: peak(queries),
    peakBefore: peak(queries.filter(({ askedMs }) => askedMs < atSecond * 1000)),
    p50: percentile(times, 0.5),
    p99: percentile(times, 0.99),
    p99Before: percentile(
      times.filter(({ dueMs }) => dueMs < atSecond * 1000),
      0.99,
    ),
  }
}

/** Each contender's `median` and `worst` of every figure, over its runs of a scenario. */
export function summarize(scenario) {
  const summaries = Object.entries(scenario.runs).map(([id, runs]) => {
    const figures = runs.map((seen) => figuresOf(seen, scenario))
    const over = (pick) =>
      Object.fromEntries(Object.keys(figures[0]).map((name) => [name, pick(figures.map((run) => run[name]))]))
    return [id, { median: over(median), worst: over((values) => Math.max(...values)) }]
  })
  return Object.fromEntries(summaries)
}

const PEERS = Object.keys(CONTENDERS).filter((id) => CONTENDERS[id].isPeer)

/** Freshet's median over a peer's, or over the best of the `peers`. It is `NaN` if one of them did not run. */
export function ratioOf(summary, figure, against = 'peers', of = 'freshet') {
  const references = (against === 'peers' ? PEERS : [against]).map((id) => summary[id]?.median[figure])
  return summary[of]?.median[figure] / Math.min(...references)
}

/** A count is judged by the worst run, since a median would hide one that failed. */
export function verdictsOf(summary, targets) {
  return targets.flatMap(({ of = 'freshet', figure, against, must, aim }) => {
    const value = against ? ratioOf(summary, figure, against, of) : summary[of]?.worst[figure]
    if (value === undefined || Number.isNaN(value)) return []
    const show = (number) => `${digits(number)}${against ? '×' : ''}`
    const judge = (bound) =>
      bound === undefined ? undefined : { met: value <= bound, bound: `≤ ${show(bound)}` }
    const reference = against === 'peers' ? 'best peer' : (against ?? 'in the worst run')
    return {
      figure,
      text: `${of === 'freshet' ? '' : `${of}: `}${show(value)} ${reference}`,
      must: judge(must),
      aim: judge(aim),
    }
  })
}
