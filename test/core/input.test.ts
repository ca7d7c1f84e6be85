import { runInNewContext } from 'node:vm'
import * as t from 'io-ts'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { toMs } from '../../src/options/duration.js'
import { keyId } from '../../src/encoding/key.js'
import { registryOf } from '../../src/encoding/registry.js'
import { valueFromText, valueToText } from '../../src/encoding/wire.js'
import { createCache, deadline, memoryStore } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { define, memoryFleet, times } from './rig.js'

const refusal = (tag: string, text: string) =>
  expect.objectContaining({ _tag: tag, message: expect.stringContaining(text) })
const nested = (levels: number) => times(levels, () => 0).reduce((inner: unknown) => [inner], 'x')
const circular: any = {}
circular.self = circular
class Money {
  #cents: number
  constructor(cents: number) {
    this.#cents = cents
  }
  get cents() {
    return this.#cents
  }
  add(cents: number) {
    this.#cents += cents
  }
}

describe('options', () => {
  test.each([
    ['freshFor', -1],
    ['freshFor', NaN],
    ['freshFor', '10'],
    ['freshFor', 'soon'],
    ['freshFor', '-5s'],
    ['freshFor', '5 apples'],
    ['freshFor', undefined],
    ['freshFor', null],
    ['freshFro', '1s'],
    ['staleFor', ''],
    ['jitter', 1],
    ['jitter', '11s'],
    ['loadTimeout', 0],
    ['loadTimeout', Infinity],
    ['onAbandon', 'stop'],
    ['version', 'a:b'],
    ['maxBatch', 0],
    ['maxConcurrentLoads', 1.5],
    ['refreshAhead', 'yes'],
    ['tags', 'a'],
    ['value', {}],
    ['load', undefined],
    ['key', () => 1],
  ])('define refuses %s: %o by name', (name, setting) => {
    expect(() => define({ load: () => 1, [name]: setting })).toThrow(
      refusal('InvalidOption', `\`${name}\` of resource "item"`),
    )
  })

  test.each([
    ['prefix', 'a{b'],
    ['prefix', ''],
    ['maxEntries', -1],
    ['leaseFor', 0],
    ['store', {}],
    ['ttl', 5],
    ['clock', Date.now],
  ])('createCache refuses %s: %o by name', (name, setting) =>
    expect(() => createCache({ [name]: setting })).toThrow(refusal('InvalidOption', `\`${name}\``)),
  )

  test('so do the other doors', async () => {
    const { cache, items } = define({ load: () => 1 })
    expect(() => cache.define('item', { load: () => 1, freshFor: 1 })).toThrow(
      refusal('InvalidOption', 'already defined'),
    )
    expect(() => cache.define('a:b', { load: () => 1, freshFor: 1 })).toThrow(
      refusal('InvalidOption', 'name'),
    )
    expect(() => memoryStore({ maxEntries: -1 })).toThrow(refusal('InvalidOption', '`maxEntries`'))
    expect(() => define({ load: () => 1, key: z.number() })).toThrow(refusal('InvalidOption', '`key`'))
    expect(() => deadline('200')).toThrow(refusal('InvalidOption', 'deadline'))
    expect(() => redisStore('redis://')).toThrow(refusal('InvalidOption', 'URL'))
    await expect(items.get(1, { timeout: 5 })).rejects.toEqual(refusal('InvalidOption', '`timeout`'))
    await expect(items.getMany('abc')).rejects.toEqual(refusal('InvalidKey', 'array'))
    await expect(cache.invalidateTag('')).rejects.toEqual(refusal('InvalidKey', 'non-empty'))
    await expect(cache.close({ drain: 'later' })).rejects.toEqual(refusal('InvalidOption', '`drain`'))
  })

  test.each([
    ['200ms', 200],
    ['1.5s', 1500],
    ['10 minutes', 600_000],
    [' 1h 30m ', 5_400_000],
    ['30D', 2_592_000_000],
    [Number.MAX_SAFE_INTEGER, Infinity],
  ])('the duration %o is %d ms', (duration, ms) => expect(toMs(duration, 'It')).toBe(ms))
})

