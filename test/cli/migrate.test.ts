import type { Cluster, Redis } from 'ioredis'
import { afterEach, beforeAll, describe, expect, test, vi } from 'vitest'
import { inspect } from '../../src/cli/inspect/command.js'
import { migrate, type MigrateOptions } from '../../src/cli/migrate/command.js'
import { FILL, REPLACE } from '../../src/cli/migrate/scripts.js'
import { Server } from '../../src/cli/migrate/servers.js'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { parseRecord } from '../../src/redis/records/format.js'
import { cleanUp, connect, startCluster, startRedis, until } from '../support/index.js'
import { loadRecords, records } from './format-1/load.js'
import * as samples from './format-1/samples.js'
import { run } from './run.js'

const moving = { when: 'before-first-start' } as const
const only =
  (...keys: string[]) =>
  (key: string) =>
    keys.includes(key)

/** A resource of this release, in a cache of its own. A miss gives 'new'. */
function open(client: Redis | Cluster, name: string, options: object = {}) {
  const cache = createCache({ store: redisStore(client), prefix: 'shop' })
  cleanUp(() => cache.close({ drain: 0 }))
  const load = async (_key: any): Promise<unknown> => 'new'
  return { cache, resource: cache.define(name, { ...samples.windows, load, ...options }) }
}

/** Runs `action` once, just before the migration sends the script `lua`. */
function before(lua: string, action: () => Promise<unknown>) {
  const original = Reflect.get(Server.prototype, 'run')
  let acting: Promise<unknown> | undefined
  vi.spyOn(Server.prototype, 'run').mockImplementation(async function (this: Server, ...args) {
    if (args[0] === lua) await (acting ??= action())
    return original.apply(this, args)
  })
}

afterEach(() => void vi.restoreAllMocks())

async function oneServer() {
  const server = await startRedis()
  return { url: server.url, client: connect(server), admins: [connect(server)] }
}

async function cluster() {
  const { primaries, connect } = await startCluster()
  return { url: primaries[1]!.url, client: connect(), admins: primaries.map(({ admin }) => admin) }
}

