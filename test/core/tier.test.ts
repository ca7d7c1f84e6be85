import { fc, test as property } from '@fast-check/vitest'
import { expect, test } from 'vitest'
import { Sieve } from '../../src/collections/sieve.js'
import { define, pass, times, useFakeTime } from './rig.js'

useFakeTime()

function counted(options = {}, cacheOptions = {}) {
  let loads = 0
  return define({ load: () => ++loads, ...options }, cacheOptions)
}

test.each([0, -0, 7, -7, 1.5, 999_999_999, 1_000_000_000, 2 ** 31, 2 ** 53])(
  'the number %d and its text share a copy, and a write through either ends it',
  async (number) => {
    const { cache, items } = counted()
    const text = String(number)
    expect([await items.get(number), await items.get(text), await items.get(number)]).toEqual([1, 1, 1])
    expect(cache.stats()).toMatchObject({
      resources: { item: { localHits: 2 } },
      hottest: [{ key: text, reads: 2 }],
    })
    await items.invalidate(text)
    expect(await items.get(number)).toBe(2)
    await items.invalidate(number)
    expect(await items.get(text)).toBe(3)
  },
)

test('text that only resembles a number is a key of its own', async () => {
  const { items } = counted()
  const keys = [0, 7, 10, '', '00', '07', '7 ', ' 7', '7.0', '+7', '-0', '1e1', '0x7', '0:', '1/', '٧', '7n']
  const inOrder = times(keys.length, (index) => index + 1)
  expect(await items.getMany(keys)).toEqual(inOrder)
  expect(await Promise.all(keys.map((key) => items.get(key)))).toEqual(inOrder)
})

test('a copy inherits neither the reads nor the deadline of the one whose room it takes', async () => {
  const { cache, items } = counted({ freshFor: (value) => value * 1000 }, { maxEntries: 1 })
  for (let read = 0; read < 5; read++) await items.get('first')
  await items.get('second')
  await items.get('second')
  expect(cache.stats().hottest).toEqual([{ resource: 'item', key: 'second', reads: 1 }])
  await pass(1999)
  expect(items.peek('second')).toEqual({ _tag: 'Fresh', value: 2 })
  await pass(1)
  expect(items.peek('second')._tag).toBe('Expired')
})

test('every copy keeps its own value and deadline while the tier grows', async () => {
  const { items } = define({ load: (id) => id, freshFor: (id) => id + 1 })
  const ids = times(3000, (id) => id)
  await items.getMany(ids)
  await pass(1000)
  const fresh = ids.map((id) => items.peek(id)).filter(({ _tag }) => _tag === 'Fresh')
  expect(fresh.map(({ value }) => value)).toEqual(ids.slice(1000))
})

const move = fc.record({
  what: fc.constantFrom('put', 'put', 'visit', 'delete'),
  segment: fc.nat(1),
  key: fc.nat(7),
  bytes: fc.nat(45),
})

property.prop([fc.array(move, { size: 'large' })], { seed: 1 })(
  'a sieve keeps within its bounds, holds what was put last, and reports all that leaves',
  (moves) => {
    const sieve = new Sieve({ maxEntries: 5, maxBytes: 40 })
    const held = [new Map(), new Map()]
    const segments = held.map((map) => sieve.segment((key) => expect(map.delete(key)).toBe(true)))
    for (const item of moves) {
      const { what, key, bytes } = item
      const segment = segments[item.segment]
      if (what === 'delete') sieve.delete(segment, key)
      if (what === 'visit' && segment.rows.has(key)) sieve.visit(segment.rows.get(key))
      if (what === 'put') {
        expect(sieve.put(segment, key, item, bytes) !== undefined).toBe(bytes <= 40)
        if (bytes <= 40) held[item.segment].set(key, item)
      }
      const contents = segments.map(({ rows }) => [...rows].map(([k, row]) => [k, sieve.itemAt(row)]))
      expect(contents.map((entries) => new Map(entries))).toEqual(held)
      const items = held.flatMap((map) => [...map.values()])
      expect([sieve.entries, sieve.bytes]).toEqual([
        items.length,
        items.reduce((sum, each) => sum + each.bytes, 0),
      ])
      expect(sieve.entries <= 5 && sieve.bytes <= 40).toBe(true)
    }
  },
)
