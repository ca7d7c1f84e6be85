import { runInNewContext } from 'node:vm'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { refusal } from '../encoding/refusal.js'
import { define, memoryFleet } from './rig.js'

const hide = (object, name, value) => Object.defineProperty(object, name, { value })
const mark = Symbol('mark')

describe('a value comes back whole, or is refused with its path', () => {
  test.each([
    [Object.assign([1], { total: 9 }), 'has the extra property "total"'],
    [Object.assign([], { 1: 'a', total: 9 }), 'is an array with holes'],
    [Object.assign([1], { '-1': 9 }), 'has the extra property "-1"'],
    [/a/.exec('a'), 'has the extra property'],
    [runInNewContext('Object.assign([1], { total: 9 })'), 'has the extra property "total"'],
    [Object.assign(new Map(), { total: 9 }), 'has the extra property "total"'],
    [Object.assign(new Set(), { total: 9 }), 'has the extra property "total"'],
    [Object.assign(new Date(0), { zone: 'UTC' }), 'has the extra property "zone"'],
    [Object.assign(Buffer.from('a'), { mime: 'text' }), 'has the extra property "mime"'],
    [{ id: 1, [mark]: 1 }, 'has the property Symbol(mark)'],
    [Object.assign([1], { [mark]: 1 }), 'has the property Symbol(mark)'],
    [hide({ password: 'secret' }, 'toJSON', () => ({})), 'has a toJSON method'],
    [hide(['secret'], 'toJSON', () => []), 'has a toJSON method'],
    [Object.create({ inherited: 1 }), 'is an instance of'],
    [new (class Index extends Map {})(), 'is an instance of Index'],
    [new Error('secret'), 'is an instance of Error'],
    [Object('secret'), 'is an instance of String'],
    [Promise.resolve(), 'is an instance of Promise'],
  ])('a part (%#) that would lose something is refused', async (part, problem) => {
    const value = { pages: [{ rows: part }] }
    const { items } = define({ load: () => value })
    for (const call of [items.get(1), items.set(2, value)]) {
      const error = await call.catch((thrown) => thrown)
      expect(error).toEqual(refusal('InvalidValue', `value.pages[0].rows ${problem}`))
      expect(error.message).not.toContain('secret')
    }
  })

  test('properties that are not enumerable are not data, so a result like that of postgres.js is cached as its rows', async () => {
    class Result extends Array {}
    const result = hide(hide(Result.of(hide({ id: 1 }, mark, 1)), 'count', 1), 'statement', () => {})
    expect(await define({ load: () => result }).items.get(1)).toStrictEqual([{ id: 1 }])
  })

  test('a getter that throws fails the read as InvalidValue, with its error as the cause', async () => {
    const cause = new Error('not loaded')
    const load = () => ({
      get lazy() {
        throw cause
      },
    })
    await expect(define({ load }).items.get(1)).rejects.toMatchObject({ _tag: 'InvalidValue', cause })
  })
})

describe('set(key, await get(key)) changes nothing', () => {
  const cents = z.codec(z.int(), z.number(), { decode: (n) => n / 100, encode: (n) => Math.round(n * 100) })
  const day = z.codec(z.iso.datetime(), z.date(), {
    decode: (text) => new Date(text),
    encode: (date) => date.toISOString(),
  })
  const oneWay = z.number().transform((n) => n / 100)
  const at = new Date(0)
  const pair = (options) => {
    const start = memoryFleet()
    return [start(), start()].map((cache) => cache.define('item', { freshFor: '1h', ...options }))
  }

  describe.each([true, false])('with frozen: %s', (frozen) => {
    test.each([
      ['a codec', cents, 500, 5],
      [
        'codecs in an object',
        z.object({ cents, day }),
        { cents: 500, day: at.toISOString() },
        { cents: 5, day: at },
      ],
      ['a transform in an object', z.object({ n: oneWay }), { n: 500 }, { n: 5 }],
      ['a transform beside a Date', z.object({ n: oneWay, at: z.date() }), { n: 500, at }, { n: 5, at }],
      ['a transform to an object', z.string().transform((text) => text.split(',')), 'a,b', ['a', 'b']],
      ['a missing value', z.object({ n: oneWay }), null, null],
    ])('for %s', async (_, value, loaded, output) => {
      const [a, b] = pair({ value, frozen, load: () => loaded })
      for (const items of [a, b, a]) {
        await items.set(1, await items.get(1))
        expect([await a.get(1), await b.get(1)]).toEqual([output, output])
      }
    })

    test('for a transform that the first value did not go through', async () => {
      const value = z.object({ at: z.date(), n: oneWay.optional() })
      const [items] = pair({ value, frozen, load: (id) => (id === 1 ? { at } : { at, n: 500 }) })
      await items.get(1)
      await items.set(2, await items.get(2))
      expect(await items.get(2)).toEqual({ at, n: 5 })
    })

    test('but a value that was changed is encoded, and input is still accepted', async () => {
      const load = () => ({ cents: 500, day: at.toISOString() })
      const [a, b] = pair({ value: z.object({ cents, day }), frozen, load })
      const read = await a.get(1)
      read.day.setTime(7)
      await a.set(1, read)
      await a.set(2, { ...read, cents: 6 })
      await a.set(3, load())
      expect(await b.getMany([1, 2, 3])).toEqual([
        { cents: 5, day: new Date(7) },
        { cents: 6, day: new Date(7) },
        { cents: 5, day: at },
      ])
    })
  })
})
