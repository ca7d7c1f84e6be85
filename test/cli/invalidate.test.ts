import { beforeAll, describe, expect, test } from 'vitest'
import { invalidate } from '../../src/cli/invalidate/command.js'
import { UsageError } from '../../src/cli/outcome.js'
import { Database, openShop } from '../outages/shop.js'
import { committed, connect, startCluster, startRedis, until } from '../support/index.js'
import { HOUR, KINDS, openApplication, type Servers, startServers, upTo } from './application.js'

describe.for(KINDS)('on %s', (kind) => {
  let servers: Servers
  beforeAll(async () => {
    servers = await startServers(kind)
  })

  test('both commands take a key as the application writes it, and touch no other', async () => {
    const app = openApplication(servers)
    const service = await app.startNest()
    const { any, findUser, getOrSet, prefix } = app
    const cases: [words: string[], label: string, read: () => Promise<number>][] = [
      [['any', '7'], 'any 7', () => any.get(7)],
      [['any:8'], 'any 8', () => any.get(8)],
      [['any', 'user:7'], 'any user:7', () => any.get('user:7')],
      [['any', '[1]'], 'any [1]', () => any.get('[1]')],
      [
        ['any', "{ id: 7, tenant: 'a' }"],
        "any { id: 7, tenant: 'a' }",
        () => any.get({ tenant: 'a', id: 7 }),
      ],
      [['any', '{"id":8}'], 'any { id: 8 }', () => any.get({ id: 8 })],
      [['config()'], 'config undefined', () => app.config.get()],
      [['any', "'a\\x1b[2J'"], "any 'a\\u001b[2J'", () => any.get('a\x1b[2J')],
      [['findUser', '1'], 'findUser [1]', () => findUser(1)],
      [['findUser', '2', 'en'], "findUser [2, 'en']", () => findUser(2, 'en')],
      [["findUser(3, 'en')"], "findUser [3, 'en']", () => findUser(3, 'en')],
      [['findUser', '[4, 5]'], 'findUser [[4, 5]]', () => findUser([4, 5])],
      [['getOrSet', 'user:7'], 'getOrSet user:7', () => getOrSet('user:7')],
      [['user:8:orders'], 'getOrSet user:8:orders', () => getOrSet('user:8:orders')],
      [['[user,', '7]'], "getOrSet ['user', 7]", () => getOrSet(['user', 7])],
      [['ProductsService.find', '7'], 'ProductsService.find [7]', () => service.find(7)],
      [['ProductsService.keyed', 'p7'], 'ProductsService.keyed p7', () => service.keyed(7)],
      [[`${prefix}:findUser:~["6"]`], 'findUser [6]', () => findUser(6)],
      [['any', `${prefix}:any:9`], 'any 9', () => any.get(9)],
    ]
    const readAll = () => Promise.all(cases.map(([, , read]) => read()))
    await readAll()
    app.origin.revision++
    for (const [index, [words, label]] of cases.entries()) {
      const flags = words[0].startsWith(prefix) ? { prefix: undefined } : {}
      await until(async () => (await app.inspect(words, flags)).text.startsWith(`${label}: Fresh.`))
      expect(await app.invalidate(words, flags)).toMatchObject({
        ok: true,
        data: { found: 1 },
        text: `Invalidated 1 record under the prefix "${prefix}":\n  ${label}`,
      })
      await until(async () => (await cases[index][2]()) === 2)
      expect(await readAll()).toEqual(cases.map((_, at) => (at <= index ? 2 : 1)))
    }
  })

  test('words that can mean several records invalidate them all, and say so', async () => {
    const { findUser, invalidate, inspect, origin, cache } = openApplication(servers)
    const readAll = () => Promise.all([findUser(7), findUser(7, 8), findUser(9)])
    await readAll()
    await committed(cache)
    expect((await inspect(['findUser', '7', '8'])).data).toMatchObject({ id: '~["7","8"]' })
    origin.revision++
    expect((await invalidate(['findUser', '7', '8'])).text).toMatch(
      /2 records.*\n +findUser \[7, 8]\n +findUser \[7]\n.*each of these/,
    )
    await until(async () => String(await readAll()) === '2,2,1')
  })

  test('keys with commas between them are found, and a wildcard is no success', async () => {
    const { any, invalidate, cache } = openApplication(servers)
    await any.getMany([7, 8, 9])
    await committed(cache)
    expect((await invalidate(['any', '7,8'])).text).toMatch(/2 records.*\n +any 7\n +any 8$/)
    expect(await invalidate(['any', '*'])).toMatchObject({
      ok: false,
      text: expect.stringContaining('no wildcard'),
    })
  })

  test('a copy without a record is invalidated, as the processes say its key is written', async () => {
    const { findUser, invalidate, origin, prefix, cache } = openApplication(servers)
    await findUser(7, 'en')
    await committed(cache)
    await Promise.allSettled(servers.admins.map((admin) => admin.del(`${prefix}:findUser:~["7","en"]`)))
    origin.revision++
    expect(await findUser(7, 'en')).toBe(1)
    expect(await invalidate(['findUser', '7', 'en'])).toMatchObject({
      ok: true,
      data: { found: 0 },
      text: expect.stringMatching(/^Found no record.*findUser \[7, 'en'].*sent all the same/s),
    })
    await until(async () => (await findUser(7, 'en')) === 2, 1000)
  })

  test('a mistaken prefix or resource fails, with the nearest name', async () => {
    const { product, getOrSet, invalidate, inspect, cache } = openApplication(servers, 'catalog')
    await Promise.all([product.get(7), getOrSet('user:7'), getOrSet(['cart', 7])])
    await committed(cache)
    const mistakes = [
      [invalidate(['prodcut', '7']), '"product"?'],
      [invalidate(['prodcut:7']), '"product"?'],
      [invalidate(['prodcut'], { all: true }), '"product"?'],
      [invalidate(['user', '7']), 'getOrSet user:7?'],
      [invalidate(['cart:7']), "getOrSet ['cart', 7]?"],
      [invalidate(['product', '7'], { prefix: 'catlog' }), '--prefix catalog?'],
      [invalidate([], { tags: ['price:7'], prefix: 'catalogue' }), '--prefix catalog?'],
      [inspect(['prodcut', '7']), '"product"?'],
      [inspect(['products']), '"product"?'],
    ] as const
    for (const [outcome, meant] of mistakes)
      expect(await outcome).toMatchObject({ ok: false, text: expect.stringContaining(`you mean ${meant}`) })
    expect(await invalidate(['page', '7'])).toMatchObject({ ok: true, data: { found: 0 } })
    expect((await invalidate(['product', 'all'])).text).toMatch(/product --prefix catalog\n.*write --all/)
  })

  test('it names --deep if parts stay, and only then', async () => {
    const { cache, product, invalidate } = openApplication(servers)
    await product.getMany([1, 2, 3])
    await committed(cache)
    expect((await invalidate(['product', '1'])).text).toContain('add --deep')
    expect((await invalidate(['product', '2'], { deep: true })).text).not.toContain('add --deep')
    expect((await invalidate(['product'], { all: true })).text).toContain('add --deep')
    expect((await invalidate(['price', '1'])).text).not.toContain('add --deep')
  })

  test.for([
    { words: ['page', '2'], request: {}, found: 1 },
    { words: ['page'], request: { all: true }, found: 1 },
    { words: [], request: { tags: ['front'] }, found: 1 },
  ])('--deep reaches the parts of parts of $words $request', async ({ words, request, found }) => {
    const { cache, page, price, origin, invalidate } = openApplication(servers)
    const front = cache.define('front', {
      ...HOUR,
      tags: ['front'],
      load: (count: number) => page.get(count),
    })
    await Promise.all([front.get(2), price.get(3)])
    await committed(cache)
    origin.revision++
    const { ok, data } = await invalidate(words, { ...request, deep: true })
    expect({ ok, data }).toMatchObject({ ok: true, data: { found, parts: { length: words.length ? 4 : 5 } } })
    await until(async () => (await front.get(2)).every(({ cents }) => cents === 2))
    expect(await price.get(3)).toEqual({ cents: 1 })
  })

  test('--deep fails if no record tells it the parts', async () => {
    const { page, invalidate } = openApplication(servers)
    await page.get(2)
    await page.invalidate(2)
    expect(await invalidate(['page', '2'], { deep: true })).toMatchObject({
      ok: false,
      text: expect.stringContaining('still cached'),
    })
  })

  test('originLag is that of the running processes, and what it leaves is not counted as a record', async () => {
    const { cache, invalidate, inspect } = openApplication(servers)
    const lagging = cache.define('lagging', { ...HOUR, originLag: '1m', load: (id: number) => id })
    await lagging.get(7)
    expect((await invalidate(['lagging', '7'])).data).toMatchObject({ found: 1 })
    expect((await invalidate(['lagging', '7'])).data).toMatchObject({ found: 0 })
    await until(() => lagging.peek(7)._tag === 'Expired')
    await lagging.get(7)
    const freshMs = expect.toSatisfy((ms: number) => ms <= 60_000)
    expect((await inspect(['lagging', '7'])).data).toMatchObject({ versions: [{ value: { freshMs } }] })
  })

  test('thousands of keys are counted and listed briefly, and no command takes more than a page of them', async () => {
    const { any, invalidate, inspect, cache } = openApplication(servers)
    await any.getMany(upTo(2500))
    await committed(cache)
    for (const admin of servers.admins) {
      await admin.slowlog('RESET')
      await admin.config('SET', 'slowlog-log-slower-than', 0, 'slowlog-max-len', 100_000)
    }
    const listing = await inspect(['any'])
    expect(listing.text).toMatch(/^"any" has 2,500 records.*\n +1 +Fresh +[\d.]+ m?s old\n +2 /)
    expect(listing.text.split('\n')).toHaveLength(52)
    const some = await invalidate(['any', ...upTo(1500).map(String)])
    expect(some.text).toMatch(/^Invalidated 1,500 records.*(\n.*){10}\n +and 1,490 more$/)
    expect((await inspect(['any'], { all: true })).data).toMatchObject({
      count: 1000,
      keys: { length: 1000 },
    })
    expect((await invalidate(['any'], { all: true })).text).toContain('Found 1,000 records.')

    for (const admin of servers.admins) {
      await admin.config('SET', 'slowlog-log-slower-than', 10_000)
      const commands = ((await admin.slowlog('GET', -1)) as [0, 0, 0, string[]][]).map(([, , , args]) => args)
      const sizes = commands.map(
        (args) => args.length + Number(/(\d+) more arguments/.exec(args.at(-1)!)?.[1] ?? 0),
      )
      expect(sizes.reduce((a, b) => Math.max(a, b))).toSatisfy((most: number) => most > 3 && most < 200)
      expect(commands.filter(([name]) => /^keys$/i.test(name))).toEqual([])
    }
  })
})

