import { expect, onTestFinished, test, vi } from 'vitest'
import { coreOf } from '../../../src/cache/core.js'
import { createCache } from '../../../src/index.js'
import { virtualClock } from '../../../src/testing/virtual-clock.js'
import { auditedFleet, range } from './fleet.js'

const options = { freshFor: '1h' } as const

test.each([
  ['a cache', { audit: 1 }, (cache, load) => cache.define('price', { load, ...options }).get],
  ['a resource', {}, (cache, load) => cache.define('price', { load, ...options, audit: 1 }).get],
  ['memoize', {}, (cache, load) => cache.memoize('price', load, { ...options, audit: 1 })],
  ['a cache, for getOrSet', { audit: 1 }, (cache, load) => (id) => cache.getOrSet(id, load, options)],
  ['a call of getOrSet', {}, (cache, load) => (id) => cache.getOrSet(id, load, { ...options, audit: 1 })],
])('`audit` on %s gives one Mismatch for a wrong value', async (_, ofCache, define) => {
  const { spawn, serve, clock } = auditedFleet()
  const { cache, eventsOf } = spawn(ofCache)
  let price = 1
  const get = define(cache, (_id) => ({ price, by: new Map([['ann@example.com', price]]) }))
  await get(7)
  price = 2
  serve(() => get(7))
  await clock.advance('1m')
  expect(eventsOf('Mismatch')).toEqual([
    {
      _tag: 'Mismatch',
      resource: expect.stringMatching(/price|getOrSet/),
      key: expect.stringContaining('7'),
      ageMs: expect.toSatisfy((ms) => ms >= 3000 && ms <= 3200),
      paths: ['value.price', 'value.by[*]'],
    },
  ])
  expect(Object.values(cache.stats().resources)).toMatchObject([{ audited: 1, mismatches: 1, misses: 1 }])
})

test('it is off by default, and a resource may opt out of the default', async () => {
  const { spawn, serve, clock } = auditedFleet()
  const load = vi.fn(() => 1)
  const plain = spawn().cache
  const resources = [
    plain.define('a', { load, ...options }),
    spawn({ audit: 1 }).cache.define('b', { load, ...options, audit: 0 }),
  ]
  serve(() => resources.map((each) => each.get()))
  await clock.advance('10s')
  expect(load).toHaveBeenCalledTimes(2)
  expect(coreOf(plain).sampling.active).toBeUndefined()
})

test('it loads about its share of the hits', async () => {
  const { spawn, serve, clock } = auditedFleet()
  let loads = 0
  const things = spawn().cache.define('thing', {
    load: (id: number) => (loads++, id),
    ...options,
    audit: 0.001,
  })
  const ids = range(100)
  await things.getMany(range(1000))
  let turn = 0
  serve(() => things.getMany(ids.map(() => turn++ % 1000)))
  await clock.advance('100s')
  expect(loads - 1000).toBeGreaterThan(80)
  expect(loads - 1000).toBeLessThan(120)
})

test('a timestamp gives one warning, and no Mismatch', async () => {
  const { spawn, serve, clock } = auditedFleet()
  const { cache, eventsOf } = spawn({ audit: 1 })
  const things = cache.define('thing', { load: (id: number) => ({ id, at: clock.now() }), ...options })
  serve(() => things.getMany(range(5)))
  await clock.advance('1m')
  expect(eventsOf('Mismatch')).toEqual([])
  expect(eventsOf('Warning')).toMatchObject([{ message: expect.stringMatching(/"thing".*at value\.at\./) }])
})

test('without a subscriber it warns once, with no key or value, and close leaves no timer', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
  onTestFinished(() => warn.mockRestore())
  const clock = virtualClock()
  const cache = createCache({ clock, audit: 1 })
  let role = 'secret-old'
  const read = (key: string) => cache.getOrSet(key, () => ({ role }), options)
  const keys = ['secret-1', 'secret-2', 'secret-3']
  await Promise.all(keys.map(read))
  role = 'secret-new'
  await Promise.all(keys.map(read))
  await clock.advance('4s')
  await Promise.all(keys.slice(1).map(read))
  await clock.advance('1s')
  expect(cache.stats().resources.getOrSet.mismatches).toBe(2)
  expect(warn.mock.calls).toEqual([[expect.stringContaining('value.role'), 'FreshetWarning']])
  expect(JSON.stringify(warn.mock.calls)).not.toContain('secret')
  await cache.close()
  expect(clock.pendingTimers()).toBe(0)
})

test.each([true, -1, 2, NaN, '1%'])('`audit: %s` is refused', async (audit) => {
  const refusal = expect.objectContaining({
    _tag: 'InvalidOption',
    message: expect.stringContaining('`audit`'),
  })
  const cache = createCache()
  expect(() => createCache({ audit })).toThrow(refusal)
  expect(() => cache.define('a', { load: () => 1, ...options, audit })).toThrow(refusal)
  await expect(cache.getOrSet('a', () => 1, { ...options, audit })).rejects.toEqual(refusal)
  await cache.close()
})
