import { beforeAll, expect, test } from 'vitest'
import { doctor } from '../../src/cli/doctor/command.js'
import { inspect as inspectWords } from '../../src/cli/inspect/command.js'
import { Database, openShop } from '../outages/shop.js'
import { connect, startCluster, startRedis, until } from '../support/index.js'
import { run } from './run.js'

let server: Awaited<ReturnType<typeof startRedis>>
beforeAll(async () => {
  server = await startRedis()
})

const inspect = (url: string, key: string) => inspectWords(url, [key])
const windows = { freshFor: '10m', staleFor: '20m', staleIfErrorFor: '1h', jitter: 0 }
const about = (ms: number) => expect.toSatisfy((actual: number) => actual <= ms && actual > ms - 20_000)
const shown = async (key: string) => (await inspect(server.url, key)).data

test('it shows the windows, the TTL and each version, and never a value', async () => {
  const database = new Database()
  database.prices.set('a', 987654321)
  for (const version of [1, 2])
    await openShop(connect(server), database, { ...windows, version }).tagged.get('a')

  const { code, stdout } = await run(['inspect', server.url, 'shop:tagged:a', '--json'])
  const value = {
    freshMs: about(600_000),
    staleMs: 1_200_000,
    staleIfErrorMs: 3_600_000,
    tags: ['tag:a', 'every'],
  }
  expect(code).toBe(0)
  expect(JSON.parse(stdout)).toMatchObject({
    ttlMs: about(5_400_000),
    versions: ['1', '2'].map((version) => ({ version, state: 'Fresh', value, lease: null })),
  })
  const { text } = await inspect(server.url, 'shop:tagged:a')
  expect(text).toMatch(/version 2: Fresh\n.*fresh for +[\d.]+ min\n.*then stale for +20 min/)
  expect(text + stdout).not.toContain('987654321')
})

test('it follows a key from loading to fresh, stale and refreshing', async () => {
  const database = new Database()
  const { prices } = openShop(connect(server), database, windows)
  const lease = { remainingMs: about(3000) }
  const release = database.hold()
  const loading = prices.get('b')
  await until(() => database.loadsOf('b') === 1)
  expect(await shown('shop:price:b')).toMatchObject({ versions: [{ state: 'Expired', value: null, lease }] })
  release()
  await loading
  await prices.markStale('b')
  const value = { marked: true, freshMs: 0, staleMs: about(1_200_000) }
  expect(await shown('shop:price:b')).toMatchObject({ versions: [{ state: 'Stale', value, lease: null }] })
  database.hold()
  await prices.get('b')
  await until(() => database.loadsOf('b') === 2)
  expect(await shown('shop:price:b')).toMatchObject({ versions: [{ state: 'Refreshing', lease }] })
})

test('it shows a record without an end, and a backoff', async () => {
  const { prices, cache } = openShop(connect(server), new Database(), { freshFor: Infinity })
  await prices.get('c')
  expect((await inspect(server.url, 'shop:price:c')).text).toMatch(
    /physical TTL +unlimited.*fresh for +unlimited/s,
  )
  const broken = cache.define('broken', {
    freshFor: '1m',
    load: (_key: string) => Promise.reject(new Error('down')),
  })
  await expect(broken.get('d')).rejects.toThrow('down')
  await until(async () => /backoff .* after 1 failed/.test((await inspect(server.url, 'shop:broken:d')).text))
})

test.for([
  { keyPrefix: '', key: 'a:b' },
  { keyPrefix: 'eu:west:', key: 'a:b' },
  { keyPrefix: 'eu', key: '' },
])('it names the tag that ended a value, with keyPrefix $keyPrefix', async ({ keyPrefix, key }) => {
  const own = await startRedis()
  const { cache, tagged } = openShop(connect(own, { keyPrefix }), new Database(), windows)
  const look = () => inspect(own.url, `${keyPrefix}shop:tagged:${key}`)
  const valid = { versions: [{ state: 'Fresh', value: { tagCheck: { status: 'valid' } } }] }
  await tagged.get(key)
  await cache.invalidateTag('another')
  expect((await look()).data).toMatchObject(valid)

  await cache.invalidateTag('every')
  const { data, text } = await look()
  const tagCheck = { status: 'invalidated', tags: ['every'] }
  expect(data).toMatchObject({
    versions: [{ state: 'Expired', value: { freshMs: 0, staleMs: 0, staleIfErrorMs: 0, tagCheck } }],
  })
  expect(text).toMatch(/^tagged .*: Expired\. .*\nIt was ended by invalidateTag of "every"/)

  await tagged.get(key)
  expect((await inspectWords(own.url, [`shop:tagged:${key}`], { keyPrefix })).data).toMatchObject(valid)
})

