import { describe, expect, test } from 'vitest'
import { checkStoreLaws } from '../../laws/index.js'
import { memoryStore } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { virtualClock } from '../../src/testing/index.js'
import { connect, drivers, startCluster, startRedis } from '../support/index.js'

describe('one contract holds for', () => {
  test('the memory store, in virtual time', async () => {
    const clock = virtualClock()
    await checkStoreLaws(memoryStore({ clock }), { clock, seed: 1 })
  })

  test('the memory store, in real time', () => checkStoreLaws(memoryStore(), { seed: 1, runs: 10 }))

  test.each(drivers)('Redis through $name, and the check leaves only keys that expire', async (driver) => {
    const client = connect(await startRedis(), {}, driver)
    await client.set('unrelated', 'kept')
    await checkStoreLaws(redisStore(client), { seed: drivers.indexOf(driver), runs: 100 })
    const keys = await client.keys('*')
    const lasting = await Promise.all(keys.map(async (key) => ((await client.pttl(key)) < 0 ? key : [])))
    expect(lasting.flat()).toEqual(['unrelated'])
  })

  test('a Cluster of three primaries', async () => {
    const cluster = await startCluster()
    await checkStoreLaws(redisStore(cluster.connect()), { seed: 2, runs: 100 })
  })
})

test('what is not a store is refused', async () => {
  await expect(checkStoreLaws(memoryStore)).rejects.toMatchObject({ _tag: 'InvalidOption' })
})
