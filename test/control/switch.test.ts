// The off switch in virtual time. `test/cli/switch.test.ts` has real servers.
import * as TE from 'fp-ts/lib/TaskEither.js'
import { filter, firstValueFrom } from 'rxjs'
import { describe, expect, test } from 'vitest'
import { CacheError, createCache, memoryStore } from '../../src/index.js'
import { collect, memoryFleet, times } from '../core/rig.js'
import { switchRig } from './switch-rig.js'

const NOTHING = { all: false, resources: [] }

/** Two processes that hold copies of price 7 and its page. The origin has changed since, and nobody has invalidated them. */
async function outdated(options = {}) {
  const rig = switchRig()
  const [a, b] = [rig.start(options), rig.start(options)]
  for (const each of [a, b])
    await rig.run(Promise.all([each.pages.get(7), each.prices.get(7), each.stock.get(7)]))
  await rig.clock.advance('2s')
  rig.origin.price = 444
  rig.origin.loads = 0
  return { ...rig, a, b }
}

describe('disable', () => {
  test('stops the values of the resource and of its wholes in every process, and no others', async () => {
    const { a, b, start, run, clock, origin } = await outdated()
    await run(a.cache.disable('price'))
    await clock.advance('5ms')
    for (const { prices, pages, sites, stock, cache } of [a, b, start()]) {
      expect([prices.peek(7)._tag, pages.peek(7)._tag]).toEqual(['Expired', 'Expired'])
      for (const resource of [pages, prices, sites, pages, sites]) {
        origin.price++
        expect(await run(resource.get(7))).toBe(origin.price)
      }
      expect(await run(stock.get(7))).toBe(100)
      expect(cache.stats().disabled).toEqual({ all: false, resources: ['price'] })
    }
  })

  test('reaches a whole in a process that has not defined its part', async () => {
    const { a, spawn, run } = await outdated()
    const pages = spawn().cache.define('page', { load: () => 'loaded', freshFor: '1h' })
    expect(await run(pages.get(7))).toBe(100)
    await run(a.cache.disable(a.prices))
    await run(a.stock.get(8))
    expect(await run(pages.get(7))).toBe('loaded')
  })

  test('costs a process that starts later no round trip', async () => {
    const { a, start, run, clock } = await outdated()
    await run(a.cache.disable('price'))
    const before = clock.now()
    expect([await run(start().stock.get(7)), clock.now() - before]).toEqual([100, 2])
  })

  test('holds in a process that starts later, even if the switch is slower to read than the value', async () => {
    const { a, start, run, clock } = await outdated()
    await run(a.cache.disable('price'))
    const slow = (session) => ({
      acquire:
        (scope, ...rest) =>
        async () => {
          if (scope.resource === ':switch') await clock.sleep(50)
          return session.acquire(scope, ...rest)()
        },
    })
    expect(await run(start({}, slow).prices.get(7))).toBe(444)
    expect(await run(firstValueFrom(start({}, slow).pages.value$(7)))).toBe(444)
    const late = start({}, slow)
    expect(await run(late.cache.transaction(() => late.prices.get(7)))).toBe(444)
  })

  test.for(['StoreRefused', 'StoreUnavailable'] as const)(
    'is read again by the next request after %s',
    async (tag) => {
      const { a, start, run } = await outdated()
      await run(a.cache.disable('price'))
      let fails = true
      const late = start({}, (session) => ({
        acquire: (scope, ...rest) =>
          fails && scope.resource === ':switch'
            ? TE.left(new CacheError(tag, 'No.'))
            : session.acquire(scope, ...rest),
      }))
      expect(await run(late.stock.get(7))).toBe(100)
      fails = false
      expect(await run(late.prices.get(7))).toBe(444)
    },
  )

  test('leaves no stale value, fallback or `previous`', async () => {
    const { a, b, run, clock, origin } = await outdated({ staleFor: '1h', staleIfErrorFor: '1h' })
    await run(a.cache.disable('price'))
    await clock.advance('5ms')
    expect(await run(b.prices.get(7))).toBe(444)
    origin.fails = true
    for (const resource of [b.prices, b.pages, a.prices])
      await expect(run(resource.get(7))).rejects.toThrow('down')
    expect(origin.previous.filter(Boolean)).toEqual([])
  })

  test('leaves nothing to serve in an outage', async () => {
    const { a, b, run, clock, origin } = await outdated()
    await run(a.cache.disable('price'))
    await clock.advance('5ms')
    b.network.partition()
    for (const price of [1, 2, 3]) {
      origin.price = price
      expect(await run(Promise.all([b.prices.get(7), b.pages.get(7)]))).toEqual([price, price])
    }
    b.network.heal()
  })

  test('takes effect within 3 s where no notice arrives', async () => {
    for (const offsetMs of [0, 250, 500, 750, 999]) {
      const { a, b, run, clock, weather } = await outdated()
      await clock.advance(offsetMs)
      weather.notice = () => []
      await run(a.cache.disable('price'))
      await clock.advance('3s')
      expect(await run(b.pages.get(7))).toBe(444)
    }
  })

  test('without a resource, covers getOrSet, memoize and what is defined later', async () => {
    const { a, b, run, clock, origin } = await outdated()
    const adHoc = () => b.cache.getOrSet('key', () => origin.price, { freshFor: '1h' })
    await run(adHoc())
    await run(a.cache.disable())
    await clock.advance('5ms')
    const late = b.cache.memoize('late', () => origin.price, { freshFor: '1h' })
    for (const price of [1, 2]) {
      origin.price = price
      expect(await run(Promise.all([adHoc(), late(), b.stock.get(7)]))).toEqual([price, price, price])
    }
    expect(b.cache.stats().disabled).toEqual({
      all: true,
      resources: ['getOrSet', 'late', 'page', 'price', 'site', 'stock'],
    })
  })

  test('while the store is down, rejects, holds here, and reaches the others when the store is back', async () => {
    const { a, b, run, clock } = await outdated()
    a.network.partition()
    await expect(run(a.cache.disable('price'))).rejects.toMatchObject({ _tag: 'StoreUnavailable' })
    expect([await run(a.prices.get(7)), await run(b.prices.get(7))]).toEqual([444, 100])
    a.network.heal()
    await clock.advance('2s')
    expect(await run(b.prices.get(7))).toBe(444)
  })

  test('holds here from its call, although an earlier enable ends after that', async () => {
    const { a, run, clock } = await outdated()
    await run(a.cache.disable())
    const enabling = a.cache.enable()
    await clock.advance(1)
    const disabling = a.cache.disable('price')
    await run(enabling)
    expect(a.cache.stats().disabled).toEqual({ all: false, resources: ['price'] })
    await run(disabling)
  })
})

