// As in machine-reads.test.ts, for waiting, loading, failing and watching.
import { deepEqual, equal } from 'node:assert/strict'
import { describe, test } from 'vitest'
import { CacheError } from '../src/machine/errors.js'
import { backoffMs } from '../src/machine/timing.js'
import { DOWN, FAILURE, FULL, Key } from '../test/laws/key.js'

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
    key.link = { ...key.link, listening: false }
    equal(key.send('Gap'), 'Ask miss after 0!')
    deepEqual([key.reply('Held'), key.wakeAt], ['', 800])
  })

  test.each(['committed', 'released', 'ended', 'Gap'])(
    'is woken by %s, also when that overtakes the reply',
    (news) => {
      const key = waiting()
      const tell = () => (news === 'Gap' ? key.send(news) : key.hear(news))
      deepEqual([tell(), tell(), key.reply('Held')], ['Ask miss after 0!', '', 'Ask miss after 0!'])
    },
  )

  test('takes the value that it waited for as fresh, however short its life', () => {
    const key = waiting({ staleMs: 1000 }, { stored: { freshMs: 0 } }, 'fresh')
    deepEqual([key.hear('committed'), key.read('fresh')], ['Ask stale after 1!', 'Join'])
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
    key.send('Renewed', { standing: 'held', sent })
    key.send('Renewed', { standing: 'held', sent: { ...sent, at: 500, joined: 1 } })
    deepEqual([key.loaded(), key.send('Committed', { verdict: false })], ['Commit', effects])
  })

  test('whose renewal finds a fence takes no more readers, renews no more, and has the copy checked', () => {
    const key = new Key({ staleMs: 60_000 }).loading({ stored: { freshMs: 0 } })
    key.send('Renewed', { standing: 'fenced' })
    deepEqual([key.wakeAt, key.read()], [30_000, 'Ask miss!, Join'])
  })

  test('serves readers who join during its commit, if the value is still fresh and confirmed', () => {
    const committed = (freshMs, now) => {
      const key = new Key().loading()
      key.loaded({ freshMs })
      deepEqual([key.at(now).read('new'), key.read()], ['Join late', 'Join late'])
      return key.send('Committed', { verdict: true })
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
  ])('with the verdict %s is %s, and lives from when its commit was sent', (verdict, shown) => {
    const key = new Key().loading()
    key.loaded({ freshMs: 1000 })
    key.at(250).send('Committed', { verdict })
    deepEqual([key.at(999).shown, key.at(1000).shown], [shown, 'Expired'])
  })

  test("is checked if another's commit was heard during its own", () => {
    const key = new Key().loading()
    key.loaded()
    key.hear('committed')
    key.send('Committed', { verdict: true })
    equal(key.read(), 'Ask miss!, Join')
  })

  test.each([[true], [DOWN]])(
    'does not replace a newer value that came before its verdict (%s)',
    (verdict) => {
      const key = new Key({ staleMs: 60_000 }).loading({ stored: { freshMs: 0 } })
      key.loaded()
      key.at(2000, { vouched: false }).read()
      key.reply('Hit', { stored: { stamp: 6 } })
      key.send('Committed', { verdict })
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
      equal(reply === 'Granted' ? key.send('Committed', { verdict: true }) : key.loaded(), 'End new to 1/1/1')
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
      [asking.send('Abandoned'), asking.reply('Granted'), asking.send('Released', { standing: 'held' })],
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

  test.each(['ended', 'committed'])('are forgotten on hearing %s', (news) => {
    const key = new Key().failed(2)
    key.hear(news)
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
    loaded.send('Committed', { verdict: true })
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
      [key.send('Released', { standing: 'fenced' }), key.fallback, key.read()],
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

  test('reloads at once after a write, and otherwise at most ten times a second', () => {
    const key = new Key()
    deepEqual([key.send('Watched'), key.shown], ['Ask miss!', 'Expired loading'])
    key.reply('Granted')
    key.at(10).loaded({ freshMs: 0 })
    deepEqual([key.send('Committed', { verdict: true }), key.wakeAt], ['Flash new, End', 110])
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
      key.send('Released', { standing: 'held' })
      deepEqual([key.shown, key.wakeAt], ['Expired LoadFailed', at])
    }
    equal(new Key().failed(2).send('Watched'), 'Ask never!')
  })

  test('does not show an unconfirmed copy at first, and keeps showing a confirmed one for 3 s while it is checked', () => {
    const late = new Key().holding()
    late.hear('doubted')
    deepEqual([late.send('Watched'), late.shown], ['Ask never', 'Expired loading'])
    const key = watched()
    deepEqual(
      [key.send('Gap'), key.at(3000, { vouched: false }).shown, key.at(3001, { vouched: false }).shown],
      ['Ask never', 'Fresh v1', 'Expired loading'],
    )
  })

  test('when cut off reloads before offlineFor ends, once a second at most, and checks when the link changes', () => {
    const key = watched({ offlineMs: 5000 })
    key.send('Gap')
    deepEqual([key.reply(DOWN), key.shown, key.wakeAt], ['End', 'Stale v1 disconnected', 4951])
    equal(key.send('Gap'), 'Ask never')
    const never = new Key({ offlineMs: 0 })
    never.send('Watched')
    never.reply(DOWN)
    deepEqual([never.loaded(), never.wakeAt], ['Flash new offline, End, Ask never', 1000])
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
    const product = { value: 'set', bytes: 1, freshMs: 60_000, staleMs: 0, errorMs: 0, loadMs: 0 }
    deepEqual(
      [key.send('Stored', { product, stamp: 9, sent: { at: 1, era: 0 } }), key.shown],
      ['', 'Fresh set'],
    )
  })
})
