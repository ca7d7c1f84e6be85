// As in machine-reads.test.ts, for flights of one key that cross each other.
import { deepEqual, equal } from 'node:assert/strict'
import { describe, test } from 'vitest'
import { CacheError } from '../src/machine/errors.js'
import { DOWN, FAILURE, Key } from '../test/laws/key.js'

const unvouched = { vouched: false }
const STALE = { stored: { freshMs: 0 } }

/** A key that serves stale `v1` while its refresh is in the given phase. */
function refreshing(phase) {
  const key = new Key({ staleMs: 60_000 })
  key.read()
  key.reply({ Queued: 'Free', Waiting: 'Held' }[phase] ?? 'Granted', STALE)
  if (phase === 'Committing') key.loaded()
  if (phase === 'Releasing') key.send('Failed', { error: FAILURE })
  return key
}

/** A key that holds `v6`, and still has the load that a write retired before that. */
function outrun() {
  const key = new Key().loading()
  key.hear('ended')
  return key.holding({ stamp: 6 })
}

function parked() {
  const key = new Key().loading()
  key.hear('ended')
  key.loading().hear('ended')
  key.read()
  key.reply('Free', { slot: false })
  return key
}

describe('a retired load', () => {
  test.each([
    ['is fenced', (key) => key.send('Renewed', { status: 'fenced' })],
    ['is refused', (key) => [key.loaded(), key.send('Committed', { stored: false })]],
    ['fails', (key) => [key.send('Failed', { error: FAILURE }), key.send('Released', { status: 'held' })]],
  ])('that %s leaves the newer copy alone', (_what, end) => {
    const key = outrun()
    end(key)
    deepEqual([key.read(), key.at(60_000).shown], ['Serve v6', 'Expired'])
  })

  test('that the store accepts after all serves its readers, and wakes the flight that waited for it', () => {
    const key = new Key().loading()
    key.loaded()
    key.read()
    key.hear('ended')
    key.read()
    key.reply('Held')
    equal(key.send('Committed', { flight: 0, stored: true }), 'End new to 2/2/1, Ask miss after 0!')
  })

  test('makes room for a parked flight as soon as it fails or is abandoned', () => {
    equal(parked().send('Failed', { flight: 0, error: FAILURE }), 'Release, Ask miss!')
    const key = parked()
    key.policy = { ...key.policy, abortWhenAbandoned: true }
    key.send('Watched')
    equal(key.send('Abandoned', { flight: 0 }), 'Abort Aborted, Release, Ask miss!')
    key.reply('Held')
    equal(key.send('Released', { flight: 0, status: 'held' }), 'End, Ask miss after 0!')
  })
})

describe('a flight that has not begun to load', () => {
  test('looks again at a commit, which may spare it the load', () => {
    deepEqual(
      [refreshing('Queued').hear('committed'), parked().hear('committed')],
      ['Ask stale', 'Ask never!'],
    )
  })

  test('outlasts a write, and takes later readers', () => {
    const key = refreshing('Queued')
    deepEqual([key.hear('ended'), key.read()], ['', 'Enqueue!, Ask never, Join late'])
  })

  test('is dropped with its last reader when parked, and moved by nothing that is not meant for it', () => {
    equal(parked().send('Abandoned'), 'End')
    const key = refreshing('Waiting')
    deepEqual([key.send('Admitted'), key.send('Overtaken'), key.send('Recheck')], ['', '', ''])
  })

  test('takes the readers of an unconfirmed copy while it is asking', () => {
    const key = refreshing('Waiting')
    key.hear('committed')
    deepEqual([key.read(), key.state.flights.length], ['Join', 1])
  })

  test('does not vouch for the copy once it is dropped', () => {
    const key = new Key({ abortWhenAbandoned: true }).holding()
    key.read('new')
    key.send('Abandoned')
    equal(key.at(2000, unvouched).read(), 'Ask never, Serve v1')
  })
})

describe.each(['Loading', 'Committing', 'Releasing'])('a refresh that is %s', (phase) => {
  test('shows as Refreshing, and cannot meet a demand for a new load', () => {
    const key = refreshing(phase)
    deepEqual(
      [key.shown, key.read('new'), key.state.flights[0].demand],
      ['Refreshing v1 self', 'Join late', 0],
    )
  })

  test('gives its lease back before a close ends it', () => {
    const key = refreshing(phase)
    key.send('Closed', { error: new CacheError('Closed', '') })
    equal(key.state.flights.length, 1)
  })
})

