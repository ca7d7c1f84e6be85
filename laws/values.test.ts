import { deepStrictEqual } from 'node:assert'
import { runInNewContext, runInThisContext } from 'node:vm'
import { fc } from '@fast-check/vitest'
import * as t from 'io-ts'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { copyOf, share } from '../src/encoding/deserialize.js'
import { registryOf } from '../src/encoding/registry.js'
import { serialize } from '../src/encoding/serialize.js'
import { unshare } from '../src/encoding/shared.js'
import { valueFromText, valueToText } from '../src/encoding/wire.js'
import { checkCacheLaws, checkCodecLaws } from './index.js'

const seed = 1

const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(
      fc.constantFrom(null, undefined, true, false, '', '~', '~null\n[]\n[]', 0, -0, NaN, Infinity),
      fc.string({ unit: fc.constantFrom('a', '\n', '"', '\\', '\ud800', '😀', '\0', '<') }),
      fc.double(),
      fc.bigInt(),
      fc.date({ noInvalidDate: true }),
      fc.uint8Array(),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    ),
    fc.array(tie('value'), { maxLength: 4 }),
    fc.dictionary(fc.constantFrom('a', 'b', '', '0', 'toJSON', 'constructor', 'a.b'), tie('value'), {
      noNullPrototype: true,
    }),
    fc.array(fc.tuple(tie('value'), tie('value')), { maxLength: 3 }).map((entries) => new Map(entries)),
    fc.array(tie('value'), { maxLength: 3 }).map((members) => new Set(members)),
  ),
}))

class Money {
  constructor(cents) {
    this.cents = cents
  }
}
const money = fc.nat().map((cents) => new Money(cents))
const moneyCodec = (decode, encode) => new t.Type('Money', (given) => given instanceof Money, decode, encode)
const fromCents = (cents) => t.success(new Money(cents))

describe('values survive the cache', () => {
  test('without a codec', () => checkCodecLaws(undefined, value, { seed, runs: 2000 }))

  test('as JSON with any property names', () =>
    checkCodecLaws(
      undefined,
      fc.json().map((text) => JSON.parse(text)),
      { seed, runs: 500 },
    ))

  test('as instances of registered types', () =>
    checkCodecLaws(
      undefined,
      value.map((inside) => [new Money(inside)]),
      { seed, types: { Money } },
    ))

  test('under an io-ts codec that makes class instances', () =>
    checkCodecLaws(
      moneyCodec(fromCents, ({ cents }) => cents),
      money,
      { seed },
    ))

  test('under a validator with a transform', () =>
    checkCodecLaws(
      z.object({ n: z.number().transform((n) => n + 1) }),
      fc.record({ n: fc.nat() }, { noNullPrototype: true }),
      { seed },
    ))
})

