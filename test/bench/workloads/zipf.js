// Skewed reads that mix all three tiers. Every contender gets the same stretch of one trace in a round.
import assert from 'node:assert/strict'
import { setTimeout } from 'node:timers/promises'
import { zipfTrace } from '../keys.js'
import { ratesOf } from '../rig.js'

export async function start({ job, keys, rows, origin, isFreshet, open, observe, assertRow }) {
  const { callers, keyCount, reads, rounds } = job
  const trace = zipfTrace(keyCount, reads * (rounds + 1))
  const seen = new Set()
  origin.row = (id) => setTimeout(1, rows.at(id))
  const cache = await open()
  let from = 0
  return {
    async round() {
      const run = await observe(cache, {
        call: (i) => cache.get(keys.of(trace[i])),
        isRight: (row, i) => row.id === trace[i],
        callers,
        from,
        count: reads,
      })
      const known = seen.size
      for (const id of trace.subarray(from, (from += reads))) seen.add(id)
      const unseen = seen.size - known
      // Some contenders load a key twice when two first reads of it overlap.
      const most = isFreshet ? unseen : 1.1 * unseen
      assert.ok(run.loads >= unseen && run.loads <= most, `${run.loads} loads for ${unseen} new keys`)
      assertRow(run.last.result, rows.at(trace[run.last.i]))
      return ratesOf(run, reads)
    },
  }
}