describe('a check', () => {
  function checking(phase) {
    const key = refreshing(phase)
    key.at(2000, unvouched).read()
    return key
  }

  test('that was sent before a commit does not undo it', () => {
    const key = checking('Committing')
    key.send('Committed', { flight: 0, stored: true })
    key.reply('Held', STALE)
    equal(key.shown, 'Fresh new')
  })

  test("that finds its own process's commit, or an older value, does not keep the load from its readers", () => {
    for (const stamp of [1, 5]) {
      const key = checking('Committing')
      key.reply('Hit', { stored: { stamp } })
      key.read('new')
      key.send('Committed', { stored: true })
      equal(key.shown, 'Fresh new')
    }
  })

  test('follows a refused commit', () => {
    const key = refreshing('Committing')
    key.send('Committed', { stored: false })
    equal(key.read(), 'Ask miss!, Join')
  })

  test('lengthens a life that a slow reply had understated', () => {
    const key = new Key().holding({ freshMs: 10_000 })
    key.at(2000, unvouched).read()
    key.reply('Hit', { stored: { freshMs: 8200 }, found: null })
    equal(key.at(10_199).shown, 'Fresh v1')
  })

  test("brings the entry's mark and tags", () => {
    const holding = (stored) => new Key({ staleMs: 1000 }).holding({ freshMs: 0, ...stored })
    equal(holding({ marked: true }).shown, 'Stale v1 marked')
    deepEqual(holding({ tagging: { mark: '', tags: ['a'] } }).state.copy.meta.tags, ['a'])
  })

  test('that finds no record ends a stored copy, and spares one that the store refused', () => {
    const stored = new Key().holding()
    stored.at(2000, unvouched).read()
    stored.reply('Free')
    const refused = new Key()
    refused.read()
    refused.reply('Denied')
    refused.loaded()
    refused.read('new')
    refused.reply('Held')
    deepEqual([stored.shown, refused.shown], ['Expired', 'Refreshing new peer'])
    refused.hear('released')
    refused.reply('Hit', { stored: { stamp: 9 } })
    equal(refused.shown, 'Fresh v9')
  })

  test('that finds the same value does not forget a failure', () => {
    const key = new Key({ staleMs: 60_000 }).holding({ freshMs: 5000 })
    key.read('new')
    key.reply('Granted', { stored: { freshMs: 5000 }, failures: 1 })
    key.send('Failed', { error: FAILURE })
    key.send('Released', { status: 'held' })
    key.send('Gap')
    key.reply('Hit', { stored: { freshMs: 5000 }, found: null })
    equal(key.at(5000).shown, 'Stale v1 age LoadFailed')
  })
})

test.each([
  [99, 'End new to 2/2/1'],
  [100, 'End new to 1/1/1'],
])('an unanswered commit of a value that is fresh for 100 ms, after %i ms: %s', (now, effects) => {
  const key = new Key().loading()
  key.loaded({ freshMs: 100 })
  key.read()
  equal(key.at(now).send('Committed', { stored: DOWN }), effects)
})

describe('without the store', () => {
  test('a load replaces the stored copy that it began with', () => {
    const key = new Key({ staleMs: 60_000 }).holding({ freshMs: 1 })
    key.at(1).read()
    deepEqual([key.reply(DOWN), key.loaded(), key.shown], ['Load', 'End', 'Stale new disconnected'])
  })

  test('a reader who needs a fresh value gets a load, and not the disconnected copy', () => {
    const key = new Key().holding()
    key.at(3000, unvouched).read('fresh')
    equal(key.reply(DOWN), 'Offer v1 to 1/0/0 from local stale, Load')
  })
})

test('a value that was outrun serves only the readers from before its commit', () => {
  const key = refreshing('Committing')
  key.at(2000, unvouched).read()
  key.reply('Hit', { stored: { stamp: 6, freshMs: 0 } })
  key.read('fresh')
  equal(key.send('Committed', { stored: true }), 'End new to 1/1/1')
})

test('a stale hit is not taken as fresh by a reader who never waited for it', () => {
  const key = new Key({ staleMs: 60_000 }).holding({ freshMs: 1 })
  key.at(1).read()
  deepEqual([key.shown, key.read('fresh'), key.hear('committed')], ['Stale v1 age', 'Join', ''])
  key.reply('Free', { stored: { freshMs: 0 } })
  key.send('Admitted')
  equal(key.reply('Hit', { stored: { stamp: 2, freshMs: 0 } }), 'End v2 to 1/0/0 from store stale')
})

test('a copy is let go when its last window ends, and one that is born dead is never held', () => {
  const [old, dead] = [new Key().holding({ freshMs: 100 }), new Key().loading()]
  old.at(100).send('Tick')
  dead.loaded({ freshMs: 0 })
  dead.send('Committed', { stored: true })
  deepEqual([old.state.copy, dead.state.copy], [undefined, undefined])
})

test('a holder whose tag ended counts once towards an escape', () => {
  const key = new Key({ tagged: true })
  key.read()
  key.reply('Held')
  key.hear('committed')
  key.reply('Hit', { stored: { stamp: 5 }, found: 'tagEnded' })
  equal(key.reply('Held', { round: 'b' }), 'LeaseWait')
})

test('only new entries whose tag has ended count towards an escape, and none as undecodable', () => {
  const key = new Key({ tagged: true })
  key.read()
  const meet = (reply, stamp, found = 'tagEnded') => key.reply(reply, { stored: { stamp }, found })
  const again = [
    meet('Hit', 1),
    meet('Hit', 1),
    meet('Hit', 1),
    meet('Hit', 2, 'undecodable'),
    meet('Hit', 3),
  ]
  deepEqual(
    again,
    [1, 1, 1, 2, 3].map((stamp) => `Ask miss after ${stamp}!`),
  )
})
