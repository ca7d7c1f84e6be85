import { fc } from '@fast-check/vitest'
import * as t from 'io-ts'
import { describe, expect, test } from 'vitest'
import { z } from 'zod'
import { checkCodecLaws } from './index.js'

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
