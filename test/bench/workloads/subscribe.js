// Subscribes many times to values in the local tier, then unsubscribes them all.
import assert from 'node:assert/strict'
import { liveBytes, until } from '../measure.js'
import { profiled } from '../profile.js'

export async function start({ job, origin, open, readAll }) {
  const { keyCount, subscribers } = job
  const cache = await open({ held: keyCount })
  await readAll(cache, keyCount)
  return {
    async round() {
      let delivered = 0
      const before = await liveBytes()
      const began = performance.now()
      const subscriptions = await profiled(async () => {
        const made = Array.from({ length: subscribers }, (_, n) =>
          cache.resource.value$(n % keyCount).subscribe((row) => {
            if (row.id === n % keyCount) delivered++
          }),
        )
        await until(() => delivered === subscribers, 'every subscriber has its value')
        return made
      })
      const subscribingMs = performance.now() - began
      assert.equal(cache.counts().watchedKeys, keyCount)
      const bytes = ((await liveBytes()) - before) / subscribers

      const leaving = performance.now()
      subscriptions.forEach((subscription) => subscription.unsubscribe())
      const totalMs = subscribingMs + performance.now() - leaving
      subscriptions.length = 0
      const { watchedKeys, flights } = cache.counts()
      assert.deepEqual(
        { watchedKeys, flights, loads: origin.loads },
        { watchedKeys: 0, flights: 0, loads: keyCount },
      )
      const leftBytes = ((await liveBytes()) - before) / subscribers
      return { eachUs: (1000 * totalMs) / subscribers, bytes, leftBytes }
    },
  }
}
