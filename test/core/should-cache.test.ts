import { expect, test, vi } from 'vitest'
import { refusal } from '../encoding/refusal.js'
import { collect, define, follow, manualLoader, memoryFleet, pass, useFakeTime } from './rig.js'

useFakeTime()

const [good, bad] = [{ status: 200 }, { status: 503 }]
const shouldCache = (response) => response?.status === 200

function fleet(options) {
  const start = memoryFleet()
  const origin = { response: good }
  const load = vi.fn(() => origin.response)
  const join = () => start().define('item', { load, shouldCache, freshFor: '10s', jitter: 0, ...options })
  return { origin, load, join }
}

test('the waiting callers share the value, and the next read loads again without a backoff', async () => {
  const { origin, load, join } = fleet()
  const items = join()
  origin.response = bad
  expect(await Promise.all([items.get(1), items.get(1)])).toEqual([bad, bad])
  expect([load.mock.calls.length, items.peek(1)._tag]).toEqual([1, 'Expired'])
  origin.response = good
  expect([await join().get(1), await items.get(1)]).toEqual([good, good])
})

test.each([bad, null])('a fresh value stays in every process when a refresh brings %o', async (response) => {
  const { origin, join } = fleet()
  const items = join()
  await items.get(1)
  origin.response = response
  expect(await items.refresh(1)).toEqual(response)
  expect([await items.get(1), await join().get(1)]).toEqual([good, good])
})

test('a stale value stays the fallback, until its own end and no longer', async () => {
  const { origin, join } = fleet({ staleFor: '10s' })
  const items = join()
  await items.get(1)
  origin.response = bad
  await pass(10_000)
  for (let second = 10; second < 20; second++) {
    expect([await items.get(1), await join().get(1)]).toEqual([good, good])
    await pass(1000)
  }
  expect(await items.get(1)).toEqual(bad)
})

test('a process that waited for the lease loads at once for itself', async () => {
  const { load, calls } = manualLoader()
  const { join } = fleet({ load })
  const reads = [follow(join().get(1)), follow(join().get(1))]
  await pass()
  calls[0].resolve(bad)
  await pass(100)
  calls[1].resolve(good)
  await pass()
  expect(reads.map(({ value }) => value)).toEqual([bad, good])
})

test('a watcher gets the value, does not load in a tight loop, and gets the good one that follows', async () => {
  const { origin, load, join } = fleet()
  origin.response = bad
  const seen = collect(join().value$(1))
  await pass(10_000)
  expect(load.mock.calls.length).toBeLessThan(20)
  origin.response = good
  await pass(60_000)
  expect(seen.items).toEqual([bad, good])
})

test('it decides for each key of a batch, and is given missing values too', async () => {
  const loadMany = vi.fn((ids) => new Map(ids.filter((id) => id < 3).map((id) => [id, id * 10])))
  const decide = vi.fn((_, id) => id === 1)
  const { items } = define({ loadMany, shouldCache: decide })
  await items.getMany([1, 2, 3])
  expect(decide.mock.calls).toEqual([
    [10, 1],
    [20, 2],
    [undefined, 3],
  ])
  expect(await items.getMany([1, 2, 3])).toEqual([10, 20, undefined])
  expect(loadMany.mock.lastCall[0]).toEqual([2, 3])
})

test('set is not asked, and the other options are not asked about a value that is not stored', async () => {
  const tags = vi.fn(() => ['t'])
  const { items } = define({ load: () => bad, shouldCache, tags })
  expect([await items.get(1), tags.mock.calls]).toEqual([bad, []])
  await items.set(1, { status: 500 })
  expect(await items.get(1)).toEqual({ status: 500 })
})

test.each([
  [(value) => value.no.such, '`shouldCache` function threw'],
  [async () => false, 'must not be async'],
])('a function (%#) that gives no answer fails the read', async (decide, message) => {
  const { items } = define({ load: () => bad, shouldCache: decide })
  await expect(items.get(1)).rejects.toEqual(refusal('InvalidValue', message))
})
