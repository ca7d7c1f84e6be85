// Batches on one server.
import { describe, expect, test } from 'vitest'
import { textOf } from '../../src/redis/records/text.js'
import { times } from '../core/rig.js'
import { connect, drivers, startProxy, startRedis, until } from '../support/index.js'
import { callsOf, contentOf, itemsOf, keyOf, openSession, scope, tagsOf, textsOf } from './session.js'

const ids = times(6, String)
const all = <A>(each: A) => ids.map(() => each)

describe.each(drivers)('with $name', (driver) => {
  async function setUp(options = {}) {
    const server = await startRedis()
    const proxy = await startProxy(server)
    return { admin: connect(server), proxy, store: await openSession(connect(proxy, options, driver)) }
  }

  test('a cold batch is leased without a read of each key, and every record has a TTL', async () => {
    const { admin, store } = await setUp()
    await store.acquire(['opens the session'])
    await admin.config('RESETSTAT')
    expect(tagsOf(await store.acquire(ids))).toEqual(all('Granted'))
    expect(await callsOf('getrange', admin)).toBe(0)
    for (const id of ids) expect(await admin.pttl(keyOf(id))).toBeGreaterThan(100_000)
  })

  test('a batch that only begins cold overwrites nothing', async () => {
    const { admin, store } = await setUp()
    await store.fill(['1'])
    await store.lease(['2'])
    await admin.hset(keyOf('3'), 'not', 'ours')
    expect(tagsOf(await store.acquire(ids))).toEqual([
      'Granted',
      'Hit',
      'Held',
      'Denied',
      'Granted',
      'Granted',
    ])
    expect(await admin.hgetall(keyOf('3'))).toEqual({ not: 'ours' })
  })

  test('a cold batch that is sent again is granted the leases that it took', async () => {
    const { admin, proxy, store } = await setUp({ retryStrategy: () => 0 })
    const dropped = proxy.dropReplyTo(/shop:item:0/)
    const leases = await store.lease(ids)
    await dropped
    expect(await callsOf('set', admin)).toBeGreaterThanOrEqual(2 * ids.length)
    expect(await store.commit(ids, leases)).toEqual(all(true))
  })

  test('a full Redis denies a cold batch its leases and refuses its commits, and frees their leases', async () => {
    const { admin, store } = await setUp()
    const leases = await store.lease(ids)
    await admin.config('SET', 'maxmemory', 1)
    expect(tagsOf(await store.acquire(['a', 'b']))).toEqual(['Denied', 'Denied'])
    expect(await admin.exists(keyOf('a'), keyOf('b'))).toBe(0)
    expect(tagsOf(await store.commit(ids, leases))).toEqual(all('StoreRefused'))
    for (const id of ids) expect(await itemsOf(admin, id)).toBe('')
  })

  test('a key that a batch names twice gets one lease, and of two fences only the later stands', async () => {
    const { store } = await setUp()
    const twice = ['a', 'b', 'a']
    expect(tagsOf(await store.acquire(twice))).toEqual(['Granted', 'Granted', 'Held'])
    expect(await store.commit(twice, await store.write(twice))).toEqual([false, true, true])
  })

  test('commits that share a lease keep their own windows, load times and tags', async () => {
    const { admin, store } = await setUp()
    const tagging = { checkpoint: '1.1', tags: ['a b'] }
    const differences = [
      {},
      { freshMs: Infinity },
      { staleMs: 7 },
      { errorMs: 8 },
      { loadMs: 9 },
      { computedMs: 10 },
      { tagging },
    ]
    const contents = differences.flatMap((difference) => [contentOf('same'), contentOf('other', difference)])
    const keys = times(contents.length, String)
    await store.fill(keys, (id) => contents[Number(id)]!)
    expect((await store.acquire(keys)).map(({ entry }) => entry)).toMatchObject(
      contents.map(({ freshMs, ...rest }) => ({
        ...rest,
        freshMs: freshMs === Infinity ? Infinity : expect.closeTo(freshMs, -5),
      })),
    )
    expect(await admin.pttl(keyOf('3'))).toBe(-1)
  })

  test('the leases of fences that are answered too late are given back', async () => {
    const server = await startRedis()
    const admin = connect(server)
    const store = await openSession(connect(server, {}, driver))
    server.freeze()
    expect(tagsOf(await store.write(ids))).toEqual(all('StoreUnavailable'))
    server.thaw()
    for (const id of ids) await until(async () => (await itemsOf(admin, id)) === '')
  })

  test.for([{}, { keyPrefix: 'app:' }, { enableAutoPipelining: true }])(
    'with %j, a plain read is one MGET, and gives every entry that has a window open',
    async (options) => {
      const { admin, store } = await setUp(options)
      const large = (id: string) => `${id} é€😀`.repeat(1000)
      await store.fill(ids, (id) => contentOf(large(id), { staleMs: 60_000 }))
      await store.invalidate(['1'], 'marked')
      await store.invalidate(['4'])
      await admin.config('RESETSTAT')
      const entries = await store.read(ids)
      expect(textsOf(entries)).toEqual(ids.map((id) => (id === '4' ? undefined : large(id))))
      expect(entries.map((entry) => entry?.marked)).toEqual([false, true, false, false, undefined, false])
      expect(await Promise.all(['mget', 'eval', 'evalsha'].map((name) => callsOf(name, admin)))).toEqual([
        1, 0, 0,
      ])
    },
  )

  test('Redis is asked for only a few very large values at a time, by a script and by a plain read', async () => {
    const { admin, store } = await setUp()
    const areWhole = (entries) => textsOf(entries).map((text, id) => text === String(id).repeat(3_000_000))
    await store.fill(ids, (id) => contentOf(id.repeat(3_000_000)))
    await store.read(['0'])
    await admin.config('RESETSTAT')
    expect(areWhole((await store.acquire(ids)).map(({ entry }) => entry))).toEqual(all(true))
    expect(areWhole(await store.read(ids))).toEqual(all(true))
    expect([await callsOf('evalsha', admin), await callsOf('mget', admin)]).toEqual([3, 3])
  })

  test('the lease, the backoff and the mark of a large value are written without copying it', async () => {
    const { admin, store } = await setUp()
    const text = 'x'.repeat(100_000)
    await store.fill(['0'], () => contentOf(text, { freshMs: 0, staleMs: 60_000 }))
    const [{ stamp }] = await store.read(['0'])
    await admin.config('RESETSTAT')
    const [{ lease }] = await store.acquire(['0'], { take: 'stale', known: stamp })
    await store.session.renew(scope, [{ id: '0', lease }])()
    await store.session.release(scope, [{ id: '0', lease, backoff: { failures: 1, waitMs: 0 } }])()
    await store.acquire(['0'], { take: 'stale', known: stamp })
    await store.invalidate(['0'], 'marked')
    expect([
      await callsOf('set', admin),
      await callsOf('get', admin),
      await callsOf('setrange', admin),
    ]).toEqual([0, 0, 5])
    expect(textsOf(await store.read(['0']))).toEqual([text])
  })

  test('a replica refuses to invalidate a tag, with or without a tag table', async () => {
    const primary = await startRedis()
    primary.freeze()
    for (const withTable of [false, true]) {
      const { admin, store } = await setUp()
      if (withTable) await store.session.checkTags('t', 60_000, [])()
      await admin.replicaof(primary.host, primary.port)
      expect(await store.session.invalidateTags(['a'])()).toMatchObject({
        left: { _tag: 'StoreUnavailable', message: expect.stringContaining('READONLY') },
      })
    }
  })
})

test.for([
  Buffer.from(''),
  Buffer.from('plain'),
  Buffer.from('\ufeffé€😀\0'),
  Buffer.from('é'.repeat(2_000_000)),
  Buffer.from([0x61, 0xff, 0xc3]),
])('bytes are decoded as toString decodes them: %#', (bytes) => {
  expect(textOf(bytes) === bytes.toString()).toBe(true)
})
