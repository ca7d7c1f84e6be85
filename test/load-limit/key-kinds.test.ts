// The kinds of key that `getOrSet` tells apart.
import { randomUUID } from 'node:crypto'
import { expect, test } from 'vitest'
import { createCache } from '../../src/index.js'
import { virtualClock } from '../../src/testing/index.js'
import { follow, times } from '../core/rig.js'
import { cleanUp } from '../support/cleanup.js'

function setUp(options = {}) {
  const clock = virtualClock()
  const cache = createCache({ clock, ...options })
  cleanUp(() => clock.run(cache.close({ drain: 0 })))
  const read = (key: any, load: () => unknown = () => 'row') => cache.getOrSet(key, load, { freshFor: '1h' })
  const stats = () => cache.stats().resources.getOrSet
  const labels = () => Object.keys(cache.stats().kinds)
  /** Every label that is shown at any time while the keys are read. */
  async function labelsWhileReading(keys: unknown[]) {
    const seen = new Set<string>()
    for (const key of keys) {
      await read(key)
      for (const label of labels()) seen.add(label)
    }
    return [...seen].sort()
  }
  return { clock, cache, read, stats, labels, labelsWhileReading }
}

/** Different words of letters only. */
const nameOf = (n: number) => `name${n.toString(10).replace(/\d/g, (digit) => 'klmnopqrst'[Number(digit)])}`

test.each<[string, (n: number) => unknown]>([
  ['user', (n) => ['user', n]],
  ['user', (n) => ['user', n, 'posts']],
  ['users.search', (n) => ['users.search', { limit: 10, page: n }]],
  ['user', (n) => `user:${n}`],
  ['user', (n) => `user:${nameOf(n)}@example.com`],
  ['user', (n) => `user/${n}/posts`],
  ['user', (n) => `user-${n}`],
  ['user', (n) => `user-${n}${randomUUID()}`],
  ['user_profile', (n) => `user_profile_${n}`],
  ['constructor', (n) => `constructor:${n}`],
])('finds the kind %s in %s', async (kind, keyOf) => {
  expect(await setUp().labelsWhileReading(times(12, keyOf))).toEqual([kind, 'other'].sort())
})

test.each<[string, (n: number) => unknown]>([
  ['numbers', (n) => n],
  ['an id first', (n) => `7:${nameOf(n)}`],
  ['an id with a letter first', (n) => ['u7', n]],
  ['UUIDs', () => randomUUID()],
  ['one UUID first', (n) => `abcdefab-cdef-4bcd-8fab-cdefabcdefab:${n}`],
  ['e-mail addresses', (n) => `alice.smith${n}@example.com`],
  ['one e-mail address first', (n) => ['alice@example.com', n]],
  ['tokens', (n) => `${nameOf(n)}-9Xk2`],
  ['words with no separator', nameOf],
  ["many users' names first", (n) => [nameOf(n), 'profile']],
  ["one user's name first", (n) => `alice:post:${n}`],
  ["tenants' names before ids", (n) => [nameOf(n % 5), n]],
])('makes no label from %s', async (_, keyOf) => {
  expect(await setUp().labelsWhileReading(times(100, keyOf))).toEqual(['other'])
})

test('a label is withdrawn when its loader turns out to serve many words', async () => {
  const { cache, labels, labelsWhileReading } = setUp()
  expect(await labelsWhileReading(times(12, (n) => ['acme', n]))).toContain('acme')
  await labelsWhileReading([...times(3, (n) => [nameOf(n), 1]), ...times(12, (n) => ['acme', 100 + n])])
  expect(labels()).toEqual(['other'])
  expect(cache.stats().kinds.other.loads).toBe(27)
})

test('the kinds add up to the resource', async () => {
  const { clock, cache, read, stats } = setUp()
  for (let n = 0; n < 20; n++) await Promise.all([read(['user', n]), read(`post:${n}`), read(n)])
  await Promise.all([read(['user', 1]), read(1), cache.invalidate('post:1')])
  await read('post:gone', () => Promise.reject(new Error('no'))).catch(() => {})
  follow(read('post:slow', () => clock.sleep('1s')))
  await clock.advance(1)

  const { kinds } = cache.stats()
  const { flights, watchedKeys, ...total } = stats()
  expect([flights, watchedKeys]).toEqual([1, 0])
  expect(total).toMatchObject({ loads: 61, localHits: 2, failedLoads: 1, runningLoads: 1 })
  expect(kinds).toMatchObject({
    user: { localHits: 1, runningLoads: 0 },
    post: { localHits: 0, failedLoads: 1, writes: 1, runningLoads: 1 },
  })
  for (const [field, value] of Object.entries(total))
    expect([field, Object.values(kinds).reduce((sum, kind: any) => sum + kind[field], 0)]).toEqual([
      field,
      value,
    ])
})

test('the number of labels is bounded', async () => {
  const { read, labels } = setUp()
  for (let kind = 0; kind < 60; kind++) {
    // oxlint-disable-next-line no-implied-eval -- Each kind needs a loader with its own text.
    const load = new Function(`return ${kind}`) as () => unknown
    for (let id = 0; id < 10; id++) await read([nameOf(kind), id], load)
  }
  expect(labels()).toHaveLength(33)
})

test('keys that all have different first words do not escape the limit', async () => {
  const { clock, read, stats } = setUp()
  for (let n = 0; n < 500; n++) follow(read([nameOf(n), 'profile'], () => clock.sleep('1s')))
  await clock.advance(1)
  expect(stats().runningLoads).toBeLessThan(60)
})

test('words that are no longer used leave room for a kind that comes later', async () => {
  const { labelsWhileReading, read, labels } = setUp()
  await labelsWhileReading(times(100, (n) => [nameOf(n), 'profile']))
  for (let id = 0; id < 10; id++) await read(['post', id], () => 'post')
  expect(labels()).toEqual(['post', 'other'])
})

test("the cache's maxConcurrentLoads holds for all kinds together", async () => {
  const { clock, read, stats } = setUp({ maxConcurrentLoads: 3 })
  for (let n = 0; n < 20; n++) follow(read([nameOf(n % 5), n], () => clock.sleep('1s')))
  await clock.advance(1)
  expect(stats()).toMatchObject({ runningLoads: 3, queuedLoads: 17, loadLimit: 3 })
})
