// Which writes end the backoff of a load that keeps failing.
import { expect, test, vi } from 'vitest'
import { follow, memoryFleet, pass, useFakeTime } from './rig.js'

useFakeTime()

/** A page whose load has failed until its backoff is seconds long. */
async function failing(options = {}) {
  const cache = memoryFleet()()
  const origin = { found: false, during: async () => {} }
  const parts = cache.define('part', { load: (id: number) => id, freshFor: '1h' })
  const load = vi.fn(async () => {
    const { found } = origin
    await parts.get(1)
    await origin.during()
    if (!found) throw new Error('not found')
    return 'page'
  })
  const pages = cache.define('page', { load, freshFor: '1h', ...options })
  const read = async () => {
    const outcome = follow(pages.get())
    await pass()
    return outcome.value ?? outcome.error?.message
  }
  while (load.mock.calls.length < 8) await pass(100).then(read)
  return { cache, origin, parts, load, read }
}

test.each([
  ['invalidate', (parts) => parts.invalidate(1)],
  ['markStale', (parts) => parts.markStale(1)],
  ['set', (parts) => parts.set(1, 2)],
  ['invalidateAll', (parts) => parts.invalidateAll()],
])('the read right after %s of a part loads', async (_, write) => {
  const { origin, parts, read } = await failing()
  origin.found = true
  await write(parts)
  expect(await read()).toBe('page')
})

test('the read right after invalidateTag loads', async () => {
  const { cache, origin, read } = await failing({ tags: () => ['pages'] })
  origin.found = true
  await cache.invalidateTag('pages')
  expect(await read()).toBe('page')
})

test('writes that would not invalidate the value leave its backoff alone', async () => {
  const { cache, parts, load, read } = await failing()
  await parts.invalidate(2)
  await cache.invalidateTag('pages')
  expect([await read(), load.mock.calls.length]).toEqual(['not found', 8])
})

test('a load that a write of its part has overtaken starts no backoff', async () => {
  const { origin, parts, read } = await failing()
  await pass(5000)
  origin.during = async () => {
    Object.assign(origin, { found: true, during: async () => {} })
    await parts.invalidate(1)
  }
  expect([await read(), await read()]).toEqual(['not found', 'page'])
})
