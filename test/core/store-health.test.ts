import * as TE from 'fp-ts/lib/TaskEither.js'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { CacheError } from '../../src/index.js'
import { simulatedFleet } from '../../src/testing/index.js'
import { shop } from './simulated-rig.js'

const healthOf = ({ cache, events }) => ({
  healthy: cache.stats().store.healthy,
  events: events
    .filter(({ _tag }) => _tag === 'StoreHealth')
    .map(({ healthy, error }) => [healthy, error?._tag]),
})
const NEVER_ILL = { healthy: true, events: [] }
const ILL = { healthy: false, events: [[false, 'StoreRefused']] }
const RECOVERED = { healthy: true, events: [...ILL.events, [true, undefined]] }

/** A process that has asked a full store for `count` leases. */
async function refused(count, options?) {
  const rig = shop()
  const process = rig.start(undefined, options)
  rig.server.full = true
  for (let key = 0; key < count; key++) expect(await process.get(key)).toBe(100)
  return { ...rig, ...process }
}

describe('a store that refuses', () => {
  test('is healthy after two refusals, and unhealthy after the third', async () => {
    const rig = await refused(2)
    expect(healthOf(rig)).toEqual(NEVER_ILL)
    await rig.get(2)
    expect(healthOf(rig)).toEqual(ILL)
  })

  test.each([
    ['is unhealthy if it keeps refusing some keys while it takes others', '100ms', ILL],
    ['stays healthy if it works for a second between refusals', '1s', NEVER_ILL],
  ] as const)('%s', async (_, pause, expected) => {
    const rig = await refused(0)
    for (let key = 0; key < 20; key++) {
      rig.server.full = key % 2 === 0
      await rig.get(key)
      await rig.clock.advance(pause)
    }
    expect(healthOf(rig)).toEqual(expected)
  })

  test('recovers a second after it accepts again', async () => {
    const rig = await refused(3)
    rig.server.full = false
    await rig.get(9)
    expect(healthOf(rig)).toEqual(ILL)
    await rig.clock.advance('1s')
    expect(healthOf(rig)).toEqual(RECOVERED)
  })

  test('recovers 30 s after its last refusal if nothing is asked of it', async () => {
    const rig = await refused(3)
    await rig.clock.advance('29s')
    expect(healthOf(rig)).toEqual(ILL)
    await rig.clock.advance('1s')
    expect(healthOf(rig)).toEqual(RECOVERED)
  })

  test.each([
    ['is unhealthy if it refuses only invalidations', false, ILL],
    ['stays healthy if the cause is what one key holds', true, NEVER_ILL],
  ])('%s', async (_, keyOnly, expected) => {
    const { clock, start } = shop()
    const error = Object.assign(new CacheError('StoreRefused', 'No.'), { keyOnly })
    const process = start(() => ({ invalidate: (_scope, _how, ids) => TE.right(ids.map(() => error)) }))
    await expect(clock.run(process.prices.invalidate(7))).rejects.toMatchObject({ _tag: 'StoreRefused' })
    for (let key = 10; key < 20; key++) await clock.advance('1s').then(() => process.get(key))
    expect(healthOf(process)).toEqual(expected)
  })
})

describe('process.emitWarning', () => {
  function printed() {
    const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    onTestFinished(() => spy.mockRestore())
    return spy.mock.calls
  }

  test('gets a refusal once if nobody subscribes to events$', async () => {
    const warnings = printed()
    await refused(10, { listens: false })
    expect(warnings).toEqual([['The simulated store is full.', 'FreshetWarning']])
  })

  test('gets an outage once if nobody subscribes to events$', async () => {
    const warnings = printed()
    const { clock, server, start } = shop()
    const { get } = start(undefined, { listens: false })
    for (const key of [1, 2]) {
      server.host.stall(1000)
      await get(key)
      await clock.advance('2s')
    }
    expect(warnings).toEqual([['The simulated store does not answer.', 'FreshetWarning']])
  })

  test('gets nothing that a subscriber gets', async () => {
    const warnings = printed()
    const { events } = await refused(10)
    expect(events.filter(({ _tag }) => _tag === 'Warning')).toHaveLength(1)
    expect(warnings).toEqual([])
  })

  test('gets nothing from a simulated fleet, which also closes with writes owed', async () => {
    const warnings = printed()
    const fleet = simulatedFleet()
    const process = fleet.spawn()
    const { cache } = process
    process.partition()
    await expect(fleet.clock.run(cache.invalidateTag('sale'))).rejects.toMatchObject({
      _tag: 'StoreUnavailable',
    })
    await fleet.close()
    expect([cache.stats().store.pendingWrites, warnings]).toEqual([1, []])
  })
})
