import { AsyncLocalStorage } from 'node:async_hooks'
import { describe, expect, test } from 'vitest'
import { coreOf } from '../../../src/cache/core.js'
import { currentLoad } from '../../../src/cache/load/load-scope.js'
import { outcomeOf } from '../../../src/cli/audit/report.js'
import { auditedFleet, pathsByKey, range } from './fleet.js'

/** The ways to cache `load(id)`. Each gives a read, an invalidation and the resource's name, and spells a key's id. */
const WAYS = {
  define(cache, load, options) {
    const { get, invalidate } = cache.define('price', { load: (id) => load(id), freshFor: '1h', ...options })
    return { get: (id) => get(id), invalidate, name: 'price', idOf: String }
  },
  loadMany(cache, load, options) {
    const loadMany = async (ids) => new Map(await Promise.all(ids.map(async (id) => [id, await load(id)])))
    const { getMany, invalidate } = cache.define('price', { loadMany, freshFor: '1h', ...options })
    return { get: async (id) => (await getMany([id]))[0], invalidate, name: 'price', idOf: String }
  },
  memoize(cache, load, options) {
    const get = cache.memoize('price', (id) => load(id), { freshFor: '1h', ...options })
    return { get, invalidate: get.invalidate, name: 'price', idOf: (id) => `~["${id}"]` }
  },
  getOrSet: (cache, load, options) => ({
    get: (id) => cache.getOrSet(`price:${id}`, () => load(id), { freshFor: '1h', ...options }),
    invalidate: (id) => cache.invalidate(`price:${id}`),
    name: 'getOrSet',
    idOf: (id) => `price:${id}`,
  }),
}

