import { AsyncLocalStorage } from 'node:async_hooks'
import { fc, test } from '@fast-check/vitest'
import { describe, expect, onTestFinished, vi } from 'vitest'
import { createCache } from '../../src/index.js'
import { simulatedFleet, virtualClock } from '../../src/testing/index.js'

describe('virtualClock', () => {
  test.prop([fc.array(fc.record({ delayMs: fc.nat(20), cancelled: fc.boolean() }), { size: 'large' })], {
    seed: 1,
  })(
    'runs the timers that were not cancelled on time, and equal ones in the order they were set',
    async (timers) => {
      const clock = virtualClock()
      const ran = []
      const cancels = timers.map(({ delayMs }, index) =>
        clock.timer(() => ran.push([clock.now(), index]), delayMs),
      )
      timers.forEach(({ cancelled }, index) => cancelled && cancels[index]())
      const kept = timers.flatMap(({ delayMs, cancelled }, index) => (cancelled ? [] : [[delayMs, index]]))
      expect(clock.pendingTimers()).toBe(kept.length)
      await clock.advance(20)
      expect(ran).toEqual(kept.sort(([a], [b]) => a - b))
      expect([clock.now(), clock.pendingTimers()]).toEqual([20, 0])
    },
  )

  test('expires a value after ten minutes, also under fake timers', async () => {
    vi.useFakeTimers()
    onTestFinished(() => void vi.useRealTimers())
    const clock = virtualClock()
    const times = createCache({ clock }).define('time', {
      load: () => clock.now(),
      freshFor: '10m',
      jitter: 0,
    })
    expect(await times.get('k')).toBe(0)
    await clock.advance('9m 59s')
    expect(await times.get('k')).toBe(0)
    await clock.advance('1s')
    expect(await times.get('k')).toBe(600_000)
  })

  test('run stops when the promise settles, and passes on its outcome', async () => {
    const clock = virtualClock()
    void clock.sleep('5s')
    expect(await clock.run(clock.sleep('2s').then(() => 'done'))).toBe('done')
    await expect(clock.run(clock.sleep('1s').then(() => Promise.reject(new RangeError())))).rejects.toThrow(
      RangeError,
    )
    expect(clock.now()).toBe(3000)
  })

  test('a timer runs in the async context that set it', async () => {
    const clock = virtualClock()
    const storage = new AsyncLocalStorage()
    let seen
    storage.run('setter', () => clock.timer(() => (seen = storage.getStore()), 1))
    await storage.run('driver', () => clock.advance(1))
    expect(seen).toBe('setter')
  })

  test('what could never end is an error and not a hang', async () => {
    const clock = virtualClock()
    await expect(clock.run(new Promise(() => {}))).rejects.toThrow(/still pending/)
    await expect(clock.run(clock.sleep('2s'), { within: '1s' })).rejects.toThrow(/within 1000 ms/)
    await expect(clock.advance(Infinity)).rejects.toMatchObject({ _tag: 'InvalidOption' })
    await expect(clock.advance('soon')).rejects.toMatchObject({ _tag: 'InvalidOption' })
    await expect(clock.run(Promise.resolve(), { timeout: '1s' })).rejects.toThrow(/timeout.*unknown/)
    const spin = () => clock.timer(spin, 0)
    spin()
    await expect(clock.advance(1)).rejects.toThrow(/time cannot pass/)
    expect(await clock.run(clock.sleep(0).then(() => 'the clock goes on'))).toBe('the clock goes on')
  })
})

