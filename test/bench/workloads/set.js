// Overwrites entries.
import assert from 'node:assert/strict'
import { ratesOf } from '../rig.js'

export async function start({
  job,
  keys,
  rows,
  origin,
  open,
  readAll,
  observe,
  measureRecords,
  assertMoved,
  assertRow,
}) {
  const { callers, keyCount, ports } = job
  const cache = await open()
  await readAll(cache, keyCount)
  await measureRecords(keyCount)
  const written = (i) => ({ ...rows.at(i % keyCount), stock: 1000 + i })
  let from = 0
  return {
    async round({ ms }) {
      const call = (i) => cache.set(keys.of(i % keyCount), written(i))
      const run = await observe(cache, { call, isRight: () => true, callers, from, ms })
      from += run.calls
      if (ports) assertMoved(run.redis.bytesIn, run.calls)
      // A cache with nothing in its local tier shows what reached Redis.
      const witness = ports ? await open() : cache
      assertRow(await witness.get(keys.of(run.last.i % keyCount)), written(run.last.i))
      assert.equal(origin.loads, keyCount, 'a write should cause no load')
      if (ports) await witness.close()
      return ratesOf(run, run.calls)
    },
  }
}
