import { report } from './report'

test('reads through the cache', async () => {
  expect(await report()).toBe('1 load, InvalidKey')
})
