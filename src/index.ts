export type { Cache, CacheOptions, LoadWrapper, ResourceOrName } from './cache/api/cache.js'
export type { OptionalKey } from './cache/api/define.js'
export type { LoadContext, LoadManyContext } from './cache/api/loader.js'
export type { GetOrSetOptions, Memoized, MemoizeOptions } from './cache/api/memoize.js'
export type { DeepReadonly } from './cache/api/readonly.js'
export type { ResourceOptions, Tag } from './cache/api/resource-options.js'
export type { LoadOptions, ReadOptions, Resource, WarmProgress } from './cache/api/resource.js'
export { createCache } from './control/create-cache.js'
export { deadline } from './cache/api/deadline.js'
export type { CacheEvent, CacheStats, KindStats, ResourceStats } from './cache/api/events.js'
export { fromTaskEither } from './cache/api/from-task-either.js'
export type { Duration } from './options/duration.js'
export type { ValueSchema } from './encoding/schema.js'
export type { TypeCodec, Types } from './encoding/types.js'
export { CacheError, type CacheErrorTag } from './machine/errors.js'
export type * from './machine/protocol.js'
export type { State } from './machine/state.js'
export type { Clock } from './time/clock.js'
export { memoryStore, type MemoryStoreOptions } from './store/memory.js'
export type {
  Batch,
  Claim,
  Commit,
  CommitOutcome,
  Failover,
  History,
  Notice,
  RecordScope,
  Refusal,
  Release,
  Session,
  Store,
  StoreTask,
  TagReport,
} from './store/port.js'
