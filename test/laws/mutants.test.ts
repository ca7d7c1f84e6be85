// The histories that `laws/fleet.test.ts` runs must catch each of these changes to the source.
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { scenarios, settings } from '../../laws/fleet/arbitraries.js'
import { mutant } from '../support/mutant.js'
import { auditMutants, mutants } from './mutants.js'

const usual = fc.sample(scenarios(settings), { seed: 1, numRuns: 1000 })

const SIMULATOR = ['evidence', 'judge', 'simulate'].map((name) => `laws/fleet/${name}.ts`)

test.each(auditMutants)('honest-audit catches $name', async ({ change, breach }) => {
  const { checkAuditLaw } = await mutant([change], ['laws/audit/check.ts'])
  await expect(checkAuditLaw({ seed: 1, runs: 30 }, false)).rejects.toThrow(breach)
})

test.each(mutants)('$law catches $name', async ({ law, change, exposed }) => {
  const { Evidence, judge, simulate } = await mutant([change], SIMULATOR)
  let verdict
  for (const scenario of usual.filter(exposed))
    verdict ??= judge(new Evidence(await simulate(scenario)), [law])
  expect(verdict?.law).toBe(law)
})