describe.each(Object.keys(WAYS))('through %s', (way) => {
  async function shop(load, count = 12, options = {}) {
    const fleet = auditedFleet()
    const { cache, eventsOf } = fleet.spawn()
    const prices = WAYS[way](cache, load, options)
    const readAll = () => Promise.all(range(count).map((id) => prices.get(id)))
    await fleet.clock.run(readAll())
    return { ...fleet, cache, eventsOf, prices, readAll }
  }

  test('a forgotten invalidation is reported with its key, age and paths, and the reader still gets hits', async () => {
    const rows = range(12).map((id) => ({ id, price: 100, name: 'secret' }))
    const { audit, serve, clock, cache, prices, readAll } = await shop((id) => ({ ...rows[id] }))
    await clock.advance('10m')
    rows[7].price = 4242
    serve(readAll)

    const { of, findings } = await audit()

    expect(of(prices.name)).toMatchObject({ checked: 12, differing: 1, unstable: [] })
    expect(pathsByKey(of(prices.name))).toEqual({ [prices.idOf(7)]: ['value.price'] })
    expect(of(prices.name).differences[0].ageMs).toBeGreaterThan(600_000)
    expect(JSON.stringify(findings)).not.toMatch(/4242|secret/)
    expect((await prices.get(7)).price).toBe(100)
    expect(cache.stats().resources[prices.name]).toMatchObject({
      misses: 12,
      loads: 12,
      audited: 12,
      mismatches: 1,
    })
    expect(coreOf(cache).sampling.active).toBeUndefined()
  })

  test('--values shows both sides, and --repair makes the next read right', async () => {
    let price = 1
    const { audit, serve, prices, readAll } = await shop(() => ({ price }), 1)
    price = 2
    serve(readAll)
    const { of } = await audit({ values: true, repair: true })
    expect(of(prices.name).differences).toMatchObject([
      { repaired: true, places: [{ stored: '1', loaded: '2' }] },
    ])
    expect(await prices.get(0)).toEqual({ price: 2 })
  })

  test('writes whose invalidations take 2.9 s are never reported', async () => {
    const rows = range(12).map(() => 0)
    const { audit, serve, clock, prices, readAll } = await shop((id) => rows[id])
    let turn = 0
    serve(() => {
      const id = (turn++ / 5) % 12
      if (Number.isInteger(id)) {
        rows[id]++
        clock.timer(() => void prices.invalidate(id), 2900)
      }
      return readAll()
    })
    const { of } = await audit({ forMs: 30_000 })
    expect(of(prices.name)).toMatchObject({ differences: [], unstable: [] })
    expect(of(prices.name).replaced).toBeGreaterThan(10)
  })

  test('a timestamp is reported once for the resource, and a wrong price beside it is still found', async () => {
    const rows = range(6).map(() => 1)
    let now = () => 0
    let calls = 0
    const load = (id) => ({
      price: rows[id],
      at: new Date(now()),
      second: Math.floor(now() / 1000),
      trace: 'x'.repeat(++calls),
    })
    const { audit, serve, clock, prices, readAll } = await shop(load, 6)
    now = () => clock.now()
    await clock.advance('1m')
    rows[3] = 2
    serve(readAll)
    const { of, request, findings } = await audit({ forMs: 20_000 })
    expect(of(prices.name)).toMatchObject({
      checked: 6,
      unstable: ['value.at', 'value.second', 'value.trace'],
    })
    expect(pathsByKey(of(prices.name))).toEqual({ [prices.idOf(3)]: ['value.price'] })
    expect(outcomeOf(request, findings).text.match(/another result each time/g)).toHaveLength(1)
  })

  test.each([2, 200])('a tenant that is missing from the key shows up, among %i tenants', async (count) => {
    const tenant = new AsyncLocalStorage<number>()
    const nameOf = (index = 0) => String(index).replace(/\d/g, (digit) => 'abcdefghij'[digit])
    const { audit, serve, prices } = await shop(async () => ({ owner: nameOf(tenant.getStore()) }), 1)
    let turn = 0
    serve(() => range(2).map(() => tenant.run(turn++ % count, () => prices.get(0))))
    const { of } = await audit({ forMs: 30_000 })
    expect(pathsByKey(of(prices.name))).toEqual({ [prices.idOf(0)]: ['value.owner'] })
  })

  test('no second has more than five loads, and a hot key is not checked before the cold ones are', async () => {
    const loads: [number, number][] = []
    let now = () => 0
    const { audit, serve, clock, prices } = await shop((id) => (loads.push([now(), id]), id), 40)
    now = () => clock.now()
    loads.length = 0
    let turn = 0
    serve(() => [...range(50).map(() => prices.get(0)), prices.get(turn++ % 40)])
    const { of } = await audit({ forMs: 20_000 })
    expect(of(prices.name).checked).toBe(40)
    expect(loads.slice(5).filter(([at], index) => at - loads[index][0] <= 1000)).toEqual([])
    expect(loads.slice(0, 25).filter(([, id]) => id === 0)).toHaveLength(1)
  })

  test('a load that fails or hangs reaches no reader, starts no backoff and counts as no load', async () => {
    let isBroken = false
    const load = (id) => (!isBroken ? id : id % 2 ? Promise.reject(new Error('down')) : new Promise(() => {}))
    const { audit, serve, cache, eventsOf, prices, readAll } = await shop(load, 4)
    const { loadLimit } = cache.stats().resources[prices.name]
    isBroken = true
    const answers = []
    serve(async () => answers.push(await readAll()))
    const { request, findings, of } = await audit({ forMs: 2000 })
    expect(new Set(answers.map(String))).toEqual(new Set(['0,1,2,3']))
    expect(of(prices.name).failed).toBeGreaterThan(0)
    expect(cache.stats().resources[prices.name]).toMatchObject({ loads: 4, failedLoads: 0, loadLimit })
    expect(eventsOf('Load')).toHaveLength(4)
    expect(() => outcomeOf(request, findings)).toThrow(
      /No value was checked[^]*that failed[^]*did not finish/,
    )
    isBroken = false
    await prices.invalidate(1)
    expect(await prices.get(1)).toBe(1)
  })

  test('`audit: false` refuses the command', async () => {
    let loads = 0
    const { audit, serve, readAll } = await shop(() => loads++, 3, { audit: false })
    serve(readAll)
    expect((await audit({ forMs: 2000 })).findings.resources).toEqual([])
    expect(loads).toBe(3)
  })

  test('a result that `shouldCache` refuses is no difference', async () => {
    let answer = 'whole'
    const { audit, serve, prices, readAll } = await shop(() => answer, 1, {
      shouldCache: (value) => value === 'whole',
    })
    answer = 'degraded'
    serve(readAll)
    expect((await audit()).of(prices.name)).toMatchObject({ checked: 0, differences: [] })
  })
})

