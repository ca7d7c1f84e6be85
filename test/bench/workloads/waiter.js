// How long after the end of a load in another process a reader that waited for it has the value.
import assert from 'node:assert/strict'
import { setTimeout } from 'node:timers/promises'
import { hostNow, median } from '../measure.js'

const TRIALS = 20

export async function start({ rows, origin, open, startCompanion, assertRow }) {
  const [cache, holder] = await Promise.all([open(), startCompanion('holder')])
  let next = 0
  async function wait(id) {
    const began = hostNow()
    const { loadedAt, ...row } = await cache.get(id)
    const delay = hostNow() - loadedAt
    assertRow(row, rows.at(id))
    assert.ok(began < loadedAt, 'the load ended before the wait began')
    return delay
  }
  return {
    async round() {
      const delays = []
      for (let trial = 0; trial < TRIALS; trial++) {
        const id = next++
        // Loads of 100 to 200 ms end at every phase of a poller's interval.
        await holder.call('begin', { id, loadMs: 100 + (100 * trial) / TRIALS })
        delays.push(wait(id))
        await Promise.race([setTimeout(10), Promise.all(delays)])
      }
      const p50Ms = median(await Promise.all(delays))
      assert.equal(origin.loads, 0, 'a waiter loaded for itself')
      return { p50Ms }
    },
  }
}
