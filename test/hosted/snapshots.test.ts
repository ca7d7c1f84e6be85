// Redis restarts from a snapshot that is older than some invalidations.
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { Database, keys, openShop, type Shop } from '../outages/shop.js'
import { connect, startProxy, startRedis, until } from '../support/index.js'

const IDS = keys(100)
const all = (price: number) => IDS.map(() => price)

async function saved() {
  const server = await startRedis()
  const admin = connect(server)
  const database = new Database()
  const open = () => openShop(server.url, database)
  const filler = open()
  await Promise.all([filler.prices.getMany(IDS), filler.tagged.getMany(IDS)])
  await filler.cache.close()

  async function invalidate(writer: Shop) {
    for (const id of IDS) database.prices.set(id, 444)
    await Promise.all([writer.prices.invalidateMany(IDS), writer.cache.invalidateTag('every')])
  }
  /** So many other writes that a process remembers none of the earlier ones. */
  async function overflowJournals(writer: Shop, ...listeners: Shop[]) {
    await writer.batched.invalidateMany(keys(101_000, 'other'))
    for (const listener of listeners) await hears(writer, listener)
  }
  async function expectNoOldValue(survivor: Shop) {
    await server.restart('snapshot')
    await survivor.recovered()
    expect(await survivor.prices.getMany(IDS.slice(0, 10))).toEqual(all(444).slice(0, 10))
    await until(async () => (await admin.exists('shop:price:k99')) === 0)
    await until(async () => {
      const newcomer = open()
      const values = await Promise.all([newcomer.prices.getMany(IDS), newcomer.tagged.getMany(IDS)])
      await newcomer.cache.close()
      return values.flat().every((price) => price === 444)
    })
  }
  return { server, admin, database, open, invalidate, overflowJournals, expectNoOldValue }
}

let probes = 0
/** Waits until the listener has heard all that the writer has done. */
async function hears(writer: Shop, listener: Shop) {
  const seen = listener.watch('heard')
  await writer.prices.set('heard', ++probes)
  await until(() => seen.at(-1) === probes)
}

describe('no invalidated value comes back', () => {
  test('if the writer started after the snapshot', async () => {
    const { admin, open, invalidate, overflowJournals, expectNoOldValue } = await saved()
    await admin.save()
    const writer = open()
    await invalidate(writer)
    await overflowJournals(writer)
    await expectNoOldValue(writer)
  })

  test('if the writer has closed, and a listener lives', async () => {
    const { admin, open, invalidate, overflowJournals, expectNoOldValue } = await saved()
    const [writer, listener] = [open(), open()]
    await hears(writer, listener)
    await admin.save()
    await invalidate(writer)
    await overflowJournals(writer, listener)
    await writer.cache.close()
    await expectNoOldValue(listener)
  })

  test('if the snapshot is so old that the keys of the heartbeats have expired', async () => {
    const { admin, open, invalidate, overflowJournals, expectNoOldValue } = await saved()
    const writer = open()
    await writer.recovered()
    const heartbeats = await admin.keys('shop::heartbeat:*')
    await admin.pipeline([['del', ...heartbeats], ['save']]).exec()
    await invalidate(writer)
    await overflowJournals(writer)
    await expectNoOldValue(writer)
  })

  test('if the only process that lives started after the writes', async () => {
    const { admin, open, invalidate, expectNoOldValue } = await saved()
    await admin.save()
    const writer = open()
    await invalidate(writer)
    await writer.cache.close()
    const latecomer = open()
    await latecomer.recovered()
    await expectNoOldValue(latecomer)
  })
})

describe('no value is lost', () => {
  test('when the snapshot is from the shutdown', async () => {
    const { server, admin, database, open } = await saved()
    const shop = open()
    await hears(open(), shop)
    const loads = () => database.calls.flat().filter((id) => IDS.includes(id)).length
    const before = loads()
    await admin.save()
    await server.restart('snapshot')
    await shop.recovered()
    expect(await open().prices.getMany(IDS)).toEqual(all(100))
    expect(loads()).toBe(before)
  })

  test('when a process reconnects to the same server, which has evicted the key of its heartbeat', async () => {
    const { server, admin, database, open } = await saved()
    const proxy = await startProxy(server)
    const shop = openShop(proxy.url, database)
    await shop.recovered()
    const loads = database.calls.length
    await admin.del(await admin.keys('shop::heartbeat:*'))
    proxy.cut()
    await shop.recovered()
    for (const reader of [shop, open()]) expect(await reader.prices.getMany(IDS)).toEqual(all(100))
    expect(database.calls.length).toBe(loads)
  })
})

describe('a restart that lost nothing invalidates nothing', () => {
  async function expectNoLoss({ server, admin, database, open }, survivor: Shop) {
    const loads = database.calls.length
    await admin.save()
    await server.restart('snapshot')
    await until(async () => /connected_clients:[3-9]/.test(await admin.info('clients')))
    await survivor.recovered()
    expect(await survivor.prices.getMany(IDS)).toEqual(all(100))
    expect(await open().prices.getMany(IDS)).toEqual(all(100))
    expect(database.calls.length).toBe(loads)
  }

  test('although an idle process has heard more writes than it remembers', async () => {
    const rig = await saved()
    const idle = openShop(connect(rig.server), rig.database)
    const writer = rig.open()
    await writer.cache.invalidateTag('other')
    // The journal allows for a second, so the forgotten writes must be older than that.
    await sleep(1100)
    await rig.overflowJournals(writer)
    await writer.cache.close()
    await expectNoLoss(rig, idle)
  })

  test('although the key of a heartbeat has just been evicted and written again', async () => {
    const rig = await saved()
    const shop = rig.open()
    await shop.recovered()
    await rig.admin.del(await rig.admin.keys('shop::heartbeat:*'))
    await until(async () => (await rig.admin.keys('shop::heartbeat:*')).length > 0)
    await expectNoLoss(rig, shop)
  })
})

test('a new process that has read old values hears of the repeat, although it has resubscribed since', async () => {
  const { server, admin, database } = await saved()
  const [early, late] = [await startProxy(server), await startProxy(server)]
  const writer = openShop(early.url, database)
  await writer.recovered()
  await admin.save()
  for (const id of IDS) database.prices.set(id, 444)
  await writer.prices.invalidateAll()
  early.silence()
  await server.restart('snapshot')

  const newcomer = openShop(late.url, database)
  await hears(openShop(server.url, database), newcomer)
  late.cut(({ subscriber }) => subscriber)
  await hears(openShop(server.url, database), newcomer)
  expect(await newcomer.prices.getMany(IDS)).toEqual(all(100))
  early.heal()
  early.cut()
  await until(async () => (await newcomer.prices.getMany(IDS)).every((price) => price === 444), 5000)
})

test('caching goes on while the scan after a restart keeps failing', async () => {
  const server = await startRedis([
    '--user',
    'default',
    'on',
    'nopass',
    '~*',
    '&*',
    '+@all',
    '-info',
    '-scan',
  ])
  const database = new Database()
  const shop = openShop(server.url, database)
  await shop.recovered()
  await server.restart()
  await until(() => shop.cache.stats().store.pendingWrites === 1 && shop.warnings().join().includes('scan'))
  await shop.prices.get('k')
  expect([await openShop(server.url, database).prices.get('k'), database.calls.length]).toEqual([100, 1])
})
