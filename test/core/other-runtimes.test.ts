import { AsyncLocalStorage } from 'node:async_hooks'
import { expect, test, vi } from 'vitest'
import { createCache } from '../../src/index.js'
import { cleanUp } from '../support/index.js'

test('loads, parts and transactions work where AsyncLocalStorage cannot be disabled, as on workerd', async () => {
  const disable = vi.spyOn(AsyncLocalStorage.prototype, 'disable').mockImplementation(() => {
    throw new Error('asyncLocalStorage.disable() is not implemented')
  })
  cleanUp(() => disable.mockRestore())
  const cache = createCache()
  cleanUp(() => cache.close())
  let cents = 1
  const prices = cache.define('price', { load: async () => cents, freshFor: '1h' })
  const totals = cache.define('total', { load: async () => 2 * (await prices.get()), freshFor: '1h' })
  expect(await totals.get(undefined, { deadline: '2s' })).toBe(2)
  await cache.transaction(() => ((cents = 5), prices.invalidate()))
  expect(await totals.get(undefined, { deadline: '2s' })).toBe(10)
  expect(disable).toHaveBeenCalled()
})