test('a keyPrefix that is taken for part of the prefix is refused, and a whole key finds it', async () => {
  const server = await startRedis()
  const { prices, cache } = openShop(connect(server, { keyPrefix: 'eu' }), new Database())
  await prices.get('7')
  await committed(cache)
  await until(async () => (await connect(server).pubsub('CHANNELS')).includes('shop:notices:0:eu'))
  expect((await invalidate(server.url, ['price', '7'], { prefix: 'eushop' })).text).toContain(
    '--prefix shop --key-prefix eu?',
  )
  expect((await invalidate(server.url, ['eushop:price:7'], {})).data).toMatchObject({
    prefix: 'shop',
    found: 1,
  })
  await until(() => prices.peek('7')._tag === 'Expired', 1000)
})

test('a user who may not scan can still invalidate keys and tags', async () => {
  const server = await startRedis()
  const { tagged, cache } = openShop(server.url, new Database())
  await tagged.getMany(['a', 'b'])
  await committed(cache)
  await connect(server).acl(
    'SETUSER',
    'app',
    'on',
    '>secret',
    '~shop:*',
    '&shop:*',
    '+@all',
    '-scan',
    '-pubsub',
  )
  const run = (words: string[], tags?: string[]) =>
    invalidate(server.url.replace('//', '//app:secret@'), words, { prefix: 'shop', tags })
  expect(await run(['tagged', 'a'])).toMatchObject({ ok: true, data: { found: 1 } })
  expect(await run([], ['tag:b'])).toMatchObject({ ok: true, text: expect.stringContaining('may not count') })
  await until(() => ['a', 'b'].every((key) => tagged.peek(key)._tag === 'Expired'))
  expect(await run(['taged', 'a'])).toMatchObject({ ok: false, data: { suggestion: 'tagged' } })
})

