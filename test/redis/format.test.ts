// Stored examples of format 2. Records outlive releases, so a change that fails here needs a new format number.
import type { Redis } from 'ioredis'
import { beforeAll, beforeEach, describe, expect, test } from 'vitest'
import { keyId } from '../../src/encoding/key.js'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { millisOf, parseRecord } from '../../src/redis/records/format.js'
import { cleanUp, connect, startRedis, until } from '../support/index.js'
import { contentOf, openSession, scope } from './session.js'

class Point {
  constructor(readonly x: number) {}
}

let client: Redis
beforeAll(async () => void (client = connect(await startRedis())))
beforeEach(async () => {
  await client.flushall()
})

/** A resource in a cache of its own. A miss gives 'loaded'. */
function open(options: object = {}) {
  const cache = createCache({ store: redisStore(client), prefix: 'shop', types: { Point } })
  cleanUp(() => cache.close({ drain: 0 }))
  const load = async (_key: any): Promise<unknown> => 'loaded'
  const windows = { freshFor: Infinity, staleFor: Infinity, missingFor: Infinity, jitter: 0 }
  return { cache, item: cache.define('item', { ...windows, load, ...options }) }
}

/** In the examples of whole records, `ÿ` stands for the byte 0xFF. */
const store = (record: string) => client.set('shop:item:a', Buffer.from(record, 'latin1'))
const stored = async () => (await client.getBuffer('shop:item:a'))!.toString('latin1')

const START = 'F25af3107a40000abcd'
const ENDLESS_HEAD = `${START}{1:v,,z,,,}`

describe('the text of a value', () => {
  const asNothing = (data: null | undefined) => ({
    value: { encode: () => data, decode: () => ({ _tag: 'Right', right: 'none' }) },
  })
  test.for<[string, unknown, string, object?]>([
    ['empty text', '', '\n@'],
    ['short text', 'é😀\n}', '\nEé😀\n}'],
    ['the longest short text', 'x'.repeat(62), `\n~${'x'.repeat(62)}`],
    ['longer text', 'x'.repeat(63), `\n"63,${'x'.repeat(63)}`],
    ['ill-formed text', 'a\ud800', '\n\'I"a\\ud800"'],
    ['numbers', [0, 12.5, -3, 1e21, 1e-7], '\n<5,0,12.5,-3,1e+21,1e-7,'],
    ['numbers that JSON lacks', [NaN, Infinity, -Infinity, -0], '\n<4,#CNaN#HInfinity#I-Infinity#B-0'],
    ['a bigint', -12n, '\n$C-12'],
    ['constants', [true, false, null, undefined], '\n<4,+!?/'],
    ['a missing null', null, '\n?'],
    ['a missing undefined', undefined, '\n/'],
    ['objects', [{ id: 1, of: { n: 'a' } }, { n: 'b' }], 'id,of\tn\n<2,(0,1,(1,Aa(1,Ab'],
    ['unusual property names', { 'a,b': {} }, '["a,b"]\t[]\n(0,(1,'],
    ['a Map', new Map([['a', 1]]), '\n:2,Aa1,'],
    ['a Set', new Set([1, 2]), '\n;2,1,2,'],
    ['Dates', [new Date(1500), new Date(NaN)], '\n<2,%1500,%#CNaN'],
    ['a Buffer', Buffer.from([0, 255]), '\n&FBufferDAP8='],
    ['a typed array', new Uint16Array([1]), '\n&KUint16ArrayDAQA='],
    ['an ArrayBuffer', new Uint8Array([3]).buffer, '\n&KArrayBufferDAw=='],
    ['a registered class', new Point(1), 'x\n*EPoint(0,1,'],
    ['a URL', new URL('a:b'), '\n*CURLCa:b'],
    ['what a codec encodes as null', 'none', '\n=?', asNothing(null)],
    ['what a codec encodes as undefined', 'none', '\n=/', asNothing(undefined)],
  ])('%s', async ([, value, text, options]) => {
    await open({ ...options, load: (_key: string) => value }).item.get('written')
    const record = await until(async () =>
      /^[^}]*:v[^}]*\}\n(.*)/s.exec((await client.get('shop:item:written'))!),
    )
    expect(record[1]).toBe(text)

    await client.set('shop:item:a', `${ENDLESS_HEAD}\n${text}`)
    expect(await open({ ...options, load: (_key: string) => Promise.reject() }).item.get('a')).toStrictEqual(
      value,
    )
  })
})

