// The results as text: tables for the docs, and for the terminal also the project's own targets.
import { writeFile } from 'node:fs/promises'
import { describeBound } from '../report/judge.js'
import { digits } from '../report/metrics.js'
import { inDocs, replaceBlock } from '../report/publish.js'
import { table } from '../report/tables.js'
import { align } from '../report/terminal.js'
import { chart, loadOf } from './chart.js'
import { ratioOf, summarize, verdictsOf } from './figures.js'
import { CONTENDERS, GRACE_MS, RUNS, SCENARIOS } from './settings.js'

const inMs = (ms) => `${digits(ms)} ms`
const inSeconds = (ms) => `${digits(ms / 1000)} s`

const FIGURES = {
  failed: ['Failed requests', digits],
  wrong: [`Answers that are wrong ${GRACE_MS / 1000} s after a write`, digits],
  queries: ['Database queries', digits],
  hotQueries: ['Queries for the hot key', digits],
  busyMs: ["Database's busy time", inSeconds],
  worstBusyMs: ['Busy time in the worst second', inSeconds],
  peak: ['Most queries in a second', digits],
  peakBefore: ['Most queries in a second, before the flush', digits],
  p50: ['p50 of reads', inMs],
  p99: ['p99 of reads', inMs],
  p99Before: ['p99 of reads, before the flush', inMs],
  cpuMs: ['CPU of the HTTP processes, for each request', inMs],
}
const FAULTS = ['failed', 'wrong']
const QUIET_ROWS = [...FAULTS, 'queries', 'peak', 'peakBefore', 'p50', 'p99', 'p99Before', 'cpuMs']
const STAMPEDE_ROWS = ['busyMs', 'worstBusyMs', 'peak', 'p99', ...FAULTS]

const isStampede = ({ fleet }) => fleet.database !== undefined

/** A header, and a row for each figure. */
function rowsOf(scenario, figures) {
  const summary = summarize(scenario)
  const rows = figures.map((figure) => {
    const [label, show] = FIGURES[figure]
    const isFault = FAULTS.includes(figure)
    const cells = Object.values(summary).map(({ median, worst }) =>
      isFault && worst[figure] > median[figure]
        ? `${show(median[figure])} (once ${show(worst[figure])})`
        : show(median[figure]),
    )
    const ratio = ratioOf(summary, figure)
    return [label, ...cells, !isFault && Number.isFinite(ratio) ? `${digits(ratio)}×` : '']
  })
  return [[scenario.title, ...Object.keys(summary).map((id) => CONTENDERS[id].name), 'Ratio'], ...rows]
}

function describeScenario(id, scenario) {
  const verdicts = verdictsOf(summarize(scenario), SCENARIOS[id].targets).map(
    ({ figure, text, must, aim }) => [
      `→ ${FIGURES[figure][0]}`,
      text,
      must ? `must ${describeBound(must)}` : `aim ${describeBound(aim)}`,
    ],
  )
  if (!isStampede(scenario)) return [align(rowsOf(scenario, QUIET_ROWS)), align(verdicts)]
  const loads = Object.entries(scenario.runs).map(([contender, runs]) => [
    CONTENDERS[contender].name,
    ...loadOf(runs, scenario.seconds, 1000).map((count) => count.toFixed(1)),
  ])
  return [
    align(rowsOf(scenario, [...STAMPEDE_ROWS, 'queries', 'hotQueries', 'p50', 'cpuMs'])),
    `  Queries running or waiting, in each second:\n${align(loads)}`,
    align(verdicts),
  ]
}

export const describe = ({ scenarios }) =>
  Object.entries(scenarios)
    .flatMap(([id, scenario]) => describeScenario(id, scenario))
    .filter(Boolean)
    .join('\n\n')

/** The chart of the stampedes that ran, if any did. */
export function chartOf(results) {
  const stampedes = Object.values(results.scenarios).filter(isStampede)
  return stampedes.length > 0 ? chart(stampedes, results) : undefined
}

/** Freshet's runs with any of these `figures` above zero, in words. */
export const faultsOf = ({ scenarios }, figures = FAULTS) =>
  Object.entries(scenarios).flatMap(([id, scenario]) =>
    Object.entries(summarize(scenario))
      .filter(([contender]) => !CONTENDERS[contender].isPeer)
      .flatMap(([contender, { worst }]) =>
        figures
          .filter((figure) => worst[figure] > 0)
          .map((figure) => `${id}, ${CONTENDERS[contender].name}: ${FIGURES[figure][0]}: ${worst[figure]}`),
      ),
  )

function provenance({ date, hardware, versions }) {
  const named = ['Freshet', 'Node', 'Redis', 'Valkey', 'PostgreSQL', 'bentocache', 'cache-manager']
  const used = named.flatMap((name) => (versions[name] ? `${name} ${versions[name]}` : []))
  return `Medians of ${RUNS} runs of \`npm run bench:service\` on ${date}, on ${hardware}, with ${used.join(', ')}.`
}

/** Writes the quiet case, the stampedes with their chart, or both. */
export async function publish(results) {
  const markdownOf = (scenario, figures) => {
    const [header, ...rows] = rowsOf(scenario, figures)
    return table(header, rows)
  }
  const { quiet, ...stampedes } = results.scenarios
  if (quiet) await replaceBlock('service', `${markdownOf(quiet, QUIET_ROWS)}\n\n${provenance(results)}`)
  const svg = chartOf(results)
  if (!svg) return
  await writeFile(inDocs('stampedes.svg'), svg)
  const tables = Object.values(stampedes).map((scenario) => markdownOf(scenario, STAMPEDE_ROWS))
  const image = "![The database's load over time in four stampedes](stampedes.svg)"
  await replaceBlock('stampedes', [image, ...tables, provenance(results)].join('\n\n'))
}
