// Every door at once for minutes, with short lifetimes and ever new keys, while the live heap is sampled.
import assert from 'node:assert/strict'
import { firstValueFrom } from 'rxjs'
import { zipfTrace } from '../keys.js'
import { drive, liveBytes, median } from '../measure.js'
import { categoryOf } from '../rows.js'

const SAMPLES = 30

export async function start({ job, rows, open }) {
  const { keyCount, callers } = job
  const trace = zipfTrace(keyCount, 1_000_003)
  const cache = await open()
  const { resource } = cache
  const watchers = Array.from({ length: 1000 }, (_, id) => resource.state$(id).subscribe())
  const idAt = (i) => (i % 10 === 9 ? keyCount + i : trace[i % trace.length])

  async function operate(i) {
    const id = idAt(i)
    if (i % 100_000 === 0) await cache.invalidateTag(categoryOf(i / 100_000))
    switch (i % 100) {
      case 1:
        await resource.set(id, rows.at(id))
        break
      case 2:
        await resource.invalidate(id)
        break
      case 3:
        await resource.markStale(id)
        break
      case 4:
        watchers.shift().unsubscribe()
        watchers.push(resource.state$(id).subscribe())
        break
      case 5:
        return (await resource.getMany([id, id + 1, id + 2]))[0]
      case 6:
        return (await resource.task(id)()).right
      case 7:
        return firstValueFrom(resource.value$(id))
    }
    return resource.get(id)
  }

  return {
    async round({ ms }) {
      const heaps = []
      let [from, seconds] = [0, 0]
      for (let sample = 0; sample < SAMPLES; sample++) {
        const isRight = (row, i) => row.id === idAt(i)
        const run = await drive({ call: operate, isRight, callers, from, ms: ms / SAMPLES })
        from += run.calls
        seconds += run.seconds
        heaps.push((await liveBytes()) / 2 ** 20)
      }
      const counts = cache.counts()
      for (const name of ['localHits', 'storeHits', 'staleHits', 'loads', 'writes', 'evictions'])
        assert.ok(counts[name] > 0, `the soak had no ${name}`)
      // The first third is left for the tiers to fill.
      const [middle, end] = [heaps.slice(SAMPLES / 3, -SAMPLES / 3), heaps.slice(-SAMPLES / 3)].map(median)
      return { growthPercent: 100 * (end / middle - 1), heapMiB: end, rate: from / seconds }
    },
  }
}
