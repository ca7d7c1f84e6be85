// Passwords that change while the application runs, as the tokens of ElastiCache IAM and Azure Entra do.
import { setTimeout as sleep } from 'node:timers/promises'
import { inspect } from 'node:util'
import type { Redis } from 'ioredis'
import { describe, expect, test, vi } from 'vitest'
import { Database, openShop } from '../outages/shop.js'
import {
  cleanUp,
  connect,
  drivers,
  startCluster,
  startRedis,
  startSentinel,
  until,
} from '../support/index.js'

/** The user `app` on each server, with one valid token at a time. */
async function account(admins: Redis[]) {
  let version = 0
  const onAll = (...args: string[]) => Promise.all(admins.map((admin) => admin.call(args[0], args.slice(1))))
  const token = () => `secret${version}`
  const rotate = () => (
    version++,
    onAll('ACL', 'SETUSER', 'app', 'reset', 'on', '~*', '&*', '+@all', `>${token()}`)
  )
  await rotate()
  return { token, rotate, disconnect: () => onAll('CLIENT', 'KILL', 'USER', 'app') }
}

/** Two processes are connected if they pass each other an invalidation, on keys of every node. */
async function expectConnected(shops: ReturnType<typeof openShop>[]) {
  const [a, b] = shops
  const keys = Array.from({ length: 12 }, (_, at) => `key${at}`)
  await until(() => a.prices.invalidateMany(keys).then(() => true))
  await until(async () => {
    await b.prices.getMany(keys)
    return keys.every((key) => b.prices.peek(key)._tag === 'Fresh')
  })
  await a.prices.invalidateMany(keys)
  await until(() => keys.every((key) => b.prices.peek(key)._tag === 'Expired'))
  await until(() => b.prices.invalidateMany(keys).then(() => true))
}

const pairOn = (where) => [0, 1].map(() => openShop(where, new Database()))

const PLACES = {
  async 'one server'() {
    const server = await startRedis()
    return { admins: [connect(server)], address: { url: server.url } }
  },
  async 'a Cluster'() {
    const { primaries } = await startCluster()
    return { admins: primaries.map(({ admin }) => admin), address: { cluster: [primaries[0].url] } }
  },
  async Sentinel() {
    const { primary, address } = await startSentinel()
    return { admins: [connect(primary)], address }
  },
}

test.for(Object.keys(PLACES))(
  'a password function is asked again for new connections to %s',
  async (place) => {
    const { admins, address } = await PLACES[place]()
    const { token, rotate, disconnect } = await account(admins)
    const shops = pairOn({ ...address, username: 'app', password: async () => token() })
    await expectConnected(shops)
    await rotate()
    expect(await disconnect()).not.toContain(0)
    await expectConnected(shops)
    expect(inspect(shops.map((shop) => shop.outages()))).not.toContain('WRONGPASS')
  },
)

describe.each(drivers)("a client's renewed options are used, with $name", (driver) => {
  test.for(['Redis', 'Cluster'])('for a %s', async (kind) => {
    const cluster = kind === 'Cluster' ? await startCluster() : undefined
    const server = cluster ? undefined : await startRedis()
    const admins = cluster?.primaries.map(({ admin }) => admin) ?? [connect(server)]
    const { token, rotate, disconnect } = await account(admins)
    const login = { username: 'app', password: token() }
    const client =
      cluster?.connect({ redisOptions: login, lazyConnect: true }, driver) ??
      connect(server, { ...login, lazyConnect: true }, driver)
    const shops = pairOn(client)
    await expectConnected(shops)
    await rotate()
    ;(client.options.redisOptions ?? client.options).password = token()
    await disconnect()
    await expectConnected(shops)
    // It lists every attempt with a wrong password.
    for (const admin of admins) expect(await admin.call('ACL', 'LOG')).toEqual([])
  })
})

test('open connections sign in again within a minute of a change, and only then', async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
  cleanUp(() => vi.useRealTimers())
  const server = await startRedis()
  const admin = connect(server)
  const { token, rotate } = await account([admin])
  const password = vi.fn(token)
  const shop = openShop({ url: server.url, username: 'app', password }, new Database())
  await shop.prices.get('k')
  const signIns = async () =>
    /cmdstat_auth:calls=(\d+).*failed_calls=0/.exec(await admin.info('commandstats'))?.[1]
  expect(password).toHaveBeenCalledTimes(1)
  await vi.advanceTimersByTimeAsync(60_000)
  await rotate()
  expect([password.mock.calls.length, await signIns()]).toEqual([2, undefined])
  await vi.advanceTimersByTimeAsync(60_000)
  await until(async () => (await signIns()) === '2')
  expect(shop.outages()).toEqual([])
  await shop.cache.close()
  await vi.advanceTimersByTimeAsync(60_000)
  expect(password).toHaveBeenCalledTimes(3)
})

test('a function that takes longer than a connection may still gets the cache going', async () => {
  const { admins, address } = await PLACES['one server']()
  const { token } = await account(admins)
  const password = vi.fn(() => sleep(3000).then(token))
  await openShop({ ...address, username: 'app', password }, new Database()).recovered()
  expect(password.mock.calls.length).toBeLessThan(3)
})

test("open connections also sign in again with a client's new password", async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
  cleanUp(() => vi.useRealTimers())
  const server = await startRedis()
  const admin = connect(server)
  const { token, rotate } = await account([admin])
  const client = connect(server, { username: 'app', password: token() })
  await openShop(client, new Database()).prices.get('k')
  await rotate()
  client.options.password = token()
  await vi.advanceTimersByTimeAsync(60_000)
  await until(async () => /cmdstat_auth:calls=2,.*failed_calls=0/.test(await admin.info('commandstats')))
})

describe.each(['one server', 'a Cluster'])('on %s', (place) => {
  test.for([
    ['throws', () => Promise.reject(new Error('no role')), /`password` function failed \(no role\)/],
    ['gives no text', () => ({ token: 'secret1' }), /must return text/],
    ['never settles', () => new Promise(() => {}), /`password` function did not answer/],
  ] as const)(
    'reads go on while the password function %s, and caching begins later',
    async ([, bad, says]) => {
      const { admins, address } = await PLACES[place]()
      const { token } = await account(admins)
      let password: () => unknown = bad
      const shop = openShop({ ...address, username: 'app', password: () => password() }, new Database())
      expect(await shop.prices.get('k')).toBe(100)
      await until(() => says.test(inspect(shop.outages())), 20_000)
      expect(inspect(shop.outages())).not.toContain('secret')
      password = token
      await until(() => shop.cache.stats().store.healthy, 20_000)
    },
  )
})