describe('simulatedFleet', () => {
  function shop(options = {}) {
    const fleet = simulatedFleet(options)
    const origin = { price: 100, loads: 0 }
    const [a, b] = [0, 1].map(() => {
      const process = fleet.spawn()
      const load = async () => {
        const { price } = origin
        origin.loads++
        await fleet.clock.sleep('1s')
        return price
      }
      return { ...process, prices: process.cache.define('price', { load, freshFor: '10m' }) }
    })
    return { fleet, clock: fleet.clock, origin, a, b }
  }

  test('processes share one load, and close leaves no timer', async () => {
    const { fleet, clock, origin, a, b } = shop()
    expect(await clock.run(Promise.all([a.prices.get(7), b.prices.get(7)]))).toEqual([100, 100])
    expect(origin.loads).toBe(1)
    await fleet.close()
    await clock.advance('10ms')
    expect(clock.pendingTimers()).toBe(0)
  })

  test('a crashed holder is replaced when its lease ends', async () => {
    const { fleet, clock, origin, a, b } = shop()
    let answered = false
    void a.prices.get(7).then(() => (answered = true))
    await clock.advance('100ms')
    a.crash()
    expect(await clock.run(b.prices.get(7))).toBe(100)
    expect(clock.now()).toBeGreaterThan(4000)
    expect(clock.now()).toBeLessThan(4020)
    await fleet.close()
    expect([origin.loads, answered]).toEqual([2, false])
  })

  test('a partitioned process serves its copy and fails its writes, and catches up when healed', async () => {
    const { clock, origin, a, b } = shop()
    await clock.run(b.prices.get(7))
    b.partition()
    origin.price = 444
    await clock.run(a.prices.invalidate(7))
    await clock.advance('5s')
    expect(await clock.run(b.prices.get(7))).toBe(100)
    expect(b.prices.peek(7)).toMatchObject({ _tag: 'Stale', reason: 'disconnected' })
    await expect(clock.run(b.prices.invalidate(8))).rejects.toMatchObject({ _tag: 'StoreUnavailable' })
    b.heal()
    await clock.advance('10ms')
    expect(await clock.run(b.prices.get(7))).toBe(444)
    expect(b.cache.stats().store).toEqual({ healthy: true, pendingWrites: 0 })
  })

  test('a stall holds back timers and replies until it ends', async () => {
    const { clock, a } = shop()
    let rangAt
    a.clock.timer(() => (rangAt = clock.now()), 10)
    a.stall('2s')
    await clock.run(a.prices.invalidate(7))
    expect([rangAt, clock.now()]).toEqual([2000, 2000])
  })

  test('after a flush the key is loaded again', async () => {
    const { fleet, clock, origin, a } = shop()
    await clock.run(a.prices.get(7))
    fleet.flush()
    await clock.advance('3s')
    await clock.run(a.prices.get(7))
    expect(origin.loads).toBe(2)
  })

  test('a write waits for a stalled store', async () => {
    const { fleet, clock, a } = shop()
    fleet.stallStore('2s')
    await clock.run(a.prices.invalidate(7))
    expect(Math.floor(clock.now() / 100)).toBe(20)
  })

  test.each([
    ['0s', 1],
    ['500ms', 2],
  ])('a failover that loses %s leads to %i loads', async (loses, loads) => {
    const { fleet, clock, origin, a, b } = shop()
    await clock.run(a.prices.get(7))
    await clock.advance('2ms')
    await fleet.failOver({ loses })
    await clock.run(b.prices.get(7))
    expect(origin.loads).toBe(loads)
  })

  test.each([{ loses: '500ms' }, { loses: '500ms', downFor: '5s' }, { overlap: '5s' }])(
    'an invalidation survives a failover with %j',
    async (options) => {
      const { fleet, clock, origin, a, b } = shop()
      await clock.run(a.prices.get(7))
      await clock.advance('1s')
      origin.price = 444
      await clock.run(a.prices.invalidate(7))
      await fleet.failOver(options)
      await clock.advance('6s')
      expect(await clock.run(b.prices.get(7))).toBe(444)
    },
  )

  test.each([{ loses: 'all' }, { overlap: Infinity }, { losesMs: 5 }])('failOver refuses %j', (options) => {
    expect(() => simulatedFleet().failOver(options)).toThrow(
      expect.objectContaining({ _tag: 'InvalidOption' }),
    )
  })

  test('the seed decides the jitter', async () => {
    const expiry = async (seed) => {
      const { clock, a } = shop({ seed })
      await clock.run(a.prices.get(7))
      return clock.run(
        new Promise((resolve) =>
          a.prices.state$(7).subscribe(({ _tag }) => _tag === 'Refreshing' && resolve(clock.now())),
        ),
      )
    }
    expect(await expiry(1)).toBe(await expiry(1))
    expect(await expiry(1)).not.toBe(await expiry(2))
  })

  test.each([{ latency: '1s' }, { latency: -1 }, { seed: 'x' }, { latencyMs: 50 }])(
    '%j is refused',
    (options) => {
      expect(() => simulatedFleet(options)).toThrow(expect.objectContaining({ _tag: 'InvalidOption' }))
    },
  )
})
