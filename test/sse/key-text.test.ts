import { fc, test } from '@fast-check/vitest'
import { expect } from 'vitest'
import { keyId } from '../../src/encoding/key.js'
import { registryOf } from '../../src/encoding/registry.js'
import { keyFromText, keyToText } from '../../src/sse/key-text.js'

class Box {
  constructor(inside) {
    this.inside = inside
  }
}
const decoded = []
const types = registryOf({
  Box,
  // Its instances are ten times the size of their data.
  Tenfold: {
    is: (value) => value instanceof Set,
    encode: (set) => [...set][0],
    decode: (data) => (decoded.push(data), new Set([Array(10).fill(data)])),
  },
  Picky: { is: () => false, encode: String, decode: (data) => data.secret.path },
})
const refusal = (message) =>
  expect.objectContaining({ _tag: 'InvalidKey', message: expect.stringMatching(message) })

const { key } = fc.letrec((tie) => ({
  key: fc.oneof(
    { maxDepth: 3 },
    fc.string({ unit: fc.constantFrom('~', 'd', 'n', 't', 'u', 'Box', '1', '"', '\n', '\ud800') }),
    fc.integer(),
    fc.bigInt(),
    fc.boolean(),
    fc.date({ noInvalidDate: true }),
    fc.constantFrom(new URL('https://example.com/a?b'), ['~tBox', {}], '~u'),
    tie('key').map((inside) => new Box(inside)),
    fc.array(fc.oneof(tie('key'), fc.constantFrom(null, undefined)), { maxLength: 4 }),
    fc.dictionary(fc.oneof(fc.string(), fc.constantFrom('__proto__', 'toJSON')), tie('key'), {
      noNullPrototype: true,
      maxKeys: 4,
    }),
  ),
}))

test.prop([key], { seed: 6, numRuns: 500 })('a key reaches the server as it was', (sent) => {
  expect(keyFromText(keyToText(sent, types), types)).toStrictEqual(sent)
})

test('the longest and the deepest keys that a cache takes can be sent', () => {
  const deepest = Array.from({ length: 128 }).reduce((inside) => new Box(inside), 1)
  const longest = new Box('x'.repeat(4096 - keyId(new Box(''), types).length))
  for (const sent of [deepest, longest, Array(400).fill(undefined), Array(200).fill(new Box(undefined))])
    expect(keyId(keyFromText(keyToText(sent, types), types), types)).toBe(keyId(sent, types))
})

test.each([
  ['"~x"', /unknown mark/],
  ['"~n"', /unknown mark/],
  ['["~tBox",{},1]', /unknown mark/],
  ['"~dsoon"', /invalid Date/],
  ['["~tOrder",{}]', /does not have the type "Order"/],
  ['["~tBox",7]', /^The key has data that the type "Box" cannot decode.$/],
  ['["~tPicky",7]', /^The key has data that the type "Picky" cannot decode.$/],
  ['["~tPicky",{"secret":{"path":{}}}]', /cannot decode/],
  ['["~tURL","no url"]', /cannot decode/],
])('%s is refused', (text, message) => {
  expect(() => keyFromText(text, types)).toThrow(refusal(message))
})

test('a key that is nested too deeply is refused, and does not overflow the stack', () => {
  expect(() => keyFromText('['.repeat(16_000) + ']'.repeat(16_000), types)).toThrow(refusal(/256 levels/))
})

test.each([
  ['inside each other', '["~tTenfold",'.repeat(100) + '1' + ']'.repeat(100), 3],
  ['side by side', JSON.stringify(Array(100).fill(['~tTenfold', 'x'.repeat(250)])), 2],
  ['with too much data', JSON.stringify(['~tTenfold', 'x'.repeat(5000)]), 0],
])('instances %s are decoded only until the key is too long', (_, text, decodes) => {
  decoded.length = 0
  expect(() => keyFromText(text, types)).toThrow(refusal(/4 KiB/))
  expect(decoded).toHaveLength(decodes)
})