describe('what goes in comes back whole, or is refused with its path', () => {
  const seeded = { seed, numRuns: Number(process.env.FUZZ_RUNS ?? 500) }
  const types = registryOf({ Money })
  const comesBack = (given, expected = given) => {
    const text = Buffer.from(serialize(given, types)).toString()
    const sent = Buffer.from(valueToText(given, types)).toString()
    const shared = [share(text, types), share(text, types, 'mutable')].map(unshare)
    for (const back of [...shared, copyOf(text, types), valueFromText(sent, types)])
      deepStrictEqual(back, expected)
  }

  test('every kind of number', () => {
    const digits = (maxLength) =>
      fc.string({ unit: fc.constantFrom(...'0123456789'.split('')), minLength: 1, maxLength, size: 'max' })
    const number = fc.oneof(
      fc.double(),
      fc.float(),
      fc.maxSafeInteger(),
      fc.tuple(digits(10), digits(12)).map(([whole, part]) => Number(`${whole}.${part}`)),
      fc
        .tuple(digits(17), fc.integer({ min: -25, max: 25 }))
        .map(([all, power]) => Number(`${all}e${power}`)),
      fc.constantFrom(999_999_999_999_999, 2 ** 53, 1e21, 1e-7, 0.1 + 0.2, 5e-324, Number.MAX_VALUE),
    )
    const numbers = fc.array(number, { minLength: 40, maxLength: 40 })
    fc.assert(
      fc.property(numbers, (some) => comesBack(some.flatMap((n) => [n, -n]))),
      seeded,
    )
  })

  test('text of any length and any units, as a value and as a name', () => {
    const unit = fc.constantFrom('a', ',', '\t', '\n', '[', '"', '\ud83d', '\ude00', '\ufeff', '\u2028')
    const text = fc.oneof(
      fc.string({ unit, maxLength: 3 }),
      fc.string({ unit, minLength: 60, maxLength: 65 }),
      fc.constantFrom('__proto__', 'constructor', 'toJSON', 'then', '0', '-1', 'a,b'),
    )
    const entries = fc.array(fc.tuple(text, fc.oneof(text, fc.date({ noInvalidDate: true }))), {
      maxLength: 4,
    })
    const check = (some) => {
      const record = Object.fromEntries(some)
      // Enough of one shape for its constructor to be compiled.
      comesBack([some, Object.setPrototypeOf({ ...record }, Money.prototype), Array(25).fill(record)])
    }
    fc.assert(fc.property(entries, check), seeded)
  })

  test('values that are long, or hold one long part many times', () => {
    const rows = Array.from({ length: 5000 }, (_, id) => ({ id, name: id === 4000 ? '\ud800' : `row ${id}` }))
    comesBack([rows, { rows }, Object.fromEntries(rows.entries()), 'x'.repeat(70_000), new Set(rows)])
  })

  test('getters, objects without a prototype and values of another realm, as plain data', () => {
    const make = '(json) => [JSON.parse(json), new Date(1), new Map([[1, new Set([2])]]), Uint8Array.of(3)]'
    const [foreign, native] = [runInNewContext(make), runInThisContext(make)]
    const check = (json, inside) => {
      const lazy = Object.defineProperty(Object.create(null), 'a', { get: () => inside, enumerable: true })
      comesBack([foreign(json), lazy], [native(json), { a: inside }])
    }
    fc.assert(fc.property(fc.json({ maxDepth: 2 }), value, check), seeded)
  })

  test('a part that cannot come back, among any others and at any place', () => {
    const odd = fc.constantFrom(
      () => 1,
      Symbol('a'),
      { [Symbol('a')]: 1 },
      Object.assign([1], { total: 1 }),
      Object.assign([], { 1: 1 }),
      Object.defineProperty({}, 'toJSON', { value: () => 1 }),
      Object.create({ a: 1 }),
      new WeakMap(),
      new DataView(new ArrayBuffer(1)),
      runInNewContext('new (class Money { cents = 1 })()'),
    )
    const step = fc.constantFrom(
      ['$[1]', (part, other) => [other, part]],
      ['$.b', (part, other) => ({ a: other, b: part })],
      ['$.__proto__', (part) => ({ ['__proto__']: part })],
      ['[...$][0][1]', (part, other) => new Map([[other, part]])],
      ['$.cents', (part) => new Money(part)],
    )
    const check = (part, steps, other) => {
      const given = steps.reduceRight((inner, [, wrap]) => wrap(inner, other), part)
      const path = steps.reduce((before, [text]) => text.replace('$', before), 'value')
      expect(() => serialize(given, types)).toThrow(
        expect.objectContaining({ _tag: 'InvalidValue', message: expect.stringContaining(`${path} `) }),
      )
    }
    fc.assert(fc.property(odd, fc.array(step, { maxLength: 5 }), value, check), seeded)
  })
})

describe('each law of a codec can fail', () => {
  const broken = (schema, values = money) => checkCodecLaws(schema, values, { seed }).catch((error) => error)

  test('round-trip: a codec that rounds, shown by the smallest value that it harms', async () => {
    const error = await broken(moneyCodec(fromCents, ({ cents }) => cents - (cents % 2)))
    expect(error).toMatchObject({ name: 'LawViolation', law: 'round-trip', seed })
    expect(error.message).toMatch(/comes back as Money/)
  })

  test('round-trip: a class instance without a codec', async () => {
    expect((await broken(undefined)).message).toMatch(/^round-trip: Money \{ cents: 0 \}\ncannot be cached/)
  })

  test('round-trip: a type whose decode loses something', async () => {
    const types = { Money: { is: () => true, encode: ({ cents }) => cents, decode: () => new Money(0) } }
    await expect(checkCodecLaws(undefined, money, { seed, types })).rejects.toMatchObject({
      law: 'round-trip',
    })
  })

  test('hit-equals-miss: a transform that gives something new each time', async () => {
    let calls = 0
    expect(
      (
        await broken(
          z.number().transform((n) => n + calls++),
          fc.nat(),
        )
      ).law,
    ).toBe('hit-equals-miss')
  })

  test('isolation: an encoder that changes its argument', async () => {
    expect((await broken(moneyCodec(fromCents, (given) => given.cents++))).law).toBe('isolation')
  })
})

test('bad arguments are refused by name', async () => {
  await expect(checkCodecLaws({}, money)).rejects.toMatchObject({ _tag: 'InvalidOption' })
  await expect(checkCodecLaws(undefined, [1])).rejects.toThrow(/fast-check arbitrary/)
  await expect(checkCodecLaws(undefined, money, { runs: 0 })).rejects.toThrow(/runs must be/)
  await expect(checkCodecLaws(undefined, money, { numRuns: 5 })).rejects.toThrow(/"numRuns" is not an option/)
})

test('checkCacheLaws refuses a lifetime that depends on the value, and ignores the other options about values', async () => {
  await expect(checkCacheLaws({ freshFor: '1s', staleFor: () => 1 })).rejects.toThrow(
    /staleFor must be a duration/,
  )
  const plan = { seed, runs: 1 }
  const ignored = { shouldCache: () => false, frozen: false }
  expect(await checkCacheLaws({ freshFor: '1s', ...ignored }, plan)).toEqual(
    await checkCacheLaws({ freshFor: '1s' }, plan),
  )
})
