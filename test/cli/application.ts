// An application with every kind of resource, as an engineer on call meets it.

import { inspect, type Request as Inspect } from '../../src/cli/inspect/command.js'
import { invalidate, type Request as Invalidate } from '../../src/cli/invalidate/command.js'
import { createCache } from '../../src/index.js'
import { Cached } from '../../src/nest/index.js'
import { redisStore } from '../../src/redis/index.js'
import { provide } from '../nest/rig.js'
import { cleanUp, closeNow, connect, startCluster, startRedis } from '../support/index.js'

export const HOUR = { freshFor: '1h' } as const
export const KINDS = ['one server', 'a Cluster'] as const

export class Money {
  constructor(readonly cents: number) {}
}

export async function startServers(kind: (typeof KINDS)[number]) {
  const cluster = kind === 'a Cluster' ? await startCluster() : undefined
  const nodes = cluster?.primaries ?? [await startRedis()]
  const { url } = nodes.at(-1)!
  return { url, where: cluster ? { cluster: [url] } : { url }, admins: nodes.map((node) => connect(node)) }
}

export type Servers = Awaited<ReturnType<typeof startServers>>

let prefixes = 0

/** Each has a prefix of its own. Every value holds the `revision` of the origin at the time of its load. */
export function openApplication(
  { url, where }: Servers,
  prefix = `shop${prefixes++}`,
  origin = { revision: 1 },
) {
  const options = { store: redisStore(where), prefix, types: { Money } }
  const cache = createCache(options)
  cleanUp(() => closeNow(cache))
  const load = (..._args: unknown[]) => origin.revision
  const price = cache.define('price', {
    ...HOUR,
    staleFor: '1h',
    load: (_id: number) => new Money(origin.revision),
    tags: (_, id) => [`price:${id}`],
  })
  const product = cache.define('product', { ...HOUR, staleFor: '1h', load: (id: number) => price.get(id) })
  const page = cache.define('page', {
    ...HOUR,
    staleFor: '1h',
    load: (count: number) => product.getMany(upTo(count)),
  })

  class ProductsService {
    async find(_id: number) {
      return load()
    }
    async keyed(_id: number) {
      return load()
    }
  }

  // This folder is not compiled with Nest's kind of decorators.
  const { prototype } = ProductsService
  for (const [name, key] of [['find'], ['keyed', (id: number) => `p${id}`]] as const) {
    const descriptor = Object.getOwnPropertyDescriptor(prototype, name)!
    const decorate = Cached({ ...HOUR, key } as never) as MethodDecorator
    Object.defineProperty(prototype, name, decorate(prototype, name, descriptor) ?? descriptor)
  }

  return {
    cache,
    prefix,
    origin,
    price,
    product,
    page,
    any: cache.define('any', { ...HOUR, load: (key: unknown) => load(key) }),
    config: cache.define('config', { ...HOUR, load: () => load() }),
    findUser: cache.memoize('findUser', async (...args: unknown[]) => load(...args), HOUR),
    getOrSet: (key: string | unknown[]) => cache.getOrSet(key, () => load(), HOUR),
    startNest: () => provide(ProductsService, options),
    inspect: (words: string[], request?: Inspect) => inspect(url, words, { prefix, ...request }),
    invalidate: (words: string[], request?: Invalidate) => invalidate(url, words, { prefix, ...request }),
  }
}

export const upTo = (count: number) => Array.from({ length: count }, (_, index) => index + 1)
