import { beforeAll, describe, expect, test, vi } from 'vitest'
import { judge } from '../../src/cli/rehearse/judge.js'
import { perform } from '../../src/cli/rehearse/perform.js'
import { burst, usual, type Scenario } from '../../src/cli/rehearse/scenarios.js'
import { redisStage, type Stage } from '../../src/cli/rehearse/stage.js'
import { cleanUp } from '../support/index.js'

let stage: Stage

beforeAll(async () => {
  vi.stubEnv('NODE_OPTIONS', '--import tsx')
  stage = await redisStage()
  cleanUp(() => stage.close())
})

/** Sends 250 readers in each of four processes to one key, and gives what happened after the warming up. */
async function stampede(changes: Partial<Scenario>, strategy: 'freshet' | 'cache-aside' = 'freshet') {
  const scenario = { ...usual, name: '', summary: '', traffic: burst(250), ...changes }
  const run = await perform(stage, scenario, { strategy, jitter: 0 })
  const warmed = scenario.warm.length
  if (strategy === 'freshet') expect(judge(run, scenario).filter(({ broken }) => broken)).toEqual([])
  const reads = run.reads.slice(4 * warmed)
  return {
    struck: run.struck,
    loads: run.loads.filter(({ key }) => key === 'k0').slice(warmed),
    reads,
    serials: [...new Set(reads.map(({ row }) => row?.serial))],
  }
}

describe('4 processes with 250 readers each', () => {
  test('cause hundreds of loads without protection', async () => {
    const { loads } = await stampede({ loadMs: 20 }, 'cache-aside')
    expect(loads.length).toBeGreaterThanOrEqual(250)
  })

  const loaders = [
    { loader: 'a quick load', loadMs: 100, leaseMs: 3000 },
    { loader: 'a load of three leases', loadMs: 2400, leaseMs: 800 },
  ]

  test.for(loaders)('share one load of a cold key: $loader', async ({ loadMs, leaseMs }) => {
    const { loads, reads, serials } = await stampede({ loadMs, leaseMs })
    expect(loads).toHaveLength(1)
    expect(reads).toHaveLength(1000)
    expect(serials).toEqual([loads[0]?.serial])
  })

  test.for(loaders)(
    'share one refresh of a stale key, and none waits: $loader',
    async ({ loadMs, leaseMs }) => {
      // The readers come in five waves, so that a lease that lapsed during the load would be taken again.
      const waves = [0, 1, 2, 3, 4].flatMap((wave) => burst(50, 1000 + (wave * loadMs) / 6)())
      const windows = { freshForMs: 1000, staleForMs: 60_000 }
      const { loads, reads } = await stampede({
        loadMs,
        leaseMs,
        ...windows,
        warm: ['k0'],
        traffic: () => waves,
      })
      expect(loads).toHaveLength(1)
      expect(reads).toHaveLength(1000)
      const meanwhile = reads.filter(({ startMs }) => startMs < loads[0]!.startMs + loadMs / 2)
      expect(meanwhile.length).toBeGreaterThanOrEqual(50)
      expect(meanwhile.filter(({ row }) => row!.serial >= loads[0]!.serial)).toEqual([])
    },
  )

  test('replace a holder that is killed with SIGKILL once, within leaseFor', async () => {
    const leaseMs = 1500
    const { loads, reads, serials, struck } = await stampede({
      loadMs: 200,
      leaseMs,
      fault: { _tag: 'CrashHolder' },
    })
    expect(loads.map(({ host }) => host === struck?.victim)).toEqual([true, false])
    expect(loads[1]!.startMs - struck!.endMs).toBeLessThan(leaseMs + 250)
    expect(reads).toHaveLength(750)
    expect(serials).toEqual([loads[1]?.serial])
  })
})