describe('while a resource is disabled', () => {
  async function disabled(options = {}) {
    const rig = await outdated(options)
    await rig.run(rig.a.cache.disable('price'))
    await rig.clock.advance('5ms')
    rig.origin.loadMs = 100
    return rig
  }

  test('concurrent reads share a load, and no process waits for another or for the store', async () => {
    const { a, b, run, clock, origin } = await disabled()
    // The first load of a whole shows what it is built from.
    await run(Promise.all([a.pages.get(7), b.pages.get(7)]))
    for (const name of ['prices', 'pages']) {
      const [before, loads] = [clock.now(), origin.loads]
      const late = () => clock.sleep(50).then(() => a[name].get(7))
      await run(Promise.all([...times(20, (n) => [a, b][n % 2][name].get(7)), late()]))
      expect([clock.now() - before, origin.loads - loads]).toEqual([100, 2])
    }
  })

  test('a whole does not keep its lease', async () => {
    const { a, b, run, clock } = await disabled()
    await run(a.pages.get(7))
    const before = clock.now()
    await run(b.pages.get(7))
    expect(clock.now() - before).toBeLessThan(110)
  })

  test('the limit on loads holds', async () => {
    const { a, run, origin } = await disabled({ maxConcurrentLoads: 3 })
    await run(a.prices.getMany(times(30, Number)))
    expect([origin.loads, origin.mostAtOnce]).toEqual([30, 3])
  })

  test('the keys of a read still share a call of loadMany', async () => {
    const { a, run } = await disabled()
    const calls = []
    const loadMany = (keys) => (calls.push(keys), new Map(keys.map((key) => [key, key])))
    const batched = a.cache.define('batched', { loadMany, freshFor: '1h' })
    await run(a.cache.disable(batched))
    await run(batched.getMany([1, 2, 3]))
    expect(calls).toEqual([[1, 2, 3]])
  })

  test('a read after a write does not join a load from before it', async () => {
    const { a, b, run, clock, origin } = await disabled()
    const early = Promise.all([b.prices.get(7), b.pages.get(7)])
    await clock.advance('20ms')
    origin.price = 555
    await run(a.prices.invalidate(7))
    expect(await run(Promise.all([b.prices.get(7), b.pages.get(7), early]))).toEqual([555, 555, [444, 444]])
  })

  test.for(['invalidate', 'set'])('%s reaches a process that does not know the switch', async (write) => {
    const { a, startOld, run } = await disabled()
    const old = startOld()
    expect(await run(old.pages.get(7))).toBe(100)
    await run(a.prices[write](7, 1))
    expect(await run(Promise.all([old.pages.get(7), a.prices.get(7)]))).toEqual([444, 444])
  })

  test.for(['prices', 'pages', 'sites'])(
    'a stream of %s follows the origin, with a load a second',
    async (name) => {
      const { b, clock, origin, run } = await disabled()
      const [values, states] = [collect(b[name].value$(7)), collect(b[name].state$(7))]
      for (const price of [1, 2, 3]) {
        await clock.advance('5s')
        origin.price = price
      }
      await clock.advance('1200ms')
      expect(values.items).toEqual([444, 1, 2, 3])
      expect(origin.loads).toBeLessThanOrEqual(18)
      const shown = states.items.slice(states.items.findIndex(({ _tag }) => _tag === 'Fresh'))
      expect(new Set(shown.map(({ _tag }) => _tag))).toEqual(new Set(['Fresh', 'Refreshing']))

      await run(firstValueFrom(b[name].state$(7).pipe(filter(({ _tag }) => _tag === 'Fresh'))))
      await clock.advance('300ms')
      origin.price = 4
      expect(collect(b[name].state$(7)).items).toEqual([{ _tag: 'Expired', loading: true }])
      expect(await run(firstValueFrom(b[name].value$(7)))).toBe(4)
      origin.fails = true
      await clock.advance('1200ms')
      expect(states.items.at(-1)).toMatchObject({ _tag: 'Expired', error: expect.anything() })
    },
  )

  test('a stream that was open before does not keep the stored value while its load hangs', async () => {
    const { a, b, run, clock, origin } = await outdated()
    const states = collect(b.pages.state$(7))
    origin.loadMs = 10_000
    await run(a.cache.disable('price'))
    await clock.advance('5ms')
    expect(states.items.map(({ _tag }) => _tag)).toEqual(['Fresh', 'Expired'])
  })

  test.for([
    ['a flush', ({ server }) => server.flush()],
    ['an eviction', ({ evictSwitch }) => evictSwitch()],
    ['a failover that loses it', ({ failOver }) => failOver(60_000)],
    ['invalidateAll', ({ b, run }) => run(b.cache.invalidateAll())],
  ] as const)('%s does not switch it on, even in an idle fleet', async ([, lose]) => {
    const rig = await disabled()
    await rig.clock.advance('40s')
    await lose(rig)
    await rig.clock.advance('2500ms')
    const late = rig.start()
    await rig.run(late.stock.get(7))
    for (const { cache } of [rig.a, rig.b, late]) expect(cache.stats().disabled.resources).toEqual(['price'])
  })
})

