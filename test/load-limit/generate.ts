// Origins and traffic that are generated from a seed.
import { seededRandom } from '../../src/testing/random.js'
import { arrivals, logNormal, type PlannedRead } from './workload.js'

/** Below the default `loadTimeout`. */
const LONGEST_QUERY_MS = 25_000

function choices(seed: number) {
  const random = seededRandom(seed)
  const between = (least: number, most: number) => Math.round(least * (most / least) ** random())
  const oneOf = <A>(...options: A[]) => options[Math.floor(random() * options.length)]
  const sigma = oneOf(0, 0.1, 0.3, 0.6, 1)
  const slowShare = oneOf(0, 0, 0.02, 0.1, 0.3)
  const slowBy = between(3, 30)
  const timeAround = (ms: number) =>
    Math.min(LONGEST_QUERY_MS, logNormal(random, ms, sigma) * (random() < slowShare ? slowBy : 1))
  const meanFactor = Math.exp(sigma ** 2 / 2) * (1 + slowShare * (slowBy - 1))
  return { random, between, oneOf, timeAround, meanFactor, spread: { sigma, slowShare, slowBy } }
}

/** Steady reads that the origin can bear, also after its speed has changed. */
export function bearable(seed: number) {
  const { random, between, oneOf, timeAround, meanFactor, spread } = choices(seed)
  const medianMs = between(2, 2000)
  const change = oneOf(1, 0.3, 2, 3, 10)
  const perSecond = between(5, 200)
  const lastsMs = Math.max(60_000, 40 * medianMs * change)
  const changesAt = lastsMs * (0.2 + 0.4 * random())
  const busy = (perSecond * medianMs * meanFactor * Math.max(1, change)) / 1000
  const width = busy > 100 ? Infinity : oneOf(Infinity, Math.ceil(4 + busy * 1.5), Math.ceil(4 + busy * 3))
  const errorShare = oneOf(0, 0, 0.05, 0.3)
  const reads = arrivals(random, perSecond, 0, lastsMs).map((at): PlannedRead => ({
    at,
    ms: timeAround(at < changesAt ? medianMs : medianMs * change),
    throws: random() < errorShare,
  }))
  return { width, reads, about: { medianMs, change, perSecond, width, errorShare, ...spread } }
}

/** More keys at once than a small pool can serve before its timeout, but few enough to be served in time. */
export function flood(seed: number) {
  const { random, between, oneOf, timeAround, meanFactor, spread } = choices(seed)
  const width = between(4, 30)
  const meanMs = between(20, 25 * width)
  const count = Math.min(3000, Math.round((between(8000, 25_000) * width) / meanMs))
  const resources = oneOf(1, 1, 3, 10)
  const processes = oneOf(1, 1, 2, 4)
  const mostQueries = oneOf(1, 1, 3)
  const reads = Array.from({ length: count }, (_, n): PlannedRead => ({
    at: 0,
    ms: timeAround(meanMs / meanFactor / ((1 + mostQueries) / 2)),
    queries: 1 + Math.floor(random() * mostQueries),
    resource: Math.floor(n / processes) % resources,
    process: n % processes,
  }))
  return { width, reads, about: { width, meanMs, count, resources, processes, mostQueries, ...spread } }
}
