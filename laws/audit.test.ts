import { expect, test } from 'vitest'
import { checkAuditLaw } from './audit/check.js'

test('an audit reports no value that was properly invalidated, and finds a planted one', async () => {
  const { writes, proper, races, found } = await checkAuditLaw({ seed: 1, runs: 40 })
  expect(proper / writes).toBeGreaterThan(0.6)
  expect(races).toBeGreaterThan(30)
  expect(found).toBeGreaterThan(35)
}, 60_000)
