import { expect, test, vi } from 'vitest'
import { createCache } from '../../src/index.js'
import { heapUsed, times, useFakeTime } from './rig.js'

useFakeTime()

test('a million keys read once leave only what the bounds allow', async () => {
  const cache = createCache({ maxEntries: 1000 })
  const items = cache.define('item', { load: (id: number) => id, freshFor: '1h', tags: (id) => [id] })
  const heapAfter = async (from: number, to: number) => {
    for (let id = from; id < to; id += 100) await items.getMany(times(100, (n) => id + n))
    return heapUsed()
  }
  const early = await heapAfter(0, 100_000)
  expect((await heapAfter(100_000, 1_000_000)) - early).toBeLessThan(5_000_000)
  expect(cache.stats()).toMatchObject({
    local: { entries: 1000 },
    resources: { item: { loads: 1_000_000, flights: 0 } },
  })
  expect(vi.getTimerCount()).toBe(0)
}, 180_000)
