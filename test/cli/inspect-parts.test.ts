import { beforeAll, describe, expect, test } from 'vitest'
import { coreOf } from '../../src/cache/core.js'
import { currentLoad } from '../../src/cache/load/load-scope.js'
import type { Lease } from '../../src/store/port.js'
import { committed } from '../support/index.js'
import { HOUR, KINDS, Money, openApplication, type Servers, startServers } from './application.js'

type Application = ReturnType<typeof openApplication>
const withoutAges = (text: string) => text.replace(/[\d.]+ m?s (old|ago)/g, '… $1')
const treeIn = (text: string) => withoutAges(/built from [\d,]+ parts?\n(.*)/s.exec(text)![1])

describe.for(KINDS)('on %s', (kind) => {
  let servers: Servers
  beforeAll(async () => {
    servers = await startServers(kind)
  })

  test.for<[string, string, (app: Application) => Promise<unknown>]>([
    ['nothing', 'Fresh', async () => {}],
    ['invalidate', 'Expired', ({ price }) => price.invalidate(2)],
    ['a reload after invalidate', 'Expired', ({ price }) => price.invalidate(2).then(() => price.get(2))],
    ['set', 'Expired', ({ price }) => price.set(2, new Money(5))],
    ['invalidateTag', 'Expired', ({ cache }) => cache.invalidateTag('price:2')],
    ['another tag', 'Fresh', ({ cache }) => cache.invalidateTag('price:3')],
    ['invalidateAll', 'Expired', ({ product }) => product.invalidateAll()],
    [
      'disable and enable',
      'Expired',
      ({ cache }) => cache.disable('price').then(() => cache.enable('price')),
    ],
    ['markStale', 'Stale', ({ price }) => price.markStale(2)],
    ['an equal refresh', 'Fresh', ({ price }) => price.refresh(2)],
    ['a different refresh', 'Stale', ({ price, origin }) => (origin.revision++, price.refresh(2))],
  ])('after %s of a part, the headline is %s, as for a new reader', async ([, state, write]) => {
    const app = openApplication(servers)
    await app.page.get(2)
    await write(app)
    await committed(app.cache)
    expect((await app.inspect(['page', '2'])).text).toMatch(new RegExp(`^page 2: ${state}\\.`))

    const reader = openApplication(servers, app.prefix)
    await reader.page.get(2)
    const { misses, staleHits } = reader.cache.stats().resources.page
    expect(misses ? 'Expired' : staleHits ? 'Stale' : 'Fresh').toBe(state)
  })

  test('it draws the tree, with what has changed first, and writes nothing', async () => {
    const { page, price, cache, inspect } = openApplication(servers, 'tree')
    await page.get(3)
    await price.invalidate(3)
    await price.get(3)
    await price.markStale(2)
    await cache.close()
    const changes = () =>
      Promise.all(
        servers.admins.map(async (admin) => /rdb_changes_since_last_save:\d+/.exec(await admin.info())![0]),
      )
    const before = await changes()
    const { text } = await inspect(['page', '3'])
    expect(text).toMatch(
      /^page 3: Expired\. A reader loads a new value\.\nIt was built from price 3, which has changed/,
    )
    expect(treeIn(text).split('\n')).toEqual([
      '  ├─ product 3: Expired, … old',
      '  │  └─ price 3: Invalidated, … old, loaded again … ago',
      '  ├─ product 2: Stale, … old',
      '  │  └─ price 2: Changed, … old',
      '  └─ product 1: Fresh, … old',
      '     └─ price 1: Fresh, … old',
    ])
    expect(withoutAges((await inspect(['product'])).text)).toMatch(/1 +Fresh.*\n +2 +Stale.*\n +3 +Expired/)
    expect((await inspect([])).data).toMatchObject({ resources: ['page', 'price', 'product'] })
    await Promise.all([inspect(['prodcut', '7']), inspect(['product', '9'])])
    expect(await changes()).toEqual(before)
  })

  test('it says that a value or its part is disabled', async () => {
    const { page, any, cache, inspect } = openApplication(servers)
    await Promise.all([page.get(1), any.get(1)])
    await committed(cache)
    await cache.disable('price')
    const { text, data } = await inspect(['page', '1'])
    expect(text).toMatch(/^page 1: Disabled\..*price 1: Disabled.*Caching is disabled for "price"/s)
    expect(data).toMatchObject({ versions: [{ state: 'Expired', disabled: ['price'] }] })
    expect((await inspect(['price', '2'])).text).toMatch(/No record.*disabled for "price"/s)
    expect((await inspect(['any', '1'])).text).toMatch(/^any 1: Fresh/)
  })

  test('parts whose records name each other are drawn once', async () => {
    const { cache, inspect } = openApplication(servers)
    let next: Record<string, string> = { top: 'a', a: 'b' }
    const load = async (id: string): Promise<number> => (next[id] ? node.get(next[id]) : 1)
    const node = cache.define('node', { ...HOUR, load })
    await node.get('top')
    await committed(cache)
    // Now `b` is built from a value of `a` that has no parts, and then `a` from that `b`.
    await node.set('a', 1)
    next = { b: 'a' }
    await node.refresh('b')
    next = { a: 'b' }
    await node.refresh('a')
    await committed(cache)
    expect(treeIn((await inspect(['node', 'top'])).text)).toMatch(
      /^ +└─ node a: Invalidated.*\n +└─ node b: .*$/,
    )
  })

  test('hundreds of parts take one screen, which has the one that changed', async () => {
    const { page, cache, inspect } = openApplication(servers)
    await page.get(200)
    await cache.invalidateTag('price:77')
    const lines = treeIn((await inspect(['page', '200'])).text).split('\n')
    expect(lines.length).toBeLessThan(30)
    expect(lines[1]).toBe('  │  └─ price 77: Invalidated (invalidateTag of "price:77"), … old')
    expect(lines.at(-1)).toBe('  └─ 188 more parts, unchanged')
  })

  test('parts of tracked SQL are shown with their reasons, and --deep leaves them', async () => {
    const { cache, price, inspect, invalidate } = openApplication(servers)
    const { session } = coreOf(cache)!.gateway
    const scope = { resource: 'sql.shop', version: '1', leaseMs: 1, commitWithinMs: 60_000 }
    const partOf = async (id: string, reason?: string) => {
      const replies = await session.acquire(scope, id.slice(0, 4), [{ id, take: 'miss', known: 0 }])()
      const { stamp, createdAt } = (replies as unknown as { right: { lease: Lease }[] }).right[0].lease
      return { ...scope, id, stamp, createdAt, tagging: undefined, valueless: true as const, reason }
    }
    const parts = [
      await partOf('rows public.product.id=3'),
      await partOf('table public.tax', 'SELECT *\n FROM tax'),
    ]
    const load = (id: number) => (currentLoad()!.partsRead!.addValueless(parts, Infinity), price.get(id))
    await cache.define('list', { ...HOUR, load }).getMany([1, 2])
    await committed(cache)

    expect((await invalidate(['list', '2'], { deep: true })).text).toMatch(
      /1 part:\n +price 2\nLeft 2 SQL parts/,
    )
    const { text } = await inspect(['list', '1'])
    expect(text).toMatch(/^list 1: Fresh/)
    expect(treeIn(text).split('\n')).toEqual([
      '  ├─ SQL table public.tax: Unchanged',
      '  │  because of: SELECT * FROM tax',
      '  ├─ SQL rows public.product.id=3: Unchanged',
      '  └─ price 1: Fresh, … old',
    ])
    await session.invalidate(scope, 'ended', ['rows public.product.id=3'])()
    expect((await inspect(['list', '1'])).text).toMatch(
      /^list 1: Expired.*\n.*id=3, which has changed.*id=3: Changed/s,
    )
  })

  test('--value shows classes that the command does not have, and no control code', async () => {
    const { cache, inspect } = openApplication(servers)
    const value = {
      price: new Money(5),
      at: new Date(0),
      big: 7n,
      ids: new Set([1]),
      note: '\x1b[2J\u202e',
      rest: 'x'.repeat(9000),
    }
    await cache.getOrSet('k', () => value, HOUR)
    await committed(cache)
    const { text, data } = await inspect(['k'], { value: true })
    expect(text).toMatch(
      /price: Money { cents: 5 },\s+at: 1970-01-01T00:00:00.000Z,\s+big: 7n,\s+ids: Set\(1\) { 1 }/,
    )
    expect(text).toContain(String.raw`'\x1B[2J\u202e'`)
    expect(text).toContain(value.rest)
    expect(JSON.parse(JSON.stringify(data))).toMatchObject({
      versions: [{ value: { data: { price: { $type: 'Money', data: { cents: 5 } }, big: { data: '7' } } } }],
    })
    expect(JSON.stringify(await inspect(['k']))).not.toContain('cents')
  })
})
