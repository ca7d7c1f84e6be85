import type { Cache, CacheOptions } from '../cache/api/cache.js'
import { createCore } from '../cache/create-core.js'
import { CORE } from '../cache/core.js'

/** Creates a cache. Without a `store` it runs on one of its own, inside this process. */
export function createCache(options?: CacheOptions): Cache {
  const { cache, core } = createCore(options)
  return Object.assign(cache, { [CORE]: core })
}
