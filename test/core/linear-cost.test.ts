// The work that a write causes grows with what it concerns, and not with what else the cache holds.
import { afterEach, expect, test, vi } from 'vitest'
import { KeyTable } from '../../src/cache/key/key-table.js'
import { memoryFleet, times } from './rig.js'

afterEach(() => void vi.restoreAllMocks())

test('wholes that share an invalidated part are each told of it once, however many batches read them again', async () => {
  const cache = memoryFleet()()
  let rate = 1
  const rates = cache.define('rate', { load: () => rate, freshFor: '1h' })
  const load = vi.fn(async (id: number) => id * (await rates.get()))
  const prices = cache.define('price', { load, freshFor: '1h' })
  const readAll = async () => {
    for (let first = 0; first < 1000; first += 20) await prices.getMany(times(20, (n) => first + n))
  }
  await readAll()
  const heard = vi.spyOn(KeyTable.prototype, 'hear')
  rate = 2
  await rates.invalidate()
  await readAll()
  expect(heard.mock.calls.length).toBeLessThan(1200)
  expect([prices.peek(1), load.mock.calls.length]).toEqual([{ _tag: 'Fresh', value: 2 }, 2000])
})

test('a write reaches only the resources that it concerns', async () => {
  const cache = memoryFleet()()
  const define = (n: number) => {
    const parts = cache.define(`part${n}`, { load: () => n, tags: () => [`tag${n}`], freshFor: '1h' })
    return { parts, wholes: cache.define(`whole${n}`, { load: () => parts.get(), freshFor: '1h' }) }
  }
  const pairs = times(200, define)
  await Promise.all(pairs.map(({ wholes }) => wholes.get()))
  const told = vi.spyOn(KeyTable.prototype, 'hearOfLabels')
  await pairs[0].parts.invalidate()
  await pairs[1].parts.invalidateAll()
  await cache.invalidateTag('tag2')
  expect(told).toHaveBeenCalledTimes(4)
  expect(pairs.slice(0, 4).map(({ wholes }) => wholes.peek()._tag)).toEqual([
    ...times(3, () => 'Expired'),
    'Fresh',
  ])
})

test('a chain of nested loads may be 200 long, and a longer one is refused before it does more work', async () => {
  const load = vi.fn(async (n: number) => (n === 1 ? 1 : 1 + (await links.get(n - 1))))
  const links: any = memoryFleet()().define('link', { load, freshFor: '1h' })
  await expect(links.get(1000)).rejects.toMatchObject({
    _tag: 'InvalidValue',
    message: expect.stringContaining('200 levels'),
  })
  expect(load).toHaveBeenCalledTimes(200)
  expect([await links.get(200), await links.get(201)]).toEqual([200, 201])
})
