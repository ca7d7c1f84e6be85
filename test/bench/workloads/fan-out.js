// The delay from a write in one process to its delivery to each subscriber in another.
import assert from 'node:assert/strict'
import { hostNow, liveBytes, quantile, until } from '../measure.js'
import { profiled } from '../profile.js'
import { serve } from '../serve.js'

const PER_SECOND = 100

export async function start({ job, origin, open, readAll, startCompanion }) {
  const { keyCount, subscribers } = job
  const [cache, writer] = await Promise.all([open(), startCompanion('writer')])
  await readAll(cache, keyCount)
  let [first, strays, delays] = [0, 0, []]
  const observerOf = (id) => (row) => {
    if (row.id !== id) strays++
    else if (row.writtenAt === undefined) first++
    else delays.push(hostNow() - row.writtenAt)
  }
  const observers = Array.from({ length: keyCount }, (_, id) => observerOf(id))

  const source = job.door === 'sse' ? (await serve(cache.resource))().resource('product') : cache.resource
  const before = await liveBytes()
  for (let n = 0; n < subscribers; n++) source.value$(n % keyCount).subscribe(observers[n % keyCount])
  await until(() => first === subscribers, 'every subscriber has its first value')
  const bytes = ((await liveBytes()) - before) / subscribers

  return {
    async round({ ms }) {
      const count = Math.ceil((ms * PER_SECOND) / 1000)
      const expected = (count * subscribers) / keyCount
      delays = []
      await profiled(() => writer.call('write', { count, perSecond: PER_SECOND, ms }))
      await until(() => delays.length >= expected, 'every write is delivered')
      assert.deepEqual(
        { deliveries: delays.length, strays, loads: origin.loads },
        { deliveries: expected, strays: 0, loads: keyCount },
      )
      return { p99Ms: quantile(delays, 0.99), p50Ms: quantile(delays, 0.5), bytes }
    },
  }
}
