// What the cache costs Redis, and what it leaves there.
import { expect, test, vi } from 'vitest'
import { redisStore } from '../../src/redis/index.js'
import { MAX_TRACKED_TAGS } from '../../src/store/port.js'
import { collect, fleetOn, manualLoader, times } from '../core/rig.js'
import { connect, startRedis, until } from '../support/index.js'

async function setUp() {
  const server = await startRedis()
  const redis = connect(server)
  const start = fleetOn(() => redisStore(connect(server)))
  const define = (options: object, cache = start()) =>
    cache.define('item', { freshFor: '1h', ...options } as any) as any

  /** The scripts that `work` sends, and the commands that those run, apart from heartbeats and the read of the off switch. */
  async function trace(work: () => Promise<unknown>) {
    const monitor = await redis.monitor()
    const seen: { source: string; args: string[] }[] = []
    monitor.on('monitor', (_, args, source) => seen.push({ source, args }))
    await work()
    await redis.echo('done')
    await until(() => seen.some(({ args }) => args[0] === 'echo'))
    monitor.disconnect()
    // A script's commands follow it.
    let isOwn = true
    const own = seen.filter(({ source, args }) =>
      source === 'lua'
        ? isOwn
        : (isOwn = !args.some((arg) => /^freshet::(heartbeat|started|switch)/.test(arg))),
    )
    return {
      scripts: own.filter(({ args }) => /^eval/i.test(args[0])).length,
      plain: own.filter(({ source, args }) => source !== 'lua' && /get$/i.test(args[0])).length,
      commands: own.filter(({ source }) => source === 'lua').map(({ args }) => args[0]),
    }
  }
  return { redis, start, define, trace }
}

const echo = (ids: number[]) => new Map(ids.map((id) => [id, id]))

test('fifty cold keys cost one origin query, one MGET and two scripts, and fifty stored keys only the MGET', async () => {
  const { define, trace } = await setUp()
  const loadMany = vi.fn(echo)
  const [a, b] = [define({ loadMany }), define({ loadMany })]
  const ids = times(50, (id) => id)
  const cold = await trace(() => a.getMany(ids))
  expect([cold.plain, cold.scripts, cold.commands.includes('PUBLISH')]).toEqual([1, 2, false])
  expect(await trace(() => b.getMany(ids))).toEqual({ scripts: 0, plain: 1, commands: [] })
  expect(loadMany).toHaveBeenCalledTimes(1)
})

test('a waiter is woken by a notice, and does not poll', async () => {
  const { start, define, trace } = await setUp()
  const { load, calls } = manualLoader()
  const [a, b] = times(2, () => define({ load }, start({ leaseFor: '1m' })))
  await Promise.all([a.invalidate(0), b.invalidate(0)])
  const { scripts } = await trace(async () => {
    const reads = [a.get(1), b.get(1)]
    await until(() => calls.length === 1)
    setTimeout(calls[0].resolve, 600, 'v')
    expect(await Promise.all(reads)).toEqual(['v', 'v'])
  })
  // Two requests, a commit and a last read. A subscription that comes up late costs a look or two more.
  expect(scripts).toBeLessThanOrEqual(6)
})

test.each([
  ['a value that is cut off', (record) => record.slice(0, -2)],
  ['a head that is cut off', (record) => record.slice(0, 25)],
  ['damaged fields', (record) => record.replace(/:v.*}/, ':vx}')],
  ['a damaged list of tags', (record) => record.replace('}\n', '}[oops]\n')],
  ['no body', (record) => record.replace(/}.*/s, '}')],
  ['an unknown shape', (record) => record.replace('Cold', '(3,1,')],
  ['an array that declares a huge length', (record) => record.replace('Cold', '<4000000000,0,')],
])('a record with %s is a miss, and is replaced', async (_, damage) => {
  const { redis, define } = await setUp()
  await define({ load: () => 'old' }).get(1)
  await until(async () => (await redis.get('freshet:item:1'))?.includes('old'))
  await redis.set('freshet:item:1', damage(await redis.get('freshet:item:1')))
  expect(await define({ load: () => 'new' }).get(1)).toBe('new')
  expect(await define({ load: () => 'newer' }).get(1)).toBe('new')
})

