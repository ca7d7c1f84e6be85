// The ratios to the best peer that were published for version 0.2.0. Freshet must not fall behind them.
import { METRICS } from './report/metrics.js'

/** A hit keeps its own must where that is stricter. */
const HITS = {
  'local-hit': 23.2,
  'local-hit/dates': 11.7,
  'get-or-set/local': 7.06,
  'redis-hit': 2.65,
  'get-or-set/redis': 2.35,
  'redis-hit/codec': 1.56,
  'redis-hit/100KB': 1.95,
  'redis-hit/cluster': 2.13,
  'redis-hit/serial': 0.953,
  'tagged/redis': 3.85,
  'get-many/redis': 1.29,
  'stale-hit': 7.23,
}

/** The writes that were slower than a peer's and have no must of their own. */
const WRITES = {
  set: 0.779,
  'set/object-key': 0.582,
  'set/100KB': 0.463,
  'set/dates': 0.842,
  'set/codec': 0.558,
  'set/cluster': 0.387,
  invalidate: 0.694,
  'cold-fill/string-key': 0.727,
  'cold-fill/object-key': 0.792,
  'cold-fill/50B': 0.607,
  'cold-fill/100KB': 0.423,
  'cold-fill/5MB': 0.525,
  'cold-fill/dates': 0.782,
  'cold-fill/codec': 0.643,
  'cold-fill/shapes': 0.613,
  'cold-fill/dictionaries': 0.303,
  'cold-fill/text': 0.614,
  'cold-fill/bytes': 0.793,
  'get-many/cold': 0.43,
  'get-or-set/cold': 0.797,
  'memoize/cold': 0.786,
  'tagged/cold': 0.799,
}

/** The cell, with its released ratio in its target against the peers. Its aim stays. */
export function withReleasedMust(cell) {
  const stricter = METRICS[cell.metric].more ? Math.max : Math.min
  const mustOf = ({ must }) => (cell.id in HITS ? stricter(must, HITS[cell.id]) : (WRITES[cell.id] ?? must))
  const isMain = ({ against, metric = cell.metric }) => against === 'peers' && metric === cell.metric
  return {
    ...cell,
    targets: cell.targets.map((target) => (isMain(target) ? { ...target, must: mustOf(target) } : target)),
  }
}
