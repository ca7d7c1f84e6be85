// Subscribes many times to values in the local tier, then unsubscribes them all.
import assert from 'node:assert/strict'
import { liveBytes, until } from '../measure.js'
import { profiled } from '../profile.js'

export async function start({ job, origin, open, readAll, resume }) {
  const { keyCount } = job
  const cache = await open({ held: keyCount })
  await readAll(cache, keyCount)
  async function cycle(subscribers) {
    await resume(cache)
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
    assert.equal(cache.counts().watchedKeys, Math.min(subscribers, keyCount))
    const bytes = ((await liveBytes()) - before) / subscribers

    const leaving = performance.now()
    subscriptions.forEach((subscription) => subscription.unsubscribe())
    const totalMs = subscribingMs + performance.now() - leaving
    subscriptions.length = 0
    assert.equal(cache.counts().watchedKeys, 0)
    await until(() => cache.counts().flights === 0, 'no flight is left')
    assert.equal(origin.loads, keyCount, 'a subscription caused a load')
    const leftBytes = ((await liveBytes()) - before) / subscribers
    return { eachUs: (1000 * totalMs) / subscribers, bytes, leftBytes }
  }
  // A short cycle warms the code up as well as a long one.
  await cycle(10_000)
  return { round: () => cycle(job.subscribers) }
}