test('a record of format 1 is a miss, and a load, a set or an invalidation replaces it', async () => {
  const { redis, define } = await setUp()
  const fields = { freshet: '1 g', 'meta:1': 'Infinity 0 0 1700000000000000 3 0', 'value:1': '"old"' }
  for (const id of [1, 2, 3, 4]) await redis.hset(`freshet:item:${id}`, fields)
  const items = define({ load: () => 'new' })
  await Promise.all([items.get(1), items.set(2, 'set'), items.invalidate(3), items.markStale(4)])
  expect(await Promise.all([1, 2, 3, 4].map((id) => redis.type(`freshet:item:${id}`)))).toEqual([
    'string',
    'string',
    'none',
    'none',
  ])
  expect(await define({ load: () => 'newer' }).getMany([1, 2])).toEqual(['new', 'set'])
})

test.each(['', 'text', 'F3000000000000aabcd}'])(
  'the string %j is not overwritten, and only a record is deleted',
  async (text) => {
    const { redis, define } = await setUp()
    await redis.set('freshet:item:1', text)
    const items = define({ load: () => 'loaded' })
    expect(await items.get(1)).toBe('loaded')
    await expect(items.set(1, 'set')).rejects.toMatchObject({ _tag: 'StoreRefused' })
    expect(await redis.get('freshet:item:1')).toBe(text)
    await items.invalidate(1)
    expect(await redis.get('freshet:item:1')).toBe(text.startsWith('F3') ? null : text)
  },
)

test('every key has a TTL that outlasts its windows, unless a window is Infinity', async () => {
  const { redis, define } = await setUp()
  const items = define({
    load: (key) => key,
    freshFor: (key) => (key === 'ever' ? Infinity : '1h'),
    staleFor: '1h',
    jitter: 0,
  })
  await items.getMany(['hour', 'ever'])
  await define({ load: () => Promise.reject(new Error()), tags: () => [] })
    .get('failed')
    .catch(() => {})
  const ttl = (key) => redis.pttl(`freshet:${key}`)
  expect(await ttl('item:hour')).toBeGreaterThan(7_190_000)
  expect(await ttl('item:ever')).toBe(-1)
  const [heartbeat] = await redis.keys('freshet::heartbeat:*')
  for (const key of ['item:failed', ':tags', ':started', heartbeat.slice('freshet:'.length)])
    expect(await ttl(key)).toBeGreaterThan(0)
  await items.markStale('ever')
  expect(await ttl('item:ever')).toBeGreaterThan(3_590_000)
})

test('a refresh drops the values of versions that have expired', async () => {
  const { redis, define } = await setUp()
  await define({ load: () => 'first', version: 1, freshFor: 0 }).get(1)
  await define({ load: () => 'second', version: 2 }).get(1)
  const third = define({ load: () => 'third', version: 3 })
  await third.get(1)
  await third.refresh(1)
  expect((await redis.get('freshet:item:1'))!.match(/first|second|third/g)).toEqual(['third', 'second'])
})

test('a version whose value has long expired leaves nothing in the record', async () => {
  const { redis, start, define } = await setUp()
  await define({ load: () => 1, version: 1, freshFor: 0 }).get(1)
  const second = define({ load: () => 2, version: 2, loadTimeout: 100 }, start({ leaseFor: 100 }))
  await until(async () => (await second.refresh(1)) && !(await redis.get('freshet:item:1'))!.includes('{1:'))
  expect(await define({ load: () => 'reloaded', version: 2 }).get(1)).toBe(2)
})

