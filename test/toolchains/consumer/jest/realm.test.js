// Jest gives a test its own `Object`, `Date`, `Error` and `Promise`. What Node's modules make is no instance of those.
const { readFile } = require('node:fs/promises')
const { setImmediate: nextTurn } = require('node:timers/promises')
const { CacheError, createCache } = require('freshet-cache')
const { redisStore } = require('freshet-cache/redis')
const { Redis } = require('ioredis')

const client = new Redis(globalThis.port, '127.0.0.1')
const prefix = `p${process.pid}`
const [here, there] = [1, 2].map(() => createCache({ store: redisStore(client), prefix }))
afterAll(async () => {
  await Promise.all([here.close(), there.close()])
  await client.quit()
})

let names = 0
/** A resource, and the same one in another cache, which can only read what the first has stored. */
function define(options) {
  const name = `r${names++}`
  const load = () => Promise.reject(new Error('It was not stored.'))
  return [here.define(name, { freshFor: '1m', ...options }), there.define(name, { freshFor: '1m', load })]
}

const row = () => ({ id: 7, at: new Date(5), sizes: [{ name: 'S' }] })
const rich = () => ({
  ...row(),
  seen: new Set([1]),
  by: new Map([['a', row()]]),
  floats: new Float64Array([0.5]),
})
const json = () => ({ id: 7, sizes: [{ name: 'S' }] })

test('what Node makes is from another realm', () => {
  expect(structuredClone({}) instanceof Object).toBe(false)
  expect(nextTurn() instanceof Promise).toBe(false)
})

test('every entry loads', () => {
  for (const entry of require('../entries.json')) expect(Object.keys(require(entry))).not.toEqual([])
})

describe.each([true, false])('with frozen: %s, a loader may return', (frozen) => {
  test.each([
    ['a structured clone', () => structuredClone(rich()), rich()],
    ['the JSON of a response', () => Response.json(json()).json(), json()],
    ['a Buffer', () => readFile(__filename).then((file) => file.subarray(0, 7)), Buffer.from('// Jest')],
    ['encoded text', () => new TextEncoder().encode('a'), new Uint8Array([97])],
    ['a URL', () => nextTurn(new URL('a:b')), new URL('a:b')],
  ])('%s', async (_, load, expected) => {
    for (const resource of define({ load, frozen })) expect(await resource.get(1)).toStrictEqual(expected)
  })
})

test('a key is the same in either realm', async () => {
  const [first, second] = define({ load: (key) => key })
  expect(await first.get(structuredClone(row()))).toStrictEqual(row())
  expect(await second.get(row())).toStrictEqual(row())
  await first.invalidate(row())
  await expect(first.get(structuredClone(row()), { load: () => 'again' })).resolves.toBe('again')
})

test('a registered type is not offered plain data of either realm', async () => {
  const Anything = { is: () => true, encode: () => 0, decode: () => 'claimed' }
  const cache = createCache({ types: { Anything } })
  expect(
    await cache.getOrSet(structuredClone(row()), () => structuredClone(row()), { freshFor: '1m' }),
  ).toStrictEqual(row())
  await cache.close()
})

test('loadMany may return a Map and errors that Node made', async () => {
  const loadMany = () =>
    structuredClone(
      new Map([
        [1, row()],
        [2, new RangeError('No such row.')],
      ]),
    )
  const [rows] = define({ loadMany })
  expect(await rows.getMany(structuredClone([1]))).toStrictEqual([row()])
  await expect(rows.get(2)).rejects.toMatchObject({ name: 'RangeError' })
})

test("a loader's error from Node reaches the caller", async () => {
  const [files] = define({ load: (name) => readFile(`${__dirname}/${name}`) })
  await expect(files.get('missing')).rejects.toMatchObject({ code: 'ENOENT' })
})

test('options, tags and a lifetime may come from Node', async () => {
  const until = () => structuredClone(new Date(Date.now() + 60_000))
  const [first, second] = define({ load: () => 1, freshFor: until, tags: () => structuredClone(['realm']) })
  await first.get(1, structuredClone({ deadline: '1m' }))
  expect(await second.get(1)).toBe(1)
  await there.invalidateTag(structuredClone(['realm']))
  await expect(second.get(1)).rejects.toThrow('It was not stored.')
})

test.each([
  ['shouldCache', { shouldCache: () => nextTurn(false) }],
  [
    'value',
    { value: { '~standard': { version: 1, vendor: 'test', validate: (value) => nextTurn({ value }) } } },
  ],
])('a promise of Node from %s is refused like any other', async (_, options) => {
  const [resource] = define({ load: () => 1, ...options })
  await expect(resource.get(1)).rejects.toMatchObject({
    _tag: 'InvalidValue',
    message: expect.stringMatching(/async/),
  })
})

test('a transaction holds its writes, so the async context works', async () => {
  const [first, second] = define({ load: () => 'old' })
  await first.get(1)
  await here.transaction(async () => {
    await nextTurn()
    await first.invalidate(1)
    expect(await second.get(1)).toBe('old')
  })
  expect(await first.get(1, { load: () => 'new' })).toBe('new')
})

test('scripts are sent again when Redis has lost them', async () => {
  const [first, second] = define({ load: () => 'loaded' })
  await first.set(1, 'before')
  await client.script('FLUSH')
  await first.set(2, 'after')
  expect(await second.get(2)).toBe('after')
})

test('an error is a CacheError after the modules are reset', async () => {
  jest.resetModules()
  const again = require('freshet-cache')
  expect(again.CacheError).not.toBe(CacheError)
  await expect(define({ load: () => 1 })[0].get(NaN)).rejects.toBeInstanceOf(again.CacheError)
})