describe.each([
  { name: 'one server', start: oneServer },
  { name: 'a Cluster', start: cluster },
])('on $name', ({ start }) => {
  let url: string, client: Redis | Cluster, admins: Redis[]
  beforeAll(async () => void ({ url, client, admins } = await start()))

  async function load(chosen?: (key: string) => boolean) {
    await Promise.all(admins.map((admin) => admin.flushall()))
    return loadRecords(client, chosen)
  }
  const migrated = async (options: Partial<MigrateOptions> = {}) =>
    (await migrate(url, { prefix: 'shop', ...options })).data
  const resource = (name: string, options?: object) => open(client, name, options).resource
  async function dump() {
    const keys = (await Promise.all(admins.map((admin) => admin.keys('*')))).flat().sort()
    return Promise.all(keys.map(async (key) => [key, await client.dumpBuffer(key)]))
  }

  test('every value comes back whole, in every version', async () => {
    await load()
    expect(await migrated(moving)).toMatchObject({ unmoved: 0, busy: 0, unreadable: 0, expired: 1 })
    const { values, prices, priceCodec } = samples
    expect(await resource('value').getMany(Object.keys(values))).toStrictEqual(Object.values(values))
    expect(await resource('price', { value: priceCodec }).getMany(Object.keys(prices))).toStrictEqual(
      Object.values(prices),
    )
    for (const version of [1, 'two', 3])
      expect(await resource('versions', { version }).getMany(['a', 30n])).toEqual(
        Array(2).fill(`of ${version} ÿ`),
      )
    expect(await resource('versions', { version: 'ended' }).get('a')).toBe('new')
  })

  test('each key finds its own value, and keys that have become one are a miss', async () => {
    await load()
    await migrated(moving)
    const keys = [...samples.keptKeys, ...samples.renamedKeys]
    expect(await resource('key').getMany(keys)).toEqual(keys.map(samples.labelOf))
    expect(await resource('key').getMany(samples.mergedKeys.flat())).toEqual(Array(4).fill('new'))
    expect(await client.exists('shop:key:~7n')).toBe(0)
  })

  test('windows and TTLs end when they did, and marks and backoffs stay', async () => {
    const hashes = await load()
    const names = [...hashes.keys()].filter((key) => !/^shop:(key|ended|failing):/.test(key))
    const renamed = (key: string) => key.replace(/~(\d+)n$/, '$1')
    const ends = (keys: string[]) => Promise.all(keys.map((key) => client.pexpiretime(key)))
    const endsBefore = await ends(names)
    await migrated(moving)
    const endsAfter = await ends(names.map(renamed))
    for (const [at, key] of names.entries()) {
      expect(Math.abs(endsAfter[at]! - endsBefore[at]!)).toBeLessThan(key === renamed(key) ? 20 : 1000)
      // At time 0, what remains of freshness is the time at which it ends.
      const { versions } = parseRecord((await client.getBuffer(renamed(key)))!, 0)!
      const fields = Object.entries(hashes.get(key)!).filter(([name]) => /^meta:(?!ended)/.test(name))
      expect(
        Object.fromEntries(
          versions.map(({ version, entry }) => {
            const { freshMs, staleMs, errorMs, stamp, loadMs, marked, tagging } = entry!
            const tags = tagging ? [tagging.checkpoint, JSON.stringify(tagging.tags)] : []
            return [`meta:${version}`, [freshMs, staleMs, errorMs, stamp, loadMs, +marked, ...tags].join(' ')]
          }),
        ),
      ).toEqual(Object.fromEntries(fields))
    }
    const [until, failures] = hashes.get('shop:failing:a')!['backoff:1']!.split(' ').map(Number)
    expect(parseRecord((await client.getBuffer('shop:failing:a'))!, 0)!.versions).toMatchObject([
      { backoff: { remainingMs: until, failures } },
    ])
  })

  test('a fresh value is served, and a stale or marked one is served and refreshed', async () => {
    await load()
    await migrated()
    expect(await resource('endless', { freshFor: Infinity }).get('a', { fresh: true })).toBe('old')
    expect(await resource('written').get('set', { fresh: true })).toBe('old')
    for (const [name, key] of [
      ['stale', 'a'],
      ['written', 'marked'],
    ] as const) {
      const reader = resource(name)
      expect(await reader.get(key)).toBe('old')
      await until(async () => (await reader.get(key)) === 'new')
    }
  })

  test('the tag table judges values as it did, and goes on doing so', async () => {
    await load()
    await migrated(moving)
    const tagged = () => open(client, 'tagged', { tags: (_: unknown, key: string) => [`of ${key}`] })
    const keys = ['valid', 'invalidated', 'reloaded', 'missing', 32n]
    const { cache, resource: first } = tagged()
    expect(await first.getMany(keys)).toEqual(['old', 'new', 'old', null, 'old'])
    await cache.invalidateTag('of 32')
    expect(await tagged().resource.getMany(keys)).toEqual(['old', 'new', 'old', 'new', 'new'])
    await cache.invalidateTag(5)
    expect(await tagged().resource.getMany(keys)).toEqual(Array(5).fill('new'))
  })

  test('a second run changes nothing, and a run after an interruption finishes the work', async () => {
    await load()
    await migrated(moving)
    const once = await dump()
    expect(await migrated(moving)).toMatchObject({ converted: 0, moved: 0, dropped: 0 })
    expect(await dump()).toEqual(once)

    await load()
    before(FILL, () => Promise.reject(new Error('interrupted')))
    await expect(migrated(moving)).rejects.toThrow('interrupted')
    vi.restoreAllMocks()
    expect((await migrate(url, { prefix: 'shop', ...moving })).ok).toBe(true)
    const { keptKeys, renamedKeys, labelOf } = samples
    expect(await resource('key').getMany(keptKeys)).toEqual(keptKeys.map(labelOf))
    for (const key of renamedKeys) expect([labelOf(key), 'new']).toContain(await resource('key').get(key))
  })

  test.for([
    { write: 'set', leaves: 'set' },
    { write: 'invalidate', leaves: 'new' },
    { write: 'markStale', leaves: 'new' },
  ] as const)('$write by this release during a conversion or a move stands', async ({ write, leaves }) => {
    for (const [lua, stored, key] of [
      [REPLACE, 'a', 'a'],
      [REPLACE, '~31n', 31n],
      [FILL, '~31n', 31n],
    ] as const) {
      await load(only(`shop:endless:${stored}`))
      before(lua, async () => {
        const { cache, resource: writer } = open(client, 'endless')
        await (write === 'set' ? writer.set(key, 'set') : writer[write](key))
        await cache.close()
      })
      expect(await migrated(moving)).toMatchObject({ converted: 0, moved: 0 })
      vi.restoreAllMocks()
      const { cache, resource: reader } = open(client, 'endless')
      expect(await reader.get(key)).toBe(leaves)
      await cache.close()
    }
  })

  test('what 0.1.0 writes during a conversion or a move stands', async () => {
    for (const [name, key] of [
      ['shop:endless:a', 'a'],
      ['shop:endless:~31n', 31n],
    ] as const) {
      for (const replacement of [undefined, 'shop:value:text']) {
        const hashes = await load(only(name, 'shop:value:text'))
        await client.del('shop:value:text')
        before(REPLACE, () => (replacement ? client.hset(name, hashes.get(replacement)!) : client.del(name)))
        await migrated(moving)
        vi.restoreAllMocks()
        await migrated(moving)
        const { cache, resource: reader } = open(client, 'endless')
        expect(await reader.get(key)).toBe(replacement ? samples.values.text : 'new')
        await cache.close()
      }
    }
  })

  test('a renamed key is moved only on request, and not if this release has evidently run', async () => {
    await load(only('shop:endless:~31n'))
    expect(await migrate(url, { prefix: 'shop' })).toMatchObject({
      ok: false,
      data: { unmoved: 1 },
      text: expect.stringContaining('--before-first-start'),
    })
    const writer = resource('endless')
    await writer.invalidate(31n)
    expect(await migrated(moving)).toMatchObject({ moved: 0, dropped: 1 })
    expect(await writer.get(31n)).toBe('new')
  })

  test('after a rolling deploy, values that 0.1.0 could not invalidate go, local copies too', async () => {
    await load(only('shop:endless:a', 'shop:endless:~31n'))
    let row = 'during the deploy'
    const reader = resource('endless', { load: (_key: unknown) => row })
    await reader.get('b')
    row = 'after it'
    expect(await migrated({ when: 'after-rolling-deploy' })).toMatchObject({
      converted: 1,
      dropped: 1,
      overlapping: 1,
    })
    await until(async () => (await reader.get('b')) === row, 3500)
    expect(await reader.getMany(['a', 31n])).toEqual(['old', row])
  })

  test('foreign keys, damaged records and running loads are left as they are', async () => {
    await load(only('shop:loading:a'))
    const { hash } = records['shop:endless:a']!
    await Promise.all([
      client.set('shop:item:text', 'x'),
      client.set('shop:item:newer', 'F9000000000000aabcd}'),
      client.rpush('shop:item:~1n', 'x'),
      client.hset('shop:item:hash', { freshet: 'x' }),
      client.hset('shopping:item:a', hash),
      client.hset('shop:item:meta', { ...hash, 'meta:1': 'x' }),
      client.hset('shop:item:~2n', { ...hash, 'value:1': '{"secret' }),
    ])
    const untouched = await dump()
    const outcome = await migrate(url, { prefix: 'shop', ...moving })
    expect(outcome).toMatchObject({
      ok: false,
      data: { converted: 0, busy: 1, unreadable: 2, unreadableKeys: ['shop:item:~2n', 'shop:item:meta'] },
    })
    expect(JSON.stringify(outcome)).not.toContain('secret')
    expect(await dump()).toEqual(untouched)
    await migrated({ when: 'after-rolling-deploy' })
    expect(await dump()).toEqual(untouched.filter(([key]) => key !== 'shop:item:~2n'))
  })
})

