// A run's results as Markdown.
import { PEERS } from '../roster.js'
import { describeBound, failuresOf, figureOf, verdictsOf } from './judge.js'
import { METRICS } from './metrics.js'

const HEADINGS = {
  headline: 'Headline',
  batches: 'Batches',
  tags: 'Tags',
  parts: 'Values built from other values',
  reads: 'Reads, one change at a time',
  data: 'Other kinds of data',
  writes: 'Writes',
  doors: 'Tasks, streams and SSE',
  subscriptions: 'Subscriptions',
  scale: 'Scale and reconfirmation',
  eviction: 'Eviction',
  records: 'Memory in Redis',
}

/** The contenders that have a column. The rest share one. */
const COLUMNS = ['freshet', ...PEERS, 'dedupe', 'lru-fetch', 'ioredis']

/** Leaves out the columns that are empty. */
function table(header, rows) {
  const used = header.flatMap((_, i) => (rows.some((row) => row[i]) ? i : []))
  const line = (row) => `| ${used.map((i) => row[i] ?? '').join(' | ')} |`
  return [header, header.map(() => '---'), ...rows].map(line).join('\n')
}

function shown(cell, name, metric = cell.metric) {
  const figure = figureOf(cell, name, metric)
  return figure === undefined ? '' : METRICS[metric].format(figure)
}

function withExtras(cell, name) {
  if (!(name in cell.results)) return ''
  const extras = cell.extras.map((metric) => `${METRICS[metric].name} ${shown(cell, name, metric)}`)
  return shown(cell, name) + (extras.length > 0 ? ` (${extras.join(', ')})` : '')
}

const labelsOf = (cells) =>
  COLUMNS.map((name) => cells.find((cell) => cell.results[name])?.results[name].label)

const titleOf = ({ title }) => title.replace(/getMany|invalidateTag|value\$|^(set|invalidate|task)\b/, '`$&`')

function figures(cells) {
  const rows = cells.map((cell) => {
    const rest = Object.keys(cell.results).filter((name) => !COLUMNS.includes(name))
    const verdicts = verdictsOf(cell)
    const bounds = (kind) =>
      verdicts.some((verdict) => verdict[kind])
        ? verdicts.map((verdict) => describeBound(verdict[kind]) || '–').join('<br>')
        : ''
    return [
      titleOf(cell),
      ...COLUMNS.map((name) => withExtras(cell, name)),
      rest.map((name) => `${cell.results[name].label}: ${withExtras(cell, name)}`).join('<br>'),
      verdicts.map(({ text }) => text).join('<br>'),
      ...['must', 'aim'].map((kind) => bounds(kind).replaceAll('MISSED', '**missed**')),
    ]
  })
  return table(['Work', ...labelsOf(cells), 'Beside', 'Result', 'Must', 'Aim'], rows)
}

function redisCpu(all) {
  const cells = all.filter(
    (cell) => cell.tier !== 'local' && figureOf(cell, 'freshet', 'redisUs') !== undefined,
  )
  const rows = cells.map((cell) => [titleOf(cell), ...COLUMNS.map((name) => shown(cell, name, 'redisUs'))])
  return table(['Work', ...labelsOf(cells)], rows)
}

function provenance({ command, date, seconds, hardware, versions, cells }) {
  const list = Object.entries(versions).map(([name, version]) => `${name} ${version}`)
  const failures = cells.flatMap(failuresOf).map((failure) => ` No figure for ${failure}.`)
  return `From one run of \`${command}\` on ${date}, which took ${seconds} s on ${hardware}. Versions: ${list.join(', ')}.${failures.join('')}`
}

export const resultTables = (run) =>
  [
    provenance(run),
    '![Operations a second of Freshet and other caches](benchmarks.svg)',
    ...Object.entries(HEADINGS).flatMap(([group, heading]) => [
      `### ${heading}`,
      figures(run.cells.filter((cell) => cell.group === group)),
    ]),
    "### Redis's CPU per operation",
    redisCpu(run.cells),
  ].join('\n\n')

export const oneTable = (run) => `${provenance(run)}\n\n${figures(run.cells)}`
