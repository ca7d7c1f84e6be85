// As in machine-reads.test.ts, for waiting and loading.
import { deepEqual, equal } from 'node:assert/strict'
import { describe, test } from 'vitest'
import { CacheError } from '../src/machine/errors.js'
import { DOWN, FULL, Key } from '../test/laws/key.js'

function waiting(options, held, need) {
  const key = new Key(options)
  key.read(need)
  key.reply('Held', held)
  return key
}

describe('a waiter', () => {
  test('looks again when the lease ends, within 3 s, and every 100 ms while no notices arrive', () => {
    const key = waiting({}, { waitMs: 700 })
    deepEqual([key.last('Report').what, key.wakeAt], ['LeaseWait', 700])
    deepEqual([key.at(699).send('Tick'), key.at(700).send('Tick')], ['', 'Ask miss after 0!'])
    deepEqual([key.reply('Held', { waitMs: 60_000 }), key.wakeAt], ['', 3700])
    key.notices = { ...key.notices, listening: false }
    equal(key.send('Gap'), 'Ask miss after 0!')
    deepEqual([key.reply('Held'), key.wakeAt], ['', 800])
  })

  test.each(['committed', 'released', 'ended', 'Gap'])(
    'is woken by %s, also when that overtakes the reply',
    (change) => {
      const key = waiting()
      const tell = () => (change === 'Gap' ? key.send(change) : key.hear(change))
      deepEqual([tell(), tell(), key.reply('Held')], ['Ask miss after 0!', '', 'Ask miss after 0!'])
    },
  )

  test('takes the value that it waited for as fresh, however short its life', () => {
    const key = waiting({ staleMs: 1000 }, { stored: { freshMs: 0 } }, 'fresh')
    deepEqual([key.hear('committed'), key.read('fresh')], ['Ask stale after 1!', 'Join'])
    equal(key.reply('Hit', { stored: { stamp: 5, freshMs: 0 } }), 'End v5 to 2/1/0 from store stale')
  })

  test('that finds the holder gone does not pass an old value as fresh to later readers', () => {
    const key = waiting({ staleMs: 1000 }, {}, 'fresh')
    key.hear('released')
    equal(key.reply('Free', { slot: false }), 'Enqueue!')
    key.read('fresh')
    key.reply('Free')
    equal(key.hear('committed'), 'Ask stale after 0!')
    equal(key.reply('Hit', { stored: { stamp: 5, freshMs: 0 } }), 'End v5 to 2/1/0 from store stale')
  })

  test('loads for itself after two fenced holders, but not after failed or crashed ones, and keeps nothing', () => {
    const key = waiting()
    const next = (round) => key.hear('released') && key.reply('Held', { round })
    deepEqual([next('a'), next('a'), next('b'), next('c')], ['', '', '', 'Load'])
    key.read()
    deepEqual([key.loaded(), key.shown], ['End new to 1/1/1', 'Expired'])
  })

  test('in the background never loads for itself', () => {
    const key = waiting({ staleMs: 60_000 }, { stored: { freshMs: 0 } })
    equal(key.shown, 'Refreshing v1 peer')
    for (const round of ['b', 'c', 'd']) {
      deepEqual([key.hear('released'), key.shown], ['Ask stale after 1', 'Refreshing v1 peer'])
      equal(key.reply('Held', { round, stored: { freshMs: 0 } }), 'Offer v1 to 1/0/0 from store stale')
    }
  })

  test('for a refresh takes only the value of a later holder than the one it found', () => {
    const key = waiting()
    deepEqual([key.read('new'), key.read('new')], ['Ask force after Infinity!, Join late', 'Join'])
    equal(key.reply('Held', { stamp: 7 }), 'Ask force after Infinity!')
    equal(key.reply('Held', { stamp: 7 }), '')
    equal(key.hear('committed'), 'Ask force after 7!')
    equal(key.reply('Hit', { stored: { stamp: 8 } }), 'End v8 to 3/3/3 from store')
  })
})