test('the command takes a key prefix and a database, shows progress, and warns while 0.1.0 runs', async () => {
  const server = await startRedis()
  const url = `${server.url}/2`
  const client = connect(server, { keyPrefix: 'e[u]:', db: 2 })
  await loadRecords(client, (key) => key.startsWith('shop:value:'))
  expect(await inspect(url, ['e[u]:shop:value:row'])).toMatchObject({
    ok: false,
    text: expect.stringMatching(/format 1.*freshet-cache migrate/),
  })
  await client.set('shop::pulse', 'x', 'PX', 660_000)
  const args = ['migrate', url, '--prefix', 'shop', '--key-prefix', 'e[u]:', '--json']
  const { code, stdout, stderr } = await run(args)
  const count = Object.keys(samples.values).length
  expect(code).toBe(0)
  expect(JSON.parse(stdout)).toMatchObject({ ok: true, converted: count, oldReleaseRunning: true })
  expect(stderr).toContain(`Converting: ${count} of ${count} keys`)
  expect(await open(client, 'value').resource.get('row')).toEqual(samples.values.row)

  await client.pexpire('shop::pulse', 590_000)
  const { data } = await migrate(url, { prefix: 'shop', keyPrefix: 'e[u]:' })
  expect(data).toMatchObject({ oldReleaseRunning: false })
})

test('a full Redis stops it, and loses no record', async () => {
  const server = await startRedis()
  const client = connect(server)
  await loadRecords(client, only('shop:endless:a'))
  await client.config('SET', 'maxmemory', 1)
  await expect(migrate(server.url, { prefix: 'shop' })).rejects.toThrow('OOM')
  expect(await client.type('shop:endless:a')).toBe('hash')
})
