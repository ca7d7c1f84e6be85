import { GRACE_MS } from './ledger.js'
import { HOT_FRESH_MS, LOCAL_ENTRIES, POOL_SIZE, PRODUCTS } from './shop.js'

function percentile(times, share) {
  const sorted = times.map(({ ms }) => ms).sort((a, b) => a - b)
  return sorted[Math.ceil(share * sorted.length) - 1]
}

/** The most of these sorted times that fall in any one second. */
function peak(times) {
  let [most, first] = [0, 0]
  for (const [last, time] of times.entries()) {
    while (times[first] <= time - 1000) first++
    most = Math.max(most, last - first + 1)
  }
  return most
}

export function figuresOf({ startedOn, times, failures, wrong, cpu }, queriedAt, { seconds, flushAtSecond }) {
  const flushMs = flushAtSecond * 1000
  const queries = queriedAt
    .map((at) => at - startedOn)
    .filter((ms) => ms >= 0 && ms < seconds * 1000)
    .sort((a, b) => a - b)
  return {
    failed: failures.length,
    wrong: wrong.length,
    cpu,
    queries: queries.length,
    peak: peak(queries),
    peakBefore: peak(queries.filter((ms) => ms < flushMs)),
    p50: percentile(times, 0.5),
    p99: percentile(times, 0.99),
    p99Before: percentile(
      times.filter(({ dueMs }) => dueMs < flushMs),
      0.99,
    ),
  }
}

const count = (n) => n.toLocaleString('en')
const ms = (n) => `${n.toFixed(1)} ms`
const ROWS = [
  ['Failed requests', 'failed', count],
  [`Answers that are wrong ${GRACE_MS / 1000} s after a write`, 'wrong', count],
  ['Database queries', 'queries', count],
  ['Most queries in a second', 'peak', count],
  ['Most queries in a second, before the flush', 'peakBefore', count],
  ['p50 of reads', 'p50', ms],
  ['p99 of reads', 'p99', ms],
  ['p99 of reads, before the flush', 'p99Before', ms],
  ['CPU of the HTTP processes, for each request', 'cpu', (n) => `${n.toFixed(2)} ms`],
]

export function markdownOf(results, plan, { hardware, versions }) {
  const { processes, delayMs, rate, seconds, flushAtSecond } = plan
  const line = (cells) => `| ${cells.join(' | ')} |`
  const peers = results.filter(({ isPeer }) => isPeer)
  const own = results.find(({ isPeer }) => !isPeer)
  const ratio = (field) => `${(own[field] / Math.min(...peers.map((peer) => peer[field]))).toFixed(2)}×`
  const named = ['Freshet', 'Node', 'Redis', 'Valkey', 'PostgreSQL', 'bentocache', 'cache-manager']
  return [
    `${processes} HTTP processes serve ${rate} requests a second for ${seconds} s: Zipf reads of ${count(PRODUCTS)} pages, ` +
      `and 1% writes.\nEach has ${POOL_SIZE} connections to PostgreSQL and a local tier of ${count(LOCAL_ENTRIES)} entries. ` +
      `Redis answers ${delayMs} ms late, and is flushed after ${flushAtSecond} s.\nA page is built from five products and ` +
      `a price range. Every request also reads a slow query's result, which is fresh for ${HOT_FRESH_MS / 1000} s.`,
    [
      line(['', ...results.map(({ name }) => name)]),
      line(['---', ...results.map(() => '--:')]),
      ...ROWS.map(([label, field, show]) => line([label, ...results.map((result) => show(result[field]))])),
    ].join('\n'),
    own &&
      peers.length > 0 &&
      `Against the best peer, the p99 of ${own.name} is ${ratio('p99')} and its peak of queries ${ratio('peak')}.`,
    `${hardware}. ${named.flatMap((name) => (versions[name] ? `${name} ${versions[name]}` : [])).join(', ')}.`,
  ]
    .filter(Boolean)
    .join('\n\n')
}
