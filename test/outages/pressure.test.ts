import { expect, test } from 'vitest'
import { connect, startProxy, startRedis, until } from '../support/index.js'
import { Database, keys, openShop } from './shop.js'

async function pair(viaProxy = false) {
  const server = await startRedis()
  const proxy = await startProxy(server)
  const database = new Database()
  const shops = [0, 1].map(() => openShop(connect(viaProxy ? proxy : server), database))
  for (const shop of shops) await shop.prices.get('greeting')
  return { database, shops, proxy }
}

const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)

test('an event-loop stall of 500 ms leaves the breaker closed, wherever in a read it falls', async () => {
  const { database, shops } = await pair()
  const moments = [(run: () => void) => run(), queueMicrotask, setImmediate, setTimeout] as const
  database.loadMs = 20
  for (const [i, at] of moments.entries()) {
    const reads = shops.map((shop) => shop.prices.get(`k${i}`))
    at(() => block(500))
    expect(await Promise.all(reads)).toEqual([100, 100])
    expect(database.loadsOf(`k${i}`)).toBe(1)
  }
  expect(shops.flatMap((shop) => shop.outages())).toEqual([])
})

test('100,000 queued reads leave the breaker closed, and each key loads once', async () => {
  const { database, shops } = await pair()
  const reads = shops.flatMap((shop) => keys(50_000).map((key) => shop.prices.get(key)))
  expect((await Promise.all(reads)).filter((price) => price !== 100)).toEqual([])
  expect(shops.flatMap((shop) => shop.outages())).toEqual([])
  expect(database.calls.length - 1).toBe(50_000)
})

test('values of 15 MiB leave the breaker closed', async () => {
  const { shops } = await pair()
  let loads = 0
  const load = () => (loads++, 'x'.repeat(15 * 2 ** 20))
  const resources = shops.map((shop) => shop.cache.define('large', { load, freshFor: '1m' }))
  const values = await Promise.all(resources.flatMap((large) => [1, 2, 3].map((key) => large.get(key))))
  expect(values.map((value) => value.length)).toEqual(Array(6).fill(15 * 2 ** 20))
  expect(shops.flatMap((shop) => shop.outages())).toEqual([])
  expect(loads).toBe(3)
})

test('a Redis that is 80 ms away leaves the breaker closed', async () => {
  const { database, shops, proxy } = await pair(true)
  proxy.delay(80)
  await Promise.all(shops.map((shop) => shop.tagged.getMany(keys(20))))
  await until(() => shops.every((shop) => shop.cache.stats().resources.tagged!.flights === 0))
  expect(database.calls.length - 1).toBe(20)
  expect(shops.flatMap((shop) => shop.outages())).toEqual([])
})
