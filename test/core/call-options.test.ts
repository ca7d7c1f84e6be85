// Two call sites read one key of `getOrSet` with different options.
import { describe, expect, test } from 'vitest'
import { follow, memoryFleet, pass, useFakeTime } from './rig.js'

useFakeTime()
const HOUR = { freshFor: '1h', jitter: 0 }

describe.each(['the same process', 'a process that has read it from the store', 'another process'])(
  'a second call site in %s',
  (where) => {
    async function stored(options: object, value: unknown = 'old') {
      const start = memoryFleet()
      const [first, other]: any[] = [start(), start()]
      await first.getOrSet('k', () => value, options)
      await pass(500)
      if (where.includes('store')) await other.getOrSet('k', () => 'unused', options)
      await pass(1500)
      const cache = where === 'the same process' ? first : other
      return { cache, read: (own: object, loaded = 'new') => cache.getOrSet('k', () => loaded, own) }
    }

    test.each<[object, object, string]>([
      [HOUR, { freshFor: '1500ms' }, 'new'],
      [HOUR, { freshFor: () => 1500 }, 'new'],
      [HOUR, { freshFor: () => new Date(Date.now() - 1) }, 'new'],
      [HOUR, { freshFor: '3s' }, 'old'],
      [HOUR, { freshFor: () => '3s' }, 'old'],
      [HOUR, { freshFor: '1s', staleFor: '1m' }, 'new'],
      [{ ...HOUR, staleFor: '1m' }, { freshFor: '1s', staleFor: '1m' }, 'old'],
      [{ freshFor: '1s', staleFor: '1h' }, { freshFor: '1s' }, 'new'],
      [{ freshFor: '1s', staleFor: '1h' }, { freshFor: '1s', staleFor: 500 }, 'new'],
      [HOUR, { ...HOUR, tags: ['t'] }, 'new'],
      [{ ...HOUR, tags: ['t'] }, HOUR, 'old'],
    ])('after %j reads with %j the %s value', async (first, second, expected) => {
      expect(await (await stored(first)).read(second)).toBe(expected)
    })

    test('refreshes what is stale by its own lifetime', async () => {
      const { read } = await stored({ ...HOUR, staleFor: '1h' })
      await read({ freshFor: '1s', staleFor: '1h' })
      await pass()
      expect(await read(HOUR, 'unused')).toBe('new')
    })

    test('has its own missingFor and staleIfErrorFor', async () => {
      expect(await (await stored(HOUR, null)).read({ ...HOUR, missingFor: '1s' })).toBe('new')
      expect(await (await stored(HOUR, null)).read({ freshFor: '1s' })).toBe('new')
      const { cache } = await stored({ freshFor: '1s', staleIfErrorFor: '1h' })
      const failing = cache.getOrSet('k', () => Promise.reject(new Error('down')), { freshFor: '1s' })
      await expect(failing).rejects.toThrow('down')
    })

    test.each([[['b']], [() => ['b']]])(
      'follows its own tag (%#), before and after its read',
      async (tags) => {
        for (const readsFirst of [false, true]) {
          const { cache, read } = await stored({ ...HOUR, tags: ['a'] })
          if (readsFirst) expect(await read({ ...HOUR, tags })).toBe('old')
          await cache.invalidateTag('b')
          expect(await read({ ...HOUR, tags })).toBe('new')
        }
      },
    )

    test('keeps its options beside a read of the first, and in a transaction', async () => {
      const { read } = await stored(HOUR)
      const both = follow(Promise.all([read(HOUR), read({ freshFor: '1s' })]))
      await pass()
      expect(both.value).toEqual(['old', 'new'])
      const { cache, read: inside } = await stored(HOUR)
      expect(await cache.transaction(() => inside({ freshFor: '1s' }))).toBe('new')
    })

    test('is refused for a bad lifetime', async () => {
      await expect((await stored(HOUR)).read({ freshFor: 'soon' })).rejects.toThrow(/`freshFor` of getOrSet/)
    })
  },
)

test.each<[string, () => object]>([
  ['durations and tags', () => ({ freshFor: '2s', staleFor: '1m', tags: ['a', 7] })],
  ['functions', () => ({ freshFor: () => '2s', tags: (row) => [row.tags.pop()] })],
  ['a countdown', () => ({ freshFor: (row) => row.expiresAt - Date.now() })],
])('equal options with %s are local hits', async (_, optionsOf) => {
  const cache: any = memoryFleet()()
  const row = { expiresAt: Date.now() + 2000, tags: ['a'] }
  for (let n = 0; n < 4; n++) {
    expect(await cache.getOrSet('k', () => row, optionsOf())).toEqual(row)
    await pass(500)
  }
  expect(cache.stats().resources.getOrSet).toMatchObject({ loads: 1, localHits: 3, storeHits: 0 })
})
