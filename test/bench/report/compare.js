// Two runs side by side. Ratios to the best peer are compared, because the machine's speed differs between runs.
import { PEERS } from '../roster.js'
import { figureOf, referenceOf, spreadOf } from './judge.js'
import { digits, METRICS } from './metrics.js'
import { align } from './terminal.js'

/** A figure that is measured once has no spread, and still varies a little. */
const LEAST_SPREAD = 0.01

function standingOf(cell) {
  const figure = figureOf(cell, 'freshet')
  const best = referenceOf(cell, 'peers', cell.metric)
  const peer = PEERS.find((name) => figureOf(cell, name) === best)
  const ratio = figure / best
  return {
    ratio,
    spread: ((spreadOf(cell, 'freshet') ?? 0) + (spreadOf(cell, peer) ?? 0)) / 2,
    texts: [
      figure === undefined ? 'no figure' : METRICS[cell.metric].format(figure),
      Number.isNaN(ratio) ? '' : `${digits(ratio)}×`,
    ],
  }
}

const percent = (share) => `${Math.round(100 * share)}%`

/** A line for each cell of both runs, marked if its ratio got worse by more than their spreads together. */
export function compare(oldRun, newRun) {
  const lines = newRun.cells.flatMap((cell) => {
    const old = oldRun.cells.find(({ id, metric }) => id === cell.id && metric === cell.metric)
    if (!old) return []
    const [before, after] = [old, cell].map(standingOf)
    const loss = (METRICS[cell.metric].more ? -1 : 1) * (after.ratio / before.ratio - 1)
    const spread = Math.max(before.spread + after.spread, LEAST_SPREAD)
    const flag = loss > spread ? `WORSE by ${percent(loss)}, spread ${percent(spread)}` : ''
    return [[cell.id, ...before.texts, ...after.texts, flag]]
  })
  const worse = lines.filter((line) => line.at(-1)).length
  const header = ['cell', 'old', 'to best peer', 'new', 'to best peer']
  return `${align([header, ...lines])}\n\n${worse} of ${lines.length} common cells got worse.`
}
