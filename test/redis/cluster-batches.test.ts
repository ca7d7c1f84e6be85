// A batch on a Cluster: a script for each key, sent straight to its node, and then one notice from each node.
import type { ClusterOptions } from 'ioredis'
import { beforeAll, describe, expect, test, vi } from 'vitest'
import { SlotMap } from '../../src/redis/connections/slot-map.js'
import { Topology } from '../../src/redis/connections/topology.js'
import { times } from '../core/rig.js'
import { cleanUp, connect, drivers, startCluster, until, type ClusterNode } from '../support/index.js'
import { callsOf, itemsOf, keyOf, openSession, scope, tagsOf, textsOf } from './session.js'

const ids = times(30, String)
const all = <A>(each: A) => ids.map(() => each)

let cluster: Awaited<ReturnType<typeof startCluster>>
const onEach = <A>(action: (admin: ClusterNode['admin']) => Promise<A>) =>
  Promise.all(cluster.primaries.map(({ admin }) => action(admin)))

beforeAll(async () => {
  cluster = await startCluster()
  await onEach((admin) => admin.acl('SETUSER', 'mute', 'on', '>secret', '~*', 'resetchannels', '+@all'))
  // A node that a test freezes must not be taken for dead.
  await onEach((admin) => admin.config('SET', 'cluster-node-timeout', 60_000))
})