describe('keys', () => {
  test.each([
    [7, '7'],
    [-0, '0'],
    [[7], ['7']],
    [
      { a: 1, b: 2 },
      { b: 2, c: undefined, a: 1 },
    ],
    [Object.assign(Object.create(null), { a: 1 }), runInNewContext('({ a: 1 })')],
  ])('%o and %o are one key', (a, b) => expect(keyId(a)).toBe(keyId(b)))

  test('that begin with the same property keep their own, and a long name only counts if it has a value', () => {
    const long = 'n'.repeat(5000)
    const keys = [
      { z: 1, a: 2 },
      { z: 1, b: 2 },
      { z: 1 },
      { z: 1, a: undefined },
      { z: undefined },
      { z: 1, [long]: undefined },
    ]
    expect(keys.map((key) => keyId(key))).toEqual([
      '~("a":"2","z":"1")',
      '~("b":"2","z":"1")',
      '~("z":"1")',
      '~("z":"1")',
      '~()',
      '~("z":"1")',
    ])
    expect(() => keyId({ [long]: 1 })).toThrow('4 KiB')
  })

  test('they are readable, and never choose a Cluster slot', () => {
    expect(
      ['user:7', { tenant: 'a', id: 7 }, ['{x}', null, true, 7n, new Date(0)]].map((key) => keyId(key)),
    ).toEqual([
      'user:7',
      '~("id":"7","tenant":"a")',
      '~["\\u007bx\\u007d",null,true,"7",1970-01-01T00:00:00.000Z]',
    ])
  })

  test.each([
    [undefined, 'key is undefined'],
    [null, 'key is null'],
    [NaN, 'key is NaN'],
    [{ a: [1, Symbol()] }, 'key.a[1] is a symbol'],
    [{ at: new Date(NaN) }, 'key.at is an invalid Date'],
    [new Map(), 'instance of Map'],
    [() => 1, 'is a function'],
    ['é'.repeat(2049), '4 KiB'],
    [times(5000, () => 1), '4 KiB'],
    [circular, 'circular'],
  ])('a bad one (%#) is refused before any load or write', async (key, message) => {
    const load = vi.fn((_key) => 1)
    const { items } = define({ load })
    for (const call of [items.get(key), items.getMany([1, key]), items.set(key, 1), items.invalidate(key)]) {
      await expect(call).rejects.toEqual(refusal('InvalidKey', message))
    }
    expect(load).not.toHaveBeenCalled()
  })
})

describe('values', () => {
  test('plain JSON goes to a browser as plain JSON', () => {
    expect(valueToText({ a: [1, 'é', null] }, registryOf())).toBe('{"a":[1,"é",null]}')
  })

  test.each([
    [{ rows: [{ price: new Money(1) }] }, 'value.rows[0].price is an instance of Money'],
    [{ f() {} }, 'value.f is a function'],
    [new Map([[1, Symbol()]]), 'is a symbol'],
    [nested(257), '256 levels'],
    [circular, 'circular'],
    ['x'.repeat(16 * 2 ** 20), '16 MiB'],
    ['é'.repeat(9 * 2 ** 20), '16 MiB'],
    [times(60, () => 0).reduce((inner: unknown) => [inner, inner], 'x'.repeat(100)), '16 MiB'],
  ])(
    'a bad one (%#) is refused from a loader and from set, which then changes nothing',
    async (value, message) => {
      const { items } = define({ load: () => value })
      await expect(items.get(1)).rejects.toEqual(refusal('InvalidValue', message))
      await items.set(2, nested(256))
      await expect(items.set(2, value)).rejects.toEqual(refusal('InvalidValue', message))
      expect(items.peek(2)).toEqual({ _tag: 'Fresh', value: nested(256) })
    },
  )

  test('no reader can change what another sees, and the loader keeps its own object', async () => {
    const make = () => ({
      list: [{ n: 1 }],
      at: new Date(1),
      map: new Map([['k', { at: new Date(2) }]]),
      bytes: Buffer.from('ab'),
      floats: new Float32Array([1]),
    })
    const own = make()
    const { items } = define({ load: () => own })
    const first = await items.get(1)
    expect(() => (first.list[0].n = 2)).toThrow(TypeError)
    expect(() => (first.extra = 2)).toThrow(TypeError)
    first.at.setTime(9)
    first.map.get('k').at.setTime(9)
    first.map.clear()
    first.bytes.fill(0)
    expect(own).toStrictEqual(make())
    own.list[0].n = 3
    own.floats[0] = 3
    expect(await items.get(1)).toStrictEqual(make())
  })

  test('a __proto__ property stays data, also in text from the store', () => {
    const value = Object.assign(JSON.parse('{"__proto__":{"admin":true}}'), { at: new Date(0) })
    // A shape that is used often gets a compiled constructor, which must do the same.
    for (let use = 0; use < 200; use++) {
      const back: any = valueFromText(valueToText(value, registryOf()), registryOf())
      expect([back.admin, Object.keys(back)]).toEqual([undefined, ['__proto__', 'at']])
    }
  })
})

