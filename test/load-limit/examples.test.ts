// The default limit against no limit, through real caches.
import { expect, test } from 'vitest'
import { seededRandom } from '../../src/testing/random.js'
import {
  coldStart,
  fewSlowLoads,
  logNormalApi,
  overload,
  quickBesideSlow,
  slowingApi,
  verySlowBurst,
} from './examples.js'
import { throughCache } from './through-cache.js'
import { type Outcome, summary, type Workload } from './workload.js'

const withAndWithout = async (workload: Workload) => [
  await throughCache(workload, true),
  await throughCache(workload, false),
]

test.each([
  ['an API that goes from 1 s to 3 s', slowingApi],
  ['loads of which 90% take 5 ms and 10% take 2 s', fewSlowLoads],
  ['log-normal times around 500 ms', logNormalApi],
  ['2,000 calls at once that take 5 to 29 s', verySlowBurst],
])('the limit does little harm to %s', async (_, example) => {
  const [limited, unlimited] = (await withAndWithout(example(seededRandom(1)))).map(summary)
  expect(limited.failed).toBe(0)
  expect(limited.p50).toBeLessThanOrEqual(1.2 * unlimited.p50)
  expect(limited.p99).toBeLessThanOrEqual(2 * unlimited.p99)
})

test('getOrSet keys of 5 ms do not wait for keys of 10 s', async () => {
  const workload = quickBesideSlow(seededRandom(1))
  const ofKind = (outcomes: Outcome[], kind: number) =>
    summary(outcomes.filter(({ read }) => read.resource === kind))
  const limited = await throughCache(workload, true, 'getOrSet')
  const unlimited = await throughCache(workload, false, 'getOrSet')
  expect(ofKind(limited, 0).longest).toBeLessThan(ofKind(unlimited, 0).longest + 20)
  expect(ofKind(limited, 1).failed).toBe(0)
  expect(ofKind(limited, 1).p99).toBeLessThan(2 * ofKind(unlimited, 1).p99)
})

test('under overload most reads stay quick, no more fail than with no limit, and it recovers at once', async () => {
  const untilMs = 40_000
  const [limited, unlimited] = await withAndWithout(overload(seededRandom(1), untilMs))
  const justAfter = (outcomes: Outcome[]) =>
    summary(outcomes.filter(({ read }) => read.at > untilMs && read.at < untilMs + 2000))
  expect(summary(limited).failed).toBeLessThanOrEqual(summary(unlimited).failed)
  expect(summary(limited).p50).toBeLessThan(summary(unlimited).p50 / 2)
  expect(justAfter(limited).failed).toBe(0)
  expect(justAfter(limited).p50).toBeLessThan(justAfter(unlimited).p50 / 2)
})

test.each([
  [1, 1],
  [10, 1],
  [40, 1],
  [1, 8],
])(
  '1,500 cold keys of %i resources in %i processes all get through a pool of 10',
  async (resources, processes) => {
    const workload = coldStart(seededRandom(1), resources, processes)
    const [limited, unlimited] = (await withAndWithout(workload)).map(summary)
    expect(unlimited.failed).toBeGreaterThan(1200)
    expect(limited.failed).toBe(0)
    // The pool needs 15 s.
    expect(limited.longest).toBeLessThan(1.15 * 15_000)
  },
)