test('a Cluster node that is down does not stop the invalidation of a key on another', async () => {
  const cluster = await startCluster()
  const [live, , down] = cluster.primaries
  for (const { admin } of cluster.primaries) await admin.config('SET', 'cluster-require-full-coverage', 'no')
  // The key's other reading, as the argument of a call, is on the node that goes down.
  const fits = async (id: number) =>
    (await cluster.indexOf(`shop:price:${id}`)) === 0 &&
    (await cluster.indexOf(`shop:price:~["${id}"]`)) === 2
  let id = 0
  while (!(await fits(id))) id++
  const { prices, cache } = openShop({ cluster: [live.url] }, new Database())
  await prices.get(String(id))
  await committed(cache)
  await down.stop()
  expect(await invalidate(live.url, ['price', String(id)], { prefix: 'shop' })).toMatchObject({
    ok: true,
    data: { found: 1 },
  })
  expect(await live.admin.exists(`shop:price:${id}`)).toBe(0)
})

test('a command line that is unclear is refused', async () => {
  const { url } = await startRedis()
  const lines: [string[], object][] = [
    [[], {}],
    [['price'], {}],
    [['price', '7'], { all: true }],
    [['price'], { tags: ['t'] }],
    [['price', '7'], { prefix: 'a:b' }],
    [['a:b', '7'], {}],
    [['price', 'x'.repeat(5000)], {}],
    [['price'], { jsonKeys: ['{id'] }],
    [['price', '7'], { originLag: 'soon' }],
  ]
  for (const [words, request] of lines)
    await expect(invalidate(url, words, request)).rejects.toThrow(UsageError)
})
