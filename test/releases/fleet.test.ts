// A rolling deploy: processes of 0.2.0 and of this release share one Redis.
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { coreOf } from '../../src/cache/core.js'
import { createCache } from '../../src/index.js'
import { PartRecords } from '../../src/postgres/track/records.js'
import { redisStore } from '../../src/redis/index.js'
import { cleanUp, closeNow, committed, connect, startCluster, startRedis, until } from '../support/index.js'
import { loadRelease } from './release.js'

const releases = { '0.2.0': loadRelease(), 'this release': { createCache, redisStore } }
const [redis, cluster] = [await startRedis(), await startCluster()]
const clients = { 'one Redis': () => connect(redis), 'a Cluster': () => cluster.connect() }
let fleets = 0

class Money {
  constructor(readonly cents: bigint) {}
}
const types = { Money }

/** Gives a function that starts a process. All share a prefix, and an origin that counts its loads. */
function fleetOn(client) {
  const prefix = `fleet${++fleets}`
  const origin = { price: 10, loads: 0 }
  return (release) => {
    const cache = releases[release].createCache({
      store: releases[release].redisStore(client()),
      prefix,
      types,
    })
    cleanUp(() => closeNow(cache))
    const lifetimes = { freshFor: '1h', staleFor: '1h' }
    const load = async () => (origin.loads++, origin.price)
    const prices = cache.define('price', { load, tags: ['prices'], ...lifetimes })
    const pages = cache.memoize('page', async (id) => `€${Number(await prices.get(id))}`, lifetimes)
    return { cache, origin, prices, pages }
  }
}

describe.each(Object.keys(clients))('on %s', (where) => {
  describe.each([
    ['0.2.0', 'this release'],
    ['this release', '0.2.0'],
  ])('from %s to %s', (from, to) => {
    test('values of every kind, under keys of every kind, open whole', async () => {
      const start = fleetOn(clients[where])
      const [writer, reader] = [start(from), start(to)]
      const keys = [
        7,
        -1.5,
        2n ** 70n,
        'plain',
        '~{odd}\n\ud800',
        ['user', 7],
        { id: 7, tenant: 'a' },
        new Date(0),
      ]
      const kinds = { withBigInt: true, withDate: true, withMap: true, withSet: true, withTypedArray: true }
      const values = [
        null,
        [new Money(5n), new URL('https://example.com/?q=1'), Buffer.from('bytes')],
        'large '.repeat(50_000),
        ...fc.sample(fc.anything({ ...kinds, withUnicodeString: true }), { seed: 1, numRuns: 300 }),
      ]
      const entries = values.map((value, n) => [
        n < keys.length ? keys[n] : [n, keys[n % keys.length]],
        value,
      ])
      const options = { freshFor: '1h', tags: ['all'] }
      const stored = await Promise.all(
        entries.map(([key, value]) => writer.cache.getOrSet(key, () => value, options)),
      )
      await writer.cache.close()
      const read = entries.map(([key]) => reader.cache.getOrSet(key, () => expect.unreachable(), options))
      expect(await Promise.all(read)).toEqual(stored)
    })

    test.each([
      ['invalidate', ({ prices }) => prices.invalidate(1)],
      ['set', ({ prices }) => prices.set(1, 20)],
      ['markStale', ({ prices }) => prices.markStale(1)],
      ['refresh', ({ prices }) => prices.refresh(1)],
      ['invalidateTag', ({ cache }) => cache.invalidateTag('prices')],
      ["a resource's invalidateAll", ({ prices }) => prices.invalidateAll()],
      ["the cache's invalidateAll", ({ cache }) => cache.invalidateAll()],
    ])('%s reaches a copy, a watched whole and a process that starts later', async (_, write) => {
      const start = fleetOn(clients[where])
      const [writer, reader] = [start(from), start(to)]
      await writer.pages(1)
      await committed(writer.cache)
      const seen = []
      reader.pages.value$(1).subscribe((page) => seen.push(page))
      await until(() => seen.length)
      expect([await reader.prices.get(1), reader.origin.loads]).toEqual([10, 1])
      writer.origin.price = 20
      await write(writer)
      await until(() => seen.at(-1) === '€20')
      expect([await reader.prices.get(1), await start(to).pages(1), reader.origin.loads < 4]).toEqual([
        20,
        '€20',
        true,
      ])
    })

    test('one load serves both', async () => {
      const start = fleetOn(clients[where])
      const [holder, waiter] = [start(from), start(to)]
      let finish
      const holding = holder.prices.get(1, { load: () => new Promise((resolve) => (finish = resolve)) })
      await until(() => finish)
      const waiting = waiter.prices.get(1)
      await until(() => waiter.cache.stats().resources.price.leaseWaits)
      finish(30)
      expect([await holding, await waiting, waiter.origin.loads]).toEqual([30, 30, 0])
    })
  })

  test('0.2.0 serves a value with tracked SQL until its rows change', async () => {
    const start = fleetOn(clients[where])
    const [current, old] = [start('this release'), start('0.2.0')]
    const core = coreOf(current.cache)
    const records = new PartRecords(core, 'shop')
    const ids = ['rows public.product.id=1']
    await current.prices.get(1, {
      async load() {
        const parts = (await records.take(ids, 60_000)).map(({ part }) => ({ ...part, reason: 'SELECT' }))
        core.currentLoad().partsRead.addValueless(parts, Infinity)
        return 30
      },
    })
    await committed(current.cache)
    expect(await old.prices.get(1)).toBe(30)
    await records.invalidate(ids)
    await until(async () => (await old.prices.get(1)) === 10)
  })

  test('what 0.2.0 stores while a resource is disabled is not served, then or after `enable`', async () => {
    const start = fleetOn(clients[where])
    const [current, old] = [start('this release'), start('0.2.0')]
    await current.cache.disable('price')
    await old.cache.invalidateAll()
    await old.pages(1)
    old.origin.price = 20
    expect(await start('this release').pages(1)).toBe('€20')
    await current.cache.enable('price')
    expect(await current.pages(1)).toBe('€20')
  })
})
