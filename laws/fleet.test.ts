import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { createCache } from '../src/index.js'
import { scenarios, settings } from './fleet/arbitraries.js'
import { explore } from './fleet/explore.js'
import { judgedShare, noTally } from './fleet/judge.js'
import { simulate } from './fleet/simulate.js'
import { checkCacheLaws } from './index.js'

/** The share of its cases that each law must judge. Laws that are not listed excuse almost nothing. */
const LEAST_SHARES = {
  'survives-failover': 0.3,
  'no-resurrection': 0.8,
  'read-your-writes': 0.8,
  'bounded-lag': 0.55,
  'parts-follow': 0.6,
  'no-mix': 0.6,
  'replica-lag': 0.2,
  'single-flight': 0.5,
  'load-limit': 0.45,
  backoff: 0.8,
  'one-outcome': 0.12,
  'stale-never-waits': 0.5,
  'own-context': 0.7,
  progress: 0.7,
}

test('a fleet keeps every law through generated faults, meets every kind of event, and is excused little', async () => {
  const tally = noTally()
  const coverage = await explore(scenarios(settings), { seed: 1, runs: 1000 }, { tally })
  expect(coverage.histories).toBe(1000)
  expect(Object.entries(coverage).filter(([, count]) => count < 5)).toEqual([])
  const toothless = Object.entries(tally).filter(
    ([law, cases]) => cases.judged < 40 || judgedShare(cases) < (LEAST_SHARES[law] ?? 0.9),
  )
  expect(toothless).toEqual([])
}, 180_000)

test("a user's options also meet nested loaders", async () => {
  const names = new Set()
  const watching = (options) => {
    const cache = createCache(options)
    return { ...cache, define: (name, given) => (names.add(name), cache.define(name, given)) }
  }
  await checkCacheLaws({ freshFor: '1m' }, { seed: 1, runs: 12, createCache: watching })
  expect([...names]).toEqual(expect.arrayContaining(['thing', 'list', 'page']))
})

describe("a user's own options keep the laws", () => {
  test.each([
    { freshFor: '10m', load: () => 1 },
    {
      freshFor: '11m',
      jitter: '2m',
      staleFor: '20m',
      staleIfErrorFor: '1d',
      softTimeout: '200ms',
      refreshAhead: true,
    },
    { freshFor: '30s', offlineFor: 0, loadMany: () => new Map(), tags: () => [], maxConcurrentLoads: 4 },
  ])('%j', async (resource) => {
    const { histories, readsAfterFreshness, loads } = await checkCacheLaws(resource, { seed: 2, runs: 40 })
    expect(histories).toBe(40)
    expect(loads).toBeGreaterThan(100)
    if (resource.staleFor) expect(readsAfterFreshness).toBeGreaterThan(0)
  })

  test.each([
    [{ freshFor: 'soon' }, {}, /freshFor/],
    [{ freshFor: '1m', stalefor: '1m' }, {}, /stalefor/],
    [{ freshFor: () => '1m' }, {}, /must be a duration here/],
    [{ freshFor: '1m' }, { leaseFor: -1 }, /leaseFor/],
    [{ freshFor: '1m' }, { seed: 0.5 }, /seed/],
    [{ freshFor: '1m' }, { store: { open() {} } }, /store must be a function/],
  ])('%j with %j is refused', async (resource, options, message) => {
    await expect(checkCacheLaws(resource, options)).rejects.toMatchObject({
      _tag: 'InvalidOption',
      message: expect.stringMatching(message),
    })
  })
})

test('a scenario gives the same history every time', async () => {
  // Tokens are random on purpose, and nothing depends on them.
  const withoutTokens = ({ facts }) => facts.map((fact) => ({ ...fact, token: undefined }))
  for (const scenario of fc.sample(scenarios(settings), { seed: 3, numRuns: 25 }))
    expect(withoutTokens(await simulate(scenario))).toEqual(withoutTokens(await simulate(scenario)))
})
