import { CacheError, createCache } from 'freshet-cache'
import { virtualClock } from 'freshet-cache/testing'

export async function report(): Promise<string> {
  const cache = createCache({ clock: virtualClock() })
  let loads = 0
  const items = cache.define('item', { load: async (id: number) => ({ id, load: ++loads }), freshFor: '1m' })
  const [, { load }] = await Promise.all([items.get(1), items.get(1)])
  const failure = await items.get(NaN).catch((error: unknown) => error instanceof CacheError && error._tag)
  await cache.close()
  return `${load} load, ${failure as string}`
}
