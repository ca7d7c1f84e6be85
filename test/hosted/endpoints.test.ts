// The kinds of endpoint that services have, and the ways to name one.
import { inspect } from 'node:util'
import { describe, expect, test } from 'vitest'
import { checkStoreLaws } from '../../laws/index.js'
import { redisStore } from '../../src/redis/index.js'
import { expectEveryFeature, expectToCatchUp, LAG_MS } from '../outages/features.js'
import { Database, keys, openShop } from '../outages/shop.js'
import { startWorkload } from '../outages/workload.js'
import {
  certificate,
  connect,
  drivers,
  startCluster,
  startRedis,
  startSentinel,
  startShardedEndpoint,
  until,
} from '../support/index.js'
import { startLaggingEndpoint } from './lagging-reads.js'

async function expectToWork(where: Parameters<typeof redisStore>[0], name?: string) {
  const database = new Database()
  const [a, b] = [openShop(where, database), openShop(where, database)]
  await expectEveryFeature(a, b, database, name)
  expect([a, b].flatMap((shop) => [...shop.outages(), ...shop.warnings()])).toEqual([])
  await Promise.all([a.cache.close(), b.cache.close()])
}

describe('redisStore', () => {
  test('takes a URL with a password and a database, and closes its connections', async () => {
    const server = await startRedis(['--requirepass', 'p@ss/word'])
    await expectToWork(`redis://:p%40ss%2Fword@${server.host}:${server.port}/3`)
    const admin = connect(server, { password: 'p@ss/word' })
    expect(await admin.info('keyspace')).toMatch(/^# Keyspace\s+db3:[^\n]*\s*$/)
    await until(async () => /connected_clients:1\b/.test(await admin.info('clients')))
  })

  test('takes options for TLS', async () => {
    const { ca, args } = certificate()
    const { port } = await startRedis(args)
    await expectToWork({ url: `rediss://localhost:${port}`, tls: { ca } })
    const distrusting = openShop(`rediss://localhost:${port}`, new Database())
    expect(await distrusting.prices.get('k')).toBe(100)
    expect(inspect(distrusting.outages())).toContain('certificate')
  })

  test('takes options for Sentinel', async () => expectToWork((await startSentinel()).address))

  test('takes a URL object, a family, and a port as the environment gives it', async () => {
    const { url, host, port } = await startRedis()
    await expectToWork(new URL(`${url}/1?family=0`))
    await expectToWork({ host, port: String(port), family: 4, db: 2 })
  })

  test('takes options for a Cluster, and gives the first password to every node', async () => {
    const { primaries } = await startCluster()
    await expectToWork({ cluster: primaries.map(({ host, port }) => ({ host, port })), keyPrefix: 'eu:' })
    for (const { admin } of primaries) await admin.config('SET', 'requirepass', 'secret')
    await expectToWork({ cluster: [primaries[0]!.url.replace('//', '//:secret@')] })
    for (const { admin } of primaries)
      await until(async () => /connected_clients:1\b/.test(await admin.info('clients')))
  })

  test('starts on a Cluster that is not there yet', async () => {
    const { primaries } = await startCluster()
    for (const { freeze } of primaries) freeze()
    const shop = openShop({ cluster: [primaries[0]!.url] }, new Database())
    expect(await shop.prices.get('k')).toBe(100)
    expect(shop.cache.stats().store.healthy).toBe(false)
    for (const { thaw } of primaries) thaw()
    await shop.recovered()
  })

  test.for([
    [undefined, /a URL.*given undefined/],
    ['localhost:6379', /must look like/],
    ['redis://:se/cret@host', /Percent-encode/],
    [{ connect() {} }, /another library/],
    [{}, /exactly one of/],
    [{ url: undefined }, /exactly one of/],
    [{ url: 'redis://a', cluster: ['redis://b'] }, /exactly one of/],
    [{ host: 'a', pasword: 'cret' }, /`pasword`.*unknown/],
    [{ sentinels: [{ host: 'a', port: 1 }] }, /`name`/],
    [{ cluster: [] }, /list of URLs/],
    [{ host: 'redis://:secret@host' }, /as `url`/],
    [{ host: 'a', tls: 'false' }, /`tls`/],
    [{ host: 'a', password: Promise.resolve('secret') }, /`password`.*a function/],
    [{ host: 'a', port: 'six' }, /`port`/],
    [{ host: 'a', port: 65_536 }, /`port`/],
    ['redis://:secret@host?db=', /`db` number/],
    ['redis://:secret@host?tls=true', /query may hold only/],
  ] as const)('refuses %j', ([where, message]) => {
    expect(() => redisStore(where as never)).toThrow(message)
    expect(() => redisStore(where as never)).not.toThrow(/cret/)
  })
})

describe('a single endpoint in front of several shards', () => {
  test.for(drivers)('has every feature with $name', async (driver) => {
    const endpoint = await startShardedEndpoint()
    await expectToWork(connect(endpoint, {}, driver))
  })

  test('keeps the laws of a store, and those of a fleet under load', async () => {
    const endpoint = await startShardedEndpoint()
    await checkStoreLaws(redisStore(endpoint.url), { runs: 20 })
    const workload = startWorkload((driver) => connect(endpoint, {}, driver))
    await workload.warmUp()
    await workload.runFor(1000)
    await workload.finish()
    expect(workload.writeErrors()).toEqual(new Set())
  })

  test('follows a shard that loses its records, or its notices, within 3 s', async () => {
    const endpoint = await startShardedEndpoint()
    const database = new Database()
    const [a, b] = [openShop(endpoint.url, database), openShop(endpoint.url, database)]
    await b.prices.get('lost')
    database.prices.set('lost', 444)
    await endpoint.admin.del('shop:price:lost')
    await until(async () => (await b.prices.get('lost')) === 444, LAG_MS)
    await expectToCatchUp(a, b, database, () => endpoint.admin.client('KILL', 'TYPE', 'pubsub'))
  })
})

test('a plain client on one node of a Cluster is unhealthy, and is told to use Cluster', async () => {
  const shop = openShop(connect((await startCluster()).primaries[0]!), new Database())
  await until(async () => {
    expect(await shop.prices.getMany(keys(20, String(Math.random())))).toHaveLength(20)
    return !shop.cache.stats().store.healthy
  })
  expect(shop.warnings().join()).toContain('`Cluster`')
})

test('a server whose scripts may not read the time is unhealthy, and says why', async () => {
  const server = await startRedis(['--rename-command', 'TIME', ''])
  const shop = openShop(server.url, new Database())
  for (const key of keys(3)) expect(await shop.prices.get(key)).toBe(100)
  expect(shop.cache.stats().store.healthy).toBe(false)
  await until(() => shop.warnings().join().includes('may not call TIME'))
})

test.for(['from the start', 'from later on'])(
  'plain reads that lag by 300 ms %s leave no old value',
  async (when) => {
    const endpoint = await startLaggingEndpoint()
    const database = new Database()
    if (when === 'from the start') endpoint.lag(300)
    const [writer, peer] = [0, 1].map(() => openShop(connect(endpoint, {}, drivers[1]), database))
    await writer!.prices.get('k')
    await connect(endpoint.primary).multi().set('barrier', 2).exec()
    await until(() => connect(endpoint, {}, drivers[1]).get('shop:price:k'))
    expect(await peer!.prices.get('k')).toBe(100)
    endpoint.lag(300)

    database.prices.set('k', 444)
    await writer!.prices.invalidate('k')
    await until(() => peer!.prices.peek('k')._tag === 'Expired')
    await until(async () => (await peer!.prices.get('k')) === 444, LAG_MS)
  },
)
