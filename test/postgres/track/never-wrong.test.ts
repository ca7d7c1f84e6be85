import fc from 'fast-check'
import { expect, test } from 'vitest'
import { createCache } from '../../../src/index.js'
import { follow } from '../../../src/postgres/index.js'
import { redisStore } from '../../../src/redis/index.js'
import { startPostgres } from '../server.js'
import { openBench } from './never-wrong.js'
import { scenarios } from './scenarios.js'

const postgres = await startPostgres()
const seed = Number(process.env.SEED ?? 1)
// A scenario makes about 400 checks, so `SCENARIOS=300` makes over 100,000.
const numRuns = Number(process.env.SCENARIOS ?? 12)

test(
  'once the feed has caught up, every cached result equals that of its query',
  { timeout: 20_000 * numRuns },
  async () => {
    const { check, counts } = await openBench(postgres, { createCache, redisStore, follow })
    await fc.assert(fc.asyncProperty(scenarios(), check), {
      seed,
      numRuns,
      endOnFailure: !process.env.SHRINK,
    })
    console.log(counts)
    // A cache that kept nothing, or writes that changed nothing, would pass too.
    expect(counts.hits / counts.checks).toBeGreaterThan(0.5)
    expect(counts.changed / counts.checks).toBeGreaterThan(0.02)
  },
)
