import { AsyncLocalStorage } from 'node:async_hooks'
import { expect, test, vi } from 'vitest'
import { collect, define, follow, manualLoader, pass, times, useFakeTime } from './rig.js'

useFakeTime()

const doubles = (ids: number[]) => new Map(ids.map((id) => [id, id * 2]))

/** An origin that takes 10 ms, and notes the most calls that it had at once. */
function origin(answer: (key: any) => unknown) {
  const state = { running: 0, peak: 0, order: [] as unknown[] }
  const load = async (key) => {
    state.order.push(key)
    state.peak = Math.max(state.peak, ++state.running)
    await new Promise((resolve) => setTimeout(resolve, 10))
    state.running--
    return answer(key)
  }
  return Object.assign(state, { load })
}

test('getMany makes one call for each maxBatch keys, keeps the order and asks for a repeated key once', async () => {
  const loadMany = vi.fn(doubles)
  const { items } = define({ loadMany, maxBatch: 200 })
  const ids = [...times(450, (id) => 449 - id), 7, 7]
  expect(await items.getMany(ids)).toEqual(ids.map((id) => id * 2))
  expect(loadMany.mock.calls.map(([keys]) => keys.length)).toEqual([200, 200, 50])
  expect(await items.getMany([])).toEqual([])
  expect(await items.getMany(new Set([1]))).toEqual([2])
})

test('fresh, stale, missing and failing keys mix in one call', async () => {
  const error = new Error('row 4')
  const loadMany = vi.fn(
    (ids) => new Map(ids.filter((id) => id !== 3).map((id) => [String(id), id === 4 ? error : 'loaded'])),
  )
  const { items } = define({ loadMany, staleFor: '1m' })
  await items.set(2, 'stale')
  await pass(10_000)
  await items.set(1, 'fresh')
  await expect(items.getMany([1, 2, 3, 4, 5])).rejects.toBe(error)
  await pass()
  expect(loadMany.mock.calls.map(([ids]) => ids)).toEqual([[2], [3, 4, 5]])
  expect(loadMany.mock.calls[0][1].previous).toEqual(new Map([[2, 'stale']]))
  expect(await items.getMany([1, 2, 3, 5])).toEqual(['fresh', 'loaded', undefined, 'loaded'])
  expect(loadMany).toHaveBeenCalledTimes(2)
})

test.each([
  ['an array', () => [1], 'must return a Map from key to value, and returned a value of type Array'],
  ['nothing', () => undefined, 'returned undefined'],
  ['a key nobody asked for', () => new Map([[9, 1]]), 'not asked for'],
  ['an invalid key', () => new Map([[undefined, 1]]), 'not asked for'],
])('a loadMany that returns %s fails its keys and frees their leases', async (_, bad, message) => {
  const loadMany = vi.fn(bad as any)
  const { items } = define({ loadMany })
  await expect(items.getMany([1, 2])).rejects.toMatchObject({
    _tag: 'InvalidValue',
    message: expect.stringContaining(message),
  })
  await pass()
  loadMany.mockImplementation(doubles)
  expect(await items.getMany([1, 2])).toEqual([2, 4])
})

test.each([
  ['throws', { tags: (value) => [value === 2 ? value.no.such : 't'] }, '`tags` function threw'],
  ['gives an empty tag', { tags: (value) => [value === 2 ? '' : 't'] }, 'non-empty'],
  ['gives a long tag', { tags: (value) => ['t'.repeat(value === 2 ? 1025 : 1024)] }, 'limit of 1 KiB'],
  [
    'gives too many',
    { tags: (value) => times(value === 2 ? 20_001 : 20_000, String) },
    'limit of 20000 tags',
  ],
  ['gives no array', { tags: (value) => (value === 2 ? 't' : []) }, 'must return an array'],
  [
    'gives no duration',
    { freshFor: (value) => (value === 2 ? 'soon' : '1s') },
    'result of `freshFor` must be',
  ],
  ['is async', { tags: (value) => (value === 2 ? Promise.reject(new Error()) : []) }, 'must not be async'],
])('an option function that %s fails only its key', async (_, options, message) => {
  const loadMany = vi.fn(doubles)
  const { items } = define({ loadMany, ...options })
  await expect(items.getMany([1, 2])).rejects.toMatchObject({
    _tag: 'InvalidValue',
    message: expect.stringContaining(message),
  })
  expect([await items.get(2), loadMany.mock.calls.length]).toEqual([4, 1])
  await expect(items.get(1)).rejects.toMatchObject({ _tag: 'InvalidValue' })
})

