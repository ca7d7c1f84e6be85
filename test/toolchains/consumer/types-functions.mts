// Compiled against the installed package. `getOrSet` and `memoize` keep the types of their functions.
import { createCache } from 'freshet-cache'

const cache = createCache()

const user = cache.getOrSet(['user', 1], async () => ({ roles: ['a'], at: new Date(5) }), { freshFor: '1m' })
is<Promise<{ roles: string[]; at: Date }>>()(user)

const orders = cache.memoize('orders', async (tenant: string, page?: number) => [tenant, page], {
  freshFor: '1m',
  tags: (_, [tenant]) => (is<string>()(tenant), [tenant]),
})
declare const args: Parameters<typeof orders>
is<[tenant: string, page?: number]>()(args)
is<Promise<(string | number | undefined)[]>>()(orders('north'))
// @ts-expect-error The tenant is text.
void orders.invalidate(7)

void cache.disable(orders)
// @ts-expect-error A resource or its name, and no key.
void cache.disable(7)
