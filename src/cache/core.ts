// The inside of a cache, for the folders that build on it. It is no part of the public API.
import type { Cache } from './api/cache.js'
import type { CacheStats } from './api/events.js'
import type { CacheSettings } from './api/settings.js'
import type { makerOf } from './load/borrowed-reads.js'
import type { currentLoad } from './load/load-scope.js'
import type { CacheDeps } from './resource-core.js'
import type { Resources } from './resources.js'

export interface Core extends CacheDeps {
  readonly settings: CacheSettings
  readonly resources: Resources
  /** These have state of their own, which another copy of their module would lack. */
  readonly currentLoad: typeof currentLoad
  readonly makerOf: typeof makerOf
}

/** A cache without its off switch. */
export interface CoreCache extends Omit<Cache, 'disable' | 'enable' | 'stats'> {
  stats(): Omit<CacheStats, 'disabled'>
}

/** A registered symbol, since a bundler may give each entry of the package its own copy of this module. */
export const CORE = Symbol.for('freshet-cache.core')

/** Nothing, unless it is a cache from `createCache`. */
export const coreOf = (cache: Cache): Core | undefined => (Object(cache) as { [CORE]?: Core })[CORE]
