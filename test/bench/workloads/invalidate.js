// Invalidates entries that exist, by key or by tag. Every one of them must then be loaded again.
import assert from 'node:assert/strict'
import { ratesOf } from '../rig.js'
import { CATEGORIES, categoryOf } from '../rows.js'

export async function start({ job, keys, open, readAll, observe }) {
  const { callers, keyCount, tagged } = job
  const cache = await open()
  await readAll(cache, keyCount)
  const loop = {
    call: tagged ? (i) => cache.invalidateTag(categoryOf(i)) : (i) => cache.invalidate(keys.of(i)),
    isRight: () => true,
    callers,
    count: tagged ? 5 * CATEGORIES : keyCount,
  }
  return {
    async round({ ms }) {
      const runs = []
      for (const end = performance.now() + ms; performance.now() < end;) {
        runs.push(await observe(cache, loop))
        assert.equal(await readAll(cache, keyCount), keyCount, 'an invalidated value was served')
      }
      const middle = runs.sort((a, b) => a.seconds - b.seconds)[runs.length >> 1]
      return ratesOf(middle, loop.count)
    },
  }
}
