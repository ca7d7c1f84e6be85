// The histories that `laws/fleet.test.ts` runs must catch each of these changes to the source.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { scenarios, settings } from '../../laws/fleet/arbitraries.js'
import { mutants, mutate } from './mutants.js'

const usual = fc.sample(scenarios(settings), { seed: 1, numRuns: 1000 })

test.each(mutants)('$law catches $name', async ({ law, change, exposed }) => {
  const folder = mkdtempSync(join(tmpdir(), 'freshet-mutant-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const { Evidence, judge, simulate } = await mutate(change, folder)
  let verdict
  for (const scenario of usual.filter(exposed))
    verdict ??= judge(new Evidence(await simulate(scenario)), [law])
  expect(verdict?.law).toBe(law)
})