test.each([
  [
    false,
    [
      [[1], 1],
      [[2], 2],
    ],
  ],
  [true, [[[1, 2], 1]]],
])('batchAcrossCallers %s', async (batchAcrossCallers, expected) => {
  const context = new AsyncLocalStorage()
  const calls: unknown[] = []
  const { items } = define({
    loadMany: (ids) => (calls.push([ids, context.getStore()]), doubles(ids)),
    batchAcrossCallers,
  })
  await Promise.all([1, 2].map((id) => context.run(id, () => items.get(id))))
  expect(calls).toEqual(expected)
})

test('a batch is aborted only when the callers of all its keys have left', async () => {
  const { load, calls } = manualLoader()
  const { items } = define({ loadMany: load, onAbandon: 'abort' })
  follow(items.getMany([1, 2], { deadline: 10 }))
  follow(items.get(2, { deadline: 20 }))
  await pass(10)
  expect(calls[0].context.signal.aborted).toBe(false)
  await pass(10)
  expect([calls[0].context.signal.aborted, calls.length]).toEqual([true, 1])
})

test('10,000 cold reads never put more than maxConcurrentLoads on the origin, and a hit does not queue', async () => {
  const source = origin((id) => id)
  const { cache, items } = define(
    { load: source.load, maxConcurrentLoads: 20, freshFor: '1h' },
    { maxEntries: 0 },
  )
  await items.set('stored', 'hit')
  const reads = follow(Promise.all(times(10_000, (id) => items.get(id))))
  await pass(1)
  expect(cache.stats().resources.item).toMatchObject({ runningLoads: 20, queuedLoads: 9980 })
  expect(await items.get('stored')).toBe('hit')
  await pass(5000)
  expect([reads.value, source.peak]).toEqual([times(10_000, (id) => id), 20])
})

test('queued batches stay batches', async () => {
  const source = origin(doubles)
  const { items } = define({ loadMany: source.load, maxConcurrentLoads: 1, maxBatch: 100 })
  const reads = follow(items.getMany(times(300, (id) => id)))
  await pass(30)
  expect([reads.done, source.peak, source.order.map((ids: any) => ids.length)]).toEqual([
    true,
    1,
    [100, 100, 100],
  ])
})

test('background refreshes run eight at a time where there is no limit, also when the stale values come from the store', async () => {
  const source = origin(() => 'new')
  const { items } = define(
    { load: source.load, staleFor: '1h' },
    { maxEntries: 0, maxConcurrentLoads: Infinity },
  )
  const ids = times(50, (id) => id)
  await Promise.all(ids.map((id) => items.set(id, 'old')))
  await pass(10_000)
  expect(new Set(await items.getMany(ids))).toEqual(new Set(['old']))
  await pass(70)
  expect([source.peak, source.order.length]).toEqual([8, 50])
})

test('callers go before preloads, and those before refreshes; a caller who left is not loaded for', async () => {
  const source = origin(() => 'v')
  const { items } = define({ load: source.load, staleFor: '1h', maxConcurrentLoads: 1 })
  await items.set('refresh', 'old')
  await pass(10_000)
  void items.get('running')
  await pass()
  void items.get('refresh')
  collect(items.warm(['preload', 'promoted']))
  follow(items.get('left', { deadline: 5 }))
  await pass()
  for (const key of ['promoted', 'caller']) void items.get(key)
  await pass(100)
  expect(source.order).toEqual(['running', 'promoted', 'caller', 'preload', 'refresh'])
})

test('warm is lazy, bounded, skips fresh keys, and reports failures as it goes', async () => {
  const source = origin((id) => (id === 3 ? Promise.reject(new Error('row 3')) : id))
  const { items } = define({ load: source.load })
  await items.set(0, 0)
  const warming = items.warm(times(10, (id) => id).values(), { concurrency: 2 })
  await pass(10)
  expect(source.order).toEqual([])
  const progress = collect<any>(warming)
  await pass(50)
  expect([source.peak, source.order.length, progress.completed]).toEqual([2, 9, true])
  expect(progress.items.map(({ done }) => done)).toEqual(times(11, (done) => done))
  expect(progress.items.at(-1)).toMatchObject({ total: 10, failed: 1 })
  expect(progress.items.flatMap(({ errors }) => errors)).toMatchObject([
    { key: 3, error: { _tag: 'LoadFailed' } },
  ])
})

test('warm uses loadMany, and stops when it is unsubscribed', async () => {
  const source = origin(doubles)
  const { items } = define({ loadMany: source.load, maxBatch: 10 })
  const progress = collect(
    items.warm(
      times(100, (id) => id),
      { concurrency: 1 },
    ),
  )
  await pass(15)
  progress.stop()
  await pass(100)
  expect(source.order.map((ids: any) => ids.length)).toEqual([10, 10])
})
