import { describe, expect, test, vi } from 'vitest'
import { redisStore } from '../../src/redis/index.js'
import { refusal } from '../encoding/refusal.js'
import { connect, startRedis } from '../support/index.js'
import { define, fleetOn, memoryFleet, pass, useFakeTime } from './rig.js'

useFakeTime()

describe("after a deploy, the reader's own options bound what it serves", () => {
  const down = () => Promise.reject(new Error('down'))

  /** A resource of the new release, whose store holds what the old one loaded. */
  async function deploy(before, after) {
    const start = memoryFleet()
    const old = start().define('item', { load: () => 'old', freshFor: '1d', jitter: 0, ...before })
    await old.get(1)
    const cache = start()
    return {
      cache,
      old,
      items: cache.define('item', { load: () => 'new', freshFor: '1d', jitter: 0, ...after }),
    }
  }

  describe.each(['the store', 'its own copy'])('from %s', (tier) => {
    test.each([
      ['a shorter freshFor', {}, { freshFor: '1s' }],
      ['a freshFor that is now a function', {}, { freshFor: () => '1s' }],
      ['a function that now gives less', { freshFor: () => '1d' }, { freshFor: () => '1s' }],
      ['no staleFor', { freshFor: '1s', staleFor: '1d' }, { freshFor: '1s' }],
      [
        'a staleFor that is now a function',
        { freshFor: '1s', staleFor: '1d' },
        { freshFor: '1s', staleFor: () => 0 },
      ],
      ['a shorter missingFor', { load: () => null, missingFor: '1d' }, { missingFor: '1s' }],
      ['a longer freshFor, which extends nothing', { freshFor: '1s' }, {}],
    ])('with %s', async (_, before, after) => {
      const { items } = await deploy(before, after)
      await pass(900)
      if (tier === 'its own copy') expect(await items.get(1)).not.toBe('new')
      await pass(200)
      expect(await items.get(1)).toBe('new')
    })

    test('with no staleIfErrorFor', async () => {
      const { items } = await deploy(
        { freshFor: '1s', staleIfErrorFor: '1d' },
        { freshFor: '1s', load: down },
      )
      if (tier === 'its own copy') expect(await items.get(1)).toBe('old')
      await pass(1100)
      await expect(items.get(1)).rejects.toThrow('down')
    })

    test.each([
      ['a first tag', {}],
      ['another tag', { tags: () => ['a'] }],
    ])('with %s', async (_, before) => {
      const { cache, items } = await deploy(before, { tags: () => ['a', 'b'] })
      if (tier === 'its own copy') await items.get(1)
      await cache.invalidateTag('b')
      expect(await items.get(1)).toBe('new')
    })
  })

  test('a function that counts down to a deadline does not lose the age twice', async () => {
    const end = Date.now() + 60_000
    const options = { freshFor: () => end - Date.now() }
    const { items } = await deploy(options, options)
    await pass(59_000)
    expect(await items.get(1)).toBe('old')
  })
})

describe('a lifetime that is probably a mistake is refused, with the cause', () => {
  test.each(['freshFor', 'staleFor', 'staleIfErrorFor', 'missingFor'])('as the option %s', (option) => {
    for (const [duration, cause] of [
      ['1M', 'months'],
      ['1h 2 M', 'months'],
      [Date.now(), 'point in time'],
    ])
      expect(() => define({ load: () => 1, [option]: duration })).toThrow(refusal('InvalidOption', cause))
  })

  describe.each(['freshFor', 'staleFor'])('as the result of %s', (option) => {
    test.each([
      ['milliseconds since 1970', () => Date.now() + 3_600_000],
      ['seconds since 1970', () => Math.floor(Date.now() / 1000) + 3600],
      ['months', () => '1M'],
      ['invalid Date', () => new Date(NaN)],
      ['it is undefined', () => undefined],
    ])('%s (%#)', async (cause, lifetime) => {
      const { items } = define({ load: () => 1, [option]: lifetime })
      await expect(items.get(1)).rejects.toEqual(refusal('InvalidValue', cause))
    })
  })

  test('but a stored value is still served while its countdown passes the number of seconds since 1970', async () => {
    const end = Date.now() + Date.now() / 1000 + 600_000
    const load = vi.fn(() => 'token')
    const { items } = define({ load, freshFor: () => Math.floor(end - Date.now()) }, { maxEntries: 0 })
    await items.get(1)
    await pass(600_000)
    expect([await items.get(1), load.mock.calls.length]).toEqual(['token', 1])
  })

  test('but no whole number of hours is taken for a time', async () => {
    const { items } = define({ load: (hours) => hours, freshFor: (hours) => hours * 3_600_000 })
    const hours = Array.from({ length: 1000 }, (_, at) => at + 1)
    expect(await items.getMany(hours)).toEqual(hours)
  })
})

describe('lifetimes that depend on the value', () => {
  async function statesAt(options, ...timesMs) {
    const start = memoryFleet()
    const [a, b] = [start(), start()].map((cache) => cache.define('item', { jitter: 0, ...options }))
    const began = Date.now()
    await a.get(1)
    await pass(100)
    await b.get(1)
    const states = []
    for (const ms of timesMs) {
      await pass(began + ms - Date.now())
      expect(b.peek(1)._tag).toBe(a.peek(1)._tag)
      states.push(a.peek(1)._tag)
    }
    return states
  }
  const load = () => ({
    staleMs: 2000,
    freshUntil: new Date(Date.now() + 1000),
    until: new Date(Date.now() + 3000),
  })

  test.each([
    ['a duration', { freshFor: '1s', staleFor: (value) => value.staleMs }],
    ['a Date', { freshFor: (value) => value.freshUntil, staleFor: (value) => value.until }],
  ])('may be %s, and end at the same time in every process', async (_, options) => {
    expect(await statesAt({ load, ...options }, 990, 1010, 2990, 3010)).toEqual([
      'Fresh',
      'Stale',
      'Stale',
      'Expired',
    ])
  })

  test('a deadline that has passed serves the caller and nobody later', async () => {
    let loads = 0
    const { items } = define({
      load: () => ++loads,
      freshFor: () => new Date(0),
      staleFor: () => new Date(0),
    })
    expect([await items.get(1), await items.get(1)]).toEqual([1, 2])
  })

  test('staleFor gives each value its own window, also after markStale, and is not asked about a missing one', async () => {
    const staleFor = vi.fn((seconds) => seconds * 1000)
    const { items } = define({ load: (id) => id || null, staleFor })
    await items.getMany([0, 1, 5])
    await Promise.all([1, 5].map(items.markStale))
    await pass(2000)
    expect([items.peek(1)._tag, items.peek(5)._tag]).toEqual(['Expired', 'Stale'])
    expect(staleFor).not.toHaveBeenCalledWith(null, undefined)
  })
})

test('in Redis too, a reader without staleFor loads at once what is stored as stale', async () => {
  vi.useRealTimers()
  const server = await startRedis()
  const start = fleetOn(() => redisStore(connect(server)))
  await start()
    .define('item', { load: () => 'old', freshFor: 0, staleFor: '1d' })
    .get(1)
  const items = start().define('item', { load: () => 'new', freshFor: '1h' })
  expect(await items.get(1, { deadline: '5s' })).toBe('new')
})
