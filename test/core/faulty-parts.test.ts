import { describe, expect, test } from 'vitest'
import { memoryStore } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { connect, startRedis, until } from '../support/index.js'
import { collect, define, times } from './rig.js'

const warningsIn = (events) =>
  events.items.flatMap(({ _tag, message }) => (_tag === 'Warning' ? message : []))
const fail = () => {
  throw new Error('broken')
}

test('120 foreign keys give one warning, and leave room for the one about full memory', async () => {
  const server = await startRedis(['--maxmemory-policy', 'noeviction'])
  const admin = connect(server)
  const ids = times(120, (at) => `it's "${at.toString(26).replace(/\d/g, (digit) => 'qrstuvwxyz'[digit])}"`)
  await Promise.all(ids.map((id) => admin.hset(`freshet:item:${id}`, 'a', 1)))
  const { cache, items } = define({ load: (id) => id }, { store: redisStore(connect(server)) })
  const events = collect(cache.events$)
  const about = (pattern) => warningsIn(events).filter((message) => pattern.test(message))
  expect(await items.getMany(ids)).toEqual(ids)
  await admin.config('SET', 'maxmemory', '1')
  expect(await items.getMany([1, 2, 3])).toEqual([1, 2, 3])
  await until(() => about(/OOM/).length > 0)
  expect([about(/not a record/).length, about(/OOM/).length]).toEqual([1, 1])
})

describe("whatever a wrapper does after calling load, the load's outcome counts", () => {
  describe.each([
    ['throws afterwards', (_, load) => load().finally(fail)],
    ['throws at once', (_, load) => (void load(), fail())],
    [
      'throws something that has no text',
      (_, load) => load().finally(() => Promise.reject(Object.create(null))),
    ],
    ['swallows the outcome', (_, load) => load().catch(() => 'other')],
  ])('one that %s', (_, wrapper) => {
    test('leaves a value, which is stored', async () => {
      let loads = 0
      const { cache, items } = define({ load: () => ++loads })
      cache.wrapLoads(wrapper)
      expect([await items.get(1), await items.get(1)]).toEqual([1, 1])
    })

    test("leaves the loader's own error", async () => {
      const { cache, items } = define({ load: () => Promise.reject(new Error('origin')) })
      cache.wrapLoads(wrapper)
      await expect(items.get(1)).rejects.toThrow('origin')
    })
  })

  test('and its errors give one warning', async () => {
    const { cache, items } = define({ load: (id) => id })
    const events = collect(cache.events$)
    cache.wrapLoads((_, load) => load().then((id) => Promise.reject(new Error(id))))
    await items.getMany(['a', 'b'])
    expect(warningsIn(events)).toEqual([expect.stringContaining('wrapLoads')])
  })
})

describe.each([
  ['rejects', () => async () => fail()],
  ['throws', () => fail],
  ['cannot be made', fail],
])("a store's task that %s is an outage", (_, broken) => {
  function setUp(method) {
    const calls = []
    const open = (options) =>
      new Proxy(memoryStore().open(options), {
        get(session, name) {
          if (name === method) return () => (calls.push(name), broken())
          return typeof session[name] === 'function' ? session[name].bind(session) : session[name]
        },
      })
    const load = (id) => (id === 'bad' ? Promise.reject(new Error('origin')) : id)
    return { calls, ...define({ load, tags: () => ['t'] }, { store: { open } }) }
  }

  test.each(['read', 'acquire', 'commit', 'release', 'checkTags'])(
    'so reads go on without %s, and close ends',
    async (method) => {
      const { calls, cache, items } = setUp(method)
      expect(await items.get(1)).toBe(1)
      await expect(items.get('bad')).rejects.toThrow('origin')
      await cache.close()
      expect(calls).not.toEqual([])
    },
  )

  test.each([
    ['write', ({ items }) => items.set(1, 1)],
    ['commit', ({ items }) => items.set(1, 1)],
    ['invalidate', ({ items }) => items.invalidateMany([1, 2])],
    ['invalidateAll', ({ items }) => items.invalidateAll()],
    ['invalidateTags', ({ cache }) => cache.invalidateTag('t')],
  ])('so a write without %s is StoreUnavailable, and close ends', async (method, write) => {
    const parts = setUp(method)
    await expect(write(parts)).rejects.toMatchObject({ _tag: 'StoreUnavailable' })
    // A `set` that has failed is owed as an invalidation, which this store can still take.
    const closing = expect(parts.cache.close({ drain: 0 }))
    if (method.startsWith('invalidate')) await closing.rejects.toThrow(/never reached the store/)
    else await closing.resolves.toBeUndefined()
  })
})
