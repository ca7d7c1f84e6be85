import { describeBound, failuresOf, figureOf, spreadOf, verdictsOf } from './judge.js'
import { METRICS } from './metrics.js'

export function align(rows) {
  const width = (column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))
  return rows
    .map((row) => `  ${row.map((text, i) => text.padEnd(width(i))).join('   ')}`.trimEnd())
    .join('\n')
}

const bounds = ({ must, aim }) => [
  must ? `must ${describeBound(must)}` : '',
  aim ? `aim ${describeBound(aim)}` : '',
]

/** A cell as soon as it has run: a line for each contender and for each target. */
export function describeCell(cell) {
  const lines = Object.entries(cell.results).map(([name, { label, error }]) => {
    if (error !== undefined) return [label, 'FAILED']
    const spread = spreadOf(cell, name)
    const details = [...cell.extras, ...(cell.tier === 'local' ? [] : ['redisUs'])].flatMap((metric) => {
      const figure = figureOf(cell, name, metric)
      return figure === undefined ? [] : `${METRICS[metric].name} ${METRICS[metric].format(figure)}`
    })
    const main = METRICS[cell.metric].format(figureOf(cell, name))
    return [label, main, spread === undefined ? '' : `spread ${Math.round(100 * spread)}%`, ...details]
  })
  const verdicts = verdictsOf(cell).map((verdict) => [
    `→ ${verdict.text}`,
    ...bounds(verdict).filter(Boolean),
  ])
  const parts = [`${cell.id}: ${cell.title} (${cell.seconds} s)`, align(lines), align(verdicts)]
  return `${[...parts, ...failuresOf(cell)].filter(Boolean).join('\n')}\n`
}

/** The whole run: a line for each target. */
export function summarize({ cells, seconds }) {
  const lines = cells.flatMap((cell) => {
    const figure = figureOf(cell, 'freshet')
    if (figure === undefined) return []
    const [first = [], ...rest] = verdictsOf(cell).map((verdict) => [verdict.text, ...bounds(verdict)])
    return [
      [cell.id, METRICS[cell.metric].format(figure), ...first],
      ...rest.map((line) => ['', '', ...line]),
    ]
  })
  const tally = (kind) => {
    const judged = cells.flatMap(verdictsOf).flatMap((verdict) => verdict[kind] ?? [])
    return `${judged.filter(({ met }) => met).length} of ${judged.length} ${kind}s`
  }
  const failed = cells.filter((cell) => failuresOf(cell).length > 0).map(({ id }) => id)
  const checks = failed.length > 0 ? `FAILED: ${failed.join(', ')}` : 'Every check passed'
  return `${align(lines)}\n\nMet ${tally('must')} and ${tally('aim')} in ${seconds} s. ${checks}.`
}
