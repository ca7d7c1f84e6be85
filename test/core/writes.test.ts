import { expect, test } from 'vitest'
import { define, heapUsed, times } from './rig.js'

test('each invalidateTag of a flood comes after the sets before it, and the wait takes little memory', async () => {
  const { cache, items } = define({ load: () => 'loaded', tags: (_, id) => [id] })
  const ids = times(3000, (id) => id)
  const before = heapUsed()
  const writing = ids.flatMap((id) => [items.set(id, 'set'), cache.invalidateTag(id)])
  expect(heapUsed() - before).toBeLessThan(30_000_000)
  await Promise.all(writing)
  expect(new Set(await items.getMany(ids))).toEqual(new Set(['loaded']))
})

test('of 50,000 overlapping sets of one key, a read that follows them gets the last', async () => {
  const { items } = define({ load: () => 'loaded' })
  const writing = times(50_000, (n) => items.set(1, n))
  expect(await items.get(1)).toBe(49_999)
  await Promise.all(writing)
})
