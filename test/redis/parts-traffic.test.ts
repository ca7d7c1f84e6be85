// Wholes on one real Redis: what a hit costs, and what late notices and unusable keys do to them.
import { Redis } from 'ioredis'
import { expect, test, vi } from 'vitest'
import { redisStore } from '../../src/redis/index.js'
import { fleetOn, times } from '../core/rig.js'
import { connect, startRedis, until } from '../support/index.js'
import { startProxy } from '../support/proxy.js'

const server = await startRedis()

function shop(prefix: string, client = connect(server), origin = { price: 100 }, priceOptions = {}) {
  const cache = fleetOn(() => redisStore(client), { prefix })()
  const prices = cache.define('price', {
    load: (_id: number) => origin.price,
    freshFor: '1h',
    ...priceOptions,
  })
  const pages = cache.define('page', { load: (id: number) => prices.get(id), freshFor: '1h' })
  const carts = cache.define('cart', {
    load: (id: number) => prices.getMany(times(10, (n) => 10 * id + n)),
    freshFor: '1h',
  })
  return { cache, prices, pages, carts }
}

/** The length of the longest chain of commands, each sent after the reply to the one before. Heartbeats do not count. */
async function roundTrips(read: () => Promise<unknown>) {
  const send = Reflect.get(Redis.prototype, 'sendCommand')
  let answered = 0
  const spy = vi.spyOn(Redis.prototype, 'sendCommand').mockImplementation(function (
    this: Redis,
    command,
    stream,
  ) {
    if (String(command.toWritable({})).includes('::heartbeat')) return send.call(this, command, stream)
    const trip = answered + 1
    const { resolve } = command
    command.resolve = (reply) => ((answered = Math.max(answered, trip)), resolve(reply))
    return send.call(this, command, stream)
  })
  await read()
  spy.mockRestore()
  return answered
}

test.each([
  ['plain', {}],
  ['tagged', { tags: () => ['prices'] }],
])(
  'a Redis hit of a whole with 10 %s parts takes one more round trip than any other',
  async (name, options) => {
    await shop(name, undefined, undefined, options).carts.getMany([0, 1])
    const client = connect(server)
    const { cache, prices, carts } = shop(name, client, undefined, options)
    await carts.get(0)
    expect([await roundTrips(() => prices.get(0)), await roundTrips(() => carts.get(1))]).toEqual([1, 2])
    expect(cache.stats().resources).toMatchObject({
      cart: { storeHits: 2 },
      price: { storeHits: 1, misses: 0 },
    })
  },
)

test('a process that has not heard of the write of a part cannot store a whole of its old value', async () => {
  const origin = { price: 100 }
  const proxy = await startProxy(server)
  const [writer, late] = [shop('late', undefined, origin), shop('late', connect(proxy), origin)]
  await late.prices.get(7)
  await until(() => late.cache.stats().local.entries === 1)
  proxy.silence(({ subscriber }) => subscriber)
  origin.price = 444
  await writer.prices.invalidate(7)
  await writer.pages.invalidate(7)
  expect(await late.pages.get(7)).toBe(100)
  expect([await writer.pages.get(7), await late.pages.get(7)]).toEqual([444, 444])
})
