import { firstValueFrom } from 'rxjs'
import { describe, expect, test, vi } from 'vitest'
import { refusal } from '../encoding/refusal.js'
import { define, memoryFleet } from './rig.js'

const or = Symbol('or')

class Filter {
  constructor(fields) {
    Object.assign(this, fields)
  }
}

/** How each method that takes a key fails. */
const failuresOf = (items, key) =>
  Promise.all(
    [
      items.get(key),
      items.getMany([1, key]),
      items.refresh(key),
      firstValueFrom(items.value$(key)),
      items
        .task(key)()
        .then(({ left }) => Promise.reject(left)),
      firstValueFrom(items.state$(key)).then(({ error }) => Promise.reject(error)),
    ].map((call) => call.catch((error) => error)),
  )

describe('no part of a key is dropped', () => {
  test.each([
    [{ [or]: [{ owner: 1 }] }, 'key has the property Symbol(or)'],
    [{ where: [{ id: 1, [or]: 1 }] }, 'key.where[0] has the property Symbol(or)'],
    [Object.assign([1], { [or]: 1 }), 'key has the property Symbol(or)'],
    [{ by: new Filter({ [or]: 1 }) }, 'key.by has the property Symbol(or)'],
    [
      { by: Object.defineProperty(new Filter({}), or, { value: 1 }) },
      /key\.by.* has the property Symbol\(or\)/,
    ],
    [{ ids: Object.assign([1], { owner: 1 }) }, 'key.ids has the extra property "owner"'],
    [Object.assign(new Date(0), { zone: 'UTC' }), 'key has the extra property "zone"'],
    [Object.defineProperty({ id: 1 }, 'toJSON', { value: () => 1 }), 'key has a toJSON method'],
    [Object.defineProperty({ id: 1 }, 'tenant', { value: 1 }), 'key has the property "tenant", which is not'],
    [[Object.defineProperty({}, 'tenant', { get: () => 1 })], 'key[0] has the property "tenant"'],
    [Object.defineProperty({ id: 1 }, or, { value: 1 }), 'key has the property Symbol(or)'],
    [{ ids: Object.defineProperty([1], 'owner', { value: 1 }) }, 'key.ids has the property "owner"'],
    [Object.defineProperty(new Date(0), 'zone', { value: 'UTC' }), 'key has the property "zone"'],
    [Object.create({ owner: 1 }), 'key is an instance of'],
    [Object.assign([], { 1: 'a' }), 'key is an array with holes'],
    [{ name: /^a/ }, 'key.name is an instance of RegExp'],
    [{ where: () => true }, 'key.where is a function'],
  ])('so a key (%#) that cannot be held whole is refused by every method', async (key, message) => {
    const load = vi.fn((_key) => 1)
    const { items } = define({ load }, { types: { Filter } })
    const expected = refusal('InvalidKey', message)
    expect(await failuresOf(items, key)).toEqual(Array(6).fill(expected))
    for (const write of [
      items.set(key, 1),
      items.invalidate(key),
      items.markStale(key),
      items.invalidateMany([key]),
    ])
      await expect(write).rejects.toEqual(expected)
    expect(() => items.peek(key)).toThrow(expected)
    expect(load).not.toHaveBeenCalled()
  })

  test('so an instance is not the same key as its data, or as another type with that data', async () => {
    class Other extends Filter {}
    const { items } = define({ load: (key) => key }, { types: { Filter, Other } })
    const url = 'https://example.com/'
    const keys = [
      { id: 1 },
      new Filter({ id: 1 }),
      new Filter({ id: 2 }),
      new Other({ id: 1 }),
      url,
      new URL(url),
    ]
    expect(await items.getMany(keys)).toStrictEqual(keys)
  })

  test.each(['is', 'encode', 'decode'])('a type whose `%s` throws makes the key invalid', async (method) => {
    const cause = new Error('broken')
    const type = { is: () => true, encode: () => 1, decode: () => new Filter({}) }
    type[method] = () => {
      throw cause
    }
    const { items } = define({ load: (key) => key }, { types: { Filter: type } })
    expect(await failuresOf(items, new Filter({}))).toEqual(
      Array(6).fill(expect.objectContaining({ _tag: 'InvalidKey', cause })),
    )
  })
})

