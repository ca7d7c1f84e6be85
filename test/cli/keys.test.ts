import fc from 'fast-check'
import { expect, test } from 'vitest'
import { meaningsOf } from '../../src/cli/keys/meanings.js'
import { spelled } from '../../src/cli/keys/spelling.js'
import { keyId } from '../../src/encoding/key.js'
import { registryOf } from '../../src/encoding/registry.js'

class Money {
  constructor(readonly cents: unknown) {}
}
const types = registryOf({ Money })
const idsOf = (...words: string[]) =>
  meaningsOf(['r', ...words], [], { prefix: 'shop', keyPrefix: undefined })
    .flat(2)
    .map(({ id }) => id)

const text = fc.oneof(
  fc.string({ unit: 'binary', maxLength: 6 }),
  fc.string({
    unit: fc.constantFrom(...'~{}[]()<>"\'`\\:, 07.e-n\n\x1b\u202e\ud800'.split('')),
    maxLength: 6,
  }),
  fc.constantFrom('true', 'null', '1.50', '007', '7n', '2027-01-02T00:00:00.000Z', '__proto__'),
)
const { key: anyKey } = fc.letrec((tie) => ({
  key: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(text, fc.double({ noNaN: true, noDefaultInfinity: true }), fc.bigInt(), fc.boolean()),
    fc.constant(undefined),
    fc.date({ noInvalidDate: true }),
    fc.array(fc.oneof(tie('key'), fc.constant(null)), { maxLength: 3 }),
    fc.dictionary(text, tie('key'), { maxKeys: 3, noNullPrototype: true }),
    tie('key').map((inner) => new Money(inner)),
    fc.constant(new URL('https://example.com/a?b')),
  ),
}))

test('a key is printed without control codes, and what is printed finds it again', () => {
  const property = fc.property(anyKey, (key) => {
    const id = keyId(key, types)
    expect(spelled(id)).not.toMatch(/[\p{Cc}\p{Cf}\p{Cs}]/u)
    expect(idsOf(spelled(id))).toContain(id)
    expect(idsOf(id)).toContain(id)
  })
  fc.assert(property, { seed: 23, numRuns: 1000 })
})

test('any JSON finds its key', () => {
  const property = fc.property(fc.json({ maxDepth: 2 }), (json) => {
    const key: unknown = JSON.parse(json)
    fc.pre(key !== null)
    expect(idsOf(json)).toContain(keyId(key))
  })
  fc.assert(property, { seed: 23, numRuns: 300 })
})

test.for<[string[], unknown]>([
  [["{ tenant: 'a', id: 7, }"], { id: 7, tenant: 'a' }],
  [['{', 'id:', '7,', 'tenant:', 'a', '}'], { id: 7, tenant: 'a' }],
  [
    ['[user:7,', 'New', 'York]'],
    ['user:7', 'New York'],
  ],
  [['[`a`, 7n, 1.50, 12345678901234567890]'], ['a', 7, 1.5, 12345678901234567890n]],
  [['["2027-01-02T00:00:00.000Z"]'], [new Date('2027-01-02')]],
  [["[new Date('2027-01-02'), new Date(5)]"], [new Date('2027-01-02'), new Date(5)]],
  [
    ['7', 'true', '{a:1}'],
    [7, true, { a: 1 }],
  ],
  [["7, 'en'"], [7, 'en']],
  [['(7, undefined)'], [7]],
  [['[7'], '[7'],
  [['process.exit(1)'], 'process.exit(1)'],
  [['['.repeat(3000)], '['.repeat(3000)],
])('the words %j can mean their key', ([words, key]) => {
  expect(idsOf(...words)).toContain(keyId(key))
})
