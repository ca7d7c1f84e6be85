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
