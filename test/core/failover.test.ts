import * as TE from 'fp-ts/lib/TaskEither.js'
import { describe, expect, test } from 'vitest'
import { FailoverJournal } from '../../src/cache/remote/failover-journal.js'
import { CacheError } from '../../src/index.js'
import { times } from './rig.js'
import { shop } from './simulated-rig.js'

const tagged = { tags: () => ['sale'] }
const writes = {
  invalidate: ({ prices }) => prices.invalidate(7),
  markStale: ({ prices }) => prices.markStale(7),
  set: ({ prices }) => prices.set(7, 444),
  invalidateTag: ({ cache }) => cache.invalidateTag('sale'),
  invalidateAll: ({ prices }) => prices.invalidateAll(),
}

/** Key 7 has been cached at 100 for 5 s, and the origin now has 444. */
async function changed(override?) {
  const rig = shop()
  const writer = rig.start(override, tagged)
  await writer.get(7)
  await rig.clock.advance('5s')
  rig.origin.price = 444
  return { ...rig, writer, newcomer: () => rig.start(undefined, tagged) }
}

/** Fails the repeats of a session for as long as `outage.on` is set. */
const failingRepeats = (outage) => (session) =>
  Object.fromEntries(
    Object.entries({ invalidate: 3, invalidateAll: 1, invalidateTags: 1 }).map(([name, beforeAt]) => [
      name,
      (...args) =>
        outage.on && args[beforeAt] !== undefined
          ? TE.left(new CacheError('StoreUnavailable', 'No answer.'))
          : session[name](...args),
    ]),
  )

describe.each(Object.entries(writes))('a lost %s', (_, write) => {
  test('is repeated by a process that only heard of it', async () => {
    const { clock, failOver, writer, newcomer } = await changed()
    newcomer()
    await clock.run(write(writer))
    await clock.advance('10ms')
    writer.crash()
    await failOver(500)
    await clock.advance('20ms')
    expect(await newcomer().get(7)).toBe(444)
  })

  test('stays lost if nobody who knew of it is alive', async () => {
    const { clock, failOver, writer, newcomer } = await changed()
    await clock.run(write(writer))
    writer.crash()
    await failOver(500)
    await clock.advance('20ms')
    expect(await newcomer().get(7)).toBe(100)
  })

  test('is repeated again when a second failover loses the repeat', async () => {
    const { clock, failOver, writer, newcomer } = await changed()
    await clock.run(write(writer))
    // The repeat comes long after the write, and after heartbeats that the third primary has.
    await failOver(500, [5000])
    await clock.advance(5004)
    await failOver(3)
    await clock.advance('20ms')
    expect(await newcomer().get(7)).toBe(444)
  })

  test('does not undo a later set when its repeat comes late', async () => {
    const { clock, origin, failOver, writer, newcomer } = await changed()
    const other = newcomer()
    await clock.run(write(writer))
    await failOver(500, [2000])
    await clock.advance('100ms')
    await clock.run(other.prices.set(7, 555))
    await clock.advance('5s')
    expect([await newcomer().get(7), origin.loads]).toEqual([555, 1])
  })

  test('is owed while its repeat fails, and its process does not read the old value', async () => {
    const outage = { on: true }
    const { clock, failOver, writer, newcomer } = await changed(failingRepeats(outage))
    await clock.run(write(writer))
    await failOver(500)
    await clock.advance('20ms')
    expect([writer.cache.stats().store.pendingWrites, await writer.get(7)]).toEqual([1, 444])
    outage.on = false
    await clock.advance('1s')
    expect([writer.cache.stats().store.pendingWrites, await newcomer().get(7)]).toEqual([0, 444])
  })

  test('still spares a later set after its repeat has failed', async () => {
    const outage = { on: true }
    const { clock, origin, failOver, writer, newcomer } = await changed(failingRepeats(outage))
    const other = newcomer()
    await clock.run(write(writer))
    await failOver(500)
    await clock.advance('20ms')
    await clock.run(other.prices.set(7, 555))
    outage.on = false
    await clock.advance('2s')
    expect([await newcomer().get(7), origin.loads]).toEqual([555, 1])
  })
})

