// The short cuts that batches take on one server.
import { describe, expect, test } from 'vitest'
import { textOf } from '../../src/redis/text.js'
import { times } from '../core/rig.js'
import { connect, drivers, startProxy, startRedis, until } from '../support/index.js'
import { callsOf, contentOf, keyOf, openSession, tagsOf } from './session.js'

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
    expect(tagsOf(await store.acquire(ids))).toEqual(all('Granted'))
    expect([await callsOf('hmget', admin), await callsOf('exists', admin)]).toEqual([0, 2])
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
    expect(await callsOf('hmget', admin)).toBe(ids.length)
    expect(await store.commit(ids, leases)).toEqual(all(true))
  })

  test('a full Redis denies a cold batch its leases and refuses its commits, and frees their leases', async () => {
    const { admin, store } = await setUp()
    const leases = await store.lease(ids)
    await admin.config('SET', 'maxmemory', 1)
    expect(tagsOf(await store.acquire(['a', 'b']))).toEqual(['Denied', 'Denied'])
    expect(await admin.exists(keyOf('a'), keyOf('b'))).toBe(0)
    expect(tagsOf(await store.commit(ids, leases))).toEqual(all('StoreRefused'))
    for (const id of ids) expect(await admin.hkeys(keyOf(id))).toEqual(['freshet'])
  })

  test('a key that a batch names twice gets one lease, and of two fences only the later stands', async () => {
    const { store } = await setUp()
    const twice = ['a', 'b', 'a']
    expect(tagsOf(await store.acquire(twice))).toEqual(['Granted', 'Granted', 'Held'])
    expect(await store.commit(twice, await store.write(twice))).toEqual([false, true, true])
  })

  test('commits that share a lease keep their own windows, load times and tags', async () => {
    const { admin, store } = await setUp()
    const tagging = { mark: '1.1', tags: ['a b'] }
    const differences = [
      {},
      { freshMs: Infinity },
      { staleMs: 7 },
      { errorMs: 8 },
      { loadMs: 9 },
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
    for (const id of ids) await until(async () => String(await admin.hkeys(keyOf(id))) === 'freshet')
  })

  test.for([{}, { keyPrefix: 'app:' }, { enableAutoPipelining: true }])(
    'with %j, large values bypass Lua once they are known to be large, unless they are stale',
    async (options) => {
      const { admin, store } = await setUp(options)
      const large = (id: string) => `${id} é€😀`.repeat(1000)
      await store.fill(ids, (id) => contentOf(large(id), { staleMs: 60_000 }))
      await store.acquire(ids)
      await admin.config('RESETSTAT')
      expect((await store.acquire(ids)).map(({ entry }) => entry.text)).toEqual(ids.map(large))
      expect(await callsOf('evalsha', admin)).toBe(0)

      await store.invalidate(['1'], 'marked')
      await store.invalidate(['4'])
      await admin.config('RESETSTAT')
      const replies = await store.acquire(ids)
      expect(tagsOf(replies)).toEqual(['Hit', 'Free', 'Hit', 'Hit', 'Granted', 'Hit'])
      expect(replies[1].entry).toMatchObject({ text: large('1'), marked: true })
      expect(await callsOf('hmget', admin)).toBe(ids.length + 2)
    },
  )

  test('Redis is asked for only a few very large values at a time', async () => {
    const { admin, store } = await setUp()
    await store.fill(ids, (id) => contentOf(id.repeat(3_000_000)))
    await store.acquire(ids)
    await admin.config('RESETSTAT')
    const replies = await store.acquire(ids)
    expect(replies.map(({ entry }, id) => entry.text === String(id).repeat(3_000_000))).toEqual(all(true))
    // Each round asks the time once.
    expect([await callsOf('time', admin), await callsOf('evalsha', admin)]).toEqual([3, 0])
  })

  test('a replica refuses to invalidate a tag, with or without a tag table', async () => {
    const primary = await startRedis()
    primary.freeze()
    for (const withTable of [false, true]) {
      const { admin, store } = await setUp()
      if (withTable) await store.session.checkTags('t', 60_000, [])()
      await admin.replicaof(primary.host, primary.port)
      expect(await store.session.invalidateTag('a')()).toMatchObject({ left: { _tag: 'StoreRefused' } })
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
