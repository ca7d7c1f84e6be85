import { describe, expect, test } from 'vitest'
import { createCache, memoryStore } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { fleetOn, memoryFleet, times } from '../core/rig.js'
import { connect, startRedis, until } from '../support/index.js'

const server = await startRedis()
const HOUR = { freshFor: '1h', tags: ['all'] }
let prefixes = 0
const fleets = [
  { name: 'memory', fleet: () => memoryFleet({ store: memoryStore() }) },
  { name: 'Redis', fleet: () => fleetOn(() => redisStore(connect(server)), { prefix: `p${prefixes++}` }) },
]

describe.each(fleets)("a cache's version, on $name", ({ fleet }) => {
  test('keeps the values of two releases apart, and lets their writes cross', async () => {
    const start = fleet()
    let row = 0
    const [a, b] = ['a', 'b'].map((version) => {
      const cache = start({ version })
      const load = (_id?: unknown) => version + row
      const items = cache.define('item', { load, ...HOUR })
      const find = cache.memoize('find', load, HOUR)
      const read = async () =>
        (await Promise.all([items.get(1), find(1), cache.getOrSet(1, load, HOUR)])).join()
      return {
        cache,
        read,
        write: () => Promise.all([items.invalidate(1), find.invalidate(1), cache.invalidate(1)]),
      }
    })
    expect([await a.read(), await b.read()]).toEqual(['a0,a0,a0', 'b0,b0,b0'])
    for (const write of [b.write, () => b.cache.invalidateTag('all'), () => b.cache.invalidateAll()]) {
      row++
      await write()
      await expect.poll(a.read).toBe(`a${row},a${row},a${row}`)
    }
  })

  test("gives way to a resource's own", async () => {
    const start = fleet()
    const read = (version: string) =>
      start({ version })
        .define('item', { load: () => version, version: 3, freshFor: '1h' })
        .get()
    expect([await read('a'), await read('b')]).toEqual(['a', 'a'])
  })

  test('leaves only the latest four builds in a record, once the older ones have stopped loading', async () => {
    const start = fleet()
    const define = (version: number, load: () => unknown) =>
      start({ version, leaseFor: 100 }).define('item', { load, freshFor: Infinity, loadTimeout: 200 })
    const builds = times(8, (version) => define(version, () => version))
    for (const build of builds) await build.refresh()
    const quietAt = Date.now() + 350
    await until(() => Date.now() > quietAt)
    await builds[7].refresh()
    const read = (version: number) => define(version, () => 'reloaded').get()
    expect([await read(7), await read(6), await read(5), await read(4)]).toEqual([7, 6, 5, 4])
    expect(await read(3)).toBe('reloaded')
  })
})

test('builds whose loads failed leave nothing in a record either', async () => {
  const start = fleetOn(() => redisStore(connect(server)), { prefix: 'failed', leaseFor: 100 })
  const define = (version: string, load: () => unknown) =>
    start({ version }).define('item', { load: (_id: number) => load(), freshFor: '1h', loadTimeout: 200 })
  const good = define('good', () => 1)
  await good.get(1)
  for (let build = 0; build < 6; build++)
    await expect(define(`bad${build}`, () => Promise.reject(new Error('down'))).get(1)).rejects.toThrow(
      'down',
    )
  await good.refresh(1)
  expect((await connect(server).get('failed:item:1'))!.match(/bad\d/g)).toEqual(['bad3', 'bad4', 'bad5'])
})

test('a version that is no name is refused', () => {
  expect(() => createCache({ version: 'a:b' })).toThrow(/`version` of createCache/)
})
