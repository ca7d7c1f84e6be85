import { beforeAll, describe, expect, test, vi } from 'vitest'
import { rehearse } from '../../src/cli/rehearse/command.js'
import type { Report } from '../../src/cli/rehearse/report.js'
import { scenarios } from '../../src/cli/rehearse/scenarios.js'
import { run } from './run.js'

test('with no scenario it prints a table and a chart of the stampede, and needs no Redis', async () => {
  const { code, stdout, stderr } = await run(['rehearse'], { PATH: '' })
  expect(code).toBe(0)
  expect(stdout).toMatch(/embedded store/)
  expect(stdout).toMatch(/origin loads +peak at once +p50 +p99/)
  expect(stdout).toMatch(/cache-aside +[\d,]{3,} +[\d,]{3,} /)
  expect(stdout).toMatch(/Freshet +1 +1 .* 1,000\/1,000/)
  expect(stdout).toMatch(/cache-aside +[·▁-█]*█/)
  expect(stderr).toContain('stampede 3/3: Freshet')
})

test('with --redis it uses real processes and a server of its own, and --json gives the figures', async () => {
  const { code, stdout } = await run(['rehearse', '--redis', '--json'])
  expect(code).toBe(0)
  const results = [{ contender: 'cache-aside' }, { originLoads: 1 }, { originLoads: 1, reads: 1000 }]
  expect(JSON.parse(stdout)).toMatchObject({ ok: true, scenarios: [{ store: 'redis', results }] })
})

describe('every scenario', () => {
  const results = new Map<string, Report['results']>()
  const loads = (name: string) => results.get(name)!.map(({ originLoads }) => originLoads)

  // They mostly wait, so they run side by side.
  beforeAll(async () => {
    vi.stubEnv('NODE_OPTIONS', '--import tsx')
    const runs = scenarios.map(async ({ name }) => {
      const { data } = await rehearse(name, { redis: false, progress() {} })
      results.set(name, (data as { scenarios: Report[] }).scenarios[0]!.results)
    })
    await Promise.all(runs)
  }, 180_000)

  test.for(scenarios)('$name compares three ways, and Freshet answers every read lawfully', ({ name }) => {
    const [aside, locking, ...freshet] = results.get(name)!
    expect([aside?.contender, locking?.contender]).toEqual(['cache-aside', 'lock-and-poll'])
    expect(freshet.length).toBeGreaterThan(0)
    for (const { reads, failedReads, originLoads, laws } of freshet) {
      expect(Math.min(reads, originLoads, laws.length)).toBeGreaterThan(0)
      expect(failedReads).toBe(0)
      expect(laws.filter(({ broken }) => broken)).toEqual([])
    }
  })

  test('the figures show what each scenario is about', () => {
    expect(loads('stampede').slice(1)).toEqual([1, 1])
    expect(loads('cold-start')[2]).toBe(100)
    expect(loads('flush')[2]).toBe(50)
    expect(loads('restart')[2]).toBeLessThan(200 / 4)
    expect(results.get('small-pool')![0]!.failedReads).toBeGreaterThan(400)
    expect(loads('slow-loader')[1]).toBeGreaterThan(1)
    expect(loads('slow-loader')[2]).toBe(1)
    expect(loads('crashed-holder')[2]).toBe(2)
    expect(loads('hot-key')[0]).toBeGreaterThan(10 * loads('hot-key')[2]!)
    const [, , together, spread] = results.get('mass-expiry')!
    expect(spread!.peakConcurrency).toBeLessThan(together!.peakConcurrency)
  })
})
