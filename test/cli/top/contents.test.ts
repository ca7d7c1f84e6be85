import { expect, test } from 'vitest'
import { sampleContents } from '../../../src/cli/top/contents.js'
import { createCache } from '../../../src/index.js'
import { redisStore } from '../../../src/redis/index.js'
import { connect, startCluster, startRedis } from '../../support/index.js'

const sample = (url: string, keyPrefix?: string) =>
  sampleContents({ url, prefix: 'shop', keyPrefix }, new AbortController().signal)

/** Three small records for each large one. */
async function fill(address: Parameters<typeof redisStore>[0], large: number) {
  const cache = createCache({ store: redisStore(address), prefix: 'shop' })
  cache.events$.subscribe()
  for (const [name, count, size] of [
    ['large', large, 1000],
    ['small', 3 * large, 10],
  ] as const) {
    const loadMany = (ids: number[]) => new Map(ids.map((id) => [id, 'x'.repeat(size)]))
    await cache
      .define(name, { loadMany, freshFor: '10m' })
      .getMany(Array.from({ length: count }, (_, id) => id))
  }
  await cache.invalidateTag('sale')
  await cache.close()
}

test('a sample of a Cluster estimates each resource, in a bounded number of small commands', async () => {
  const { primaries } = await startCluster()
  const url = `redis://${primaries[0].host}:${primaries[0].port}`
  await fill({ cluster: [url] }, 2000)
  const { shares, exact, keys, sampledKeys } = await sample(url)
  expect(exact).toBe(false)
  expect(keys).toBeGreaterThan(8000)
  expect(sampledKeys).toBeLessThan(2500)
  expect(shares.slice(0, 2).map(({ name }) => name)).toEqual(['large', 'small'])
  // A quarter is over six standard deviations.
  expect(Math.abs(shares[0].keys - 2000)).toBeLessThan(500)
  expect(shares[0].bytes! / shares[0].keys).toBeGreaterThan(1000)
  expect(await connect(primaries[1]).info('commandstats')).not.toMatch(/cmdstat_(keys|randomkey):/)
})

test('a small Redis is counted exactly, names no other key, and says what it denies', async () => {
  const redis = await startRedis()
  const client = connect(redis)
  await fill({ host: redis.host, port: redis.port, keyPrefix: 'eu:' }, 10)
  await client.mset('eu:shop:secret:1', 'a session', 'queue', 'x')
  await client.hset('eu:shop:secret:2', 'a', 'b')
  const as = async (...rules: string[]) => {
    await client.acl('SETUSER', 'user', 'reset', 'on', '>word', '~*', '&*', '+@all', ...rules)
    return sample(`redis://user:word@${redis.host}:${redis.port}`, 'eu:')
  }
  const large = {
    name: 'large',
    keys: 10,
    bytes: expect.toSatisfy((bytes) => bytes > 10_000 && bytes < 15_000),
  }

  const all = await as('-randomkey')
  expect(all).toMatchObject({ exact: true, denied: [], keys: await client.dbsize() })
  expect(all.shares).toContainEqual(large)
  expect(all.shares).toContainEqual({ name: ':other', keys: 3, bytes: expect.any(Number) })
  expect(JSON.stringify(all)).not.toContain('secret')
  expect(await as('-memory', '-info')).toMatchObject({
    denied: ['INFO', 'MEMORY'],
    usedBytes: null,
    shares: expect.arrayContaining([large, { name: ':other', keys: 3, bytes: null }]),
  })
  expect(await as('resetkeys', '~eu:shop:*')).toMatchObject({
    denied: [],
    shares: expect.arrayContaining([large]),
  })
  expect(await as('-scan')).toMatchObject({ denied: ['SCAN'], shares: [] })
})
