// How many round trips a miss takes, through a relay that holds each reply back.
import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { redisStore } from '../../src/redis/index.js'
import { fleetOn, times } from '../core/rig.js'
import { connect, startProxy, startRedis, until } from '../support/index.js'

const server = await startRedis()
let prefixes = 0

async function shop(prefix = `shop${prefixes++}`) {
  const relay = await startProxy(server)
  const cache = fleetOn(() => redisStore(relay.url, { readTimeout: '5s' }), { prefix })()
  const origin = { price: 100, loads: 0 }
  const define = (name, load, options = {}) => cache.define(name, { load, freshFor: '1h', ...options })
  const price = () => (origin.loads++, origin.price)
  const prices = define('price', price)
  const tagged = define('tagged', price, { tags: () => ['prices'] })
  const pages = define('page', (id) => prices.getMany(times(3, (n) => `${id}-${n}`)))
  const sites = define('site', (id) => pages.getMany(times(2, (n) => `${id}-${n}`)))
  await define('greeting', () => 'hello').get(0)
  const idle = () => until(() => Object.values(cache.stats().resources).every(({ flights }) => flights === 0))

  async function roundTrips(read: () => Promise<unknown>) {
    await idle()
    relay.delay(30)
    const count = relay.countRoundTrips(/::heartbeat/)
    await read()
    const trips = count()
    relay.delay(0)
    return trips
  }
  return { cache, prefix, origin, relay, prices, tagged, pages, sites, roundTrips, idle }
}

const COLD = [
  ['a cold key', 'prices', 2, 1],
  ['a cold key with tags', 'tagged', 2, 1],
  ['a cold whole with cold parts', 'pages', 4, 2],
  ['two levels of them', 'sites', 6, 3],
] as const

test.for(COLD)(
  '%s takes few round trips, and fewer after a run of misses',
  async ([, name, first, later]) => {
    const rig = await shop()
    expect(await rig.roundTrips(() => rig[name].get('first'))).toBe(first)
    for (const key of times(4, String)) await rig[name].get(key)
    expect(await rig.roundTrips(() => rig[name].get('later'))).toBe(later)
  },
)

test.for([
  ['invalidated it', 'writer', 2],
  ['heard of that', 'listener', 2],
  ['holds no copy', 'newcomer', 4],
] as const)('a whole follows its part in few round trips, in a process that %s', async ([, name, trips]) => {
  const writer = await shop()
  const fleet = { writer, listener: await shop(writer.prefix), newcomer: await shop(writer.prefix) }
  await writer.pages.get(7)
  await fleet.listener.prices.getMany(['7-0', '7-1', '7-2'])
  await Promise.all([fleet.listener.pages.get(7), writer.idle()])
  await writer.prices.invalidate('7-1')
  await until(() => fleet.listener.pages.peek(7)._tag === 'Expired')
  const reader = fleet[name]
  reader.origin.price = 444
  expect(
    await reader.roundTrips(async () => expect(await reader.pages.get(7)).toEqual([100, 444, 100])),
  ).toBe(trips)
})

test('a reader who has a part with a new value does not then get a whole with the old one', async () => {
  const { cache, relay, origin, idle } = await shop()
  const brief = cache.define('brief', { load: () => origin.price, freshFor: '100ms' })
  const total = cache.define('total', { load: async () => 2 * (await brief.get(7)), freshFor: '1h' })
  await total.get(1)
  await idle()
  await until(() => brief.peek(7)._tag === 'Expired')
  origin.price = 444
  relay.delay(30)
  expect([await brief.get(7), await total.get(1)]).toEqual([444, 888])
})

test('after a hit, keys are read plainly again', async () => {
  const [a, admin] = [await shop(), connect(server)]
  const b = await shop(a.prefix)
  await a.prices.getMany(['x', 'y'])
  for (const key of times(4, String)) await b.prices.get(key)
  await Promise.all([a.idle(), b.idle()])
  expect([await b.prices.get('x'), b.origin.loads]).toEqual([100, 4])
  await admin.config('RESETSTAT')
  await b.prices.get('y')
  expect(await admin.info('commandstats')).not.toContain('cmdstat_getrange')
})

test('right after a miss, the key is Fresh and the next read is a hit', async () => {
  const { cache, relay, prices, origin } = await shop()
  relay.delay(30)
  await prices.get(7)
  expect(prices.peek(7)).toEqual({ _tag: 'Fresh', value: 100 })
  expect(await cache.transaction(() => prices.get(7))).toBe(100)
  expect([await prices.get(7), origin.loads]).toEqual([100, 1])
  expect(cache.stats().resources.price).toMatchObject({ misses: 1, localHits: 2 })
})

test.for([
  ['invalidate', ({ tagged }) => tagged.invalidate(7)],
  ['invalidateTag', ({ cache }) => cache.invalidateTag('prices')],
] as const)('%s right after a miss wins', async ([, write]) => {
  const rig = await shop()
  rig.relay.delay(30)
  await rig.tagged.get(7)
  rig.origin.price = 444
  await write(rig)
  expect([rig.tagged.peek(7)._tag, await rig.tagged.get(7)]).toEqual(['Expired', 444])
})

test('the value is stored even if the process exits as soon as it has it', async () => {
  const { prefix, prices, origin } = await shop()
  const script = `
    import { createCache } from './src/index.ts'
    import { redisStore } from './src/redis/index.ts'
    const cache = createCache({ store: redisStore('${server.url}'), prefix: '${prefix}' })
    await cache.define('price', { load: () => 444, freshFor: '1h' }).get(7)
    process.exit()`
  await promisify(execFile)(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script])
  expect([await prices.get(7), origin.loads]).toEqual([444, 0])
})

test('a whole follows the next value of a part whose commit Redis has refused', async () => {
  const { cache, prefix, origin, idle } = await shop()
  const admin = connect(server)
  const part = cache.define('part', {
    load: () => admin.config('SET', 'maxmemory', '1').then(() => origin.price),
    freshFor: '1h',
  })
  const load = async () => {
    const price = await part.get(7)
    await until(() => cache.stats().resources.part.flights === 0)
    await admin.config('SET', 'maxmemory', '0')
    return 2 * price
  }
  expect(await cache.define('total', { load, freshFor: '1h' }).get(1)).toBe(200)
  await idle()

  const other = (await shop(prefix)).cache
  const reloaded = other.define('part', { load: () => 444, freshFor: '1h' })
  const total = other.define('total', { load: async () => 2 * (await reloaded.get(7)), freshFor: '1h' })
  expect([await reloaded.get(7), await total.get(1)]).toEqual([444, 888])
})