describe('a load', () => {
  test('renews three times a lease, and times out on the dot', () => {
    const key = new Key({ loadTimeoutMs: 2500 }).loading()
    const ticks = [999, 1000, 2000, 2499, 2500].map((now) => [key.at(now).send('Tick'), key.wakeAt])
    deepEqual(ticks, [
      ['', 1000],
      ['Renew', 2000],
      ['Renew', 2500],
      ['', 2500],
      ['Abort LoadTimedOut, Release', Infinity],
    ])
  })

  test.each([
    [false, 'CommitRefused, End new to 2/2/1'],
    [true, 'CommitRefused, End new to 1/1/1'],
  ])('that is refused serves those from before its last renewal, unless tagged (%s)', (tagged, effects) => {
    const key = new Key({ tagged }).loading()
    key.read()
    key.at(1000).send('Tick')
    const { sent } = key.last('Renew')
    key.read()
    key.send('Renewed', { status: 'held', sent })
    key.send('Renewed', { status: 'held', sent: { ...sent, at: 500, joined: 1 } })
    deepEqual([key.loaded(), key.send('Committed', { stored: false })], ['Commit', effects])
  })

  test('whose renewal finds a fence takes no more readers, renews no more, and has the copy checked', () => {
    const key = new Key({ staleMs: 60_000 }).loading({ stored: { freshMs: 0 } })
    key.send('Renewed', { status: 'fenced' })
    deepEqual([key.wakeAt, key.read()], [30_000, 'Ask miss!, Join'])
  })

  test('serves readers who join during its commit, if the value is still fresh and confirmed', () => {
    const committed = (freshMs, now) => {
      const key = new Key().loading()
      key.loaded({ freshMs })
      deepEqual([key.at(now).read('new'), key.read()], ['Join late', 'Join late'])
      return key.send('Committed', { stored: true })
    }
    deepEqual(
      [committed(100, 99), committed(100, 100), committed(9000, 3000)],
      ['End new to 3/3/1', 'End new to 1/1/1', 'End new to 1/1/1'],
    )
  })

  test.each([
    [true, 'Fresh new'],
    [FULL, 'Fresh new'],
    [DOWN, 'Stale new disconnected'],
  ])('with the answer %s is %s, and lives from when its commit was sent', (stored, shown) => {
    const key = new Key().loading()
    key.loaded({ freshMs: 1000 })
    key.at(250).send('Committed', { stored })
    deepEqual([key.at(999).shown, key.at(1000).shown], [shown, 'Expired'])
  })

  test("is checked if another's commit was heard during its own", () => {
    const key = new Key().loading()
    key.loaded()
    key.hear('committed')
    key.send('Committed', { stored: true })
    equal(key.read(), 'Ask miss!, Join')
  })

  test.each([[true], [DOWN]])(
    'does not replace a newer value that came before the answer to its commit (%s)',
    (stored) => {
      const key = new Key({ staleMs: 60_000 }).loading({ stored: { freshMs: 0 } })
      key.loaded()
      key.at(2000, { vouched: false }).read()
      key.reply('Hit', { stored: { stamp: 6 } })
      key.send('Committed', { stored })
      equal(key.shown, 'Fresh v6')
    },
  )

  test.each([['Granted'], ['Denied']])(
    'whose tag ended (%s) serves nobody who joined after it began',
    (reply) => {
      const key = new Key({ tagged: true })
      key.read()
      key.reply(reply)
      key.read()
      if (reply === 'Granted') key.loaded()
      key.send('Overtaken')
      equal(reply === 'Granted' ? key.send('Committed', { stored: true }) : key.loaded(), 'End new to 1/1/1')
      equal(key.shown, 'Expired')
    },
  )

  test('waits for one of two retired loads to end', () => {
    const key = new Key().loading()
    key.hear('ended')
    key.loading().hear('ended')
    deepEqual([key.read(), key.reply('Free', { slot: false })], ['Ask never!, Join', ''])
    deepEqual([key.hear('released'), key.hear('ended')], ['', ''])
    equal(key.loaded({}, { flight: 0 }), 'Commit, Ask miss!')
  })

  test.each([
    [false, ''],
    [true, 'Abort Aborted, Release'],
  ])('that is abandoned, with abortWhenAbandoned %s: %j', (abortWhenAbandoned, effects) => {
    equal(new Key({ abortWhenAbandoned }).loading().send('Abandoned'), effects)
  })

  test('that has not begun is dropped when abandoned or shed, and a lease that was on its way is given back', () => {
    equal(waiting().send('Abandoned'), 'End')
    const queued = new Key({ staleMs: 1000 })
    queued.read()
    queued.reply('Free', { stored: { freshMs: 0 } })
    equal(queued.send('Shed'), 'End')
    const asking = new Key({ abortWhenAbandoned: true })
    asking.read()
    deepEqual(
      [asking.send('Abandoned'), asking.reply('Granted'), asking.send('Released', { status: 'held' })],
      ['', 'Release', 'End'],
    )
  })

  test('finishes while the cache drains, as do waits of readers, and is aborted when it closes', () => {
    const key = new Key({ staleMs: 1000 }).loading({ stored: { freshMs: 0 } })
    deepEqual([key.send('Draining'), waiting().send('Draining')], ['', ''])
    equal(waiting({ staleMs: 1000 }, { stored: { freshMs: 0 } }).send('Draining'), 'End')
    equal(
      key.send('Closed', { error: new CacheError('Closed', '') }),
      'Offer Closed to 1, Abort Closed, Release',
    )
  })
})
