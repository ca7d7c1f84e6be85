import type { Observable } from 'rxjs'
import type { Duration } from '../../options/duration.js'
import type { Types } from '../../encoding/types.js'
import type { Clock } from '../../time/clock.js'
import type { Store } from '../../store/port.js'
import type { CacheEvent, CacheStats } from './events.js'
import type { Define } from './define.js'
import type { LoadContext, Loaded } from './loader.js'
import type { GetOrSetOptions, Memoize } from './memoize.js'
import type { Tag } from './resource-options.js'

/** The options of `createCache`. */
export interface CacheOptions {
  /** Default: a `memoryStore()` of this cache's own. */
  readonly store?: Store | undefined
  /** Starts every Redis key and channel. Default: `'freshet'`. */
  readonly prefix?: string | undefined
  /** How many copies the local tier holds; `0` turns it off. Default: 10,000. */
  readonly maxEntries?: number | undefined
  /** How many encoded bytes the local tier holds. Default: 64 MiB. */
  readonly maxBytes?: number | undefined
  /** The classes whose instances may be in keys and values, by name. `URL` needs no entry. */
  readonly types?: Types | undefined
  /** How soon a crashed holder is replaced. A lease is renewed while its load runs. Default: `'3s'`. */
  readonly leaseFor?: Duration | undefined
  /** A fixed limit on the loader calls of all resources together. Default: a limit for each that adapts to its origin. */
  readonly maxConcurrentLoads?: number | undefined
  /** The default of the resources' `originLag`. Default: `0`. */
  readonly originLag?: Duration | undefined
  /** The default of the resources' `version`, such as a build id. Each version reads only its own values. Default: `1`. */
  readonly version?: number | string | undefined
  /** The default of the resources' `audit`. Default: `0`. */
  readonly audit?: number | false | undefined
  /** For serverless hosts: receives a promise for each background task, so that the host can wait for it. */
  readonly waitUntil?: ((work: Promise<void>) => void) | undefined
  /** Lets a name be defined again, as hot reloading does. The handles share values, and each keeps its loader. Default: `false`. */
  readonly redefine?: boolean | undefined
  readonly clock?: Clock | undefined
  /** Gives numbers in [0, 1) for jitter. Default: `Math.random`. */
  readonly random?: (() => number) | undefined
}

/** Runs around each loader call, in its async context. It must call `load`, whose outcome is what counts. */
export type LoadWrapper = (
  call: {
    readonly resource: string
    readonly keys: number
    /** Whether it is a refresh, a preload or an audit, for which nobody was waiting. */
    readonly background: boolean
    /** Whether a watched key began it, in the async context of one of its subscribers. */
    readonly byWatch: boolean
    /** The loader's signal. If the cache gives the load up, its `reason` says why. */
    readonly signal: AbortSignal
  },
  load: () => Promise<unknown>,
) => Promise<unknown>

type Named = { readonly name: string; readonly invalidateAll: unknown }
/** A resource, a memoized function, or the name of either. */
export type ResourceOrName = string | Named | { readonly resource: Named }

/** A set of resources that share a store and a local tier. */
export interface Cache {
  /** Defines a resource. The types of its keys and values follow from the loader and the codec. */
  define: Define
  /** Gives a mutable copy of the key's value. If there is none, `load` makes it, once for the whole fleet. */
  getOrSet<A>(key: {}, load: (context: LoadContext) => Loaded<A>, options: GetOrSetOptions<A>): Promise<A>
  /** Invalidates a key of `getOrSet`. */
  invalidate(key: {}): Promise<void>
  /** Caches a function by its arguments. Each caller gets a mutable copy of the result. */
  memoize: Memoize
  /** Invalidates every value under this prefix, even those of resources that this process has not defined. */
  invalidateAll(): Promise<void>
  /** Invalidates every value that carries the tag, or any of the tags, in all resources under this prefix. */
  invalidateTag(tags: Tag | Iterable<Tag>): Promise<void>
  /**
   * Stops every process from serving stored values of the resource, or of all, and the values that are built from them.
   * If the store is down it rejects, but takes effect in this process, which passes it on once the store answers.
   */
  disable(resource?: ResourceOrName): Promise<void>
  /** Ends a `disable` of the resource, or all of them, and invalidates what was disabled. */
  enable(resource?: ResourceOrName): Promise<void>
  /**
   * Runs `work`, which holds a database transaction. What it loads is neither stored nor shared, and its writes are sent
   * as invalidations once it has settled. Gives the outcome of `work`, even if the store is down.
   */
  transaction<A>(work: () => A | PromiseLike<A>): Promise<A>
  /** What the cache does. It costs nothing without a subscriber. */
  readonly events$: Observable<CacheEvent>
  stats(): CacheStats
  /** Adds a wrapper, as tracing needs, and returns a function that removes it. */
  wrapLoads(wrapper: LoadWrapper): () => void
  /**
   * Lets running loads and writes finish for up to `drain` (5 s), and then frees leases, completes streams and closes the
   * cache's connections. After that it rejects if some writes never reached the store.
   */
  close(options?: { readonly drain?: Duration | undefined }): Promise<void>
}