describe('enable', () => {
  test('brings back no value from before, nor one that a process without the switch stored', async () => {
    const { a, b, start, startOld, run, clock, origin } = await outdated()
    await run(a.cache.disable('price'))
    const old = startOld()
    await run(old.sites.get(8))
    origin.price = 555
    await run(start().cache.enable('price'))
    await clock.advance('5ms')
    for (const each of [a, b, old, start()])
      for (const key of [7, 8])
        expect(await run(Promise.all([each.sites.get(key), each.prices.get(key)]))).toEqual([555, 555])
    origin.price = 666
    expect([await run(start().sites.get(7)), await run(a.stock.get(7))]).toEqual([555, 100])
    expect(b.cache.stats().disabled).toEqual(NOTHING)
  })

  test('invalidates nothing that was not disabled', async () => {
    const { a, start, run } = await outdated()
    await run(a.cache.enable('price'))
    await run(a.cache.disable('stock'))
    await run(a.cache.enable())
    expect(await run(start().pages.get(7))).toBe(100)
    expect(await run(start().stock.get(7))).toBe(444)
  })

  test('keeps originLag in force, also from a process that has not defined the resource', async () => {
    const { a, spawn, run, clock, origin } = await outdated({ originLag: '5s' })
    await run(a.cache.disable('price'))
    await run(a.prices.invalidate(7))
    await run(spawn().cache.enable('price'))
    await clock.advance('5ms')
    expect(await run(a.prices.get(7))).toBe(444)
    origin.price = 555
    await clock.advance('6s')
    expect(await run(a.prices.get(7))).toBe(555)
  })

  test('can bring resources back one by one', async () => {
    const { a, run, origin } = await outdated()
    await run(a.cache.disable())
    await run(a.cache.enable('stock'))
    expect(await run(a.stock.get(7))).toBe(444)
    origin.price = 555
    expect(await run(Promise.all([a.stock.get(7), a.prices.get(7)]))).toEqual([444, 555])
    expect(a.cache.stats().disabled).toEqual({ all: true, resources: ['page', 'price', 'site'] })
    await run(a.cache.enable())
    expect(a.cache.stats().disabled).toEqual(NOTHING)
  })

  test('is undone neither by a failover nor by a process that missed it', async () => {
    const { a, b, start, run, clock, failOver, server } = await outdated()
    await run(a.cache.disable('price'))
    await clock.advance('2s')
    b.network.partition()
    await run(a.cache.enable('price'))
    await failOver(1000)
    await clock.advance('3s')
    server.flush()
    b.network.heal()
    await clock.advance('3s')
    const late = start()
    expect(await run(late.pages.get(7))).toBe(444)
    for (const { cache } of [a, b, late]) expect(cache.stats().disabled).toEqual(NOTHING)
  })
})

