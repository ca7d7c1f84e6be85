// The limit's two promises, over generated origins. `LIMIT_SEEDS` runs more of them on the model.
import { expect, test } from 'vitest'
import { times } from '../core/rig.js'
import { bearable, flood } from './generate.js'
import { onModel } from './model.js'
import { throughCache } from './through-cache.js'
import { type Outcome, summary, type Workload } from './workload.js'

const SEEDS = Number(process.env.LIMIT_SEEDS ?? 60)
const TIMEOUT_MS = 60_000 + 200 * SEEDS

type Run = (workload: Workload, limited: boolean) => Outcome[] | Promise<Outcome[]>

async function compare<W extends Workload & { about: object }>(
  generate: (seed: number) => W,
  seeds: number[],
  run: Run,
) {
  const results = []
  for (const seed of seeds) {
    const workload = generate(seed)
    const about: W['about'] = workload.about
    const limited = summary(await run(workload, true))
    results.push({ seed, about, limited, unlimited: summary(await run(workload, false)) })
  }
  return results
}

type Result = Awaited<ReturnType<typeof compare>>[number]

const isHarmed = ({ limited, unlimited }: Result) =>
  limited.failed > unlimited.failed ||
  limited.p50 > 1.2 * unlimited.p50 + 10 ||
  limited.p99 > 2 * unlimited.p99 + 100

const seeds = times(SEEDS, (n) => n + 1)

// Finding an origin's width takes several loads, so the reads of that time can be many times slower than with no limit.
test(
  'traffic that the origin can bear is not much slower than with no limit',
  { timeout: TIMEOUT_MS },
  async () => {
    const results = await compare(bearable, seeds, onModel)
    expect(results.filter(isHarmed).length).toBeLessThanOrEqual(0.05 * SEEDS)
    const failing = results.filter(({ limited, unlimited }) => limited.failed > unlimited.failed)
    expect(failing.length).toBeLessThanOrEqual(Math.floor(0.01 * SEEDS))
  },
)

test('a small pool is not flooded', { timeout: TIMEOUT_MS }, async () => {
  const results = await compare(flood, seeds, onModel)
  expect(results.filter(({ limited, unlimited }) => limited.failed > unlimited.failed)).toEqual([])
  // Each resource in each process has a limit of its own, and many limits find their shares slowly.
  const few = results.filter(({ about }) => about.resources * about.processes <= 12)
  expect(few.filter(({ limited, unlimited }) => limited.failed > unlimited.failed / 2)).toEqual([])
  expect(few.filter(({ limited }) => limited.failed > 0).length).toBeLessThanOrEqual(0.1 * few.length)
})

// With several limits on one pool, the order of events within a millisecond sends the two different ways.
test.each([
  ['bearable traffic', bearable],
  ['a flood', flood],
])('a real cache does as the model does with %s', async (_, generate: (seed: number) => Workload) => {
  const small = times(60, (n) => generate(n + 1)).filter(
    ({ reads }) => reads.length < 1000 && reads.every(({ resource, process }) => !resource && !process),
  )
  expect(small.length).toBeGreaterThanOrEqual(3)
  for (const workload of small.slice(0, 3))
    expect(summary(await throughCache(workload, true))).toEqual(summary(onModel(workload, true)))
})
