import type { Cache } from '../../src/index.js'
import { until } from './until.js'

/** A miss returns while its commit is on its way. This waits until the store has answered all of them. */
export const committed = (cache: Cache) =>
  until(() => Object.values(cache.stats().resources).every(({ flights }) => flights === 0))
