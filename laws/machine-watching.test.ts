// As in machine-reads.test.ts, for what a watched key does unprompted.
import { deepEqual, equal } from 'node:assert/strict'
import { describe, test } from 'vitest'
import { DOWN, FAILURE, Key } from '../test/laws/key.js'

const unvouched = { vouched: false }

describe('a watched key', () => {
  function watched(options, stored) {
    const key = new Key(options).holding(stored)
    key.send('Watched')
    return key.at(1)
  }

  test.each([
    [{}, 9750],
    [{ staleMs: 1000 }, 10_000],
    [{ staleMs: 1000, refreshAhead: true }, 9750],
  ])('with %j refreshes at %i ms, in the background', (options, at) => {
    const key = watched(options, { freshMs: 10_000, loadMs: 100 })
    deepEqual(
      [key.wakeAt, key.at(at - 1).send('Tick'), key.at(at).send('Tick')],
      [at, '', 'Ask stale after 1'],
    )
  })

  test('wakes at each edge of its copy while a refresh runs', () => {
    const key = watched({ staleMs: 300, errorMs: 200, refreshAhead: true }, { freshMs: 1000, loadMs: 100 })
    key.at(750).send('Tick')
    deepEqual(
      [750, 1000, 1300, 1500].map((now) => key.at(now).wakeAt),
      [1000, 1300, 1500, Infinity],
    )
  })

  test('wakes when the confirmation of a copy that was never stored ends', () => {
    const key = new Key()
    key.send('Watched')
    key.reply('Denied')
    key.loaded()
    deepEqual([key.shown, key.wakeAt], ['Fresh new', 3000])
  })

  test('reloads at once after a write, and otherwise at most ten times a second', () => {
    const key = new Key()
    deepEqual([key.send('Watched'), key.shown], ['Ask miss!', 'Expired loading'])
    key.reply('Granted')
    key.at(10).loaded({ freshMs: 0 })
    deepEqual([key.send('Committed', { stored: true }), key.wakeAt], ['ShowOnce new, End', 110])
    deepEqual([key.at(20).hear('ended'), key.reply('Free'), key.wakeAt], ['Ask never!', 'End', 100])
    equal(watched().hear('ended'), 'Ask miss!')
  })

  test("rests after a peer's commit, and only looks", () => {
    const key = watched({ staleMs: 60_000 }, { freshMs: 50 })
    deepEqual([key.hear('committed'), key.shown], ['Ask never', 'Fresh v1'])
    key.at(20).reply('Free', { stored: { stamp: 2, freshMs: 0 } })
    deepEqual([key.shown, key.wakeAt], ['Stale v2 age', 120])
  })

  test('pauses after a failure so that watchers see it, and then follows the backoff', () => {
    for (const [failures, at] of [
      [0, 600],
      [2, 725],
    ]) {
      const key = new Key()
      key.send('Watched')
      key.reply('Granted', { failures })
      key.at(500).send('Failed', { error: FAILURE })
      key.send('Released', { status: 'held' })
      deepEqual([key.shown, key.wakeAt], ['Expired LoadFailed', at])
    }
    equal(new Key().failed(2).send('Watched'), 'Ask never!')
  })

  test('does not show an unconfirmed copy at first, and keeps showing a confirmed one for 3 s while it is checked', () => {
    const late = new Key().holding()
    late.hear('unknown')
    deepEqual([late.send('Watched'), late.shown], ['Ask never', 'Expired loading'])
    const key = watched()
    deepEqual(
      [key.send('Gap'), key.at(3000, { vouched: false }).shown, key.at(3001, { vouched: false }).shown],
      ['Ask never', 'Fresh v1', 'Expired loading'],
    )
  })

  test('when cut off reloads before offlineFor ends, once a second at most, and checks when the notices changes', () => {
    const key = watched({ offlineMs: 5000 })
    key.send('Gap')
    deepEqual([key.reply(DOWN), key.shown, key.wakeAt], ['End', 'Stale v1 disconnected', 4951])
    equal(key.send('Gap'), 'Ask never')
    const never = new Key({ offlineMs: 0 })
    never.send('Watched')
    never.reply(DOWN)
    deepEqual([never.loaded(), never.wakeAt], ['ShowOnce new offline, End, Ask never', 1000])
  })

  test('keeps its load when readers leave, and gives it up with the last watcher', () => {
    const key = new Key({ abortWhenAbandoned: true }).loading()
    key.send('Watched')
    deepEqual([key.send('Abandoned'), key.send('Unwatched')], ['', 'Abort Aborted, Release'])
    const read = new Key({ abortWhenAbandoned: true }).loading()
    read.send('Watched')
    equal(read.send('Unwatched'), '')
  })

  test("shows its own process's set at once", () => {
    const key = watched()
    const encoded = { value: 'set', bytes: 1, freshMs: 60_000, staleMs: 0, errorMs: 0, loadMs: 0 }
    key.send('Write', { kind: 'set' })
    deepEqual(
      [key.send('Written', { outcome: { encoded, stamp: 9, sent: { at: 1, era: 0 } } }), key.shown],
      ['', 'Fresh set'],
    )
  })
})

describe('watchers', () => {
  function watched(options, stored) {
    const key = new Key(options).holding(stored)
    key.send('Watched')
    return key
  }

  test('stop seeing a doubted copy 3 s after it was confirmed, whatever heartbeats say since', () => {
    const key = watched()
    key.at(2000, unvouched).hear('unknown')
    deepEqual([key.at(2999).shown, key.at(3000).shown], ['Fresh v1', 'Expired loading'])
  })

  test('see a load that lasts without a flash, and are urgent only with nothing to show', () => {
    const key = watched({ staleMs: 1000, errorMs: 1000 }, { freshMs: 1000 })
    equal(key.at(2000).send('Tick'), 'Ask miss after 1!')
    key.reply('Granted')
    key.loaded()
    equal(key.send('Committed', { stored: true }), 'End')
  })

  test('do not rest again for a check that finds the same value, nor at all if it finds none', () => {
    const check = (reply, found) => {
      const key = watched({ staleMs: 1000 }, { freshMs: 50 })
      key.at(10).send('Gap')
      return [key.reply(reply, found), key.wakeAt]
    }
    deepEqual(check('Hit', { stored: { freshMs: 40 }, found: null }), ['End', 50])
    const key = watched()
    key.hear('committed')
    equal(key.reply('Free'), 'End, Ask miss!')
  })

  test("with nothing to show look for a peer's commit at once, and are told that a load is coming", () => {
    const key = new Key()
    key.send('Watched')
    key.reply('Granted')
    key.loaded({ freshMs: 0 })
    key.send('Committed', { stored: true })
    deepEqual([key.shown, key.hear('committed')], ['Expired loading', 'Ask never!'])
  })

  test('who are cut off are woken when offlineFor ends', () => {
    const key = watched({ offlineMs: 5000 })
    key.send('Gap')
    key.reply(DOWN)
    key.at(4950, unvouched).send('Tick')
    deepEqual([key.reply(DOWN), key.wakeAt], ['Load', 5000])
  })
})
