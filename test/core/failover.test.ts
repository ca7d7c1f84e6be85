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

test('a mark whose repeat fails is still a mark', async () => {
  const outage = { on: true }
  const { clock, origin, failOver, start } = shop()
  const writer = start(failingRepeats(outage), { staleFor: '1h' })
  await writer.get(7)
  await clock.advance('5s')
  origin.price = 444
  await clock.run(writer.prices.markStale(7))
  await failOver(500)
  await clock.advance('20ms')
  outage.on = false
  await clock.advance('1s')
  const reader = start(undefined, { staleFor: '1h' })
  expect(await reader.get(7)).toBe(100)
  await clock.advance('20ms')
  expect(await reader.get(7)).toBe(444)
})

test('so is a mark that succeeds after a stall', async () => {
  const { clock, origin, start } = shop()
  const writer = start(undefined, { staleFor: '1h' })
  await writer.get(7)
  await clock.advance('2ms')
  origin.price = 444
  writer.network.partition()
  const marking = writer.prices.markStale(7)
  await clock.advance('1s')
  writer.network.heal()
  await clock.run(marking)
  const reader = start(undefined, { staleFor: '1h' })
  expect(await reader.get(7)).toBe(100)
  await clock.advance('20ms')
  expect(await reader.get(7)).toBe(444)
})

describe('with thousands of writes to repeat', () => {
  const KEYS = times(3000, (key) => key)

  /** A fleet whose first process has invalidated every key. Nobody has loaded them since, and a failover loses that. */
  async function lost(processes) {
    const rig = shop()
    const sent = { keys: 0 }
    const counting = (session) => ({
      invalidate: (...args) => ((sent.keys += args[3]?.length ?? 0), session.invalidate(...args)),
    })
    const fleet = times(processes, () => rig.start(counting))
    await rig.clock.run(fleet[0].prices.getMany(KEYS))
    await rig.clock.advance('5s')
    rig.origin.price = 444
    await rig.clock.run(fleet[0].prices.invalidateMany(KEYS))
    await rig.clock.advance('10ms')
    await rig.failOver(500)
    return { ...rig, fleet, sent }
  }

  test('the fleet shares them, and each is applied', async () => {
    const { clock, sent, start } = await lost(8)
    await clock.advance('1s')
    expect(sent.keys).toBeGreaterThanOrEqual(KEYS.length)
    expect(sent.keys).toBeLessThan(KEYS.length + 8 * 128 + 1)
    expect(new Set(await clock.run(start().prices.getMany(KEYS)))).toEqual(new Set([444]))
  })

  test('a read waits only for the repeat of its own key', async () => {
    const { clock, fleet, sent } = await lost(1)
    await clock.advance('4ms')
    expect(await fleet[0].get(0)).toBe(444)
    expect(sent.keys).toBeLessThan(KEYS.length)
  })

  test('another process takes over from one that dies in the middle', async () => {
    const { clock, fleet, start } = await lost(2)
    await clock.advance('7ms')
    fleet[0].crash()
    await clock.advance('3s')
    expect(new Set(await clock.run(start().prices.getMany(KEYS)))).toEqual(new Set([444]))
  })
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

  const journalOf = (seconds, own) => {
    const journal = new FailoverJournal()
    for (const second of seconds) journal.add('ended', 'price', Array(60_000).fill('k'), second * SECOND, own)
    return journal
  }
  /** The kinds and times of the repeats after a failover. */
  const repeats = (journal, since, restored?) => [
    ...new Set(
      journal
        .repeatsFor({ _tag: 'Failover', since: since * SECOND, restored })
        .map(({ kind, before }) => `${kind} ${before / SECOND}`),
    ),
  ]

  test('one write of the whole resource stands in for the dropped ones, and remembers its repeat', () => {
    const journal = journalOf([10, 11, 12], true)
    expect(repeats(journal, 20)).toEqual([])
    expect(repeats(journal, 5)).toEqual(['ended 12', 'all 11'])
    journal.noteRepeated(30 * SECOND)
    expect([repeats(journal, 40), repeats(journal, 20)]).toEqual([[], ['ended 12', 'all 11']])
  })

  test.each([
    ['writes that were only heard of', false, 5],
    ['a store that cannot tell what it has lost', true, 0],
  ])('a new connection invalidates no whole resource for %s', (_, own, since) => {
    expect(repeats(journalOf([10, 11], own), since)).toEqual(['ended 11'])
  })

  test.each([true, false])('a server that is known to lack them does (own: %s)', (own) => {
    const restored = { to: 5 * SECOND, heardFrom: SECOND }
    expect(repeats(journalOf([10, 11], own), 0, restored)).toEqual(['ended 11', 'all 10'])
  })
})
