export type {
  Cache,
  CacheOptions,
  DeepReadonly,
  LoadContext,
  LoadManyContext,
  LoadWrapper,
  ReadOptions,
  Resource,
  ResourceOptions,
  WarmProgress,
} from './cache/api.js'
export { createCache } from './cache/create-cache.js'
export { deadline } from './cache/deadline.js'
export type { CacheEvent, CacheStats, ResourceStats } from './cache/events.js'
export { fromTaskEither } from './cache/from-task-either.js'
export type { Duration } from './encoding/duration.js'
export type { ValueSchema } from './encoding/value.js'
export { CacheError, type CacheErrorTag } from './machine/errors.js'
export type { State } from './machine/state.js'
export type { Clock } from './store/clock.js'
export { memoryStore, type MemoryStoreOptions } from './store/memory.js'
export type * from './store/port.js'
