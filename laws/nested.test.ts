import { expect, test } from 'vitest'
import { checkNestedLaws } from './nested/check.js'

test('nested loaders, transactions and a lagging replica keep their laws through generated faults', async () => {
  const coverage = await checkNestedLaws({ seed: 1, runs: 400 })
  expect(Object.entries(coverage).filter(([, count]) => count < 50)).toEqual([])
}, 120_000)
