import { expect, test } from 'vitest'
import { define } from './rig.js'

const swapped = (fields: object) => Object.fromEntries(Object.entries(fields).toReversed())

/** What the loader was given for the key with these fields, and for the one with them in reverse. */
function readBoth(fields: object, keyOf: (fields: object) => unknown) {
  const { items } = define({ load: (key) => JSON.stringify(key) })
  return items.getMany([keyOf(fields), keyOf(swapped(fields))])
}

const alone = (fields: object) => fields

test.each<[string, object, (order: object) => unknown]>([
  ['TypeORM', { category: 'ASC', price: 'DESC' }, (order) => ({ order })],
  ['TypeORM with numbers', { category: 1, price: 'desc' }, (order) => ({ order, take: 1 })],
  ['TypeORM with nulls', { a: { direction: 'ASC', nulls: 'LAST' }, b: { nulls: 'first' } }, alone],
  ['a query builder', { 'p.a': { order: 'ASC', nulls: 'NULLS LAST' }, 'p.b': 'DESC' }, alone],
  ['a relation', { author: { name: 'ASC' }, id: 'ASC' }, (order) => ({ order })],
  ['the inside of a relation', { name: 1, age: 1 }, (author) => ({ order: { author } })],
  ['Mongo', { a: 1, b: -1 }, (sort) => ({ sort })],
  ['Mongo, as an argument', { name: 1, age: -1 }, (sort) => [{}, sort]],
  ['Mongo from a query string', { a: '1', b: '1' }, (sort) => [{}, { sort }]],
  ['an aggregation', { score: { $meta: 'textScore' }, _id: 1 }, ($sort) => [{ $sort }]],
  ['Mongoose', { a: 'ascending', b: 'descending' }, (order) => ['books', order]],
  ['Prisma', { a: { sort: 'asc', nulls: 'last' }, posts: { _count: 'desc' } }, (by) => ({ orderBy: [by] })],
  ['MikroORM', { a: 'ASC NULLS LAST', b: 'desc_nulls_first', c: undefined }, (orderBy) => ({ orderBy })],
  ['Sequelize', { a: 'ASC', b: 'DESC' }, (order) => ({ order: Object.entries(order) })],
])('a sort order of %s keeps its order', async (_, order, keyOf) => {
  expect(await readBoth(order, keyOf)).toEqual([order, swapped(order)].map((by) => JSON.stringify(keyOf(by))))
})

test.each<[object, (fields: object) => unknown]>([
  [{ tenant: 1, page: 1 }, alone],
  [{ x: 1, y: -1 }, (where) => ({ where, sort: { a: 1 } })],
  [{ order: 'asc', page: 1 }, alone],
  [{ order: { a: 'ASC' }, where: { id: 1 } }, alone],
  [{ order: { a: 'ASC' }, where: {} }, alone],
  [{ field: 'name', direction: 'asc' }, (sort) => ({ sort })],
  [{ direction: 'ASC', nulls: 'LAST' }, (price) => ({ order: { price } })],
  [{ id: 7, line: 1 }, (order) => ({ order })],
])('%j ignores its order', async (fields, keyOf) => {
  const [first, second] = await readBoth(fields, keyOf)
  expect(second).toBe(first)
})

test('a sort order is invalidated by any spelling of its numbers', async () => {
  let loads = 0
  const { items } = define({ load: (_key) => ++loads })
  await items.get({ sort: { b: 1, a: -1 }, page: 1 })
  await items.invalidate({ page: 1, sort: { b: '1', a: -1n } })
  expect(await items.get({ sort: { b: 1, a: -1 }, page: 1 })).toBe(2)
})