test('a batch of large values is read whole', async () => {
  const { define } = await setUp()
  const load = (id) => String(id).repeat(3_000_000)
  const ids = times(5, (id) => id)
  await define({ load }).getMany(ids)
  const texts = await define({ load: () => 'reloaded' }).getMany(ids)
  expect(texts.map((text, id) => text === load(id))).toEqual(ids.map(() => true))
})

test('invalidateTag runs the same commands for 10 entries and for 100,000', async () => {
  const { start, define, trace } = await setUp()
  const cache = start()
  let round = 0
  const options = {
    loadMany: (ids) => new Map(ids.map((id) => [id, round])),
    tags: (_, id) => [id < 10 ? 'few' : 'many'],
  }
  const progress = collect(
    define(options, cache).warm(
      times(100_010, (id) => id),
      { concurrency: 2 },
    ),
  )
  await until(() => progress.completed, 100_000)
  round = 1
  const few = await trace(() => cache.invalidateTag('few'))
  expect(await define(options).getMany([0, 10])).toEqual([1, 0])
  expect(await trace(() => cache.invalidateTag('many'))).toEqual(few)
  expect(await define(options).getMany([11, 100_009])).toEqual([1, 1])
}, 120_000)

test.each([
  ['evicted', (redis) => redis.del('freshet::tags')],
  [
    'trimmed',
    async (redis, cache) => {
      const latest = Number(await redis.zscore('freshet::tags', '#t'))
      await redis.zadd(
        'freshet::tags',
        times(MAX_TRACKED_TAGS - 1, (n) => [latest + 1, `#other ${n}`]).flat(),
      )
      await cache.invalidateTag('one more')
      expect([await redis.zscore('freshet::tags', '#t'), await redis.zcard('freshet::tags')]).toEqual([
        null,
        MAX_TRACKED_TAGS + 2,
      ])
    },
  ],
])('a tag table that is %s revives nothing', async (_, lose) => {
  const { redis, start, define } = await setUp()
  const cache = start()
  await define({ load: () => 'old', tags: () => ['t'] }, cache).get(1)
  await cache.invalidateTag('t')
  await lose(redis, cache)
  expect(await define({ load: () => 'new', tags: () => ['t'] }).get(1)).toBe('new')
  expect(await define({ load: () => 'newer', tags: () => ['t'] }).get(1)).toBe('new')
})

test('an entry from before its resource had tags is not trusted by one that has them', async () => {
  const { define } = await setUp()
  await define({ load: () => 'untagged' }).get(1)
  expect(await define({ load: () => 'tagged', tags: () => ['t'] }).get(1)).toBe('tagged')
})

test('invalidateAll takes only its own resource, whatever its name holds', async () => {
  const { redis, start } = await setUp()
  const cache = start()
  const [globby, other] = ['it*[m]?', 'itemx'].map((name) =>
    cache.define(name, { loadMany: echo, freshFor: '1h' }),
  )
  await Promise.all([
    globby.getMany(times(3000, (id) => id)),
    other.get(1),
    redis.set('freshet:it*[m]?:theirs', 'x'),
  ])
  await globby.invalidateAll()
  expect((await redis.keys('freshet:it*')).sort()).toEqual(['freshet:it*[m]?:theirs', 'freshet:itemx:1'])
})

test('hits need no script, keep their deadline, and give way to one for anything but a fresh entry', async () => {
  const { redis, define, trace } = await setUp()
  await define({ loadMany: echo, staleFor: '1h' }).getMany([1, 2, 3, 4, 5])
  await until(async () => (await redis.get('freshet:item:5'))?.includes(':v'))
  const record = (await redis.get('freshet:item:5'))!
  await redis.set('freshet:item:5', record.replace(/(:v\w*,\w*,)\w+/, '$1'))
  const reader = define({ load: () => 'loaded' })
  const { scripts } = await trace(async () => {
    for (const id of [1, 2, 3, 4]) expect(await reader.get(id)).toBe(id)
  })
  expect([scripts, reader.peek(4)._tag]).toEqual([0, 'Fresh'])
  expect(await reader.get(5, { fresh: true })).toBe('loaded')
})
