// Reads values that are past their freshness, while the origin does not answer their refreshes.
import assert from 'node:assert/strict'
import { setTimeout } from 'node:timers/promises'
import { ratesOf } from '../rig.js'

export async function start({ job, keys, rows, origin, open, readAll, observe, assertRow }) {
  const { callers, keyCount, freshMs } = job
  const cache = await open()
  await readAll(cache, keyCount)
  origin.row = () => new Promise(() => {})
  // Some contenders count time in whole seconds.
  await setTimeout(freshMs + 1000)
  return {
    async round({ ms }) {
      const run = await observe(cache, {
        call: (i) => cache.get(keys.of(i % keyCount)),
        isRight: (row, i) => row.id === i % keyCount,
        callers,
        ms,
        breathe: true,
      })
      assertRow(run.last.result, rows.at(run.last.i % keyCount))
      const refreshes = origin.loads - keyCount
      assert.ok(refreshes > 0 && refreshes <= keyCount, `${refreshes} refreshes of ${keyCount} stale keys`)
      if (run.counts) assert.equal(run.counts.staleHits, run.calls, 'every read should be a stale hit')
      return ratesOf(run, run.calls)
    },
  }
}
