// A process does not hear its own notices, so the machine must work out what its writes have left in the store.
import { deepEqual, equal } from 'node:assert/strict'
import { describe, test } from 'vitest'
import { isLatestWrite, nextWrite } from '../src/machine/writing.js'
import { Key } from '../test/laws/key.js'

const encoded = { value: 'set', bytes: 1, freshMs: 60_000, staleMs: 0, errorMs: 0, loadMs: 0 }
const STORED = { encoded, stamp: 9, sent: { at: 0, era: 0 } }
const begin = (key, kind = 'set') => key.send('Write', { kind })
const end = (key, outcome = STORED) => key.send('Written', { outcome })

describe('a write', () => {
  test.each([
    ['set', 'Expired'],
    ['ended', 'Expired'],
    ['marked', 'Stale v1 marked'],
  ])('of the kind %s takes effect in its process when it is called', (kind, shown) => {
    const key = new Key({ staleMs: 1000 }).holding()
    begin(key, kind)
    equal(key.shown, shown)
  })

  test('keeps a running load from later readers', () => {
    const key = new Key().loading()
    begin(key, 'ended')
    equal(key.read(), 'Ask miss!, Join')
  })

  test.each([
    ['applied', 'Stale v1 marked'],
    ['failed', 'Expired'],
  ])('that marks a copy and is %s leaves it %s', (outcome, shown) => {
    const key = new Key({ staleMs: 1000 }).holding()
    begin(key, 'marked')
    end(key, outcome)
    deepEqual([key.shown, key.state.writes], [shown, undefined])
  })

  test('is the latest until another is called, also when that one ends first', () => {
    const key = new Key()
    const numbers = [0, 1].map(() => {
      const number = nextWrite(key.state)
      begin(key)
      return number
    })
    const latest = () => numbers.map((number) => isLatestWrite(key.state, number))
    deepEqual(
      [numbers, latest()],
      [
        [1, 2],
        [false, true],
      ],
    )
    end(key)
    deepEqual(latest(), [false, true])
    end(key)
    equal(key.state.writes, undefined)
  })
})

describe('a set', () => {
  test('that ran alone leaves its value as the copy', () => {
    const key = new Key()
    begin(key)
    end(key)
    deepEqual([key.read(), key.state.copy.stamp], ['Serve set', 9])
  })

  test('that overlapped another leaves no copy, but the next one does', () => {
    const key = new Key()
    begin(key)
    begin(key)
    end(key)
    end(key)
    equal(key.shown, 'Expired')
    begin(key)
    end(key)
    equal(key.shown, 'Fresh set')
  })

  test.each(['ended', 'marked', 'committed'])('during which %s was heard leaves no copy', (change) => {
    const key = new Key()
    begin(key)
    key.hear(change)
    end(key)
    equal(key.shown, 'Expired')
  })

  test('that was replaced makes a waiter look again', () => {
    const key = new Key()
    begin(key)
    key.read()
    key.reply('Held')
    equal(end(key, 'replaced'), 'Ask miss after 0!')
  })

  test('is not served unchecked if notices may have been lost since it was called', () => {
    const key = new Key()
    begin(key)
    key.send('Gap')
    end(key)
    equal(key.read(), 'Ask miss!, Join')
  })
})
