import { beforeAll, describe, expect, test } from 'vitest'
import { withFleet } from '../../src/cli/fleet.js'
import { checkNames } from '../../src/cli/names/check.js'
import { nearestFirst } from '../../src/cli/names/nearest.js'
import { Database, openShop } from '../outages/shop.js'
import { connect, startCluster, startRedis } from '../support/index.js'

function check(url: string, prefix: string, resource?: string, keyPrefix?: string) {
  const target = { url, prefix, keyPrefix }
  return withFleet(target, async (fleet) => (await checkNames(fleet, target, resource)).mistake)
}

test.for([
  ['prodcut', 'product'],
  ['Products', 'product'],
  ['find', 'ProductsService.find'],
  ['ProductService.find', 'ProductsService.find'],
  ['finduser', 'findUser'],
  ['product.get', 'product'],
])('the nearest name to %s is %s', ([given, meant]) => {
  const names = ['page', 'price', 'findUser', 'ProductsService.list', 'ProductsService.find', 'product']
  expect(nearestFirst(given, names)[0]).toBe(meant)
})

describe.for(['one server', 'a Cluster'])('on %s', (kind) => {
  let url: string
  beforeAll(async () => {
    const cluster = kind === 'a Cluster' ? await startCluster() : undefined
    url = (cluster?.primaries[1] ?? (await startRedis())).url
    const where = cluster ? { cluster: [url] } : { url }
    const stopped = openShop(where, new Database(), { cache: { prefix: 'stopped' } })
    await stopped.prices.get('a')
    await stopped.cache.close()
    await openShop(where, new Database()).prices.get('a')
    await openShop({ ...where, keyPrefix: 'eu' }, new Database(), { cache: { prefix: 'blog' } }).prices.get(
      'a',
    )
  })

  test('a name is known from a record or from a process, and otherwise the nearest is suggested', async () => {
    const outcomes = await Promise.all([
      check(url, 'shop'),
      check(url, 'shop', 'batched'),
      check(url, 'stopped', 'price'),
      check(url, 'blog', 'price', 'eu'),
      check(url, 'shop', 'bacthed'),
      check(url, 'stopped', 'prices'),
      check(url, 'shpo', 'price'),
      check(url, 'stoped'),
      check(url, 'blog', 'price'),
      check(url, 'eublog', 'price'),
    ])
    expect(
      outcomes.map((outcome) => outcome && !outcome.ok && /Did you mean (.*)\?/.exec(outcome.text)?.[1]),
    ).toEqual([
      ...Array.from({ length: 4 }),
      '"batched"',
      '"price"',
      '--prefix shop',
      '--prefix stopped',
      '--prefix blog --key-prefix eu',
      '--prefix blog --key-prefix eu',
    ])
  })
})

test("neither a mistaken command's traces nor another program's keys make a name known", async () => {
  const server = await startRedis()
  await connect(server).set('shop:session:1', 'of another program')
  const { cache, prices } = openShop(server.url, new Database(), { originLag: '1m' })
  await Promise.all([prices.invalidate('a'), cache.invalidateTag('a')])
  await cache.close()
  expect(await check(server.url, 'shop', 'price')).toMatchObject({ ok: false, data: { unknown: 'prefix' } })
})
