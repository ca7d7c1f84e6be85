// Moments at which two of the machine's concerns meet.
import { deepEqual, equal } from 'node:assert/strict'
import { test } from 'vitest'
import { isPlainHit } from '../src/machine/copy.js'
import { DOWN, FAILURE, Key } from '../test/laws/key.js'

const unvouched = { vouched: false }

test('a waiter looks again at once if notices may have been lost since it asked', () => {
  const key = new Key()
  key.read()
  key.notices = { ...key.notices, era: 1 }
  equal(key.reply('Held'), 'LeaseWait, Ask miss after 0!')
})

test('a waiter is not sent to the store by each reader who joins it', () => {
  const key = new Key()
  key.read()
  key.reply('Held')
  equal(key.read(), 'Join late')
})

test('a waiter for a refresh still wants a later load after a second look at the same holder', () => {
  const key = new Key()
  key.read('new')
  key.reply('Held', { stamp: 5 })
  key.hear('released')
  key.reply('Held', { stamp: 5 })
  equal(key.hear('committed'), 'Ask force after 5!')
})

test('a failed load that the store has not fenced fails the readers who joined it late too', () => {
  const key = new Key().loading()
  key.read()
  key.send('Failed', { error: FAILURE })
  equal(key.send('Released', { status: 'held' }), 'End LoadFailed to 2')
})

test('a failed load that the store has fenced gives no fallback, even one that is confirmed', () => {
  const key = new Key({ errorMs: 60_000 }).loading()
  key.hear('ended')
  key.read()
  key.reply('Hit', { stored: {} })
  key.send('Failed', { error: FAILURE })
  equal(key.send('Released', { status: 'fenced' }), 'End LoadFailed to 1')
})

test('a heartbeat does not extend the time for which a disconnected copy counts as confirmed', () => {
  const key = new Key({ staleMs: 1000 }).holding()
  key.at(5000, unvouched).read()
  key.reply(DOWN)
  key.at(6000).hear('marked')
  equal(key.state.copy, undefined)
})

test('a check that the store does not answer never loads', () => {
  const key = new Key({ staleMs: 60_000 }).holding({ freshMs: 1000 })
  key.send('Gap')
  equal(key.at(2000, unvouched).reply(DOWN, { slot: false }), 'End')
})

test('a copy that the store refused is dropped by a late check that finds no record', () => {
  const key = new Key()
  key.read()
  key.reply('Denied')
  key.loaded()
  key.at(3000, unvouched).read()
  key.reply('Granted')
  equal(key.state.copy, undefined)
})

test('without refreshAhead, a slow load does not take its copy off the fast path', () => {
  const key = new Key().holding({ loadMs: 10_000 })
  equal(isPlainHit(key.state.copy, key.policy, key.notices, 0), true)
})

test.each(['Draining', 'Closed'])('a watched key starts nothing after %s', (event) => {
  const key = new Key().holding()
  key.send('Watched')
  key.send(event, { error: FAILURE })
  deepEqual([key.wakeAt, key.hear('ended')], [Infinity, ''])
})

test('a write lifts the rest that watchers take after a commit', () => {
  const key = new Key().holding()
  key.send('Watched')
  key.hear('committed')
  key.reply('Hit', { stored: { stamp: 2 } })
  equal(key.hear('ended'), 'Ask miss!')
})

test('a reader who waits out the backoff of another process is told that it has missed', () => {
  const key = new Key()
  key.read()
  key.reply('BackingOff')
  equal(key.last('Answer').answer.final, false)
})

test('a check that finds the same value marked ends its freshness', () => {
  const key = new Key({ staleMs: 1000 }).holding()
  key.send('Gap')
  key.reply('Free', { stored: { marked: true, freshMs: 0 }, slot: false })
  equal(key.shown, 'Stale v1 marked')
})

test('a waiter for a refresh does not take the value that its holder is replacing', () => {
  const key = new Key()
  key.read('new')
  key.reply('Held', { stored: {} })
  key.hear('released')
  equal(key.reply('Held', { stored: {} }), 'Offer v1 to 1/1/0 from store')
})

test('a load without a lease does not replace a value that a check has brought meanwhile', () => {
  const key = new Key()
  key.read()
  key.reply('Denied')
  key.state = { ...key.state, copy: new Key().holding().state.copy }
  key.loaded()
  equal(key.shown, 'Fresh v1')
})

test("a check's reply does not keep the main flight from filling the copy", () => {
  const key = new Key().holding()
  key.send('Gap')
  const check = key.state.flights[0].id
  key.read()
  key.reply('Hit', { stored: {}, flight: check })
  key.reply('Hit', { stored: { stamp: 2 } })
  equal(key.shown, 'Fresh v2')
})

test('a check that is answered after the backoff has ended gives neither the old error nor a fallback', () => {
  const key = new Key({ errorMs: 60_000 }).failed(2)
  equal(key.read(), 'Ask never!, Join')
  equal(key.at(1000).reply('Free', { stored: { freshMs: -1 }, slot: false }), 'End')
})

test('a reader is not refused during a backoff in which only other processes have failed', () => {
  const key = new Key()
  key.read()
  key.reply('BackingOff')
  key.send('Abandoned')
  equal(key.read(), 'Ask miss!, Join')
})

test('a flight that nobody waits for or watches is not urgent', () => {
  const key = new Key()
  key.read()
  key.send('Abandoned')
  equal(key.reply('Free', { slot: false }), 'Enqueue')
})

test('a reader who must queue to load past an entry that does not decode will not replace it', () => {
  const key = new Key()
  key.state = { ...key.state, decodeBackoff: { failures: 2, retryAt: 1000 } }
  key.read()
  key.reply('Hit', { stored: {}, found: 'undecodable', slot: false })
  equal(key.send('Admitted'), 'Ask miss!')
})

test('watchers see a disconnected copy for offlineFor, and not only for 3 s', () => {
  const key = new Key().holding()
  key.send('Watched')
  equal(key.at(2000, unvouched).send('Tick'), 'Ask never')
  key.reply(DOWN, { slot: false })
  equal(key.at(10_000, unvouched).shown, 'Stale v1 disconnected')
})

test("watchers who are backing off only look for a peer's commit, and do not load", () => {
  const key = new Key().failed(9)
  key.send('Watched')
  key.reply('Free', { slot: false })
  equal(key.at(1000).hear('committed'), 'Ask never!')
})

test('a copy needs a check of its own after 30 s, unless the store is inside the process', () => {
  const key = new Key().holding()
  deepEqual([key.at(29_999).shown, key.at(30_000).shown], ['Fresh v1', 'Expired'])
  key.notices = { ...key.notices, heartbeatAt: Infinity }
  equal(key.shown, 'Fresh v1')
})

test('a reader who first waits for a slot and then for a holder takes its value as fresh', () => {
  const key = new Key({ staleMs: 1000 })
  key.read('fresh')
  key.reply('Free', { slot: false })
  key.send('Admitted')
  key.reply('Held')
  key.read('fresh')
  key.hear('committed')
  equal(key.reply('Hit', { stored: { stamp: 5, freshMs: 0 } }), 'End v5 to 2/2/0 from store stale')
})

test("a check that finds the same value does not put off a watcher's reload", () => {
  const key = new Key({ staleMs: 60_000 }).holding({ freshMs: 2000 })
  key.send('Watched')
  equal(key.at(1990).hear('unknown'), 'Ask never')
  key.reply('Hit', { stored: { freshMs: 10 } })
  equal(key.at(2000).send('Tick'), 'Ask stale after 1')
})
