import { isDeepStrictEqual } from 'node:util'
import { runInNewContext } from 'node:vm'
import { fc, test } from '@fast-check/vitest'
import { expect } from 'vitest'
import { clone } from '../src/encoding/deserialize.js'
import { isProbablyOwnId, keyId as keyIdWith } from '../src/encoding/key.js'
import { registryOf } from '../src/encoding/registry.js'

class Box {
  constructor(inside) {
    this.inside = inside
  }
}
const types = registryOf({ Box })
const keyId = (part) => keyIdWith(part, types)

const seeded = { seed: 1, numRuns: 2000 }

/** Few enough pieces that near misses are common: each is the text of some other key, or a part of one. */
const pieces = [
  '',
  '~',
  '1',
  '1n',
  '0',
  'true',
  'null',
  '"',
  '\\',
  ',',
  ':',
  '[',
  ']',
  '(',
  ')',
  '{',
  '}',
  'a',
  'undefined',
  '<"Box">',
  '__proto__',
  '\ud800',
  '\ufffd',
  '\\u007b',
  new Date(0).toISOString(),
]
const text = fc.array(fc.constantFrom(...pieces), { maxLength: 3 }).map((parts) => parts.join(''))
const leaf = fc.oneof(
  text,
  fc.constantFrom(0, -0, 1, 1.5, 1e21, 1n, 0n, true, false, new Date(0), new Date(1)),
)
const { key } = fc.letrec((tie) => ({
  part: fc.oneof({ maxDepth: 3 }, fc.constantFrom(null, undefined), tie('key')),
  key: fc.oneof(
    { maxDepth: 3 },
    leaf,
    tie('part').map((inside) => new Box(inside)),
    fc.array(tie('part'), { maxLength: 2 }),
    fc.dictionary(text, fc.option(tie('part'), { nil: undefined }), { maxKeys: 2 }),
  ),
}))

/** The contract's idea of the same key, written without reference to the encoding. */
function meaning(part) {
  if (typeof part === 'number' || typeof part === 'bigint') return String(part)
  if (typeof part !== 'object' || part === null || part instanceof Date) return part
  if (part instanceof Box) return new Box(meaning(part.inside))
  if (Array.isArray(part)) return part.map(meaning)
  const entries = Object.entries(part).filter(([, value]) => value !== undefined)
  return new Map(entries.map(([name, value]) => [name, meaning(value)]))
}

/** What Redis would hold: lone surrogates do not survive UTF-8. */
const stored = (part) => Buffer.from(keyId(part)).toString('hex')

test.prop([fc.array(key, { minLength: 40, maxLength: 40 })], { ...seeded, numRuns: 300 })(
  'two keys share a record exactly when they are the same key',
  (keys) => {
    const known = keys.map((part) => ({ part, id: stored(part), meant: meaning(part) }))
    const wrong = known.flatMap((a) =>
      known
        .filter((b) => (a.id === b.id) !== isDeepStrictEqual(a.meant, b.meant))
        .map((b) => [a.part, b.part]),
    )
    expect(wrong).toEqual([])
  },
)

test.prop([key], seeded)('text that spells the id of another key is a different key', (part) => {
  const id = keyId(part)
  expect(keyId(id) === id).toBe(meaning(part) === id)
})

test.prop([fc.dictionary(text, key)], seeded)(
  'property order and undefined properties do not matter',
  (record) => {
    const reordered = Object.fromEntries([['absent', undefined], ...Object.entries(record).toReversed()])
    expect(keyId(reordered)).toBe(keyId(record))
  },
)

test.prop([key], seeded)('no key chooses its Cluster slot', (part) => {
  expect(keyId(part)).not.toMatch(/[{}]/)
})

test.prop([key], seeded)("the quick look-up never finds another key's copy", (part) => {
  const guess = isProbablyOwnId(part) ? part : keyId(part)
  // A guess that is not the id must be text that no key has as its id.
  if (guess !== keyId(part)) expect(guess).toMatch(/^(?!~).*([{}]|\p{Surrogate})/su)
})

const some = { ...seeded, numRuns: Number(process.env.FUZZ_RUNS ?? 500) }

test.prop([key], some)('the loader gets the whole key', (part) => {
  expect(isDeepStrictEqual(meaning(clone(part, types)), meaning(part))).toBe(true)
})

test.prop([fc.double({ noNaN: true, noDefaultInfinity: true }), fc.maxSafeInteger()], some)(
  'a number is the same key as its text and its bigint, and not as the next number',
  (number, whole) => {
    expect(keyId([number, whole])).toBe(keyId([String(number), BigInt(whole)]))
    const next = number * (1 - Number.EPSILON)
    expect(keyId([next]) === keyId([number])).toBe(next === number)
  },
)

const inAnotherRealm = runInNewContext(
  '(part) => ({ list: [part], at: new Date(1), get lazy() { return part } })',
)

test.prop([key], some)('neither a getter nor another realm makes another key', (part) => {
  expect(keyId(inAnotherRealm(part))).toBe(keyId({ list: [part], at: new Date(1), lazy: part }))
})

const odd = fc.constantFrom(
  NaN,
  Symbol('a'),
  () => 1,
  { [Symbol('a')]: 1 },
  Object.assign([1], { total: 1 }),
  Object.assign([], { 1: 1 }),
  Object.create({ a: 1 }),
  new Date(NaN),
  new Set([1]),
  Buffer.from('a'),
)
const step = fc.constantFrom(
  ['[1]', (part, other) => [other, part]],
  ['.b', (part, other) => ({ a: other, b: part })],
  ['.__proto__', (part) => ({ ['__proto__']: part })],
  ['.inside', (part) => new Box(part)],
)

test.prop([odd, fc.array(step, { maxLength: 4 }), key], some)(
  'a part that a key cannot hold is refused with its path',
  (part, steps, other) => {
    const given = steps.reduceRight((inner, [, wrap]) => wrap(inner, other), part)
    const path = steps.map(([name]) => name).join('')
    expect(() => keyId(given)).toThrow(
      expect.objectContaining({ _tag: 'InvalidKey', message: expect.stringContaining(`key${path} `) }),
    )
  },
)
