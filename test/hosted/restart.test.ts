// Redis comes back empty, and processes keep serving the copies that they hold.
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { LAG_MS } from '../outages/features.js'
import { Database, keys, openShop, type Shop, type ShopOptions } from '../outages/shop.js'
import { connect, startCluster, startProxy, startRedis, until } from '../support/index.js'

const IDS = keys(50)
/** The reloads are then spread over a minute. */
const PATIENT = { offlineFor: '10m' }

/** Reads until a heartbeat has confirmed the copies. */
async function warmUp(shops: Shop[]) {
  for (const shop of shops) await Promise.all([shop.prices.getMany(IDS), shop.tagged.getMany(IDS)])
  await sleep(1500)
}

/** The link of `late` can be kept down for longer than that of `early`. */
async function fleet(options: ShopOptions = PATIENT) {
  const server = await startRedis()
  const proxy = await startProxy(server)
  const database = new Database()
  const [early, late] = [openShop(server.url, database, options), openShop(proxy.url, database, options)]
  await warmUp([early, late])
  return { server, proxy, database, early, late }
}

/** What a read gives while the origin does not answer. */
async function withoutOrigin(database: Database, read: () => Promise<unknown>) {
  const release = database.hold()
  return read().finally(release)
}

test('readers do not wait for the origin, and see that their values are stale', async () => {
  const { server, database, early, late } = await fleet()
  await server.restart()
  for (const shop of [early, late]) {
    await shop.recovered()
    const read = () => shop.prices.getMany(IDS, { deadline: '2s' })
    expect(await withoutOrigin(database, read)).toEqual(IDS.map(() => 100))
  }
  const stale = IDS.map((id) => late.prices.peek(id)).filter(({ _tag }) => _tag === 'Stale')
  expect(stale.length).toBeGreaterThan(IDS.length / 2)
  expect(stale[0]).toEqual({ _tag: 'Stale', value: 100, reason: 'disconnected' })
})

test('so on a Cluster whose node restarts, where the other nodes keep their records', async () => {
  const cluster = await startCluster()
  const database = new Database()
  const shop = openShop({ cluster: [cluster.primaries[0]!.url] }, database, PATIENT)
  await warmUp([shop])
  const [restarted, other] = [cluster.primaries[1]!, cluster.primaries[2]!]
  const records = await other.admin.keys('shop:price:k*')
  await restarted.restart()
  await until(async () => (await restarted.admin.cluster('INFO')).includes('cluster_state:ok'))
  await shop.recovered()
  const read = () => shop.prices.getMany(IDS, { deadline: '2s' })
  expect(await withoutOrigin(database, read)).toEqual(IDS.map(() => 100))
  expect(await other.admin.keys('shop:price:k*')).toEqual(expect.arrayContaining(records))
})

describe('a write wins', () => {
  const writes = {
    invalidate: ({ tagged }: Shop) => tagged.invalidate('k1'),
    markStale: ({ tagged }: Shop) => tagged.markStale('k1'),
    set: ({ tagged }: Shop) => tagged.set('k1', 444),
    invalidateTag: ({ cache }: Shop) => cache.invalidateTag('tag:k1'),
    invalidateAll: ({ tagged }: Shop) => tagged.invalidateAll(),
  }

  test.for(Object.keys(writes))('%s by a process that reconnects sooner', async (name) => {
    const { server, proxy, database, early, late } = await fleet()
    proxy.silence()
    await server.restart()
    await early.recovered()
    database.prices.set('k1', 444)
    await writes[name](early)
    proxy.heal()
    proxy.cut()
    await late.recovered()
    expect(await late.tagged.get('k1')).toBe(444)
    expect(await withoutOrigin(database, () => late.prices.get('k2', { deadline: '2s' }))).toBe(100)
  })

  test.for([
    ['after', true],
    ['before', false],
  ] as const)('by a new process that starts %s the first one has reconnected', async ([, hasSurvivor]) => {
    const { server, proxy, database, early, late } = await fleet()
    proxy.silence()
    if (!hasSurvivor) await early.cache.close()
    await server.restart()
    if (hasSurvivor) await early.recovered()
    database.prices.set('k1', 444)
    await openShop(server.url, database).prices.invalidate('k1')
    proxy.heal()
    proxy.cut()
    await late.recovered()
    expect(await late.prices.get('k1')).toBe(444)
  })

  test('that was made before the restart, while a process could not hear it', async () => {
    const { server, proxy, database, early, late } = await fleet()
    proxy.silence()
    database.prices.set('k1', 444)
    await early.prices.invalidate('k1')
    await server.restart()
    await early.recovered()
    proxy.heal()
    proxy.cut()
    await late.recovered()
    expect(await late.prices.get('k1')).toBe(444)
  })

  test('that failed during the outage, or comes afterwards', async () => {
    const { server, database, early, late } = await fleet()
    await server.kill()
    for (const id of ['k1', 'k2']) database.prices.set(id, 444)
    const failing = early.prices.invalidate('k1').catch(() => {})
    await server.restart()
    await Promise.all([failing, early.recovered(), late.recovered()])
    await late.prices.getMany(IDS)
    await early.prices.invalidate('k2')
    await until(async () => String(await late.prices.getMany(['k1', 'k2'])) === '444,444', LAG_MS)
  })
})

test('a copy that was loaded after its last write is kept although that write is repeated', async () => {
  const { server, database, early, late } = await fleet()
  await early.prices.invalidateMany(IDS)
  await until(() => late.prices.peek('k49')._tag === 'Expired')
  await warmUp([early, late])
  await server.restart()
  for (const shop of [early, late]) await shop.recovered()
  for (const shop of [early, late])
    await withoutOrigin(database, () => shop.prices.getMany(IDS, { deadline: '2s' }))
  expect(late.prices.peek('k7')).toMatchObject({ value: 100 })
})

test('offlineFor: 0 keeps nothing', async () => {
  const { server, database, early } = await fleet({ offlineFor: 0 })
  await server.restart()
  await early.recovered()
  for (const id of IDS) database.prices.set(id, 444)
  expect(await early.prices.getMany(IDS)).toEqual(IDS.map(() => 444))
})

test('FLUSHALL after the restart still empties everything', async () => {
  const { server, database, early } = await fleet()
  await server.restart()
  await early.recovered()
  await early.prices.getMany(IDS)
  for (const id of IDS) database.prices.set(id, 444)
  await connect(server).flushall()
  await until(async () => (await early.prices.getMany(IDS)).every((price) => price === 444), LAG_MS)
})

test('so does one that comes before a process has reconnected', async () => {
  const { server, proxy, database, early, late } = await fleet()
  proxy.silence()
  await server.restart()
  await early.recovered()
  for (const id of IDS) database.prices.set(id, 444)
  await connect(server).flushall()
  proxy.heal()
  proxy.cut()
  await late.recovered()
  expect(await late.prices.getMany(IDS)).toEqual(IDS.map(() => 444))
})

test('nothing is kept where a writer does not log its writes', async () => {
  const { server, database, early } = await fleet()
  const notice = JSON.stringify(['an older release', 'ended', 'price', '1', ['k0']])
  await connect(server).publish('shop:notices:0:', notice)
  await until(() => early.prices.peek('k0')._tag === 'Expired')
  await server.restart()
  await early.recovered()
  for (const id of IDS) database.prices.set(id, 444)
  expect(await early.prices.getMany(IDS)).toEqual(IDS.map(() => 444))
})
