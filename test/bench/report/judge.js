// From a cell's rounds to its medians, ratios and verdicts.
import { median } from '../measure.js'
import { PEERS } from '../roster.js'
import { digits, METRICS } from './metrics.js'

function samplesOf(cell, name, metric) {
  const { error, rounds = [] } = cell.results[name] ?? {}
  return error === undefined ? rounds.flatMap((round) => round[metric] ?? []) : []
}

/** A contender's median, if it ran and passed its checks. */
export function figureOf(cell, name, metric = cell.metric) {
  const samples = samplesOf(cell, name, metric)
  return samples.length > 0 ? median(samples) : undefined
}

/** The range of a contender's rounds, as a share of their median. */
export function spreadOf(cell, name) {
  const samples = samplesOf(cell, name, cell.metric)
  return samples.length > 1 ? (Math.max(...samples) - Math.min(...samples)) / median(samples) : undefined
}

export const failuresOf = (cell) =>
  Object.values(cell.results).flatMap(({ label, error }) => (error ? `${cell.id}, ${label}: ${error}` : []))

export function referenceOf(cell, against, metric) {
  const names = (against === 'peers' ? PEERS : [against]).filter((name) => name in cell.results)
  const figures = names.map((name) => figureOf(cell, name, metric))
  // A peer that failed might have been the best.
  if (names.length === 0 || figures.includes(undefined)) return undefined
  return METRICS[metric].more ? Math.max(...figures) : Math.min(...figures)
}

/** Each of the cell's targets that this run can judge. A ratio is Freshet's figure over the reference's. */
export function verdictsOf(cell) {
  return cell.targets.flatMap(({ against, metric = cell.metric, must, aim }) => {
    const { name, more, format } = METRICS[metric]
    const value = figureOf(cell, 'freshet', metric) / (against ? referenceOf(cell, against, metric) : 1)
    if (Number.isNaN(value)) return []
    const show = against ? (ratio) => `${digits(ratio)}×` : format
    const judge = (bound) =>
      bound === undefined
        ? undefined
        : { met: more ? value >= bound : value <= bound, bound: `${more ? '≥' : '≤'} ${show(bound)}` }
    const reference = against === 'peers' ? 'best peer' : cell.results[against]?.label
    const text = [metric !== cell.metric && name, show(value), reference].filter(Boolean).join(' ')
    return { text, ratio: show(value), must: judge(must), aim: judge(aim) }
  })
}

export const describeBound = (judged) => (judged ? `${judged.bound} ${judged.met ? 'met' : 'MISSED'}` : '')
