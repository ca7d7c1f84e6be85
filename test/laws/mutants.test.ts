// The histories that `laws/fleet.test.ts` runs must catch each of these changes to the source.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { scenarios, settings } from '../../laws/fleet/arbitraries.js'
import { auditMutants, mutants, mutate } from './mutants.js'

const usual = fc.sample(scenarios(settings), { seed: 1, numRuns: 1000 })

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'freshet-mutant-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

test.each(auditMutants)('honest-audit catches $name', async ({ change, breach }) => {
  const { checkAuditLaw } = await mutate(change, newFolder(), ['audit/check'])
  await expect(checkAuditLaw({ seed: 1, runs: 30 }, false)).rejects.toThrow(breach)
})

test.each(mutants)('$law catches $name', async ({ law, change, exposed }) => {
  const { Evidence, judge, simulate } = await mutate(change, newFolder())
  let verdict
  for (const scenario of usual.filter(exposed))
    verdict ??= judge(new Evidence(await simulate(scenario)), [law])
  expect(verdict?.law).toBe(law)
})
