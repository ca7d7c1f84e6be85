import { AsyncLocalStorage } from 'node:async_hooks'
import { expect, test, vi } from 'vitest'
import { collect, define, follow, manualLoader, pass, times, useFakeTime } from './rig.js'

useFakeTime()

test('waitUntil is handed a refresh in its reader’s context, and nothing for a read that waited', async () => {
  const context = new AsyncLocalStorage()
  const handed: any[] = []
  const { load, calls } = manualLoader()
  const { items } = define(
    { load, staleFor: '1m' },
    { waitUntil: (work) => handed.push([context.getStore(), follow(work)]) },
  )
  const cold = items.get(1)
  await pass()
  calls[0].resolve('old')
  await cold
  await pass(10_000)
  for (const request of ['one', 'two']) await context.run(request, () => items.get(1))
  await pass()
  expect(handed).toEqual([['one', { done: false }]])
  calls[1].resolve('new')
  await pass()
  expect(handed[0][1].done).toBe(true)
})

test('events and stats tell the same story', async () => {
  const { cache, items } = define({ load: (id) => id }, { maxEntries: 1 })
  const events = collect(cache.events$)
  for (const id of [1, 1, 2, 1, 1]) await items.get(id)
  await items.invalidate(2)
  await pass()
  const story = events.items.map((event: any) =>
    [event._tag, event.tier ?? event.outcome ?? event.kind, event.key].filter(Boolean).join(' '),
  )
  expect(story.join(', ')).toBe(
    'Miss 1, Load loaded 1, Hit local 1, Miss 2, Load loaded 2, Eviction 1, Eviction 2, Hit store 1, Hit local 1, Write invalidate 2',
  )
  expect(cache.stats()).toMatchObject({
    resources: { item: { localHits: 2, storeHits: 1, misses: 2, loads: 2, evictions: 2, writes: 1 } },
    local: { entries: 1, bytes: 3 },
    hottest: [{ resource: 'item', key: '1', reads: 1 }],
  })
})

test('maxEntries 0 keeps nothing, but a watched key keeps its value', async () => {
  const { cache, items } = define({ load: (id) => id }, { maxEntries: 0 })
  collect(items.state$(1))
  await items.getMany([1, 2])
  expect([items.peek(1)._tag, items.peek(2)._tag, cache.stats().local.entries]).toEqual([
    'Fresh',
    'Expired',
    0,
  ])
})

test('maxBytes bounds the tier across resources, by the length of the encoded values', async () => {
  const { cache, items } = define({ load: () => 'é'.repeat(95) }, { maxBytes: 250 })
  const others = cache.define('other', { load: (size: number) => 'x'.repeat(size), freshFor: '1m' })
  await items.getMany([1, 2])
  await others.getMany([95, 1000])
  expect(cache.stats().local).toEqual({ entries: 2, bytes: 200 })
})

test('a scan does not evict the copies that are being read', async () => {
  const { items } = define({ load: (id) => id }, { maxEntries: 100 })
  const hot = times(50, (id) => `hot ${id}`)
  for (const keys of [hot, hot, times(1000, (id) => id)]) await items.getMany(keys)
  expect(new Set(hot.map((key) => items.peek(key)._tag))).toEqual(new Set(['Fresh']))
})

test.each([99, 90])(
  '%i of 100 copies that were read once make room for the keys that are read now',
  async (count) => {
    const { cache, items } = define({ load: (id) => id }, { maxEntries: 100 })
    const named = (name, length) => times(length, (id) => `${name} ${id}`)
    for (const keys of [named('old', 100), named('old', count)]) await items.getMany(keys)
    for (let round = 0; round < 30; round++) for (const key of named('new', 50)) await items.get(key)
    const before = cache.stats().resources.item.localHits
    await items.getMany(named('new', 50))
    expect(cache.stats().resources.item.localHits - before).toBe(50)
  },
)

test('close lets a running load finish, completes streams, and then refuses everything', async () => {
  const { load, calls } = manualLoader()
  const { cache, items } = define({ load })
  const [read, states, events] = [follow(items.get(1)), collect(items.state$(1)), collect(cache.events$)]
  await pass()
  const closing = follow(cache.close())
  await pass(4000)
  expect([closing.done, states.completed]).toEqual([false, true])
  calls[0].resolve('v')
  await pass()
  expect([read.value, closing.done, events.completed, vi.getTimerCount()]).toEqual(['v', true, true, 0])
  const calling = [
    items.get(1),
    items.set(1, 1),
    items.invalidate(1),
    items.refresh(1),
    cache.invalidateTag('t'),
  ]
  expect(await Promise.all(calling.map((call) => call.catch(({ _tag }) => _tag)))).toEqual(
    times(5, () => 'Closed'),
  )
})

test('a load that close lets finish may read other resources', async () => {
  const { cache, items } = define({ load: (id) => id })
  const sums = cache.define('sum', {
    freshFor: '1m',
    load: (id: number) => new Promise((resolve) => setTimeout(resolve, 10)).then(() => items.get(id)),
  })
  const read = follow(sums.get(3))
  await pass()
  const closing = follow(cache.close())
  await pass(10)
  expect([read.value, closing.done]).toEqual([3, true])
})

test('a wrapper cannot lose the value, and a waitUntil that rejects is only a warning', async () => {
  const { cache, items } = define(
    { load: () => 'v', staleFor: '1m' },
    { waitUntil: (() => Promise.reject(new Error('no request'))) as any },
  )
  cache.wrapLoads(async (_, load) => {
    await load()
  })
  expect(await items.get(1)).toBe('v')
  await pass(10_000)
  await items.get(1)
  await pass()
  expect(collect(cache.events$).items).toEqual([
    { _tag: 'Warning', message: expect.stringContaining('no request') },
  ])
})
