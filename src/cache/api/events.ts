import type { CacheError } from '../../machine/errors.js'

/** `key` is the canonical text of a key, as it ends its Redis key. */
interface AboutKey {
  readonly resource: string
  readonly key: string
}

export type LoadOutcome = 'loaded' | 'failed' | 'timedOut' | 'aborted'

/** Something that a cache did. Every read that is not refused outright counts as one `Hit` or one `Miss`. */
export type CacheEvent =
  | (AboutKey & { readonly _tag: 'Hit'; readonly tier: 'local' | 'store'; readonly stale: boolean })
  | (AboutKey & { readonly _tag: 'Miss' })
  /** One for each key of a loader call. */
  | (AboutKey & {
      readonly _tag: 'Load'
      readonly outcome: LoadOutcome
      readonly durationMs: number
      readonly error: CacheError | undefined
    })
  /** This process began to wait for a load in another. */
  | (AboutKey & { readonly _tag: 'LeaseWait' })
  /** A write overtook a load, so its value was not stored. */
  | (AboutKey & { readonly _tag: 'CommitRefused' })
  | (AboutKey & { readonly _tag: 'Write'; readonly kind: 'set' | 'invalidate' | 'markStale' })
  | { readonly _tag: 'Write'; readonly kind: 'invalidateAll'; readonly resource: string }
  | { readonly _tag: 'Write'; readonly kind: 'invalidateTag'; readonly tag: string }
  | (AboutKey & { readonly _tag: 'Eviction' })
  | (AboutKey & { readonly _tag: 'Undecodable'; readonly error: CacheError })
  /** An audit has found that the stored value differs from what the loader gives, at `paths` such as `value.price`. */
  | (AboutKey & { readonly _tag: 'Mismatch'; readonly ageMs: number; readonly paths: readonly string[] })
  | { readonly _tag: 'StoreHealth'; readonly healthy: boolean; readonly error: CacheError | undefined }
  /** Given once for each cause. A subscriber first gets those that came before it. */
  | { readonly _tag: 'Warning'; readonly message: string }

/** Totals since the resource was defined. */
export interface Counts {
  localHits: number
  storeHits: number
  /** The hits, of either tier, that were not fresh. */
  staleHits: number
  misses: number
  loads: number
  /** The loads that failed or timed out. */
  failedLoads: number
  leaseWaits: number
  refusedCommits: number
  writes: number
  evictions: number
  undecodable: number
  /** The stored values that an audit has compared with a load, and those of them that differ. */
  audited: number
  mismatches: number
}

export interface LoadStats {
  /** Loader calls that are running, and those that wait for a slot. */
  readonly runningLoads: number
  readonly queuedLoads: number
  /** How many loader calls may run at once now. It may be `Infinity`. */
  readonly loadLimit: number
}

/** The share of one kind of key in the stats of `getOrSet`. */
export interface KindStats extends Readonly<Counts>, LoadStats {}

export interface ResourceStats extends Readonly<Counts>, LoadStats {
  /** Keys that have a flight, and keys that have a subscriber. */
  readonly flights: number
  readonly watchedKeys: number
}

export interface CacheStats {
  readonly resources: Readonly<Record<string, ResourceStats>>
  /** `resources.getOrSet` by the first word of the key, such as `user` in `['user', 7]`, or else `other`. */
  readonly kinds: Readonly<Record<string, KindStats>>
  readonly local: { readonly entries: number; readonly bytes: number }
  /** The ten copies in the local tier that have been read most. */
  readonly hottest: readonly (AboutKey & { readonly reads: number })[]
  /** `pendingWrites` counts failed writes that are still to be replayed. */
  readonly store: { readonly healthy: boolean; readonly pendingWrites: number }
  /** What `disable` has switched off. With `all`, that includes any resource that is defined later. */
  readonly disabled: { readonly all: boolean; readonly resources: readonly string[] }
}
