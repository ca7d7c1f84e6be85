import { table } from '../table.js'
import type { Verdict } from './judge.js'
import { STEP_MS, type Figures } from './measure.js'
import { type HostPools, POOL_SIZE } from './origin.js'
import { HOST_COUNT } from './scenarios.js'
import type { Stage } from './stage.js'

const CHART_WIDTH = 56
const BARS = '·▁▂▃▄▅▆▇█'

export interface Result extends Figures {
  readonly contender: string
  /** Only Freshet is held to the laws. */
  readonly laws: readonly Verdict[]
}

export interface Report {
  readonly scenario: string
  readonly summary: string
  readonly store: Stage['store']
  readonly loadMs: number
  readonly hostPools: HostPools | undefined
  readonly results: readonly Result[]
}

const count = (n: number) => n.toLocaleString('en-US')
const time = (ms: number) => `${ms < 10 ? ms.toFixed(2) : count(Math.round(ms))} ms`

/** A report as a table, a chart and the verdicts. */
export function describeReport({ scenario, summary, store, loadMs, hostPools, results }: Report): string {
  const fleet = store === 'redis' ? 'processes on Redis' : 'caches on the embedded store'
  const rows = results.map((result) => [
    result.contender,
    count(result.originLoads),
    count(result.peakConcurrency),
    time(result.p50Ms),
    time(result.p99Ms),
    `${count(result.reads - result.failedReads)}/${count(result.reads)}`,
  ])
  const pool = hostPools ? `${hostPools.size} connections for each` : `${POOL_SIZE} connections`
  const origin = `the origin has ${pool} and takes ${time(loadMs)} a load`
  return [
    `${scenario}: ${summary}\n${HOST_COUNT} ${fleet}; ${origin}`,
    table([['', 'origin loads', 'peak at once', 'p50', 'p99', 'answered'], ...rows], 'right'),
    chart(results),
    results.flatMap(verdicts).join('\n'),
  ].join('\n\n')
}

function chart(results: readonly Result[]): string {
  const peak = Math.max(1, ...results.map((result) => result.peakConcurrency))
  const steps = Math.max(...results.map((result) => result.timeline.length))
  const perColumn = Math.ceil(steps / CHART_WIDTH)
  const bars = (timeline: readonly number[]) =>
    Array.from({ length: Math.ceil(timeline.length / perColumn) }, (_, column) => {
      const height = Math.max(...timeline.slice(column * perColumn, (column + 1) * perColumn))
      return BARS[Math.ceil((height / peak) * (BARS.length - 1))]
    }).join('')
  const legend = `Loads at the origin over ${time(steps * STEP_MS)} (█ is ${count(peak)}, · is none)`
  return `${legend}\n${table(results.map((result) => [result.contender, bars(result.timeline)]))}`
}

function verdicts({ contender, laws }: Result): string[] {
  const kept = laws.filter(({ broken }) => broken === null).map(({ law }) => law)
  return [
    ...(kept.length > 0 ? [`${contender} kept ${kept.join(', ')}`] : []),
    ...laws.flatMap(({ law, broken }) => (broken === null ? [] : `${contender} BROKE ${law}: ${broken}`)),
  ]
}
