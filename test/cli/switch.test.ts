import { describe, expect, test } from 'vitest'
import { audit } from '../../src/cli/audit/command.js'
import { disable } from '../../src/cli/disable/command.js'
import { doctor } from '../../src/cli/doctor/command.js'
import { enable } from '../../src/cli/enable/command.js'
import { inspect } from '../../src/cli/inspect/command.js'
import { UsageError } from '../../src/cli/outcome.js'
import { redisStore } from '../../src/redis/index.js'
import { fleetOn } from '../core/rig.js'
import { connect, startCluster, startProxy, startRedis, until } from '../support/index.js'
import { run } from './run.js'

const [server, cluster] = await Promise.all([startRedis(), startCluster()])
const places = [
  { name: 'one server', url: server.url, client: () => connect(server) },
  { name: 'a Cluster', url: cluster.primaries[0].url, client: () => cluster.connect() },
]
let prefixes = 0

/** A running process that has stored page 7. Its price has changed since, and nobody has invalidated it. */
async function shop({ url, client } = places[0], keyPrefix?: string) {
  const prefix = `shop${prefixes++}`
  const origin = { price: 100 }
  function start(redis = client()) {
    const cache = fleetOn(() => redisStore(redis), { prefix })()
    cache.events$.subscribe()
    const prices = cache.define('price', { load: (_id: number) => origin.price, freshFor: '1h' })
    const pages = cache.define('page', { load: (id: number) => prices.get(id), freshFor: '1h' })
    return { cache, prices, pages, disabled: () => cache.stats().disabled.resources.join() }
  }
  const app = start()
  await app.pages.get(7)
  await until(() => app.cache.stats().resources.page.flights === 0)
  origin.price = 444
  return { app, start, origin, target: { url, prefix, keyPrefix } }
}

describe.each(places)('on $name', (place) => {
  test('disable reaches the processes, also a later one, doctor shows it, and enable brings nothing back', async () => {
    const { app, start, origin, target } = await shop(place)
    expect(await disable(target, 'price')).toMatchObject({
      ok: true,
      data: { disabled: { all: false, resources: ['price'] } },
      text: expect.stringContaining(`freshet-cache enable <url> price --prefix ${target.prefix}`),
    })
    expect(await start().pages.get(7)).toBe(444)
    await until(() => app.disabled() === 'price')
    expect(await app.pages.get(7)).toBe(444)
    const { text } = await doctor({ ...target, cluster: place.name === 'a Cluster' })
    expect(text).toMatch(/warn +caching +disabled: "price"/)

    origin.price = 555
    expect((await enable(target, undefined)).text).toMatch(
      /^Invalidated and enabled "price"\.\nNothing is disabled under .*$/,
    )
    await until(() => app.disabled() === '')
    expect(await app.pages.get(7)).toBe(555)
    await until(() => app.cache.stats().resources.page.flights === 0)
    origin.price = 666
    expect(await start().pages.get(7)).toBe(555)
  })

  test('the setting never expires, outlasts invalidateAll, and is restored when it is deleted', async () => {
    const { app, start, target } = await shop(place)
    const [admin, key] = [place.client(), `${target.prefix}::switch:state`]
    await app.cache.disable()
    await app.cache.invalidateAll()
    expect(await admin.pttl(key)).toBe(-1)
    await admin.del(key)
    await until(async () => (await admin.pttl(key)) === -1)
    const late = start()
    await late.prices.get(7)
    expect(late.cache.stats().disabled.all).toBe(true)
  })
})

test('a restart of Redis does not switch caching on', async () => {
  const own = await startRedis()
  const { app, start } = await shop({ name: '', url: own.url, client: () => connect(own) })
  await app.cache.disable('price')
  await own.kill()
  await own.restart()
  const late = start()
  await until(async () => (await late.prices.get(8), late.disabled() === 'price'))
})

test('a process that hears no notices follows too', async () => {
  const { app, start } = await shop()
  const relay = await startProxy(server)
  relay.dropMessages()
  const deaf = start(connect(relay))
  expect(await deaf.pages.get(7)).toBe(100)
  await app.cache.disable('price')
  await until(async () => (await deaf.pages.get(7)) === 444)
})

test('a mistyped resource or prefix changes nothing, and names the nearest', async () => {
  const { app, target } = await shop()
  const outcomes = await Promise.all([
    disable(target, 'prcie'),
    enable(target, 'prcie'),
    disable({ ...target, prefix: `${target.prefix}x` }, undefined),
    disable(target, 'all'),
  ])
  expect(outcomes.map(({ ok }) => ok)).toEqual([false, false, false, false])
  expect(outcomes[3].text).toMatch(/For every resource, leave the name out\.$/)
  for (const { text } of outcomes.slice(0, 2)) expect(text).toContain('Did you mean "price"?')
  expect(await connect(server).keys(`${target.prefix}*:switch:*`)).toEqual([])
  expect(await app.pages.get(7)).toBe(100)
  await expect(disable(target, '')).rejects.toThrow(UsageError)
})

test('enable takes a name that nothing but the switch knows, and says if there was nothing to do', async () => {
  const { app, target } = await shop(
    { ...places[0], client: () => connect(server, { keyPrefix: 'eu:' }) },
    'eu:',
  )
  await app.cache.disable('retired')
  expect((await enable(target, 'price')).text).toMatch(/^"price" was not disabled\.\n.*: "retired"\.$/)
  expect((await enable(target, 'retired')).text).toMatch(/^Invalidated and enabled "retired"/)
  expect(await app.pages.get(7)).toBe(100)
})

test('from a shell, everything is disabled, and doctor then still passes', async () => {
  const { app, target } = await shop()
  const { code, stdout } = await run(['disable', target.url, '--prefix', target.prefix, '--json'])
  expect([code, JSON.parse(stdout).disabled]).toEqual([0, { all: true, resources: [], except: [] }])
  await until(() => app.disabled() === 'page,price')
  await enable(target, 'price')
  expect(await doctor({ ...target, cluster: false })).toMatchObject({
    ok: true,
    text: expect.stringContaining('disabled: every resource except "price"'),
  })
})

test.for(['one server', 'a Cluster'])(
  '%s that is full takes disable and enable, and still no value',
  async (kind) => {
    const nodes = kind === 'a Cluster' ? cluster.primaries : [server]
    const { app, target } = await shop(places.find(({ name }) => name === kind))
    const admins = nodes.map((node) => connect(node))
    const limit = (bytes: number) =>
      Promise.all(admins.map((admin) => admin.config('SET', 'maxmemory', bytes)))
    await limit(1)
    try {
      expect((await disable(target, 'price')).ok).toBe(true)
      await until(async () => (await app.pages.get(7)) === 444)
      expect((await enable(target, 'price')).ok).toBe(true)
      await until(() => app.disabled() === '')
      await expect(app.prices.set(8, 1)).rejects.toThrow('memory is full')
    } finally {
      await limit(0)
    }
  },
)

test('disable says if no process answered, and audit and inspect say what is disabled', async () => {
  const { app, target } = await shop()
  expect((await disable(target, 'price')).text).not.toContain('no process answered')
  await expect(audit(target, 'price', {}, () => {})).rejects.toThrow('Caching is disabled for "price"')
  expect((await inspect(target.url, ['price'], target)).text).toMatch(/^ +7 +Disabled /m)
  await app.cache.close()
  expect((await disable(target, 'page')).text).toContain('But no process answered')
})