describe.each(drivers)('with $name', (driver) => {
  async function setUp(options: ClusterOptions = {}) {
    await onEach((admin) => admin.flushall())
    const client = cluster.connect(options, driver)
    const store = await openSession(client)
    // Scripts go straight to a node only once it is connected.
    await Promise.all(client.nodes('master').map((node) => node.ping()))

    const heard: [what: string, ids: string[]][] = []
    const listener = connect(cluster.primaries[0]!)
    listener.on('pmessage', (_, __, message) => {
      const [, what, , , about] = JSON.parse(message)
      heard.push([what, about])
    })
    await listener.psubscribe('shop:notices:*', 'shop:slots:*')
    await onEach((admin) => admin.config('RESETSTAT'))
    const other = cluster.connect()
    const items = (id: string) => itemsOf(other, id)
    const about = (wanted: string) => heard.flatMap(([what, ids]) => (what === wanted ? ids : [])).sort()
    return { client, store, heard, about, items }
  }

  async function idsOn(node: number) {
    const nodes = await Promise.all(ids.map((id) => cluster.indexOf(keyOf(id))))
    return ids.filter((_, index) => nodes[index] === node)
  }

  const published = () => callsOf('publish', ...cluster.primaries.map(({ admin }) => admin))

  test('a batch is announced once by each node, a lone key by its own script, and first values not at all', async () => {
    const { store, heard, about } = await setUp()
    await store.fill(ids)
    const steps: [string, string[], () => Promise<unknown>][] = [
      ['marked', ids, () => store.invalidate(ids, 'marked')],
      ['committed', ids, () => store.fill(ids)],
      ['ended', ids, () => store.invalidate(ids)],
      ['released', ids, async () => store.release(ids, await store.lease(ids))],
      ['ended', ids, () => store.write(ids)],
      ['ended', ['7'], () => store.invalidate(['7'])],
    ]
    for (const [what, changed, step] of steps) {
      await step()
      await until(() => about(what).length >= changed.length)
      expect([about(what), heard.splice(0).length]).toEqual([changed.toSorted(), changed.length > 1 ? 3 : 1])
    }
    expect(await published()).toBe(5 * 3 + 1)
  })

  test('no notice precedes its write, and a node that hangs holds back only its own', async () => {
    const { store, about, items } = await setUp()
    const late = await idsOn(1)
    const timely = ids.filter((id) => !late.includes(id))
    cleanUp(cluster.primaries[1]!.thaw)
    cluster.primaries[1]!.freeze()
    const results = await store.write(ids)
    expect(ids.filter((_, index) => results[index]._tag === 'StoreUnavailable')).toEqual(late)
    await until(() => about('ended').length >= timely.length)
    expect(about('ended')).toEqual(timely.toSorted())

    cluster.primaries[1]!.thaw()
    await until(() => about('ended').length === ids.length)
    expect(about('ended')).toEqual(ids.toSorted())
    for (const id of late) await until(async () => (await items(id)) === '')
    for (const id of timely) expect(await items(id)).toBe('l')
  })

  test('a user who may not publish can fill, but its writes are refused and leave no lease', async () => {
    const { store, items } = await setUp({ redisOptions: { username: 'mute', password: 'secret' } })
    const refused = all({ _tag: 'StoreRefused', message: expect.stringContaining('&shop:*') })
    expect(await store.fill(ids)).toEqual(all(true))
    expect(await store.invalidate(ids, 'marked')).toMatchObject(refused)
    expect(await store.invalidate(ids)).toMatchObject(refused)
    expect(await store.write(ids)).toMatchObject(refused)
    for (const id of ids) await until(async () => (await items(id)) === '')
  })

  test('a full node refuses only its own keys, wakes their waiters, and still invalidates', async () => {
    const { store, about } = await setUp()
    const leases = await store.lease(ids)
    const full = await idsOn(2)
    const { admin } = cluster.primaries[2]!
    await admin.config('SET', 'maxmemory', 1)
    try {
      const results = await store.commit(ids, leases)
      expect(tagsOf(results)).toEqual(ids.map((id) => (full.includes(id) ? 'StoreRefused' : true)))
      await until(() => about('committed').length >= full.length)
      expect(about('committed')).toEqual(full.toSorted())
      expect(await store.invalidate(full)).toEqual(full.map(() => true))
      expect(await admin.keys('shop:item:*')).toEqual([])
    } finally {
      await admin.config('SET', 'maxmemory', 0)
    }
  })

  test('a batch follows MOVED, after a plain read that found only the keys of one node', async () => {
    const { store } = await setUp()
    // The store believes that one node has every slot, and does not learn better.
    const ownerOf = vi.spyOn(SlotMap.prototype, 'ownerOf')
    cleanUp(() => ownerOf.mockRestore())
    const { host, port } = cluster.primaries[0]!
    const refresh = vi.spyOn(Topology.prototype, 'owners').mockImplementation(() => [])
    cleanUp(() => refresh.mockRestore())
    ownerOf.mockReturnValue(`${host}:${port}`)
    expect(await store.fill(ids)).toEqual(all(true))
    await store.acquire(ids)
    expect(await historiesOf(store, 0)).toEqual(await historiesOf(store, 1))
    const here = await idsOn(0)
    expect(textsOf(await store.read(ids))).toEqual(ids.map((id) => (here.includes(id) ? id : undefined)))
    expect(textsOf((await store.acquire(ids)).map(({ entry }) => entry))).toEqual(ids)
    expect(await cluster.primaries[0]!.admin.info('errorstats')).toContain('MOVED')
  })

  /** With `keepMs`, a script reads them. Their times differ from one call to the next, and are left out. */
  async function historiesOf({ session }, keepMs: number) {
    const { right } = await session.history(
      ids.map((id) => ({ ...scope, id })),
      keepMs,
    )()
    for (const { now } of right) expect(Math.abs(now / 1000 - Date.now())).toBeLessThan(30_000)
    return right.map((history) => ({ ...history, now: undefined }))
  }

  test('histories are read with no script, except for a long head or a key of another type', async () => {
    const { client, store } = await setUp({ keyPrefix: 'app:' })
    await store.fill(ids.slice(0, 20))
    await store.invalidate(ids.slice(10, 20), 'marked')
    const refreshed = `{${'x'.repeat(300)}:b1,0,1{1:r77}`
    await client.set(keyOf('0'), (await client.get(keyOf('0')))!.replace('}', refreshed))
    await client.hset(keyOf('20'), 'field', 'value')
    await client.set(keyOf('21'), 'not a record}')
    const ask = vi.spyOn(Topology.prototype, 'script')
    cleanUp(() => ask.mockRestore())
    const histories = await historiesOf(store, 0)
    const asked = ask.mock.calls.flatMap(([, , keys]) => keys).filter((key) => !key.includes('::'))
    expect(asked.sort()).toEqual([keyOf('0'), keyOf('20')])
    expect(histories).toEqual(await historiesOf(store, 1))
    expect(histories[0].refreshedAt).toBe(77)
    expect(histories.map(({ createdAt }) => createdAt < Infinity)).toEqual(ids.map((id) => Number(id) < 20))
  })

  test('a batch follows ASK while a slot migrates', async () => {
    const { store } = await setUp()
    const [from, to] = cluster.primaries as [ClusterNode, ClusterNode]
    const [id] = (await idsOn(0)) as [string]
    const slot = await from.admin.cluster('KEYSLOT', keyOf(id))
    await to.admin.cluster('SETSLOT', slot, 'IMPORTING', from.id)
    await from.admin.cluster('SETSLOT', slot, 'MIGRATING', to.id)
    try {
      expect(await store.fill(ids)).toEqual(all(true))
      expect(await to.admin.cluster('GETKEYSINSLOT', slot, 10)).toEqual([keyOf(id)])
      expect(await store.invalidate([id, ...ids])).toEqual([true, ...all(true)])
      expect(await to.admin.cluster('GETKEYSINSLOT', slot, 10)).toEqual([])
    } finally {
      for (const { admin } of [from, to]) await admin.cluster('SETSLOT', slot, 'STABLE')
    }
  })

  test('a batch whose connections are lost is sent again, and is granted its leases', async () => {
    const { client, store } = await setUp({ retryDelayOnFailover: 1 })
    const leasing = store.lease(ids)
    for (const node of client.nodes('master')) node.stream.destroy()
    expect(await store.commit(ids, await leasing)).toEqual(all(true))
  })

  test.for<ClusterOptions>([{ keyPrefix: 'app:' }, { redisOptions: { keyPrefix: 'app:' } }])(
    'with %j, each key has the prefix once',
    async (options) => {
      const { store } = await setUp(options)
      await store.fill(ids)
      const keys = (await onEach((admin) => admin.keys('*item*'))).flat()
      expect(keys.sort()).toEqual(ids.map((id) => `app:${keyOf(id)}`).sort())
      expect(tagsOf(await store.acquire(ids))).toEqual(all('Hit'))
      expect(textsOf(await store.read(ids))).toEqual(ids)
    },
  )
})
