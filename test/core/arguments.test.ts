import { promisify } from 'node:util'
import { concatMap, from, lastValueFrom, map, mergeAll, mergeMap, toArray } from 'rxjs'
import { describe, expect, test } from 'vitest'
import { refusal } from '../encoding/refusal.js'
import { define, memoryFleet } from './rig.js'

const memoize = (fn): any => memoryFleet()().memoize('fn', fn, { freshFor: '1m' })

/** A function with exactly this source, which the test runner does not rewrite. */
const compile = (source: string, row?: (id: number) => unknown) =>
  // oxlint-disable-next-line typescript/no-implied-eval
  new Function('row', `'use strict'; return ${source}`)(row)

function collected(walk: (visit: (...args: unknown[]) => void) => void, find) {
  const reads: unknown[] = []
  walk((...args) => reads.push(find(...args)))
  return Promise.all(reads)
}

const ITERATIONS: Record<string, (ids: number[], find) => Promise<unknown[]>> = {
  concatMap: (ids, find) => lastValueFrom(from(ids).pipe(concatMap(find), toArray())),
  mergeMap: (ids, find) => lastValueFrom(from(ids).pipe(mergeMap(find, 1), toArray())),
  'the map of RxJS': (ids, find) =>
    lastValueFrom(from(ids).pipe(map<any, any>(find), mergeAll(1), toArray())),
  'Array.from': (ids, find) => Promise.all(Array.from(ids, find)),
  map: (ids, find) => Promise.all(ids.map(find)),
  'a Set': (ids, find) => collected((visit) => new Set(ids).forEach(visit), find),
  'a Map': (ids, find) => collected((visit) => new Map(ids.map((id) => [`k${id}`, id])).forEach(visit), find),
  'a typed array': (ids, find) => collected((visit) => Int32Array.from(ids).forEach(visit), find),
  "lodash's mapValues": (ids, find) => {
    const byName = Object.fromEntries(ids.map((id) => [`k${id}`, id]))
    return Promise.all(Object.keys(byName).map((name) => find(byName[name], name, byName)))
  },
  "Bluebird's map": (ids, find) => Promise.all(ids.map((id, index) => find(id, index, ids.length))),
}

async function expectOneKeyForEachId(source: string, iterate: (typeof ITERATIONS)[string]) {
  let loads = 0
  const find = memoize(compile(source, (id) => `${id}.${++loads}`))
  expect(await iterate([7, 8], find)).toEqual(['7.1', '8.2'])
  await find.invalidate(7)
  expect(await iterate([8, 7], find)).toEqual(['8.2', '7.3'])
  await iterate([8], async (...args) => [await find.invalidate(...args)])
  expect([await find(7), await find(8)]).toEqual(['7.3', '8.4'])
}

describe('a memoized function as a callback', () => {
  test.each(Object.keys(ITERATIONS))('has one key for each item of %s', (name) =>
    expectOneKeyForEachId('(id) => row(id)', ITERATIONS[name]),
  )

  test.each([
    'e=>row(e,0)',
    'async e=>row(e)',
    'async(e)=>row(e)',
    'function find(id /* , page */,) { return row(id) }',
    'function (id = "a,b)") { return row(id) }',
    '(id = Math.max(1, 2)) => row(id)',
    '({ async find(id) { return row(id) } }).find',
    '(id) => row(id, id.arguments, id?.arguments?.[0], { arguments: 1 })',
    'function (id) { return row(id, id.arguments && id.arguments.length) }',
    'function (id) { /* no arguments */ return row(id, "bad arguments") }',
  ])('may be written as %s', (source) => expectOneKeyForEachId(source, ITERATIONS.concatMap))

  test.each(['((id) => row(id)).bind(null)', 'function (_x) { return row.apply(this, arguments) }'])(
    'is known from the collection if its parameters are hidden, as in %s',
    (source) => expectOneKeyForEachId(source, ITERATIONS.map),
  )

  test('may take a destructured item or the index too, and keeps the first argument if it takes nothing', async () => {
    let loads = 0
    const all = memoize(() => ++loads)
    expect([await all('alice', 1), await all('bob', 2), await all('bob')]).toEqual([1, 2, 2])
    loads = 1
    const total = memoize(({ a, ...rest }) => a + rest.b + ++loads)
    expect([await total({ a: 1, b: 2 }, 0), await total({ a: 1, b: 2 })]).toEqual([5, 5])
    const numbered = memoize((id, index) => `${index}:${id}.${++loads}`)
    expect([await ITERATIONS.map([7], numbered), await numbered(7, 0)]).toEqual([['0:7.3'], '0:7.3'])
  })

  test.each([
    '(id, page = 1) => page',
    '(id = ")", page = 1) => page',
    '(id = /[)]/, page = 1) => page',
    '(id = `${`)`}`, page = 1) => page',
    '(id, ...rest) => rest[0]',
    '(...all) => all[1]',
    'function (id) { return arguments.length > 1 ? arguments[1] : 1 }',
    'function (id) { return Number(`${arguments[1]}`) }',
    'function (id) { /"/; const page = arguments[1]; /"/; return page }',
    'function (id) { return ((_, page) => page).apply(this, arguments) }',
    '((id, page = 1) => page).bind(null)',
    'new Proxy((id, page = 1) => page, {})',
    '({ [String("find")](id, page = 1) { return page } }).find',
  ])('keeps the second argument of %s', async (source) => {
    const list = memoize(compile(source))
    expect([await list(7, 0), await list(7, 2)]).toEqual([0, 2])
  })

  test('keeps the arguments of a promisified function, and undeclared ones that are no index', async () => {
    const page = memoize(promisify((_id, number, done) => done(null, number)))
    expect([await page(7, 0), await page(7, 2)]).toEqual([0, 2])
    let loads = 0
    const byTenant = memoize((_id) => ++loads)
    expect([await byTenant(7, 'north'), await byTenant(7, 'south')]).toEqual([1, 2])
  })
})

test("a resource's read says how to be a callback that gets an index", async () => {
  const { items } = define({ load: (id) => id })
  await expect(ITERATIONS.concatMap([7], items.get)).rejects.toEqual(
    refusal('InvalidOption', '(key) => resource.get(key)'),
  )
})

describe('a memoized function that uses `this`', () => {
  test.each([
    'function (id) { return this.db.find(id) }',
    'async function (id) { await 0; const { db } = this; return db.find(id) }',
    'function () { return function (id) { return this.db.find(id) }.apply(this, arguments) }',
  ])('is told to be bound: %s', async (source) => {
    const repo: any = { db: { find: (id) => id }, find: memoize(compile(source)) }
    await expect(repo.find(7)).rejects.toEqual(refusal('InvalidOption', /"fn" uses `this`.*bind/))
    expect(await memoize(compile(source).bind(repo))(7)).toBe(7)
  })

  test.each([
    'function (id) { return this?.db ?? id }',
    'function (id) { return this && this.db ? 0 : id }',
    'function () { return Number.apply(this, arguments) }',
  ])('works if it can do without: %s', async (source) => {
    expect(await memoize(compile(source))(7)).toBe(7)
  })
})

test('a list of arguments is keyed by its items, whose own hidden properties still count', async () => {
  const count = memoize((...args) => args.length)
  await count.set('a'.match(/a/), 7)
  await count.invalidateMany([Object.assign(['b'], { note: 1 })])
  expect(await count('a')).toBe(7)
  await expect(count(Object.assign(['a'], { note: 1 }))).rejects.toMatchObject({ _tag: 'InvalidKey' })
})
