import { onTestFinished } from 'vitest'
import { createCore } from '../../src/cache/create-core.js'
import { SWITCH, SWITCH_ID } from '../../src/control/switch/record.js'
import { createCache, memoryStore } from '../../src/index.js'
import { Host } from '../../src/testing/host.js'
import { virtualClock } from '../../src/testing/index.js'
import { Network } from '../../src/testing/network.js'
import { seededRandom } from '../../src/testing/random.js'
import { Server } from '../../src/testing/server.js'
import { FAIR } from '../core/simulated-rig.js'

/** A simulated fleet in which a site is built from a page, and that from a price. Stock stands apart. All give `origin.price`. */
export function switchRig(seed = 1, wholeOf = (part, _price) => part) {
  const clock = virtualClock()
  const random = seededRandom(seed)
  const server = new Server((time) => memoryStore({ clock: time }), clock)
  const origin = { price: 100, loadMs: 0, fails: false, loads: 0, running: 0, mostAtOnce: 0, previous: [] }
  const weather = { ...FAIR }
  const caches = []
  const close = () => clock.run(Promise.allSettled(caches.splice(0).map((cache) => cache.close())))
  onTestFinished(() => close().then(() => {}))

  function spawn(override = (_session) => ({}), create = createCache) {
    const host = new Host(clock, 0)
    const network = new Network(clock, server, host, weather)
    const open = () => {
      const session = network.carry(server.connect('shop'))
      return { ...session, ...override(session) }
    }
    const cache = create({ store: { open }, prefix: 'shop', clock: host.clock, random })
    cache.events$.subscribe()
    caches.push(cache)
    return { cache, network }
  }

  async function load(_key, { previous }) {
    const { price, loadMs, fails } = origin
    origin.loads++
    origin.previous.push(previous)
    origin.mostAtOnce = Math.max(origin.mostAtOnce, ++origin.running)
    if (loadMs > 0) await clock.sleep(loadMs)
    origin.running--
    if (fails) throw new Error('The origin is down.')
    return price
  }

  function withResources(process, options = {}) {
    const define = (name, loader) => process.cache.define(name, { load: loader, freshFor: '1h', ...options })
    const prices = define('price', load)
    const builtFrom = (part) => async (key) => {
      const { price } = origin
      return wholeOf(await part.get(key), price)
    }
    const pages = define('page', builtFrom(prices))
    const sites = define('site', builtFrom(pages))
    return { ...process, prices, pages, sites, stock: define('stock', load) }
  }

  return {
    clock,
    random,
    server,
    origin,
    weather,
    spawn,
    close,
    run: (promise) => clock.run(promise),
    start: (options?, override?) => withResources(spawn(override), options),
    /** A process of a release that has no switch. */
    startOld: () => withResources(spawn(undefined, (options) => createCore(options).cache as any)),
    evictSwitch: () => server.evict('shop', SWITCH, SWITCH_ID),
    failOver: (losesMs) => server.failOver({ losesMs, downMs: 0, staysMs: () => 0 }),
  }
}
