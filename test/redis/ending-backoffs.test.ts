// The backoffs of loads that depend on tags and parts, on each kind of store.
import { setTimeout } from 'node:timers/promises'
import { describe, expect, test, vi } from 'vitest'
import { fleets } from './fleets.js'

describe.each(await fleets())('a backoff on $name', ({ fleet }) => {
  /** A user who is not found. A page reads that user, and a search reads a list that lacks the user. */
  function directory() {
    const start = fleet()
    const origin = { name: undefined as string | undefined, failures: 0 }
    const found = (name: string | undefined): string => {
      if (name !== undefined) return name
      origin.failures++
      throw new Error('not found')
    }
    function spawn() {
      const cache = start({ random: () => 0.999 })
      const options = { freshFor: '1h', tags: () => ['users'] } as const
      const user = cache.define('user', { load: () => found(origin.name), ...options })
      const list = cache.define('list', { load: () => [origin.name], ...options })
      const page = cache.define('page', { load: () => user.get(), freshFor: '1h' })
      const search = cache.define('search', {
        load: async () => found((await list.get())[0]),
        freshFor: '1h',
      })
      return { cache, user, list, page, search }
    }
    /** Polls until the backoff is 800 ms long. */
    async function poll(resource) {
      while (origin.failures < 4) await resource.get().catch(() => origin.failures < 4 && setTimeout(10))
    }
    return { origin, spawn, poll }
  }

  test.each([
    ['its tag', 'user', ({ cache }) => cache.invalidateTag('users')],
    ['its part', 'search', ({ list }) => list.invalidate()],
    ["its part's tag", 'search', ({ cache }) => cache.invalidateTag('users')],
    ["its part's resource", 'search', ({ list }) => list.invalidateAll()],
    ['a part that failed', 'page', ({ user }) => user.invalidate()],
    ['the tag of a part that failed', 'page', ({ cache }) => cache.invalidateTag('users')],
  ])('ends in the whole fleet at a write of %s', async (_, name, write) => {
    const { origin, spawn, poll } = directory()
    const [poller, writer] = [spawn(), spawn()]
    await poll(poller[name])
    origin.name = 'Ada'
    const startedAt = performance.now()
    await write(writer)
    expect(await writer[name].get()).toBe('Ada')
    await vi.waitFor(async () => expect(await poller[name].get()).toBe('Ada'), { interval: 5 })
    expect(performance.now() - startedAt).toBeLessThan(500)
  })
})