test.for<[unknown, string]>([
  ['a:b é', 'a:b é'],
  ['', ''],
  [7, '7'],
  [-7n, '-7'],
  [1.5, '1.5'],
  ['~a', '~"~a"'],
  ['{a}', '~"\\u007ba\\u007d"'],
  ['\ud800', '~"\\ud800"'],
  [true, '~true'],
  [new Date(1500), '~1970-01-01T00:00:01.500Z'],
  [['a"', 1, 2n, null, undefined, []], '~["a\\"","1","2",null,undefined,[]]'],
  [{ b: 1, a: { c: false }, gone: undefined, d: {} }, '~("a":("c":false),"b":"1","d":())'],
  [new Point(1), '~<"Point">("x":"1")'],
  [new URL('a:b'), '~<"URL">"a:b"'],
])('the id of the key %o is %s', async ([key, id]) => {
  await open().item.set(key, 'set')
  expect(await client.keys('shop:item:*')).toEqual([`shop:item:${id}`])

  await client.set(`shop:item:${id}`, `${ENDLESS_HEAD}\n\nFstored`)
  expect(await open().item.get(key)).toBe('stored')
})

test('the id of no key', () => expect(keyId(undefined)).toBe('~undefined'))

describe('a record that is written now', () => {
  const windows = { freshMs: 600_000, staleMs: Infinity, errorMs: 0, loadMs: 41 }
  /** `…` stands for hex digits that depend on the clock, and `#` for decimal ones. */
  const like = (example: string) =>
    new RegExp(
      `^${example
        .replace(/[$()*+.?[\\\]^{|}]/g, '\\$&')
        .replaceAll('…', '[\\da-f]+')
        .replaceAll('#', '\\d+')}$`,
    )
  const hex = (stamp: number) => stamp.toString(16)

  test('has a lease, which another may wait for, and then a value', async () => {
    const { acquire, commit } = await openSession(client)
    const [{ lease }] = await acquire(['a'], {}, 'token')
    expect(lease.generation).toMatch(new RegExp(`^${hex(lease.stamp)}[\\da-z]{4}$`))
    const leased = `F2${lease.generation}{1:ltoken.0,${lease.stamp},${Math.floor(lease.stamp / 1000) + 60_000}`
    expect(await stored()).toBe(`${leased}}`)
    await acquire(['a'])
    expect(await stored()).toBe(`${leased}!}`)
    await commit(['a'], [lease], () => contentOf('\nAx', windows))
    expect(await stored()).toMatch(like(`F2${lease.generation}{1:v,…,927c0,z,,29}\n\nAx`))
  })

  test('has tags, a computed lifetime, and room in the head of a large value', async () => {
    const { fill } = await openSession(client)
    const text = `\n"4096,${'x'.repeat(4096)}`
    const tagging = { checkpoint: '12.34', tags: ['a', 'b"'] }
    await fill(['a'], () => contentOf(text, { ...windows, computedMs: 255, tagging }))
    expect((await stored()).slice(19)).toMatch(
      like(`{1:v,…,927c0,z,,29,ff${' '.repeat(128)}}["12.34",["a","b\\""]]\n${text}`),
    )
  })

  test('has its parts, and remembers a refresh and two marks', async () => {
    const { lease, commit, invalidate } = await openSession(client)
    const [granted] = await lease(['a'])
    const parts = [
      { resource: 'price', version: '1', id: '7', stamp: 5, createdAt: 2, tagging: undefined },
      { resource: 'user', version: 'two', id: 'x', stamp: 6, tagging: { checkpoint: '1.2', tags: ['t'] } },
    ]
    await commit(['a'], [granted!], () => contentOf('\nAw', { freshMs: 0 }))
    const [second] = await lease(['a'])
    await commit(['a'], [second!], () => ({ ...contentOf('\nAx', windows), parts, provisional: true }))
    const body = '[null,null,[["price","1","7",5,null,null,3],["user","two","x",6,"1.2",["t"]]]]\n\nAx'
    expect(await stored()).toMatch(
      like(`F2${granted!.generation}{1:r${second!.stamp}{1:v${hex(second!.stamp)},…,927c0,z,,29,,1}${body}`),
    )
    await invalidate(['a'], 'marked')
    const firstMark = (await stored()).slice(2, 15)
    await invalidate(['a'], 'marked')
    expect((await stored()).slice(19, 48)).toBe(`,${hex(granted!.stamp)},${firstMark}{`)
  })

  test('has no value after an invalidation under originLag', async () => {
    const { session } = await openSession(client)
    await session.invalidate({ ...scope, lagMs: 60_000 }, 'ended', ['a'])()
    expect(await stored()).toMatch(/^F2([\da-f]{13})[\da-z]{4},\1}$/)
  })

  test('has several versions, and marks them all', async () => {
    const { session, lease, commit, invalidate } = await openSession(client)
    const [first] = await lease(['a'])
    await commit(['a'], [first!], () => contentOf('\nAx', windows))
    const other = { ...scope, version: 'two' }
    const granted: any = await session.acquire(other, 't', [
      { id: 'a', take: 'miss', known: 0, after: undefined },
    ])()
    const second = granted.right[0].lease
    await session.commit(other, [{ id: 'a', lease: second, content: contentOf('\nAy') }])()
    expect(await stored()).toMatch(
      like(`F2${first!.generation}{1:v,…,927c0,z,,29{two:v${hex(second.stamp)},…,36ee80,,,}\n\nAyÿ\n\nAx`),
    )
    await invalidate(['a'], 'marked')
    expect((await stored()).slice(19)).toMatch(
      like(
        `,${hex(first!.stamp)},{1:v!${hex(first!.stamp)},…,…,z,,29{two:v!${hex(second.stamp)},…,…,,,}\n\nAyÿ\n\nAx`,
      ),
    )
  })

  test('has a backoff', async () => {
    const { session, lease } = await openSession(client)
    const [held] = await lease(['a'])
    await session.release(scope, [{ id: 'a', lease: held!, backoff: { failures: 3, waitMs: 5000 } }])()
    const record = (await stored()).replace(/ *\}$/, '}')
    expect(record).toMatch(like(`F2${held!.generation}{1:b#,3,${held!.stamp}}`))
    const releasedAt = Number(/:b(\d+)/.exec(record)![1]) - 5000
    expect(releasedAt).toBeGreaterThanOrEqual(Math.floor(held!.stamp / 1000))
    expect(releasedAt).toBeLessThanOrEqual(millisOf(await client.time()))
  })

  test('has a tag table beside it', async () => {
    const { cache, item } = open({ tags: () => ['a'] })
    await item.set('a', 'x')
    await cache.invalidateTag('a')
    const table = await client.zrange('shop::tags', '0', '-1', 'WITHSCORES')
    expect(table.join(' ')).toMatch(/^floor -\d{16} epoch -\d+ # (\d{16}) #a \1$/)
    expect(await stored()).toContain(`}["${table[3]!.slice(1)}.${table[1]!.slice(1)}",["a"]]\n`)
  })
})

