import type { RedisOptions } from 'ioredis'
import { describe, expect, test } from 'vitest'
import { connect, startProxy, startRedis, until } from '../support/index.js'
import { startWorkload } from './workload.js'

async function start(args: string[] = [], options: RedisOptions = {}) {
  const server = await startRedis(args)
  const proxy = await startProxy(server)
  const workload = startWorkload((driver) => connect(proxy, options, driver))
  await workload.warmUp()
  return { server, proxy, workload, admin: connect(server) }
}

describe('under load, no read fails or waits long, and the laws hold', () => {
  test('when Redis is frozen', async () => {
    const { server, workload } = await start()
    workload.declare('partition')
    server.freeze()
    await workload.runFor(800)
    server.thaw()
    await workload.finish()
    expect(workload.writeErrors()).toEqual(new Set())
  })

  test("when someone else's script keeps Redis busy", async () => {
    const { server, admin, workload } = await start(['--lua-time-limit', '50'])
    await admin.ping()
    workload.declare('partition')
    const hog = connect(server).eval('while true do end', 0).catch(String)
    await workload.runFor(500)
    await until(() => admin.script('KILL'))
    await hog
    await workload.finish()
  })

  test.for<RedisOptions>([{}, { enableOfflineQueue: false, maxRetriesPerRequest: 0, commandTimeout: 200 }])(
    'when Redis is killed and restarted empty, with %j',
    async (options) => {
      const { server, workload } = await start([], options)
      workload.declare('partition')
      await server.kill()
      await workload.runFor(800)
      await server.restart()
      await workload.finish()
      expect(workload.writeErrors()).toEqual(new Set())
    },
  )

  test('when Redis is absent at start-up', async () => {
    const server = await startRedis()
    await server.kill()
    const workload = startWorkload((driver) => connect(server, {}, driver))
    workload.declare('partition')
    await workload.runFor(1000)
    await server.restart()
    await workload.finish({ beyondLoaderMs: 2050 })
  })

  test('when a proxy silently drops all traffic', async () => {
    const { proxy, workload } = await start()
    workload.declare('partition')
    proxy.silence()
    await workload.runFor(800)
    proxy.heal()
    await workload.finish()
  })

  const repeated = {
    FLUSHALL: { fault: 'lostNotice', command: ['FLUSHALL'] },
    'SCRIPT FLUSH': { fault: 'flush', command: ['SCRIPT', 'FLUSH'] },
    'killed command connections': { fault: 'partition', command: ['CLIENT', 'KILL', 'TYPE', 'normal'] },
    'killed subscribers': { fault: 'lostNotice', command: ['CLIENT', 'KILL', 'TYPE', 'pubsub'] },
  } as const

  test.for(Object.entries(repeated))('through %s', async ([, { fault, command }]) => {
    const { admin, workload } = await start()
    workload.declare(fault)
    for (let i = 0; i < 4; i++) {
      await admin.call(command[0], ...command.slice(1))
      await workload.getOverIt()
      await workload.runFor(100)
    }
    await workload.finish()
    if (fault !== 'partition') expect(workload.writeErrors()).toEqual(new Set())
  })

  test('when replies are dropped, so that scripts are sent again', async () => {
    const { proxy, workload } = await start()
    workload.declare('lostReply')
    for (let i = 0; i < 8; i++) {
      await proxy.dropReplyTo(/eval/i)
      await workload.getOverIt()
    }
    await workload.finish()
  })
})

describe('at maxmemory', () => {
  const junk = Buffer.alloc(50_000)
  const policies = ['allkeys-lru', 'allkeys-lfu', 'volatile-lru', 'volatile-ttl', 'volatile-random']

  test.for(policies)('eviction by %s never gives a wrong value', async (policy) => {
    const { admin, workload } = await start(['--maxmemory', '4mb', '--maxmemory-policy', policy])
    for (let i = 0; i < 200; i++) {
      await admin.set(`junk:${i}`, junk, 'EX', 1_000_000)
      if (i % 4 === 0) await workload.runFor(10)
      // Some policies spare busy keys for as long as there are others. This evicts records and tags alike.
      if (i % 50 === 25)
        await admin.pipeline().config('SET', 'maxmemory', 1).config('SET', 'maxmemory', '4mb').exec()
    }
    expect(Number(/evicted_keys:(\d+)/.exec(await admin.info('stats'))?.[1])).toBeGreaterThan(150)
    await workload.finish()
  })

  test('noeviction refuses writes and no read', async () => {
    const { admin, workload } = await start(['--maxmemory-policy', 'noeviction'])
    workload.declare('full')
    await admin.config('SET', 'maxmemory', 1)
    await workload.runFor(1000)
    await admin.config('SET', 'maxmemory', 0)
    await workload.finish()
    expect(workload.writeErrors()).toEqual(new Set(['StoreRefused']))
  })
})
