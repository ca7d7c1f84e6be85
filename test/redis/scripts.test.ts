// What the scripts do where the memory store cannot be their model: TTLs, a full server and a clock that goes back.
import { beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { succeed } from '../../laws/store/bench.js'
import { HEARTBEAT } from '../../src/redis/scripts/signals.js'
import { connect, startRedis, until } from '../support/index.js'
import { contentOf, itemsOf, keyOf, openSession, scope, tagsOf } from './session.js'

const HOUR_MS = 3_600_000
const TAGS = 'shop::tags'
const about = (ms: number) => expect.closeTo(ms, -5)
const staleValue = () => contentOf('v', { freshMs: 0, staleMs: HOUR_MS })

let server: Awaited<ReturnType<typeof startRedis>>
let admin: ReturnType<typeof connect>
let store: Awaited<ReturnType<typeof openSession>>

beforeAll(async () => {
  server = await startRedis()
  admin = connect(server)
})

beforeEach(async () => {
  await admin.config('SET', 'maxmemory', 0)
  await admin.flushall()
  store = await openSession(connect(server))
})

const ttlOf = (id: string) => admin.pttl(keyOf(id))
const checkTags = (keepMs: number, ...checkpoints: string[]) =>
  succeed(
    store.session.checkTags(
      't',
      keepMs,
      checkpoints.map((checkpoint) => ({ checkpoint, tags: ['a'] })),
    ),
  )

describe('a record lives', () => {
  test.each([
    [HOUR_MS, about(HOUR_MS)],
    [Infinity, -1],
  ])("for another version's %d ms, when a value with a shorter life is committed", async (freshMs, ttl) => {
    await store.fill(['1'], () => contentOf('long', { freshMs }))
    const other = { ...scope, version: '2' }
    const ask = { id: '1', take: 'miss', known: 0, after: undefined } as const
    const [{ lease }]: any = await succeed(store.session.acquire(other, 't', [ask]))
    await store.session.commit(other, [{ id: '1', lease, content: contentOf('short', { freshMs: 1 }) }])()
    expect(await ttlOf('1')).toEqual(ttl)
  })

  test('until a lease that is taken late in its life can no longer commit', async () => {
    await store.fill(['1'], staleValue)
    await admin.pexpire(keyOf('1'), 20_000)
    await store.acquire(['1'], { take: 'stale' })
    expect(await ttlOf('1')).toEqual(about(scope.commitWithinMs))
  })

  test('beyond its backoff', async () => {
    const [lease] = await store.lease(['1'])
    await store.session.release(scope, [{ id: '1', lease, backoff: { failures: 2, waitMs: HOUR_MS } }])()
    expect(await ttlOf('1')).toEqual(about(HOUR_MS + scope.commitWithinMs))
  })

  test('for its stale and error windows once it is marked, and no less than before, since wholes may need it', async () => {
    const windows = {
      '1': { staleMs: HOUR_MS, errorMs: HOUR_MS },
      '2': { staleMs: Infinity },
      '3': {},
      '4': { freshMs: Infinity, staleMs: HOUR_MS },
    }
    const ids = Object.keys(windows)
    await store.fill(ids, (id) => contentOf('v', windows[id]))
    await store.invalidate(ids, 'marked')
    expect(await Promise.all(ids.map(ttlOf))).toEqual([
      about(3 * HOUR_MS),
      -1,
      about(HOUR_MS),
      about(HOUR_MS),
    ])
  })
})

describe('a window begins', () => {
  const stamp = (Date.now() - HOUR_MS / 2) * 1000
  const generation = `${stamp.toString(16)}abcd`

  test('at the commit, however long the load took', async () => {
    await admin.set(keyOf('1'), `F2${generation}}`)
    const commit = { id: '1', lease: { token: 't', generation, stamp }, content: contentOf('v') }
    await store.session.commit({ ...scope, commitWithinMs: HOUR_MS }, [commit])()
    expect(await store.read(['1'])).toMatchObject([{ ageMs: about(0), freshMs: about(HOUR_MS) }])
  })

  test('at the mark, however old the value is', async () => {
    await admin.set(keyOf('1'), `F2${generation}{1:v,,z,z,,}\nv`)
    await store.invalidate(['1'], 'marked')
    expect(await store.read(['1'])).toMatchObject([{ ageMs: about(HOUR_MS / 2), freshMs: about(0) }])
  })
})

test('a heartbeat confirms copies when nothing has been lost', async () => {
  await until(() => succeed(store.session.heartbeat()))
})

test('the tag table lives for as long as any entry needs it, and no longer than twice that', async () => {
  const ttls: number[] = []
  for (const keepMs of [HOUR_MS, 1.5 * HOUR_MS, 1, 3 * HOUR_MS, Infinity, HOUR_MS]) {
    await checkTags(keepMs)
    ttls.push(await admin.pttl(TAGS))
  }
  expect(ttls).toEqual([...[2, 2, 2, 6].map((hours) => about(hours * HOUR_MS)), -1, -1])
})

test('a tag that is invalidated while there is no table is remembered for originLag, in a table that expires', async () => {
  await succeed(store.session.invalidateTags(['a']))
  expect(await admin.zscore(TAGS, '#a')).not.toBeNull()
  expect(await admin.pttl(TAGS)).toEqual(about(2 * HOUR_MS))
})

describe('a full Redis', () => {
  const fillUp = () => admin.config('SET', 'maxmemory', 1)

  test('denies the lease of a stale value, and still gives the value', async () => {
    await store.fill(['1'], staleValue)
    await fillUp()
    const replies = await store.acquire(['1'], { take: 'stale' })
    expect(replies).toMatchObject([{ _tag: 'Denied', entry: { text: 'v' } }])
  })

  test('renews a lease, notes its waiter and releases it', async () => {
    const [lease] = await store.lease(['1'])
    await fillUp()
    await store.session.renew({ ...scope, leaseMs: HOUR_MS }, [{ id: '1', lease }])()
    expect(await store.acquire(['1'])).toMatchObject([{ _tag: 'Held', waitMs: about(HOUR_MS) }])
    expect(await admin.get(keyOf('1'))).toContain('!')
    await store.release(['1'], [lease])
    expect(await itemsOf(admin, '1')).toBe('')
  })

  test('makes the tag table, invalidates a tag and answers the heartbeat', async () => {
    await fillUp()
    const { checkpoint } = await checkTags(HOUR_MS)
    await succeed(store.session.invalidateTags(['a']))
    expect((await checkTags(HOUR_MS, checkpoint)).valid).toEqual([false])
    await succeed(store.session.heartbeat())
  })
})

describe("after Redis's clock has gone back", () => {
  const future = (Date.now() + HOUR_MS) * 1000

  test.each(['a set', 'a mark'])('%s begins a later generation', async (write) => {
    await admin.set(keyOf('1'), `F2${future.toString(16)}abcd}`)
    await (write === 'a set' ? store.write(['1']) : store.invalidate(['1'], 'marked'))
    expect(Number.parseInt(await admin.getrange(keyOf('1'), 2, 14), 16)).toBe(future + 1)
  })

  test('a load gets a later stamp than the value that it replaces', async () => {
    await admin.set(keyOf('1'), `F2${future.toString(16)}abcd{1:v,,z,,,}\nold`)
    const [{ lease }] = await store.acquire(['1'], { after: Infinity })
    expect([lease.stamp, await store.commit(['1'], [lease])]).toEqual([future + 1, ['refreshed']])
  })

  test('an invalidation of a tag is still later than every checkpoint', async () => {
    await checkTags(HOUR_MS)
    await admin.zadd(TAGS, future, '#other')
    const { checkpoint } = await checkTags(HOUR_MS)
    await succeed(store.session.invalidateTags(['a']))
    expect((await checkTags(HOUR_MS, checkpoint)).valid).toEqual([false])
  })
})

test('an invalidation that may not read its record is refused, and is not reported as done', async () => {
  await admin.acl('SETUSER', 'blind', 'on', '>secret', '~*', '&*', '+@all', '-getrange')
  const blind = await openSession(connect(server, { username: 'blind', password: 'secret' }))
  await store.fill(['1'])
  expect(tagsOf(await blind.invalidate(['1']))).toEqual(['StoreRefused'])
})

test('a heartbeat moves its key on only if that holds what was expected', async () => {
  const beat = async (expected: string) => Number((await admin.eval(HEARTBEAT, 1, 'beat', expected))[1])
  await admin.set('beat', 5)
  expect(await beat('6')).toBe(5)
  expect((await beat('5')) / 1000).toEqual(about(Date.now()))
  await admin.del('beat')
  expect((await beat('5')) / 1000).toEqual(about(-Date.now()))
})
