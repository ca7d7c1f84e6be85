import { describe, expect, test, vi } from 'vitest'
import { define, manualLoader, memoryFleet, pass, times, useFakeTime } from './rig.js'

useFakeTime()

describe('lifetimes', () => {
  test('a key is Fresh, then Stale, then Expired, with no timer while it is at rest', async () => {
    const { items } = define({ load: () => 'v', staleFor: '5s' })
    expect(items.peek(1)).toEqual({ _tag: 'Expired', loading: false })
    await items.get(1)
    expect(vi.getTimerCount()).toBe(0)
    const tags = []
    for (const ms of [9999, 1, 4999, 1]) tags.push((await pass(ms), items.peek(1)._tag))
    expect(tags).toEqual(['Fresh', 'Stale', 'Stale', 'Expired'])
  })

  test('stale reads are served at once and share one refresh', async () => {
    const { load, calls } = manualLoader()
    const { items } = define({ load, staleFor: '1m' })
    await items.set(1, 'old')
    await pass(10_000)
    expect(await Promise.all(times(20, () => items.get(1)))).toEqual(times(20, () => 'old'))
    await pass()
    expect(items.peek(1)).toEqual({ _tag: 'Refreshing', value: 'old', by: 'self' })
    calls[0].resolve('new')
    await pass()
    expect([await items.get(1), calls.length]).toEqual(['new', 1])
  })

  test('a refresh that fails keeps the stale value, and one that finds nothing stores that', async () => {
    const load = vi
      .fn()
      .mockResolvedValueOnce('old')
      .mockRejectedValueOnce(new Error('down'))
      .mockResolvedValue(undefined)
    const { items } = define({ load, staleFor: '1m', missingFor: '2s' })
    await items.get(1)
    await pass(10_000)
    await items.get(1)
    await pass()
    expect(items.peek(1)).toMatchObject({ _tag: 'Stale', value: 'old', error: { _tag: 'LoadFailed' } })
    expect(await items.get(1)).toBe('old')
    await pass(1999)
    expect(items.peek(1)).toEqual({ _tag: 'Fresh', value: undefined })
    await pass(1)
    expect(items.peek(1)._tag).toBe('Expired')
  })

  test.each([
    [0.2, 0.999_999, 8001],
    ['3s', 0.5, 8500],
    [0.2, 0, 10_000],
  ])('jitter %s with chance %s ends freshness at %s ms', async (jitter, chance, ms) => {
    const { items } = define({ load: () => 1, jitter }, { random: () => chance })
    await items.get(1)
    await pass(ms - 1)
    expect(items.peek(1)._tag).toBe('Fresh')
    await pass(1)
    expect(items.peek(1)._tag).toBe('Expired')
  })

  test('freshFor may depend on the value, and is not asked about a missing one', async () => {
    const freshFor = vi.fn((value) => value.ttl)
    const { items } = define({ load: (ttl) => (ttl === 'none' ? null : { ttl }), freshFor })
    await items.getMany(['1s', '1h', 'none'])
    await pass(29_999)
    expect(['1s', '1h', 'none'].map((key) => items.peek(key)._tag)).toEqual(['Expired', 'Fresh', 'Fresh'])
    expect(freshFor).toHaveBeenCalledTimes(2)
  })

  test('markStale starts the windows from now, and never extends a life', async () => {
    const { items } = define({ load: () => 1, staleFor: '5s' })
    await items.getMany([1, 2])
    await items.markStale(1)
    await pass(5000)
    expect(items.peek(1)._tag).toBe('Expired')
    await pass(9000)
    await items.markStale(2)
    await pass(1000)
    expect(items.peek(2)._tag).toBe('Expired')
  })

  test('with refreshAhead, no read after the first waits across 20 expiries, and the fleet loads about once for each', async () => {
    let seed = 1
    const start = memoryFleet({ random: () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647 })
    const load = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 50, 'v')))
    const caches = times(4, () => start())
    const fleet = caches.map((cache) =>
      cache.define('item', { load, freshFor: '5s', jitter: 0, refreshAhead: true }),
    )
    const first = Promise.all(fleet.map((items) => items.get(1)))
    await pass(50)
    await first
    for (let ms = 0; ms < 100_000; ms += 10) {
      for (const items of fleet) for (let n = 0; n < 5; n++) void items.get(1)
      await pass(10)
    }
    expect(caches.map((cache) => cache.stats().resources.item.misses)).toEqual([1, 1, 1, 1])
    expect(load.mock.calls.length).toBeGreaterThanOrEqual(21)
    expect(load.mock.calls.length).toBeLessThanOrEqual(23)
  })
})
