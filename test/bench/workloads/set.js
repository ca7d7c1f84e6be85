// Overwrites entries.
import assert from 'node:assert/strict'
import { ratesOf } from '../rig.js'

export async function start({ job, keys, rows, origin, open, readAll, observe, assertRow }) {
  const { callers, keyCount, ports } = job
  const cache = await open()
  await readAll(cache, keyCount)
  const written = (i) => ({ ...rows.at(i % keyCount), stock: 1000 + i })
  let from = 0
  return {
    async round({ ms }) {
      const call = (i) => cache.set(keys.of(i % keyCount), written(i))
      const run = await observe(cache, { call, isRight: () => true, callers, from, ms })
      from += run.calls
      if (ports) assert.ok(run.redis.bytesIn > 0.97 * run.calls * rows.bytes, 'not every value went to Redis')
      // A cache with nothing in its local tier shows what reached Redis.
      const witness = ports ? await open() : cache
      assertRow(await witness.get(keys.of(run.last.i % keyCount)), written(run.last.i))
      assert.equal(origin.loads, keyCount, 'a write should cause no load')
      if (ports) await witness.close()
      return ratesOf(run, run.calls)
    },
  }
}