test('changes at the same time all count, and those of one process in the order of their calls', async () => {
  const { a, b, start, run, clock } = await outdated()
  const changes = [
    a.cache.disable('x'),
    b.cache.disable('y'),
    a.cache.enable('x'),
    start().cache.disable('z'),
  ]
  await run(Promise.all([...changes, b.cache.enable('w'), b.cache.disable('w')]))
  await clock.advance('5ms')
  expect(a.cache.stats().disabled.resources).toEqual(['w', 'y', 'z'])
})

test('unused, it costs one request at the start, one after a gap, and one each 25 s while the cache is in use', async () => {
  const { start, run, clock, server } = switchRig()
  let requests = 0
  const { prices } = start({}, (session) => ({
    acquire: (scope, ...rest) => (
      (requests += Number(scope.resource === ':switch')),
      session.acquire(scope, ...rest)
    ),
  }))
  async function use(seconds: number) {
    for (let key = 0; key < seconds; key++) await run(prices.get(key).then(() => clock.sleep(1000)))
    return requests
  }
  await clock.advance('1m')
  expect([requests, await use(20), await use(20)]).toEqual([0, 1, 2])
  server.flush()
  expect(await use(5)).toBe(3)
  await clock.advance('1h')
  expect(requests).toBe(4)
})

test('it works on a memory store, whose invalidateAll leaves it alone', async () => {
  const start = memoryFleet()
  let price = 100
  const memoized = (cache) => cache.memoize('price', () => price, { freshFor: '1h' })
  const [a, b] = [start(), start()]
  const [inA, inB] = [memoized(a), memoized(b)]
  await inB()
  price = 444
  await a.disable(inA)
  expect(await inB()).toBe(444)
  await a.invalidateAll()
  const late = memoized(start())
  await late()
  price = 555
  expect(await late()).toBe(555)
  await b.enable()
  await inA()
  price = 666
  expect(await late()).toBe(555)
})

test.for([[''], ['a:b'], [null], [7], [['price']], [{}], [function price() {}]])(
  '%o is no resource',
  async ([given]) => {
    const cache = memoryFleet()()
    for (const change of ['disable', 'enable'])
      await expect(cache[change](given)).rejects.toMatchObject({ _tag: 'InvalidOption' })
    expect(cache.stats().disabled).toEqual(NOTHING)
  },
)

test('close waits for a change, leaves no timer, and refuses later ones', async () => {
  const { clock, run } = switchRig()
  let timers = 0
  const counting = {
    now: () => clock.now(),
    timer: (job, ms) => clock.timer(() => (timers++, job()), ms),
  }
  const store = memoryStore()
  const cache = createCache({ store, clock: counting })
  await run(Promise.all([cache.disable('price'), cache.close()]))
  await clock.advance('5s')
  expect(timers).toBe(0)
  await expect(cache.enable()).rejects.toMatchObject({ _tag: 'Closed' })
  const other = createCache({ store, clock })
  await run(other.getOrSet('key', () => 1, { freshFor: 1 }))
  expect(other.stats().disabled.resources).toEqual(['price'])
  await run(other.close())
})
