import { describe, expect, test } from 'vitest'
import { redisStore } from '../../src/redis/index.js'
import { refusal } from '../encoding/refusal.js'
import { connect, startRedis, until } from '../support/index.js'
import { fleetOn, manualLoader, memoryFleet, times } from './rig.js'

const server = await startRedis()
let prefixes = 0
const redisFleet = () => fleetOn(() => redisStore(connect(server)), { prefix: `p${prefixes++}` })

describe.each([
  ['memory', memoryFleet],
  ['Redis', redisFleet],
])('in %s', (_, fleet) => {
  /** Two processes, and `join` for a third that has only the store to go by. */
  function setUp(options) {
    const start = fleet()
    const origin = { version: 1 }
    const resourceOf = (cache) =>
      cache.define('item', { load: (_id) => origin.version, freshFor: '1h', ...options })
    const cache = start()
    return {
      origin,
      cache,
      items: resourceOf(cache),
      other: resourceOf(start()),
      join: () => resourceOf(start()),
    }
  }

  describe.each([
    ['the key', (_row, id) => [`user:${id}`], 'user:1'],
    ['the value', (row) => [`team:${row.team}`], 'team:7'],
  ])('a row whose tag comes from %s is found once it is created', (_name, tags, tag) => {
    test.each([null, undefined])('after %o was cached', async (missing) => {
      let row = missing
      const { cache, items, other, join } = setUp({ load: () => row, tags })
      await Promise.all([items.get(1), other.get(1)])
      row = { team: 7 }
      expect(await join().get(1)).toBe(missing)
      await cache.invalidateTag(tag)
      expect([await join().get(1), await items.get(1)]).toEqual([row, row])
      await until(() => other.get(1))
    })

    test('while the load that misses it runs', async () => {
      const { load, calls } = manualLoader()
      let row
      const { cache, other, join } = setUp({ load: (id) => row ?? load(id), tags })
      const early = other.get(1)
      await until(() => calls.length > 0)
      row = { team: 7 }
      await cache.invalidateTag(tag)
      calls[0].resolve(null)
      await early
      expect([await join().get(1), await other.get(1)]).toEqual([row, row])
    })
  })

  test('a list with a tag for each of 10,000 rows is cached, and its last tag invalidates it', async () => {
    const { origin, cache, items, join } = setUp({ tags: () => times(10_000, (id) => `row:${id}`) })
    await items.get(1)
    origin.version++
    await cache.invalidateTag('row:10000')
    expect(await join().get(1)).toBe(1)
    await cache.invalidateTag('row:9999')
    expect([await join().get(1), await items.get(1)]).toEqual([2, 2])
  })

  describe.each([
    ['invalidateMany', ({ items }, ids) => items.invalidateMany(ids)],
    ['invalidateTag with a list', ({ cache }, ids) => cache.invalidateTag(ids)],
  ])('%s', (_name, invalidate) => {
    async function filled() {
      const parts = setUp({ tags: (_value, id) => [id], staleFor: '1h' })
      await Promise.all([parts.items.getMany([1, 2, 3]), parts.other.getMany([1, 2, 3])])
      parts.origin.version++
      return parts
    }

    test.each([
      ['an array with repeats', () => [1, '1', 3n]],
      ['an iterator', () => new Set([1, 3]).values()],
      ['a long list', () => times(1200, (at) => 2 * at + 1).toReversed()],
    ])('takes %s, and removes only those values in every process', async (_kind, ids) => {
      const parts = await filled()
      await invalidate(parts, ids())
      expect(await parts.items.getMany([1, 2, 3])).toEqual([2, 1, 2])
      await until(async () => (await parts.other.getMany([1, 2, 3])).join() === '2,1,2')
    })

    test('changes nothing if the list is empty or has a bad item, and is refused after close', async () => {
      const parts = await filled()
      await invalidate(parts, [])
      await expect(invalidate(parts, [1, NaN])).rejects.toEqual(refusal('InvalidKey', 'NaN'))
      expect(await parts.join().getMany([1, 2, 3])).toEqual([1, 1, 1])
      await parts.cache.close()
      await expect(invalidate(parts, [])).rejects.toMatchObject({ _tag: 'Closed' })
    })
  })

  test('invalidateMany keeps a running load from being stored, and does not take text for a list', async () => {
    const { load, calls } = manualLoader()
    const { items, other, join } = setUp({ load: (id) => (calls.length > 0 ? 'new' : load(id)) })
    const early = other.get('a')
    await until(() => calls.length > 0)
    await items.invalidateMany(['a'])
    calls[0].resolve('old')
    await early
    expect(await join().get('a')).toBe('new')
    await expect(items.invalidateMany('ab')).rejects.toEqual(refusal('InvalidKey', 'array'))
  })
})
