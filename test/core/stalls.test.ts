import * as TE from 'fp-ts/lib/TaskEither.js'
import { describe, expect, test } from 'vitest'
import { CacheError } from '../../src/index.js'
import { follow } from './rig.js'
import { shop } from './simulated-rig.js'

/** Key 7 is cached at 100, the origin now has 444, and the store has just begun to stall. */
async function stalled(forMs, override?) {
  const rig = shop()
  const start = (change?) => rig.start(change, { tags: () => ['sale'] })
  const [a, b] = [start(override), start()]
  await a.get(7)
  rig.origin.price = 444
  rig.server.host.stall(forMs)
  return { ...rig, a, b, newcomer: start }
}

const writes = {
  invalidate: ({ prices }) => prices.invalidate(7),
  markStale: ({ prices }) => prices.markStale(7),
  invalidateTag: ({ cache }) => cache.invalidateTag('sale'),
  invalidateAll: ({ prices }) => prices.invalidateAll(),
  'invalidateAll of the cache': ({ cache }) => cache.invalidateAll(),
}

describe('in a stall of 2 s', () => {
  test.each(Object.entries(writes))('%s waits, and is applied', async (_, write) => {
    const { clock, a, newcomer } = await stalled(2000)
    await clock.run(write(a))
    expect(clock.now()).toBeGreaterThan(2000)
    expect(await newcomer().get(7)).toBe(444)
  })

  test('a set is stored', async () => {
    const { clock, origin, a, newcomer } = await stalled(2000)
    await clock.run(a.prices.set(7, 555))
    expect([await newcomer().get(7), origin.loads]).toEqual([555, 1])
  })

  test('of two sets, the later is stored', async () => {
    const { clock, a, newcomer } = await stalled(2000)
    const first = a.prices.set(7, 555)
    await clock.advance('500ms')
    await clock.run(Promise.all([first, a.prices.set(7, 666)]))
    expect(await newcomer().get(7)).toBe(666)
  })

  describe.each(['a', 'b'])('a set of a is not stored after a later write of %s', (name) => {
    test.each(Object.entries(writes))('%s', async (_, write) => {
      const rig = await stalled(2000)
      const set = rig.a.prices.set(7, 555)
      await rig.clock.advance('500ms')
      await rig.clock.run(Promise.all([set, write(rig[name])]))
      expect([await rig.newcomer().get(7), await rig.a.get(7)]).toEqual([444, 444])
    })
  })

  test('a read does not wait for a stalled write, and does not get the old value', async () => {
    const { clock, a } = await stalled(2000)
    const write = follow(a.prices.invalidate(7))
    expect(await a.get(7)).toBe(444)
    expect([clock.now() < 300, write.done]).toEqual([true, false])
  })

  test.each(Object.entries(writes))(
    '%s does not fail for another write that the store refuses',
    async (_, write) => {
      const { clock, server, a } = await stalled(0, (session) => ({
        invalidate: (scope, ...rest) =>
          scope.resource === 'locked'
            ? TE.left(new CacheError('StoreRefused', 'No.'))
            : session.invalidate(scope, ...rest),
      }))
      const locked = a.cache.define('locked', { load: () => 1, freshFor: '1h' })
      await expect(clock.run(locked.invalidate(1))).rejects.toMatchObject({ _tag: 'StoreRefused' })
      server.host.stall(2000)
      await expect(clock.run(write(a))).resolves.toBeUndefined()
    },
  )
})

test('in a longer outage the first writes fail within 3.1 s, later ones at once, and all are replayed', async () => {
  const { clock, a, newcomer } = await stalled(10_000)
  await expect(clock.run(a.prices.set(7, 555), { within: 3100 })).rejects.toMatchObject({
    _tag: 'StoreUnavailable',
  })
  await expect(clock.run(a.prices.invalidate(8), { within: 0 })).rejects.toMatchObject({
    _tag: 'StoreUnavailable',
  })
  expect(a.cache.stats().store.pendingWrites).toBe(2)
  await clock.advance('7100ms')
  expect([a.cache.stats().store.pendingWrites, await newcomer().get(7)]).toEqual([0, 444])
})

describe('close', () => {
  async function owing(outageMs) {
    const rig = await stalled(0)
    rig.a.network.partition()
    rig.clock.timer(() => rig.a.network.heal(), outageMs)
    await rig.clock.run(Promise.allSettled([7, 8].map((key) => rig.a.prices.invalidate(key))))
    return rig
  }

  test('spends its drain time on the writes that are owed', async () => {
    const { clock, a, newcomer } = await owing(6000)
    await clock.run(a.cache.close())
    expect(await newcomer().get(7)).toBe(444)
  })

  test('rejects with the number that remain, and leaves no timer', async () => {
    const { clock, a, b } = await owing(60_000)
    await clock.run(b.cache.close())
    const began = clock.now()
    await expect(clock.run(a.cache.close({ drain: '1s' }))).rejects.toMatchObject({
      _tag: 'StoreUnavailable',
      message: expect.stringContaining('2 writes never reached the store'),
    })
    // The one timer is the test's own, which ends the partition.
    expect([clock.now() - began, clock.pendingTimers()]).toEqual([1000, 1])
  })
})