describe('schemas', () => {
  const MoneyCodec = new t.Type(
    'Money',
    (value): value is Money => value instanceof Money,
    (cents, context) => (typeof cents === 'number' ? t.success(new Money(cents)) : t.failure(cents, context)),
    (money) => money.cents,
  )
  const pair = (options: object) => {
    const start = memoryFleet()
    return times(2, () => start().define('item', { freshFor: '1m', ...options } as any) as any)
  }

  test('an io-ts codec carries class instances, and each reader gets its own', async () => {
    const [a, b] = pair({
      value: t.type({ price: MoneyCodec }),
      load: (id) => (id === 1 ? { price: new Money(5) } : null),
    })
    for (const items of [a, a, b, b]) {
      const { price } = await items.get(1)
      expect([price instanceof Money, price.cents]).toEqual([true, 5])
      price.add(1)
    }
    expect(await a.get(2)).toBe(null)
  })

  test('a zod transform applies once, whichever tier answers', async () => {
    const value = z.object({ cents: z.number().transform((cents) => cents / 100), at: z.coerce.date() })
    const [a, b] = pair({ value, load: () => ({ cents: 500, at: '2020-01-01' }) })
    for (const items of [a, a, b, b])
      expect(await items.get(1)).toEqual({ cents: 5, at: new Date('2020-01-01') })
  })

  test.each([
    [
      t.type({ rows: t.array(t.type({ pin: t.union([t.number, t.null]) })) }),
      'value.rows[0].pin is not number',
    ],
    [z.object({ rows: z.array(z.object({ pin: z.number() })) }), 'value.rows[0].pin does not pass'],
    [z.any().refine(async () => true), 'asynchronous'],
  ])('a mismatch (%#) names its path and not the value', async (value, message) => {
    const error = await define({ value, load: () => ({ rows: [{ pin: 'secret' }] }) })
      .items.get(1)
      .catch((thrown) => thrown)
    expect(error).toEqual(refusal('InvalidValue', message))
    expect(error.message).not.toContain('secret')
  })

  test('two schemas that reject each other under one version stop replacing each other', async () => {
    const start = memoryFleet()
    const load = vi.fn((value) => value)
    const [a, b] = [
      [t.string, 'text'],
      [t.number, 5],
    ].map(([value, result]) =>
      start().define('item', { value, load: () => load(result), freshFor: '1m' } as any),
    )
    for (let round = 0; round < 50; round++) expect([await a.get(1), await b.get(1)]).toEqual(['text', 5])
    expect(load.mock.calls.length).toBeLessThan(10)
  })

  test('previous is a Standard Schema’s input, so returning it does not transform twice', async () => {
    const { items } = define({
      value: z.number().transform((cents) => cents / 100),
      load: (_, { previous }) => previous ?? 2450,
    })
    expect([await items.get(1), await items.refresh(1), await items.refresh(1)]).toEqual([24.5, 24.5, 24.5])
  })

  test('a value that its codec encodes as null is decoded, and a missing one is not', async () => {
    const value = new t.Type(
      'None',
      t.UnknownRecord.is,
      () => t.success({ none: true }),
      () => null,
    )
    for (const items of pair({ value, load: (id) => (id === 1 ? { none: true } : null) })) {
      expect(await items.getMany([1, 2])).toEqual([{ none: true }, null])
    }
  })

  test('the application’s own objects are not frozen, and a check that changes its mind fails no hit', async () => {
    const registry = { EUR: { digits: 2 } }
    await define({ value: z.string().transform((code) => registry[code]), load: () => 'EUR' }).items.get(1)
    expect(Object.isFrozen(registry.EUR)).toBe(false)

    let passes = true
    const { items } = define({
      value: z
        .number()
        .refine(() => passes)
        .transform((cents) => new Money(cents)),
      load: () => 5,
    })
    await items.get(1)
    passes = false
    expect((await items.get(1)).cents).toBe(5)
  })
})
