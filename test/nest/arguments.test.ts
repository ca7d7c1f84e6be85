import { concatMap, from, lastValueFrom, toArray } from 'rxjs'
import { expect, test } from 'vitest'
import { Cached, resourceOf } from '../../src/nest/index.js'
import { MINUTE, provide } from './rig.js'

class Books {
  loads = 0

  @Cached(MINUTE)
  async find(id: number) {
    return `${id}.${++this.loads}`
  }

  @Cached(MINUTE)
  async list(query: object, page = 1) {
    return [JSON.stringify(query), page]
  }
}

test("a callback's index is not in the key, but a parameter with a default is", async () => {
  const books = await provide(Books)
  const find = books.find.bind(books)
  expect(await lastValueFrom(from([7, 8]).pipe(concatMap(find), toArray()))).toEqual(['7.1', '8.2'])
  await resourceOf(books, 'find').invalidate(7)
  expect(await Promise.all([8, 7].map(find))).toEqual(['8.2', '7.3'])
  expect([await books.list({}, 0), await books.list({}, 2)]).toEqual([
    ['{}', 0],
    ['{}', 2],
  ])
})

test('a sort order in a DTO keeps its order', async () => {
  class Query {
    constructor(readonly order: object) {}
  }
  const books = await provide(Books)
  await books.list(new Query({ a: 'ASC', b: 'DESC' }))
  expect(await books.list(new Query({ b: 'DESC', a: 'ASC' }))).toEqual([
    '{"order":{"b":"DESC","a":"ASC"}}',
    1,
  ])
})

test.each([
  Object.defineProperty([1], 'tenant', { value: 1 }),
  Object.assign(new Date(0), { zone: 'UTC' }),
  Object.defineProperty({}, Symbol('tenant'), { value: 1 }),
])('an argument (%#) with a property that a key cannot hold is refused', async (query) => {
  await expect((await provide(Books)).list(query)).rejects.toMatchObject({ _tag: 'InvalidKey' })
})

test('a stale hit runs the method before it returns, while its arguments are as they were', async () => {
  class Pages {
    rounds = 0

    @Cached({ freshFor: '1m', staleFor: '1h', key: (cursor) => cursor.page })
    async read(cursor: { page: number }) {
      return `${cursor.page}.${++this.rounds}`
    }
  }
  const pages = await provide(Pages)
  const cursor = { page: 1 }
  await pages.read(cursor)
  await resourceOf(pages, 'read').markStale(cursor)
  expect([await pages.read(cursor), pages.rounds]).toEqual(['1.1', 2])
  cursor.page++
  await expect.poll(() => pages.read({ page: 1 })).toBe('1.2')
})