test('a loader from the call site is called before its read returns, even behind a wrapper that puts it off', async () => {
  const { spawn, serve, audit, clock } = auditedFleet()
  const { cache } = spawn()
  const calls = []
  let version = 0
  const readPages = async () => {
    let page = 1
    while (page <= 3) {
      const own = page
      await cache.getOrSet(`page:${page}`, () => (calls.push(page === own), { page, version }), {
        freshFor: '1h',
      })
      page++
    }
  }
  await clock.run(readPages())
  version++
  serve(readPages)
  expect(Object.values(pathsByKey((await audit()).of('getOrSet')))).toEqual(Array(3).fill(['value.version']))
  cache.wrapLoads((_, load) => clock.sleep(1).then(load))
  expect((await audit()).of('getOrSet').checked).toBe(0)
  expect(calls).toEqual(Array(9).fill(true))
})

test('a difference whose key is never read again is listed as not confirmed', async () => {
  const { spawn, audit, clock } = auditedFleet()
  const { cache } = spawn()
  const read = (key, value) => cache.getOrSet(key, () => value, { freshFor: '1h' })
  await Promise.all([read('a', 1), read('b', 1)])
  clock.timer(() => void Promise.all([read('a', 2), read('b', 1)]), 500)
  const { request, findings } = await audit({ forMs: 1000 })
  const { ok, text } = outcomeOf(request, findings)
  expect(ok).toBe(true)
  expect(text).toMatch(/Not confirmed.*\n {2}getOrSet a,[^]*No difference is confirmed/)
})

test('if the loader needs something that its request has given back, a later read makes the second load', async () => {
  const { spawn, serve, audit, clock } = auditedFleet()
  const requests = new AsyncLocalStorage<{ isOpen: boolean }>()
  let price = 1
  const load = () => (requests.getStore().isOpen ? price : Promise.reject(new Error('released')))
  const prices = spawn().cache.define('price', { load, freshFor: '1h' })
  const request = (own = { isOpen: true }) =>
    requests.run(own, () => prices.get().finally(() => (own.isOpen = false)))
  await clock.run(request())
  price = 2
  serve(() => request())
  expect((await audit()).of('price').differing).toBe(1)
})

test('reads in a transaction, and loads that saw an older one, are left alone', async () => {
  const { spawn, serve, audit } = auditedFleet()
  const { cache } = spawn()
  let isCommitted = true
  const one = cache.define('one', { load: () => isCommitted, freshFor: '1h' })
  const other = cache.define('other', {
    load() {
      if (!isCommitted) currentLoad().partsRead.isPrivate = true
      return isCommitted
    },
    freshFor: '1h',
  })
  await Promise.all([one.get(), other.get()])
  isCommitted = false
  serve(() => [cache.transaction(() => one.get()), other.get()])
  const { of } = await audit()
  expect(of('one')).toBeUndefined()
  expect(of('other')).toMatchObject({ checked: 0, differences: [] })
})

test('it loads nothing while real loads are queued or fill half of the limit, and keeps to the limit', async () => {
  const { spawn, serve, audit, clock } = auditedFleet()
  const { cache } = spawn()
  let [running, most, ofHot] = [0, 0, 0]
  const load = async (id: number) => {
    most = Math.max(most, ++running)
    if (id < 5) ofHot++
    await clock.sleep(450)
    running--
    return id
  }
  const things = cache.define('thing', { load, freshFor: '1h', maxConcurrentLoads: 4 })
  await clock.run(things.getMany(range(5)))
  let cold = 100
  const stopMisses = serve(() => things.get(cold++).catch(() => {}))
  await clock.advance(500)
  serve(() => things.getMany(range(5)))
  ofHot = 0
  await audit({ forMs: 3000 })
  expect(ofHot).toBe(0)
  stopMisses()
  await clock.advance('10s')
  most = 0
  expect((await audit()).of('thing').checked).toBe(5)
  expect(most).toBe(2)
})