describe.each([7, -7, 0, 2 ** 40])('%d, its bigint and its text', (number) => {
  const spellings = [number, BigInt(number), String(number)]
  const pairs = spellings.flatMap((read) => spellings.map((written) => [read, written]))

  test.each([
    ['alone', (id) => id],
    ['inside a key', (id) => ({ ids: [id] })],
  ])('are one key %s, in every process', async (_, keyOf) => {
    const start = memoryFleet()
    let version = 0
    const [a, b] = [start(), start()].map((cache) =>
      cache.define('item', { load: (_key) => version, freshFor: '1h' }),
    )
    for (const [read, written] of pairs) {
      await a.get(keyOf(read))
      version++
      await b.invalidate(keyOf(written))
      expect(await a.get(keyOf(read))).toBe(version)
    }
  })

  test('are one tag', async () => {
    let version = 0
    const { cache, items } = define({ load: (_key) => version, tags: (_, at) => [pairs[at][0]] })
    for (const [at, [, written]] of pairs.entries()) {
      await items.get(at)
      version++
      await cache.invalidateTag(written)
      expect(await items.get(at)).toBe(version)
    }
  })

  test('answer for each other in the Map of loadMany', async () => {
    for (const [asked, answered] of pairs)
      expect(await define({ loadMany: () => new Map([[answered, 'row']]) }).items.get(asked)).toBe('row')
  })
})

describe('ordinary calls work', () => {
  test("a read can be passed to an array's map, and a number is still no option", async () => {
    const { items } = define({ load: (id) => id * 2 })
    expect(await Promise.all([1, 2].map(items.get))).toEqual([2, 4])
    expect(await Promise.all([1, 2].map(items.refresh))).toEqual([2, 4])
    expect(await [1, 2].map(items.task)[1]()).toMatchObject({ right: 4 })
    await Promise.all([1, 2].map(items.invalidate))
    expect([1, 2].map(items.peek)).toMatchObject([{ _tag: 'Expired' }, { _tag: 'Expired' }])
    await expect(items.get(1, 200)).rejects.toEqual(refusal('InvalidOption', 'must be an object'))
  })

  test('undefined in an array is a part of its own, which the loader gets', async () => {
    const keys = [['a', undefined], ['a', null], ['a'], ['a', 'undefined'], [undefined, 'a']]
    expect(await define({ load: (key) => key }).items.getMany(keys)).toStrictEqual(keys)
  })

  test('a loader without a key is read, watched and invalidated without one', async () => {
    let loads = 0
    const { items } = define({ load: () => ++loads })
    expect([await items.get(), await firstValueFrom(items.value$()), items.peek().value]).toEqual([1, 1, 1])
    await items.invalidate()
    expect([await items.get(), await items.refresh(), await items.get('undefined')]).toEqual([2, 3, 4])
  })
})

describe('an origin that spells a key differently', () => {
  const rows = new Set(['aa', 'bb', 'cc', 'dd'])
  const loadMany = (codes) =>
    new Map(
      codes
        .map((code) => code.toLowerCase())
        .filter((code) => rows.has(code))
        .map((code) => [code, code]),
    )
  const misspelt = refusal('InvalidValue', 'not asked for')

  test.each([
    [
      ['aa', 'BB', 'cc'],
      ['aa', misspelt, 'cc'],
    ],
    [
      ['AA', 'BB', 'cc'],
      [misspelt, misspelt, 'cc'],
    ],
    [
      ['xx', 'BB', 'yy', 'dd', 'zz'],
      [undefined, misspelt, undefined, 'dd', undefined],
    ],
  ])('fails only that key of the shared batch %j', async (codes, outcomes) => {
    const { items } = define({ loadMany, batchAcrossCallers: true })
    const read = () => Promise.all(codes.map((code) => items.get(code).catch((error) => error)))
    expect(await read()).toEqual(outcomes)
    expect(await read()).toEqual(outcomes)
  })
})
