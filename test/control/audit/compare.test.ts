import { isDeepStrictEqual } from 'node:util'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { Comparer } from '../../../src/control/audit/compare.js'
import { judge } from '../../../src/control/audit/judge.js'
import { textOfPath } from '../../../src/control/audit/paths.js'
import { registryOf } from '../../../src/encoding/registry.js'
import { range } from './fleet.js'

class Money {
  constructor(public cents: number) {}
}
class Hidden {
  #text: string
  constructor(text: string) {
    this.#text = text
  }
  toString() {
    return this.#text
  }
}

const comparer = new Comparer(registryOf({ Money }))
const pathsOf = (a, b, detail: 'names' | 'data' = 'names') =>
  Array.from(comparer.differences([a, b]), ({ path }) => textOfPath(path, detail))
const mapOf = (entries: object) => new Map(Object.entries(entries))

test.each([
  [{ a: 1, b: 2 }, { b: 2, a: 1, c: undefined }, []],
  [mapOf({ a: 1, b: 2 }), mapOf({ b: 2, a: 1 }), []],
  [new Set([{ a: 1, b: 2 }, 3]), new Set([3, { b: 2, a: 1 }]), []],
  [
    [NaN, new Date(1), Buffer.from('a'), new Money(1)],
    [NaN, new Date(1), Buffer.from('a'), new Money(1)],
    [],
  ],
  [
    [1, 2],
    [2, 1, undefined],
    ['value[0]', 'value[1]', 'value[2]'],
  ],
  [
    { at: new Date(1), n: 1n, tags: new Set([1]) },
    { at: new Date(2), n: 1, tags: new Set([2]) },
    ['value.at', 'value.n', 'value.tags'],
  ],
  [{ price: new Money(1) }, { price: new Money(2) }, ['value.price.cents']],
  [new Money(1), { cents: 1 }, ['value']],
  [
    [new URL('a:1'), new Hidden('a'), Buffer.from('a')],
    [new URL('a:2'), new Hidden('b'), Buffer.from('b')],
    ['value[0]', 'value[1]', 'value[2]'],
  ],
  [null, { id: 1 }, ['value']],
])('%o and %o differ at %j', (a, b, paths) => expect(pathsOf(a, b)).toEqual(paths))

test('it finds a difference exactly if there is one', () => {
  const values = fc.anything({
    key: fc.constantFrom('a', 'b'),
    values: [fc.constantFrom(1, '1', null, true)],
    maxDepth: 2,
    maxKeys: 2,
  })
  fc.assert(
    fc.property(fc.clone(values, 2), values, ([a, copy], b) => {
      expect(pathsOf(a, copy)).toEqual([])
      expect(pathsOf(a, b).length === 0).toBe(isDeepStrictEqual(a, b))
    }),
    { seed: 1, numRuns: 1000 },
  )
})

test.each([
  'ann@example.com',
  '4711',
  'sk_live_4eC39HqLyjWD',
  'c0ffee00-1111-2222',
  'Ann Lee',
  'xKQZTrpLmWEvBnaQ',
])('the name %s is data, which a path shows only on request', (name) => {
  expect(pathsOf({ [name]: 1 }, { [name]: 2 })).toEqual(['value[*]'])
  expect(pathsOf({ [name]: 1 }, { [name]: 2 }, 'data')).toEqual([`value["${name}"]`])
})

test.each(['unitPrice', 'created_at', '_id', 'line2', 'imageURL', 'content-type', 'PRICE'])(
  '%s is a field',
  (name) => expect(pathsOf({ [name]: 1 }, {})).toEqual([`value.${name}`]),
)

const judged = (stored, first, later) => {
  const { wrong, unstable } = judge({ stored, first, later: [later], isOneReader: true }, comparer)
  return { wrong: wrong.map(({ path }) => textOfPath(path, 'names')), unstable }
}

test('one wrong price is found behind 5,000 timestamps', () => {
  const rows = (at: number, last: number) => range(5000).map((id) => ({ at, price: id === 4999 ? last : 1 }))
  expect(judged(rows(1, 1), rows(2, 2), rows(3, 2))).toEqual({
    wrong: ['value[4999].price'],
    unstable: ['value[*].at'],
  })
})

test('a row that has been created is found, though it has a timestamp', () =>
  expect(judged(null, { at: 1 }, { at: 2 })).toEqual({ wrong: ['value'], unstable: [] }))

test('a list in random order is unstable, though two loads agree on some rows', () =>
  expect(judged([1, 2, 3, 4], [2, 3, 4, 1], [2, 4, 1, 3])).toEqual({ wrong: [], unstable: ['value[*]'] }))