describe('wholes', () => {
  test.each(['define', 'getOrSet'])(
    'a wrong part is found behind a page that hides it, and repaired (%s)',
    async (way) => {
      const { spawn, serve, audit, clock } = auditedFleet()
      const { cache } = spawn()
      const rows = range(12).map(() => 1)
      const prices = WAYS[way](cache, (id) => rows[id], {})
      const list = cache.define('list', {
        load: () => Promise.all(range(12).map((id) => prices.get(id))),
        freshFor: '1h',
      })
      const page = cache.define('page', { load: async () => ({ list: await list.get() }), freshFor: '1h' })
      await clock.run(page.get())
      rows[11] = 2
      serve(() => page.get())
      const { of } = await audit({ resource: 'page', repair: true, forMs: 20_000 })
      expect(pathsByKey(of(prices.name))).toEqual({ [prices.idOf(11)]: ['value'] })
      expect(of('page').differing).toBe(0)
      expect((await clock.run(page.get())).list[11]).toBe(2)
    },
  )

  test('a whole that is wrong in its own data is repaired, even if its load needs the only slot for a part', async () => {
    const { spawn, serve, audit, clock } = auditedFleet()
    const { cache } = spawn({ maxConcurrentLoads: 1 })
    let title = 'old'
    const part = cache.define('part', { load: () => 1, freshFor: 500 })
    const page = cache.define('page', {
      load: async () => ({ title, part: await part.get() }),
      freshFor: '1h',
    })
    await clock.run(page.get())
    await clock.advance('1s')
    title = 'new'
    serve(() => page.get())
    expect(pathsByKey((await audit({ repair: true })).of('page'))).toEqual({ '~undefined': ['value.title'] })
    expect((await clock.run(page.get())).title).toBe('new')
  })

  test('a load that did without a part that failed is no difference', async () => {
    const { spawn, serve, audit, clock } = auditedFleet()
    const { cache } = spawn()
    let isDown = false
    const part = cache.define('part', {
      load: () => (isDown ? Promise.reject(new Error('down')) : 1),
      freshFor: 500,
    })
    const page = cache.define('page', { load: () => part.get().catch(() => 'sorry'), freshFor: '1h' })
    await clock.run(page.get())
    await clock.advance('1s')
    isDown = true
    serve(() => page.get())
    expect((await audit()).of('page').differences).toEqual([])
  })
})

test('under originLag a `set` is not blamed for the replica, and a repair does not cache what that still has', async () => {
  const { spawn, serve, audit, clock } = auditedFleet()
  const replica = { set: 'old', forgotten: 'old' }
  const things = spawn().cache.define('thing', { load: (id) => replica[id], freshFor: '1h', originLag: '8s' })
  await things.getMany(['forgotten'])
  await clock.advance('1m')
  replica.forgotten = 'newer'
  await things.set('set', 'new')
  clock.timer(() => (replica.set = 'new'), 7900)
  const stop = serve(() => things.getMany(['set', 'forgotten']))
  const { of } = await audit({ repair: true })
  stop()
  expect(of('thing')).toMatchObject({ checked: 2, differences: [{ key: 'forgotten', repaired: true }] })
  replica.forgotten = 'newest'
  await clock.advance('8s')
  expect(await things.get('forgotten')).toBe('newest')
})

test('a loader gets no `previous`, so one that would keep it cannot hide a difference', async () => {
  const { spawn, serve, audit } = auditedFleet()
  let price = 1
  const prices = spawn().cache.define('price', {
    load: (_id: number, { previous }) => previous ?? price,
    freshFor: '1h',
  })
  await prices.get(1)
  price = 2
  serve(() => prices.get(1))
  expect((await audit()).of('price').differing).toBe(1)
})

test('a value that is marked stale during its check is not reported, though it is still served', async () => {
  const { spawn, audit, clock } = auditedFleet()
  let price = 1
  const prices = spawn().cache.define('price', { load: () => price, freshFor: '1h', staleFor: '1h' })
  await prices.get()
  price = 2
  clock.timer(() => void prices.get(), 500)
  clock.timer(() => void prices.markStale(), 1000)
  expect((await audit({ forMs: 1000 })).of('price')).toMatchObject({ replaced: 1, differences: [] })
})

