import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { describe, expect, test } from 'vitest'
import { committed, connect, drivers, startProxy, startRedis, until } from '../support/index.js'
import { expectToCatchUp, LAG_MS } from './features.js'
import { Database, keys, openShop, type Shop, type ShopOptions } from './shop.js'

const unavailable = { _tag: 'StoreUnavailable' }
const healthy = ({ cache }: Shop) => cache.stats().store.healthy && cache.stats().store.pendingWrites === 0

async function timed<A>(work: Promise<A>) {
  const startMs = performance.now()
  const [result] = await Promise.allSettled([work])
  return { ...result, ms: performance.now() - startMs }
}

describe.each(drivers)('$name', (driver) => {
  /** `far` reaches Redis through the proxy, and `near` directly. */
  async function start(options?: ShopOptions) {
    const server = await startRedis()
    const proxy = await startProxy(server)
    const database = new Database()
    const near = openShop(connect(server, {}, driver), database, options)
    const far = openShop(connect(proxy, {}, driver), database, options)
    for (const shop of [near, far]) await shop.prices.get('greeting')
    await until(() => [...proxy.links].some((link) => link.subscriber))
    return { server, proxy, database, near, far }
  }

  test('updates published while the subscriber reconnects reach readers and watchers in 3 s', async () => {
    const { proxy, database, near, far } = await start()
    await expectToCatchUp(near, far, database, () => proxy.cut((link) => link.subscriber))
  })

  test('so do updates published while its traffic is dropped and its socket stays open', async () => {
    const { proxy, database, near, far } = await start()
    await expectToCatchUp(near, far, database, () => proxy.silence((link) => link.subscriber))
  })

  test('on a frozen Redis a deadline of 100 ms holds, first reads wait 250 ms, and later ones not at all', async () => {
    const { server, database, near } = await start()
    server.freeze()
    const [hurried, patient] = await Promise.all([
      timed(near.prices.get('a', { deadline: 100 })),
      timed(near.prices.get('b')),
    ])
    expect(hurried).toMatchObject({ reason: { _tag: 'DeadlineExceeded' } })
    expect(hurried.ms).toBeLessThan(200)
    expect(patient).toMatchObject({ value: 100 })
    expect(patient.ms).toBeLessThan(450)

    const later = await timed(Promise.all(keys(50).map(() => near.prices.get('c'))))
    expect(later.ms).toBeLessThan(150)
    expect(database.loadsOf('c')).toBe(1)

    server.thaw()
    await until(() => healthy(near), LAG_MS)
    database.prices.set('c', 444)
    expect(await openShop(connect(server), database).prices.get('c')).toBe(444)
  })

  test('a reader that waits for a peer when Redis freezes does not wait out the lease', async () => {
    const { server, database, near, far } = await start({ cache: { leaseFor: '20s' } })
    const release = database.hold()
    const holder = near.prices.get('k')
    await until(() => database.loadsOf('k') === 1)
    const waiter = far.prices.get('k')
    await until(() => far.cache.stats().resources.price!.leaseWaits === 1)
    server.freeze()
    release()
    const [held, waited] = await Promise.all([timed(holder), timed(waiter)])
    expect([held, waited]).toMatchObject([{ value: 100 }, { value: 100 }])
    expect(held.ms).toBeLessThan(450)
    expect(waited.ms).toBeLessThan(600)
  })

  test('a holder that alone is cut off answers its own readers, and is replaced within leaseFor', async () => {
    const { proxy, database, near, far } = await start({ cache: { leaseFor: 700 } })
    const release = database.hold()
    const holder = far.prices.get('k')
    await until(() => database.loadsOf('k') === 1)
    proxy.silence()
    database.prices.set('k', 444)
    release()
    expect(await Promise.all([holder, near.prices.get('k', { deadline: 1100 })])).toEqual([100, 444])
  })

  test('writes that failed are replayed as invalidations, and bypass the store until then', async () => {
    const { proxy, database, near, far } = await start()
    const read = ({ prices, tagged, batched }: Shop) =>
      Promise.all([prices.get('a'), prices.get('b'), tagged.get('c'), batched.get('d')])
    await read(near)
    await read(far)
    proxy.silence()
    for (const key of 'abcd') database.prices.set(key, 444)
    const writes = [
      far.prices.set('a', 444),
      far.prices.invalidate('b'),
      far.cache.invalidateTag('tag:c'),
      far.batched.invalidateAll(),
    ]
    await Promise.all(writes.map((write) => expect(write).rejects.toMatchObject(unavailable)))
    expect(far.cache.stats().store.healthy).toBe(false)
    expect(await read(far)).toEqual([444, 444, 444, 444])

    proxy.heal()
    await until(async () => {
      const prices = await read(far)
      return prices.some((price) => price !== 444) || healthy(far)
    }, LAG_MS)
    expect(await read(far)).toEqual([444, 444, 444, 444])
    await until(async () => (await read(near)).every((price) => price === 444), LAG_MS)
  })

  test('records that survive a gap cause no load, and lost ones are not refilled from copies', async () => {
    const { server, proxy, database, far } = await start()
    const admin = connect(server)
    await far.prices.getMany(['kept', 'lost'])
    await committed(far.cache)
    proxy.silence()
    await admin.del('shop:price:lost')
    database.prices.set('lost', 444)
    proxy.cut()
    await until(() => far.client.status !== 'ready')
    proxy.heal()
    await far.recovered()
    await until(async () => (await far.prices.get('lost')) === 444, 1000)
    expect(await far.prices.get('kept')).toBe(100)
    expect([database.loadsOf('kept'), database.loadsOf('lost')]).toEqual([1, 2])
  })

  test('a re-sent commit or set does not bring back a value that was invalidated meanwhile', async () => {
    const { proxy, database, near, far } = await start()
    await far.prices.set('warm-up', 1)
    for (const [key, write] of [
      ['loaded', () => far.prices.get('loaded')],
      ['set', () => far.prices.set('set', 987654321)],
    ] as const) {
      database.prices.set(key, 987654321)
      const dropped = proxy.dropReplyTo(/987654321/)
      const done = Promise.allSettled([write()])
      await dropped
      database.prices.set(key, 444)
      await near.prices.invalidate(key)
      await done
      await far.recovered()
      expect([await far.prices.get(key), await near.prices.get(key)]).toEqual([444, 444])
    }
  })

  test('close during a reconnect settles every promise and lets the process exit', async () => {
    const { proxy } = await start()
    const program = fileURLToPath(new URL('close-while-reconnecting.ts', import.meta.url))
    const args = ['--import', 'tsx', program, driver === drivers[0] ? 'ioredis' : 'ioredis5', proxy.url]
    const running = promisify(execFile)(process.execPath, args, { timeout: 20_000 })
    running.child.stdout!.once('data', () => {
      proxy.silence()
      proxy.cut()
    })
    const { stdout, stderr } = await running
    expect(stdout).toMatch(/settled 7 of 7/)
    expect(stderr).toMatch(/^\(node:\d+\) FreshetWarning: Redis is unavailable.*\n.*trace-warnings.*\n$/)
  })
})

test('a process that is cut off serves its copy as disconnected, for offlineFor and no longer', async () => {
  const server = await startRedis()
  const database = new Database()
  const patient = openShop(connect(server), database, { offlineFor: '5s' })
  const strict = openShop(connect(server), database, { offlineFor: 0 })
  for (const shop of [patient, strict]) await shop.prices.get('k')
  const confirmedMs = performance.now()
  await server.kill()
  database.prices.set('k', 444)

  await until(async () => (await strict.prices.get('k')) === 444, LAG_MS)
  await until(
    async () => (await patient.prices.get('k')) && patient.prices.peek('k')._tag === 'Stale',
    LAG_MS,
  )
  expect(patient.prices.peek('k')).toMatchObject({ value: 100, reason: 'disconnected' })
  await until(async () => (await patient.prices.get('k')) === 444)
  expect(performance.now() - confirmedMs).toBeGreaterThan(3300)
  expect(performance.now() - confirmedMs).toBeLessThan(5500)
})
