// The store comes back empty, on a virtual clock.
import { expect, test } from 'vitest'
import { simulatedFleet } from '../../src/testing/index.js'
import { cleanUp } from '../support/cleanup.js'
import { collect, times } from './rig.js'

const KEYS = times(200, (key) => key)
const RESTART = { loses: '1d', downFor: '1s' }

function shops(count, options = {}) {
  const fleet = simulatedFleet()
  const { clock } = fleet
  cleanUp(() => fleet.close())
  const origin = { price: 100, loadedAt: [] as number[] }
  const all = times(count, () => {
    const { cache } = fleet.spawn()
    const prices = cache.define('price', {
      load: async () => (origin.loadedAt.push(clock.now()), await clock.sleep('50ms'), origin.price),
      freshFor: '1h',
      ...options,
    })
    const totals = cache.define('total', { load: async (key) => 2 * (await prices.get(key)), freshFor: '1h' })
    return { prices, totals }
  })
  async function restart() {
    await clock.advance('2s')
    origin.loadedAt.length = 0
    await fleet.failOver(RESTART)
    await clock.advance('1100ms')
  }
  return { fleet, clock, origin, all, restart }
}

test('a fleet reloads each key once, at an even pace, and no reader waits for that', async () => {
  const { clock, origin, all, restart } = shops(4)
  const readAll = () => clock.run(Promise.all(all.map(({ prices }) => prices.getMany(KEYS))))
  await readAll()
  await restart()
  for (let second = 0; second < 32; second++) {
    const start = clock.now()
    await readAll()
    expect(clock.now() - start).toBeLessThan(10)
    await clock.advance('1s')
  }
  const busiest = Math.max(
    ...origin.loadedAt.map((from) => origin.loadedAt.filter((at) => at >= from && at < from + 1000).length),
  )
  expect(origin.loadedAt).toHaveLength(KEYS.length)
  expect(busiest).toBeLessThan(KEYS.length / 10)
  for (const { prices } of all)
    expect(new Set(KEYS.map((key) => prices.peek(key)._tag))).toEqual(new Set(['Fresh']))
})

test('a copy that nobody reloads ends with offlineFor, and never outlasts its own lifetime', async () => {
  const { clock, origin, all, restart } = shops(1, { freshFor: (price) => (price === 1 ? '10s' : '1h') })
  const [{ prices }] = all
  await clock.run(Promise.all([prices.set('short', 1), prices.set('long', 2)]))
  await restart()
  expect(await clock.run(prices.getMany(['short', 'long']))).toEqual([1, 2])
  await clock.advance('7s')
  expect([prices.peek('short')._tag, prices.peek('long')._tag]).toEqual(['Expired', 'Stale'])
  await clock.advance('22s')
  expect([prices.peek('long')._tag, origin.loadedAt]).toEqual(['Expired', []])
})

test('a subscriber keeps its value until the new one is there', async () => {
  const { clock, origin, all, restart } = shops(1)
  await clock.run(all[0].prices.get(7))
  await clock.advance('2ms')
  const { items } = collect(all[0].prices.state$(7))
  await restart()
  origin.price = 444
  await clock.advance('30s')
  expect(items.map(({ _tag, value }) => `${_tag} ${value}`)).toEqual([
    'Fresh 100',
    'Stale 100',
    'Refreshing 100',
    'Fresh 444',
  ])
})

test('a read with fresh: true loads at once', async () => {
  const { clock, origin, all, restart } = shops(1)
  await clock.run(all[0].prices.get(7))
  await restart()
  origin.price = 444
  expect(await clock.run(all[0].prices.get(7))).toBe(100)
  expect(await clock.run(all[0].prices.get(7, { fresh: true }))).toBe(444)
})

test('a whole is kept too, follows a write of its part, and is stored again', async () => {
  const { clock, origin, all, restart } = shops(2)
  const [a, b] = all
  await clock.run(a.totals.getMany([1, 2]))
  await restart()
  origin.price = 444
  expect(await clock.run(a.totals.getMany([1, 2]))).toEqual([200, 200])
  await clock.run(b.prices.invalidate(1))
  await clock.advance('5ms')
  expect(await clock.run(a.totals.get(1))).toBe(888)
  expect(await clock.run(a.totals.refresh(2))).toBe(888)
  expect([await clock.run(b.totals.get(2)), origin.loadedAt.length]).toEqual([888, 2])
})

test('a flush is no restart', async () => {
  const { fleet, clock, origin, all } = shops(1)
  await clock.run(all[0].prices.get(7))
  await clock.advance('2s')
  origin.price = 444
  fleet.flush()
  await clock.advance('3s')
  expect(await clock.run(all[0].prices.get(7))).toBe(444)
})