test('values that only subscribers see are checked too, and a key that two processes find is listed once', async () => {
  const { spawn, audit, clock } = auditedFleet()
  let price = 1
  const seen = []
  for (const { cache } of [spawn(), spawn()])
    cache
      .define('price', { load: (_id: number) => price, freshFor: '1h' })
      .value$(7)
      .subscribe((value) => seen.push(value))
  await clock.advance(100)
  price = 2
  const { request, findings, of } = await audit()
  expect(of('price')).toMatchObject({ checked: 2, differing: 1, differences: [{ key: '7' }] })
  expect(outcomeOf(request, findings)).toMatchObject({
    ok: false,
    text: expect.stringContaining('2 processes. 1 value differs'),
  })
  expect(outcomeOf({ ...request, repair: true }, findings).text).toContain('The repair did not finish')
  const repair = await audit({ repair: true })
  expect(outcomeOf(repair.request, repair.findings).text).toContain('The repair is done')
  expect(seen).toEqual([1, 1, 2, 2])
})

test('it does not succeed if no process answers, or none has a hit', async () => {
  const { spawn, audit, clock } = auditedFleet()
  const silent = await audit({ forMs: 60_000 })
  expect(clock.now()).toBe(3000)
  expect(() => outcomeOf(silent.request, silent.findings)).toThrow(/No process took part/)
  spawn().cache.define('price', { load: () => 1, freshFor: '1h' })
  const idle = await audit({ forMs: 1000 })
  expect(() => outcomeOf(idle.request, idle.findings)).toThrow(
    /No value was checked[^]*Nothing was checked of "price"/,
  )
  expect(() => outcomeOf({ ...idle.request, resource: 'price' }, idle.findings, '"stock"')).toThrow(
    /leave the name out[^]*Caching is disabled for "stock"/,
  )
})

test('keys and values cannot steer the terminal, and a huge difference is cut short', async () => {
  const { spawn, serve, audit, steps } = auditedFleet()
  let text = 'a'
  const load = (_id: string) => range(5000).map(() => ({ text: text.repeat(300) }))
  const lists = spawn().cache.define('list', { load, freshFor: '1h' })
  await lists.get('\x1b[2J')
  text = '\x9b'
  serve(() => lists.get('\x1b[2J'))
  const { request, findings } = await audit({ values: true, forMs: 1000 })
  const outcome = outcomeOf(request, findings)
  expect(outcome.text).toContain('and 4990 more')
  expect(outcome.text.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u)
  expect(JSON.stringify(findings).length).toBeLessThan(6000)
  expect(steps.at(0)).toMatch(/0 checked, 0 differ/)
})

test('a field that names the loading process gets a hint, and --ignore leaves it out of the comparison and the repair', async () => {
  const { spawn, serve, audit } = auditedFleet()
  const prices = [1, 1, 1, 1]
  const [a, b] = ['a', 'b'].map((host) =>
    spawn().cache.define('price', {
      load: (id: number) => ({ price: prices[id], by: { host } }),
      freshFor: '1h',
    }),
  )
  await a.getMany(range(4))
  prices[2] = 2
  serve(() => b.getMany(range(4)))
  const { request, findings } = await audit()
  expect(outcomeOf(request, findings).text).toContain('--ignore value.by.host')
  const { of } = await audit({ ignored: ['by'], repair: true })
  expect(pathsByKey(of('price'))).toEqual({ 2: ['value.price'] })
  expect((await b.getMany(range(4))).map(({ by }) => by.host)).toEqual(['a', 'a', 'b', 'a'])
})

test('it does not succeed if every process stops answering while a difference awaits its second load', async () => {
  const { spawn, serve, audit, clock } = auditedFleet()
  const { cache } = spawn()
  const origin = [1, 1]
  const prices = cache.define('price', { load: (id: number) => origin[id], freshFor: '1h' })
  await prices.getMany([0, 1])
  origin[1] = 2
  const stop = serve(() => prices.getMany([0, 1]))
  clock.timer(() => (stop(), void cache.close()), 2500)
  const { request, findings, of } = await audit()
  expect(of('price')).toMatchObject({ checked: 1, differing: 0 })
  expect(() => outcomeOf(request, findings)).toThrow(/cut short[^]*1 check did not finish/)
})
