// The cap on age in virtual time, as a feed sets it. `test/postgres/feed-cap.test.ts` has a real PostgreSQL.
import { expect, test } from 'vitest'
import { coreOf } from '../../src/cache/core.js'
import { FeedCap } from '../../src/postgres/feed-cap.js'
import { collect } from '../core/rig.js'
import { switchRig } from './switch-rig.js'

/** Prices may be served for 10 s without a feed, and pages for an hour. Each value is the time of its load. */
function fleet() {
  const rig = switchRig()
  const { clock, origin } = rig
  function start() {
    const { cache } = rig.spawn()
    const windows = { freshFor: '1h', staleFor: '1h', staleIfErrorFor: '1h' }
    const load = () => (origin.fails ? Promise.reject(new Error('down')) : clock.now())
    const prices = cache.define('price', { load, ...windows, offlineFor: '10s' })
    const pages = cache.define('page', { load: () => prices.get(7), ...windows, offlineFor: '1h' })
    const feed = { behindSince: Infinity }
    const stats = (): any => ({ lagMs: Math.max(0, clock.now() - feed.behindSince) })
    const cap = new FeedCap(coreOf(cache), { stats, emit() {} })
    async function look(times: number) {
      for (let count = 0; count < times; count++) await clock.advance('1s').then(() => cap.noteLag())
    }
    const ageOf = (resource, key = 7) => rig.run(resource.get(key).then((at) => clock.now() - at))
    return { prices, pages, cap, feed, look, ageOf }
  }
  return { ...rig, start }
}

test('under a broken feed, a value and its wholes are cached, but no longer than its offlineFor', async () => {
  const { start, clock } = fleet()
  const [uncapped, ...capped] = [start(), start(), start()]
  await uncapped.ageOf(uncapped.pages, 0)
  await capped[0].ageOf(capped[0].pages, 0)
  await clock.advance('7s')
  for (const { cap } of capped) cap.noteBroken()
  const ages = []
  for (let step = 0; step < 200; step++) {
    const { prices, pages, ageOf } = capped[step % 2]
    // A process without the cap stores wholes with their full windows.
    await uncapped.ageOf(uncapped.pages, step % 7)
    ages.push(await ageOf(pages, step % 11), await ageOf(prices))
    await clock.advance(330)
  }
  expect(Math.max(...ages)).toBeLessThanOrEqual(10_010)
  expect(Math.max(...ages)).toBeGreaterThan(9000)
})

test('an older value is no fallback, and a stream reloads in time', async () => {
  const { start, clock, origin, run } = fleet()
  const { pages, prices, cap } = start()
  const values = collect(pages.value$(7))
  await clock.advance('1m')
  cap.noteBroken()
  await clock.advance('35s')
  expect(values.items).toHaveLength(5)
  origin.fails = true
  await clock.advance('10s')
  for (const resource of [prices, pages]) await expect(run(resource.get(7))).rejects.toThrow('down')
})

test('a feed that is behind ends a value only before a change could be offlineFor old', async () => {
  const { start, clock } = fleet()
  const { prices, feed, look, ageOf } = start()
  await ageOf(prices)
  await look(60)
  feed.behindSince = clock.now()
  await look(8)
  expect(await ageOf(prices)).toBeGreaterThan(60_000)
  await look(1)
  expect(await ageOf(prices)).toBeLessThan(10)
  feed.behindSince = Infinity
  await look(11)
  await ageOf(prices)
  await look(60)
  expect(await ageOf(prices)).toBeGreaterThan(60_000)
})

test('a process that has never seen the feed move takes it to be any time behind', async () => {
  const { start, clock } = fleet()
  const { prices, feed, look, ageOf } = start()
  await ageOf(prices)
  await clock.advance('1m')
  feed.behindSince = clock.now() + 1000
  await look(6)
  expect(await ageOf(prices)).toBeLessThan(10)
})

test('after an outage of PostgreSQL, the feed has time to catch up', async () => {
  const { start, clock } = fleet()
  const { prices, feed, cap, look, ageOf } = start()
  await ageOf(prices)
  await look(3)
  feed.behindSince = clock.now()
  cap.lift()
  await clock.advance('10m')
  await look(5)
  expect(await ageOf(prices)).toBeGreaterThan(600_000)
  await look(1)
  expect(await ageOf(prices)).toBeLessThan(10)
})
