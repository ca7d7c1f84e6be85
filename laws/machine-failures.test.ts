// As in machine-reads.test.ts, for loads that fail and the backoff that follows.
import { deepEqual, equal } from 'node:assert/strict'
import { describe, test } from 'vitest'
import { backoffMs } from '../src/machine/timing.js'
import { FAILURE, Key } from '../test/laws/key.js'

const STALE = { stored: { freshMs: 0 } }

describe('failures', () => {
  test('back off from 100 ms to just under 5 s, in the upper half of each step', () => {
    const range = (failures) => [backoffMs(failures, 0), backoffMs(failures, 0.9999)]
    deepEqual([1, 2, 3, 50].map(range), [
      [0, 0],
      [100, 199],
      [200, 399],
      [2487, 4974],
    ])
  })

  test('are retried at once the first time, and then refused until just after the backoff', () => {
    equal(new Key().failed(1).read(), 'Ask miss!, Join')
    const key = new Key().failed(2)
    deepEqual(
      [key.shown, key.at(124).read(), key.at(125).read()],
      ['Expired LoadFailed', 'Reject LoadFailed', 'Ask miss!, Join'],
    )
  })

  test.each([
    [30_124, 3],
    [30_125, 1],
  ])('are counted in the process too, for 30 s: after %i ms the next is number %i', (now, failures) => {
    const key = new Key().failed(2).at(now).loading()
    key.send('Failed', { error: FAILURE })
    equal(key.last('Release').backoff.failures, failures)
  })

  test.each(['ended', 'committed'])('are forgotten on hearing %s', (change) => {
    const key = new Key().failed(2)
    key.hear(change)
    deepEqual([key.shown, key.read()], ['Expired', 'Ask miss!, Join'])
  })

  test('are forgotten by refresh, by a load that succeeds, and on finding a new value', () => {
    const [refreshed, loaded, found] = [
      new Key().failed(2),
      new Key().failed(1).loading(),
      new Key().failed(1).holding(),
    ]
    deepEqual(
      [refreshed.read('new'), refreshed.shown],
      ['Ask force after Infinity!, Join', 'Expired loading'],
    )
    loaded.loaded()
    loaded.send('Committed', { stored: true })
    deepEqual([loaded.at(60_000).shown, found.at(60_000).shown], ['Expired', 'Expired'])
  })

  test('give the fallback, and during the backoff give it at once', () => {
    const key = new Key({ errorMs: 60_000 }).failed(2, { stored: { freshMs: 0 } })
    deepEqual(key.last('Answer').answer.reach, { any: 1, fresh: 0, new: 0 })
    deepEqual(
      [key.shown, key.read(), key.read('fresh')],
      ['Stale v1 age LoadFailed', 'Serve v1 stale', 'Reject LoadFailed'],
    )
    key.send('Gap')
    equal(key.read(), 'Join')
    equal(key.reply('BackingOff', { stored: { freshMs: 0 } }), 'End v1 to 1/0/0 LoadFailed to 1')
  })

  test('during the backoff still look in the store, if it could hold something to serve', () => {
    const key = new Key({ staleMs: 1000 }).failed(2)
    deepEqual([key.read(), key.reply('BackingOff')], ['Ask never!, Join', 'End LoadFailed to 1'])
  })

  test('of a fenced load reach only its earlier readers, with no fallback and no backoff', () => {
    const key = new Key({ errorMs: 60_000 }).loading({ failures: 5, stored: { freshMs: 0 } })
    key.read()
    key.send('Failed', { error: FAILURE })
    deepEqual(
      [key.send('Released', { status: 'fenced' }), key.fallback, key.read()],
      ['End LoadFailed to 1', undefined, 'Ask miss!, Join'],
    )
  })

  test('elsewhere make a reader wait out the backoff, unless it has a fallback or an error of its own', () => {
    const backOff = (key, stored) => key.read() && key.reply('BackingOff', { waitMs: 400, stored })
    const [cold, erred] = [new Key(), new Key().failed(1)]
    deepEqual([backOff(cold), cold.wakeAt, cold.shown], ['', 400, 'Expired loading'])
    equal(backOff(new Key({ errorMs: 60_000 }), { freshMs: 0 }), 'End v1 to 1/0/0')
    deepEqual(
      [backOff(erred), erred.at(424).read(), erred.at(425).read()],
      ['End LoadFailed to 1', 'Reject LoadFailed', 'Ask miss!, Join'],
    )
  })
})

describe('a backoff', () => {
  test('gives no error while a copy that may yet serve awaits its check', () => {
    const key = new Key({ errorMs: 60_000 }).failed(2, STALE)
    key.send('Gap')
    key.read()
    key.hear('unknown')
    equal(key.reply('BackingOff', STALE), 'End')
  })

  test('is not shown as a refresh, and does not stop a demand for a new load', () => {
    const key = new Key({ staleMs: 60_000 })
    key.read('fresh')
    key.reply('BackingOff', STALE)
    equal(key.shown, 'Stale v1 age')
    key.hear('released')
    equal(key.shown, 'Stale v1 age')
    key.read('new')
    equal(key.reply('BackingOff', STALE), 'Offer v1 to 2/0/0 from store stale, Enqueue!')
  })

  test("keeps this process's count of failures, also through a long load", () => {
    const key = new Key({ loadTimeoutMs: 60_000 }).failed(3).at(1000)
    key.read()
    key.reply('BackingOff')
    key.at(3000).loading().at(40_000).send('Failed', { error: FAILURE })
    equal(key.last('Release').backoff.failures, 4)
  })

  test('still looks in the store for a value that is kept for errors', () => {
    equal(new Key({ errorMs: 1000 }).failed(2).read(), 'Ask never!, Join')
  })

  test('from undecodable entries is forgotten after 30 s, and never wastes a lease', () => {
    const key = new Key()
    const meet = (reply, stamp) => key.reply(reply, { stored: { stamp }, found: 'undecodable' })
    key.read()
    deepEqual(
      [meet('Hit', 1), meet('Hit', 2), meet('Granted', 3), key.wakeAt],
      ['Ask miss after 1!', 'Ask miss after 2!', 'Load', 1000],
    )
    key.at(30_100).send('Heard', { change: 'released' })
    equal(key.state.decodeBackoff, undefined)
  })
})