// The generation began at 1,600,000,000,000 ms, in 2020. 4,102,444,800,000 ms is in 2100.
describe('a stored record', () => {
  test('gives each of its fields', async () => {
    const record = `${START}{1:v,a,64,c8,z,29,ff{2:v!5af3107a41388,,,,,{2:lt.0,1600000000009000,1600000003000!{3:b1600000000500,2,7  }\n\nAyÿ["1.2",["a"]]\n\nAx`
    expect(parseRecord(Buffer.from(record, 'latin1'), 1_600_000_000_030)).toEqual({
      format: 2,
      generation: '5af3107a40000abcd',
      versions: [
        {
          version: '1',
          entry: {
            text: '\nAx',
            stamp: 1_600_000_000_000_000,
            createdAt: 1_600_000_000_000_000,
            marked: false,
            ageMs: 20,
            freshMs: 80,
            staleMs: 200,
            errorMs: Infinity,
            loadMs: 41,
            computedMs: 255,
            tagging: { checkpoint: '1.2', tags: ['a'] },
          },
        },
        {
          version: '2',
          entry: expect.objectContaining({
            text: '\nAy',
            stamp: 1_600_000_000_005_000,
            marked: true,
            freshMs: -25,
          }),
          lease: { token: 't.0', stamp: 1_600_000_000_009_000, remainingMs: 2970 },
        },
        { version: '3', backoff: { failures: 2, remainingMs: 470 } },
      ],
    })
  })

  test('is served while one of its windows is open', async () => {
    await store(`${START}{1:v,a,3e800000000,,,29}\n\nAx`)
    expect(await open().item.get('a', { fresh: true })).toBe('x')
    await store(`${START}{1:v,a,64,3e800000000,,29}\n\nAx`)
    expect(await open().item.get('a')).toBe('x')
    await store(`${START}{1:v,a,64,64,64,29}\n\nAx`)
    expect(await open().item.get('a')).toBe('loaded')
  })

  test('gives each version its own value', async () => {
    await store(`${START}{1:v,,z,,,{two:v5af3107a41388,,z,,,{3:v,,z,,,   }\n\nAzÿ\n\nAyÿ\n\nAx`)
    const read = (version: unknown) => open({ version }).item.get('a')
    expect([await read(1), await read('two'), await read(3), await read(4)]).toEqual([
      'x',
      'y',
      'z',
      'loaded',
    ])
  })

  test('is judged by a stored tag table', async () => {
    await client.zadd('shop::tags', -100, 'floor', -12, 'epoch', 200, '#a', 300, '#b')
    const read = async (tagging: string) => {
      await store(`${ENDLESS_HEAD}${tagging}\n\nAx`)
      const { cache, item } = open({ tags: () => [] })
      return item.get('a').finally(() => cache.close())
    }
    expect(await read('["12.200",["a","c"]]')).toBe('x')
    for (const ended of ['["12.200",["b"]]', '["12.99",["c"]]', '["13.300",["c"]]'])
      expect(await read(ended)).toBe('loaded')
  })

  test('that is marked is served, and refreshed', async () => {
    await store(`${START}{1:v!5af3107a40000,a,0,z,,29}\n\nAx`)
    const { item } = open()
    expect(await item.get('a')).toBe('x')
    await until(async () => (await item.get('a')) === 'loaded')
  })

  test.for([
    ['a lease', '{1:lother.0,1600000000000000,4102444800000!', 'Held'],
    ['a backoff', '{1:b4102444800000,2,1600000000000000', 'BackingOff'],
  ] as const)('with %s holds up a load until that ends', async ([, item, reply]) => {
    await store(`${START}${item}}`)
    expect(await (await openSession(client)).acquire(['a'])).toMatchObject([{ _tag: reply }])
    await expect(open().item.get('a', { deadline: 100 })).rejects.toThrow()
    await store(`${START}${item.replace('4102444800000', '1600000003000')}}`)
    expect(await open().item.get('a')).toBe('loaded')
  })

  test('may have further fields, items and elements, which are passed over', async () => {
    await client.zadd('shop::tags', -100, 'floor', -12, 'epoch')
    await store(
      `${START},,,more{1:xitem{1:v,,z,z,,29,,,7,field{2:lt,1,4102444800000,field{3:b4102444800000,2,1,field}` +
        '["12.100",["a"],null,{"element":1}]\n\nAx',
    )
    const { session, acquire } = await openSession(client)
    const { item } = open({ tags: () => ['a'] })
    expect(await item.get('a', { fresh: true })).toBe('x')
    expect(await acquire(['a'])).toMatchObject([{ _tag: 'Hit', entry: { text: '\nAx', loadMs: 41 } }])
    const ask = { id: 'a', take: 'miss', known: 0, after: undefined } as const
    for (const [version, _tag] of [
      ['2', 'Held'],
      ['3', 'BackingOff'],
    ] as const)
      expect(await session.acquire({ ...scope, version }, 'mine', [ask])()).toMatchObject({
        right: [{ _tag }],
      })

    await item.markStale('a')
    expect(await item.get('a', { fresh: true })).toBe('loaded')
    await until(async () => (await stored()).endsWith('Floaded'))
    expect((await stored()).slice(19)).toMatch(/^,[\da-f]{13},,more\{/)
  })
})
