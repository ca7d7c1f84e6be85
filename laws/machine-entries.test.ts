// What the machine makes of a plain read, of entries with longer windows than its own, and of values not to be cached.
import { deepEqual, equal } from 'node:assert/strict'
import { describe, test } from 'vitest'
import { isServable } from '../src/machine/copy.js'
import { Key } from '../test/laws/key.js'

const windows = { staleMs: 1000, errorMs: 1000 }
/** Read at time 0, and fresh for a second. */
const copy = new Key(windows).holding({ stamp: 2, freshMs: 1000 }).state.copy
const see = (key, need = 'any', seen = { copy }) => key.send('Read', { need, seen })

describe('what a plain read has seen', () => {
  test('is served while it is stale, and refreshed in the background', () => {
    equal(see(new Key(windows).at(1000)), 'Ask stale after 2, Serve v2 stale')
  })

  test('is not fetched again for a reader who needs a fresh value', () => {
    const key = new Key(windows).at(1000)
    equal(see(key, 'fresh'), 'Ask stale!, Join')
    equal(key.last('Ask').copy, copy)
  })

  test('is kept as a fallback until its last window ends', () => {
    const [alive, dead] = [new Key(windows).at(2999), new Key(windows).at(3000)]
    deepEqual([see(alive), alive.fallback], ['Ask miss!, Join', 'v2'])
    deepEqual([see(dead), dead.state.copy], ['Ask miss!, Join', undefined])
  })

  test('replaces an older copy', () => {
    equal(see(new Key(windows).holding()), 'Serve v2')
  })

  test('is not served if notices may have been lost since it was read', () => {
    const key = new Key(windows)
    key.send('Gap')
    deepEqual([isServable(copy, 'any', key.world), see(key)], [false, 'Ask miss!, Join'])
  })

  test('spares a round trip if a tag has invalidated it', () => {
    equal(see(new Key({ tagged: true }), 'any', { endedStamp: 7 }), 'Ask miss after 7!, Join')
  })
})

describe("an entry that the store calls a hit, but that is past this reader's own windows,", () => {
  test('is replaced, and is not served', () => {
    const key = new Key()
    key.read()
    equal(key.reply('Hit', { stored: { freshMs: 0 } }), 'Ask miss after 1!')
    equal(key.reply('Granted', { stored: { freshMs: -1 } }), 'Load')
  })

  test('is served while it is stale, and refreshed in the background', () => {
    const key = new Key(windows)
    key.read()
    equal(
      key.reply('Hit', { stored: { freshMs: 0 } }),
      'Offer v1 to 1/0/0 from store stale, Ask stale after 1',
    )
  })

  test.each([
    [-999, 'End v5 to 1/1/0 from store stale'],
    [-1000, 'Ask miss after 5!'],
  ])('ends a wait for its holder only within the stale window (%i ms)', (freshMs, expected) => {
    const key = new Key(windows)
    key.read()
    key.reply('Held')
    key.hear('committed')
    equal(key.reply('Hit', { stored: { stamp: 5, freshMs } }), expected)
  })
})

describe('a value that is not to be cached', () => {
  const finish = (key) => {
    key.loaded({ cacheable: false, freshMs: 0, staleMs: 0, errorMs: 0 })
    return key.send('Committed', { stored: true })
  }

  test('goes to the readers from before its commit, and the next reader loads again', () => {
    const key = new Key().loading()
    key.read()
    key.loaded({ cacheable: false, freshMs: 0 })
    key.read()
    equal(key.send('Committed', { stored: true }), 'End new to 2/2/1')
    equal(key.read(), 'Ask miss!, Join')
  })

  test('leaves the copy that there was', () => {
    const key = new Key().holding().loading({ stored: {} }, 'new')
    deepEqual([finish(key), key.shown], ['End new to 1/1/1', 'Fresh v1'])
  })

  test('is shown once to watchers who have nothing, and loaded again a second later', () => {
    const key = new Key()
    key.send('Watched')
    key.reply('Granted')
    deepEqual([finish(key), key.wakeAt], ['ShowOnce new, End', 1000])
  })

  test('is not shown to watchers who have a copy', () => {
    const key = new Key().holding()
    key.send('Watched')
    equal(finish(key.loading({ stored: {} }, 'new')), 'End new to 1/1/1')
  })
})
