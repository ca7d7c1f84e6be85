// How many reads the local tier cannot answer, on a skewed trace that scans may interrupt, or whose keys may change.
import assert from 'node:assert/strict'
import { zipfTrace } from '../keys.js'

const BETWEEN_SCANS = 50_000

export async function start({ job, open, observe }) {
  const { keyCount, reads, rounds, scan, shiftEvery } = job
  const skewed = zipfTrace(keyCount, reads * (rounds + 1))
  const cache = await open()
  let [position, unseen] = [0, keyCount]
  return {
    async round() {
      const trace = []
      for (const id of skewed.subarray(position, (position += reads))) {
        if (trace.length % (BETWEEN_SCANS + scan) === 0) for (let n = 0; n < scan; n++) trace.push(unseen++)
        trace.push(shiftEvery ? id + keyCount * Math.floor(trace.length / shiftEvery) : id)
      }
      const { loads, counts } = await observe(cache, {
        call: (i) => cache.get(trace[i]),
        isRight: (row, i) => row.id === trace[i],
        callers: 1,
        count: trace.length,
        breathe: true,
      })
      // What Freshet's store answers would have been a load for the local tier alone.
      const missed = loads + (counts?.storeHits ?? 0)
      if (counts) assert.equal(counts.localHits + missed, trace.length, 'the counts do not add up')
      return { loads: missed, hitPercent: 100 * (1 - missed / trace.length) }
    },
  }
}
