// As in machine-reads.test.ts, for values that are built from parts.
import { deepEqual, equal } from 'node:assert/strict'
import { test } from 'vitest'
import { bytesOfParts, keyLabel, labelsOf, resourceLabel } from '../src/machine/parts.js'
import { Key } from '../test/laws/key.js'

const part = { resource: 'price', version: '1', id: '7', stamp: 1, tagging: undefined }

test('a whole is found by its own tags, and by the keys, resources and tags of its parts', () => {
  const parts = [part, { ...part, id: '8', tagging: { checkpoint: '', tags: ['sale'] } }]
  const ofParts = [resourceLabel('price'), keyLabel('price', '7'), keyLabel('price', '8'), 'sale']
  deepEqual(labelsOf({ tags: undefined, parts }), ofParts)
  deepEqual(labelsOf({ tags: ['pages'], parts }), [...ofParts, 'pages'])
})

test('parts count towards the size of a copy', () => {
  deepEqual([undefined, [part], [part, part]].map(bytesOfParts), [0, 64, 128])
})

test.each([
  ['marked', 'Stale new marked'],
  ['provisional', 'Stale new age'],
])('a commit that is shortened as %s is fresh only for that long', (why, shown) => {
  const key = new Key({ staleMs: 60_000 }).loading()
  key.at(100).loaded()
  key.send('Committed', { stored: { freshMs: 500, why } })
  deepEqual([key.at(599).shown, key.at(600).shown], ['Fresh new', shown])
})

test('a value that was waited for but has a stale part is served as stale, and then refreshed', () => {
  const key = new Key({ staleMs: 60_000 })
  key.read()
  key.reply('Held')
  key.hear('committed')
  equal(
    key.reply('Hit', { stored: { freshMs: 0, marked: true } }),
    'Offer v1 to 1/0/0 from store stale, Ask stale after 1',
  )
})

test.each([
  ['unknown', 'End v1 to 2/2/0 from store'],
  ['doubted', 'End v1 to 1/1/0 from store'],
])('after a change that is %s, a request that is under way ends with "%s"', (change, ending) => {
  const key = new Key()
  key.read()
  key.hear(change)
  key.read()
  deepEqual([key.reply('Hit', { stored: {} }), key.shown], [ending, 'Expired'])
})

test('a doubt during a commit keeps the value from later readers and from the tier', () => {
  const key = new Key().loading()
  key.loaded()
  key.hear('doubted')
  deepEqual([key.send('Committed', { stored: true }), key.state.copy], ['End new to 1/1/1', undefined])
})
