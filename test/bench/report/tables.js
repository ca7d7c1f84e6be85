// A run's results as Markdown, for users. The terminal's report has every cell, and the project's own targets.
import { PEERS } from '../roster.js'
import { failuresOf, figureOf, referenceOf } from './judge.js'
import { digits, METRICS } from './metrics.js'

const MAIN_CELLS = [
  'local-hit local-hit/dates get-or-set/local redis-hit get-or-set/redis redis-hit/codec redis-hit/100KB redis-hit/cluster',
  'redis-hit/serial tagged/redis get-many/redis stale-hit cold-fill zipf set invalidate heap record/1KB',
]
  .join(' ')
  .split(' ')

export const table = (header, rows) =>
  [header, header.map(() => '---'), ...rows].map((row) => `| ${row.join(' | ')} |`).join('\n')

const titleOf = ({ title }) =>
  title.replace(/getMany|getOrSet|memoize|invalidateTag|value\$|^(set|invalidate|task)\b/, '`$&`')

function shown(cell, name) {
  const figure = figureOf(cell, name)
  return figure === undefined ? '' : METRICS[cell.metric].format(figure)
}

/** Freshet's figure over the best peer's. It is `NaN` if there is no peer. */
const ratioOf = (cell, metric = cell.metric) =>
  figureOf(cell, 'freshet', metric) / referenceOf(cell, 'peers', metric)
const times = (ratio) => (Number.isNaN(ratio) ? '' : `${digits(ratio)}×`)

function provenance({ command, date, hardware, versions, cells }) {
  const named = ['Freshet', 'Node', 'Redis', ...PEERS].map((name) => `${name} ${versions[name]}`)
  const failures = cells.flatMap(failuresOf).map((failure) => ` There is no figure for ${failure}.`)
  return `From one run of \`${command}\` on ${date}, on ${hardware}, with ${named.join(', ')}.${failures.join('')}`
}

export function mainTable(run) {
  const rows = MAIN_CELLS.map((id) => run.cells.find((cell) => cell.id === id)).map((cell) => [
    titleOf(cell),
    ...['freshet', ...PEERS].map((name) => shown(cell, name)),
    times(ratioOf(cell)),
    cell.tier === 'local' ? '' : times(ratioOf(cell, 'redisUs')),
  ])
  return [
    table(['Work', 'Freshet', ...PEERS, 'Ratio', "Redis's CPU"], rows),
    provenance(run),
    '![Operations a second of Freshet and other caches](benchmarks.svg)',
  ].join('\n\n')
}

/** Every cell in which a peer has a higher rate, the worst first. */
export function slowerTable({ cells }) {
  const slower = cells.filter((cell) => cell.metric === 'rate' && ratioOf(cell) < 1)
  const rows = slower
    .toSorted((a, b) => ratioOf(a) - ratioOf(b))
    .map((cell) => [titleOf(cell), times(ratioOf(cell))])
  return table(['Work', 'Ratio'], rows)
}

export function stockRatios(run) {
  const rates = run.cells.filter((cell) => cell.metric === 'rate')
  return `${rates.map((cell) => `- ${titleOf(cell)}: ${times(ratioOf(cell))}`).join('\n')}\n\n${provenance(run)}`
}

export const soakResult = (run) =>
  `The live heap changed by ${shown(run.cells[0], 'freshet')}. ${provenance(run)}`