test('it shows a missing value, which any tag ends', async () => {
  const own = await startRedis()
  const { cache } = openShop(connect(own), new Database())
  await cache.define('absent', { freshFor: '1m', load: (_key: string) => null, tags: () => ['a'] }).get('a')
  const look = async () => (await inspect(own.url, 'shop:absent:a')).text
  expect(await look()).toMatch(/Fresh.*value +missing .*stored [\d.]+ m?s ago.*tags +any tag/s)
  await cache.invalidateTag('b')
  expect(await look()).toMatch(/Expired.*ended by +invalidateTag of any tag/s)
})

test('a lost tag table ends a value, and looking for the table changes nothing', async () => {
  const own = await startRedis()
  const admin = connect(own)
  const { cache, tagged } = openShop(connect(own, { keyPrefix: 'eu:' }), new Database(), windows)
  await tagged.get('a')
  await cache.close()
  await admin.del('eu:shop::tags')
  await admin.zadd('eu::tags', 1, 'of another program')
  const changes = async () => /rdb_changes_since_last_save:\d+/.exec(await admin.info('persistence'))![0]
  const before = await changes()
  const { data, text } = await inspect(own.url, 'eu:shop:tagged:a')
  expect(data).toMatchObject({ versions: [{ state: 'Expired', value: { tagCheck: { status: 'lost' } } }] })
  expect(text).toMatch(/ended by +.*tag table/)
  expect(await changes()).toBe(before)
})

test('a user who is confined to the prefix gets a verdict, and one who may not read tags is told so', async () => {
  const own = await startRedis()
  const admin = connect(own)
  const { cache, tagged } = openShop(connect(own, { keyPrefix: 'eu:' }), new Database(), windows)
  await tagged.get('a')
  await cache.invalidateTag('every')
  const look = () => inspect(own.url.replace('//', '//app:secret@'), 'eu:shop:tagged:a')
  await admin.acl('SETUSER', 'app', 'on', '>secret', '~eu:shop:*', '+@all')
  expect((await look()).data).toMatchObject({ versions: [{ state: 'Expired' }] })

  await admin.acl('SETUSER', 'app', '-@scripting')
  const { data, text } = await look()
  expect(data).toMatchObject({ versions: [{ state: 'Fresh', value: { tagCheck: { status: 'unchecked' } } }] })
  expect(text).toMatch(/could not be checked.*NOPERM.*eval_ro/)
})

test('what is not a record is said to be so, and exits with 1', async () => {
  const admin = connect(server)
  await admin.set('text', 'x')
  await admin.hset('hash', 'a', 'b')
  await admin.set('newer', 'F9000000000000aabcd}')
  await admin.set('damaged', 'F2000000000000aabcd{1:v')
  const problems = {
    text: 'a string',
    hash: 'not a Freshet record',
    newer: 'format 9',
    damaged: 'is damaged',
  }
  for (const [key, says] of Object.entries(problems))
    expect(await inspect(server.url, key)).toMatchObject({ ok: false, text: expect.stringContaining(says) })
  expect(await run(['inspect', server.url, 'absent'])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('no cache with the prefix "freshet"'),
  })
})

test('any node of a Cluster will do, for inspect and for doctor', async () => {
  const cluster = await startCluster()
  const { cache, prices, tagged } = openShop(cluster.connect(), new Database())
  await Promise.all([prices.get('e'), tagged.get('e'), tagged.get('f')])
  await cache.invalidateTag('tag:f')
  for (const { url } of cluster.primaries) {
    expect((await inspect(url, 'shop:price:e')).data).toMatchObject({ versions: [{ state: 'Fresh' }] })
    for (const [key, status] of [
      ['e', 'valid'],
      ['f', 'invalidated'],
    ])
      expect((await inspect(url, `shop:tagged:${key}`)).data).toMatchObject({
        versions: [{ value: { tagCheck: { status } } }],
      })
    expect((await doctor({ url, prefix: 'shop', keyPrefix: undefined, cluster: true })).text).toMatch(
      /ok +scripts.*\n +ok +channels/,
    )
  }
})