test.each([
  ['keeps a later copy', false, 555],
  ['ends the copy if the failover was noticed late', true, undefined],
])('a repeat that fails %s', async (_, late, value) => {
  let hear
  const { clock, writer } = await changed((session) => ({
    ...failingRepeats({ on: true })(session),
    notices$: { subscribe: (next) => session.notices$.subscribe((hear = next)) },
  }))
  await clock.run(writer.prices.set(7, 555))
  hear({ _tag: 'Failover', since: 0, late })
  await clock.advance('1ms')
  expect([writer.cache.stats().store.pendingWrites, writer.prices.peek(7).value]).toEqual([1, value])
})

test('a write that the old primary takes during a planned failover survives', async () => {
  const { clock, failOver, writer, newcomer } = await changed()
  await failOver(0, [10_000])
  await clock.advance('4s')
  await clock.run(writer.prices.invalidate(7))
  expect(await newcomer().get(7)).toBe(100)
  await clock.advance('6100ms')
  expect(await newcomer().get(7)).toBe(444)
})

test('a failover that has lost nothing costs no load', async () => {
  const { clock, origin, failOver, writer, newcomer } = await changed()
  const others = times(3, newcomer)
  for (const write of Object.values(writes)) await clock.run(write(writer))
  await writer.get(7)
  await failOver(0)
  await clock.advance('5s')
  for (const process of [writer, ...others]) expect(await process.get(7)).toBe(444)
  expect(origin.loads).toBe(2)
})

test('a process keeps its copies when others repeat an invalidateAll that it knows of', async () => {
  const { clock, failOver, writer, newcomer } = await changed()
  const other = newcomer()
  await clock.run(writer.prices.invalidateAll())
  await failOver(500, [2000])
  await clock.advance('100ms')
  await other.get(7)
  await clock.advance('2s')
  expect(other.prices.peek(7)).toMatchObject({ _tag: 'Fresh', value: 444 })
})

describe('when the journal overflows', () => {
  const SECOND = 1_000_000
  const write = (at, count, own = true) =>
    ({ kind: 'ended', resource: 'price', names: Array(count).fill('k'), at, appliedAt: at, own }) as const

  test('a dropped write of the process itself survives, through two failovers', async () => {
    let hear
    const { clock, failOver, writer, newcomer } = await changed((session) => {
      const { notices$ } = session
      return { notices$: { subscribe: (next) => notices$.subscribe((hear = next)) } }
    })
    await clock.run(writer.prices.invalidate(7))
    const ids = times(100_000, String)
    hear({ _tag: 'Keys', what: 'marked', resource: 'other', version: '', ids, at: clock.now() * 1000 })
    await failOver(500, [5000])
    await clock.advance(5004)
    await failOver(3)
    await clock.advance('20ms')
    expect(await newcomer().get(7)).toBe(444)
  })

  test('one write of the whole resource stands in for the dropped ones, and remembers its repeat', () => {
    const journal = new FailoverJournal()
    for (const second of [10, 11, 12]) journal.add(write(second * SECOND, 60_000))
    const [standIn, ...kept] = journal.after(5 * SECOND)
    expect([standIn.kind, standIn.at, kept.map(({ at }) => at)]).toEqual(['all', 11 * SECOND, [12 * SECOND]])
    expect(journal.after(20 * SECOND)).toEqual([])
    standIn.appliedAt = 30 * SECOND
    expect(journal.after(20 * SECOND)).toEqual([standIn])
  })

  test.each([
    ['writes that were only heard of', false, 5 * SECOND],
    ['a store that cannot tell what it has lost', true, 0],
  ])('no whole resource is invalidated for %s', (_, own, since) => {
    const journal = new FailoverJournal()
    for (const second of [10, 11]) journal.add(write(second * SECOND, 60_000, own))
    expect(journal.after(since).map(({ kind }) => kind)).toEqual(['ended'])
  })
})
