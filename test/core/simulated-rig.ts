import { onTestFinished } from 'vitest'
import { createCache, memoryStore } from '../../src/index.js'
import { Host } from '../../src/testing/host.js'
import { virtualClock } from '../../src/testing/index.js'
import { Network } from '../../src/testing/network.js'
import { Server } from '../../src/testing/server.js'
import { collect } from './rig.js'

export const FAIR = {
  vouches: true,
  queues: false,
  identifiesServer: true,
  latencyMs: () => 1,
  request: () => undefined,
  notice: () => [0],
}

/** A simulated fleet that caches prices. Unlike `simulatedFleet`, it lets a test replace methods of a process's session. */
export function shop() {
  const clock = virtualClock()
  const server = new Server((time) => memoryStore({ clock: time }), clock)
  const origin = { price: 100, loads: 0 }
  const prefix = 'shop'
  const caches = []
  onTestFinished(async () => {
    await clock.run(Promise.allSettled(caches.map((cache) => cache.close())))
  })

  function start(override = (_session) => ({}), { listens = true, ...options } = {}) {
    const host = new Host(clock, 0)
    const network = new Network(clock, server, host, FAIR)
    const open = () => {
      const session = network.carry(server.connect(prefix))
      return { ...session, ...override(session) }
    }
    const cache = createCache({ store: { open }, prefix, clock: host.clock })
    const events = listens ? collect(cache.events$).items : []
    const load = () => (origin.loads++, origin.price)
    const prices = cache.define('price', { load, freshFor: '1h', ...options })
    const crash = () => (host.crash(), caches.splice(caches.indexOf(cache), 1))
    caches.push(cache)
    return { cache, prices, events, network, crash, get: (key) => clock.run(prices.get(key)) }
  }

  /** Each process moves to the new primary after the next of `staysMs`, or at once. */
  const failOver = (losesMs, staysMs = []) =>
    server.failOver({ losesMs, downMs: 0, staysMs: () => staysMs.shift() ?? 0 })

  return { clock, server, prefix, origin, start, failOver }
}
