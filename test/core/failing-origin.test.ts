import { describe, expect, test, vi } from 'vitest'
import { define, follow, manualLoader, memoryFleet, pass, times, useFakeTime } from './rig.js'

useFakeTime()

describe('a failing origin', () => {
  test('loads follow the backoff and not the reads, across the fleet', async () => {
    const start = memoryFleet()
    const at: number[] = []
    const load = () => (at.push(performance.now()), Promise.reject(new Error('down')))
    const fleet = times(3, () => start().define('item', { load, freshFor: 0, staleFor: '1h' }) as any)
    await fleet[0].set(1, 'old')
    for (let ms = 0; ms < 30_000; ms += 10) {
      for (const items of fleet) expect(await items.get(1)).toBe('old')
      await pass(10)
    }
    const gaps = at.slice(2).map((time, index) => time - at[index + 1])
    expect(Math.min(...gaps)).toBeGreaterThanOrEqual(100)
    expect(Math.max(...gaps)).toBeLessThanOrEqual(5010)
    expect(at.length).toBeLessThan(20)
  })

  test('during a backoff a read gets the last error at once, and refresh or a write ends the backoff', async () => {
    const load = vi.fn(() => Promise.reject(new Error(`down ${load.mock.calls.length}`)))
    const { items } = define({ load })
    for (const n of [1, 2, 2, 2]) await expect(items.get(1)).rejects.toThrow(`down ${n}`)
    await expect(items.refresh(1)).rejects.toThrow('down 3')
    await expect(items.get(1)).rejects.toThrow('down 4')
    await expect(items.get(1)).rejects.toThrow('down 4')
    await items.invalidate(1)
    await expect(items.get(1)).rejects.toThrow('down 5')
  })

  test('within staleIfErrorFor a read waits, and gets the old value only if the load fails', async () => {
    const { load, calls } = manualLoader()
    const { items } = define({ load, staleIfErrorFor: '1m' })
    await items.set(1, 'old')
    await pass(10_000)
    expect(items.peek(1)._tag).toBe('Expired')
    const [read, strict] = [follow(items.get(1)), follow(items.get(1, { fresh: true }))]
    await pass(100)
    expect([read.done, calls[0].context.previous]).toEqual([false, 'old'])
    calls[0].reject(new Error('down'))
    await pass()
    expect([read.value, strict.error.message]).toEqual(['old', 'down'])
    expect(items.peek(1)).toMatchObject({ _tag: 'Stale', value: 'old', error: { _tag: 'LoadFailed' } })
    await pass(60_000)
    const late = follow(items.get(1))
    await pass()
    calls[1].reject(new Error('still down'))
    await pass()
    expect(late.error.message).toBe('still down')
  })

  test('softTimeout gives the old value and lets the load go on, even with onAbandon abort', async () => {
    const { load, calls } = manualLoader()
    const { items } = define({ load, staleIfErrorFor: '1m', softTimeout: '50ms', onAbandon: 'abort' })
    await items.set(1, 'old')
    await pass(10_000)
    const [read, cold] = [follow(items.get(1)), follow(items.get(2))]
    await pass(49)
    expect(read.done).toBe(false)
    await pass(1)
    expect([read.value, cold.done, calls[0].context.signal.aborted]).toEqual(['old', false, false])
    calls[0].resolve('new')
    await pass()
    expect(items.peek(1)).toEqual({ _tag: 'Fresh', value: 'new' })
  })
})
