import { expect, test } from 'vitest'
import { checkAuditLaw } from './audit/check.js'

test('an audit reports no value that was properly invalidated, and finds a planted one', async () => {
  const { writes, proper, races, found } = await checkAuditLaw({ seed: 1, runs: 30 })
  expect(proper / writes).toBeGreaterThan(0.6)
  expect(races).toBeGreaterThan(30)
  expect(found).toBeGreaterThan(25)
}, 60_000)
