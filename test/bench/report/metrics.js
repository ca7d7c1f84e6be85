/** Three significant digits, and every digit before the point. */
export const digits = (value) =>
  value.toLocaleString(
    'en-US',
    Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 },
  )

const perSecond = (rate) =>
  rate >= 1e6 ? `${digits(rate / 1e6)}M/s` : rate >= 1e3 ? `${digits(rate / 1e3)}k/s` : `${digits(rate)}/s`

const inUnit = (unit) => (value) => `${digits(value)}${unit}`

/** The figures that workloads give. Less is better unless `more` is. */
export const METRICS = {
  rate: { name: 'rate', more: true, format: perSecond },
  redisUs: { name: 'Redis CPU', format: inUnit(' µs') },
  p50Us: { name: 'p50', format: inUnit(' µs') },
  p50Ms: { name: 'p50', format: inUnit(' ms') },
  p99Ms: { name: 'p99', format: inUnit(' ms') },
  eachUs: { name: 'time', format: inUnit(' µs') },
  bytes: { name: 'memory each', format: inUnit(' B') },
  leftBytes: { name: 'left behind each', format: (bytes) => `${digits(Math.round(bytes * 10) / 10 + 0)} B` },
  loads: { name: 'loads', format: digits },
  hitPercent: { name: 'hit ratio', more: true, format: inUnit('%') },
  growthPercent: { name: 'growth', format: inUnit('%') },
  heapMiB: { name: 'heap', format: inUnit(' MiB') },
}
