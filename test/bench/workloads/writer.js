// The other process of `fan-out`. It sets keys at a steady rate, and stamps each row with the call's start.
import { setTimeout } from 'node:timers/promises'
import { hostNow } from '../measure.js'

export async function start({ job, rows, open }) {
  const cache = await open()
  let next = 0
  return {
    async write({ count, perSecond }) {
      const began = performance.now()
      for (let n = 0; n < count; n++) {
        await setTimeout(Math.max(0, began + (1000 * n) / perSecond - performance.now()))
        const id = next++ % job.keyCount
        await cache.set(id, { ...rows.at(id), writtenAt: hostNow() })
      }
    },
  }
}
