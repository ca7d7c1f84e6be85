import type { Decoder } from 'io-ts'
import type { Duration } from '../../options/duration.js'
import type { Served } from './readonly.js'

/** A label by which `invalidateTag` finds values. A number, a bigint and their decimal text are one tag. */
export type Tag = string | number | bigint

/** A duration, or a function from the value to a duration or to the `Date` at which the time ends. */
type Lifetime<A> = Duration | ((value: A) => Duration | Date)

/** The options of `define`, besides the loader and `value`. `F` is the type of `frozen`. */
export interface ResourceOptions<K, A, F extends boolean = true> extends CommonOptions<K, A, F, never> {}

/** `ResourceOptions` in which each callback may also be an `Unchecked`. */
export interface CommonOptions<K, A, F extends boolean, Unchecked> {
  /** Decodes keys that arrive from outside, as they do over SSE. */
  readonly key?: Decoder<unknown, K> | undefined
  /** Versions never read each other's values. Change it when their shape changes. Default: the cache's. */
  readonly version?: number | string | undefined
  /** How long a value is served without a load. */
  readonly freshFor: Lifetime<Served<NonNullable<A>, F>> | Unchecked
  /** Further time in which the old value is served at once while one refresh runs. Default: `0`. */
  readonly staleFor?: Lifetime<Served<NonNullable<A>, F>> | Unchecked | undefined
  /** Further time in which reads wait for a load, and get the old value if it fails. Default: `0`. */
  readonly staleIfErrorFor?: Duration | undefined
  /** Within `staleIfErrorFor`, how long a read waits before it takes the old value. The load goes on. */
  readonly softTimeout?: Duration | undefined
  /** How long a process that is cut off from the store serves a copy it cannot confirm. Default: `'30s'`. */
  readonly offlineFor?: Duration | undefined
  /** The whole lifetime of `null` and `undefined`. Default: the lesser of `freshFor` and 30 s. */
  readonly missingFor?: Duration | undefined
  /** How much `freshFor` is randomly shortened: a fraction below 1, or a duration as text. Default: `0.1`. */
  readonly jitter?: number | string | undefined
  /** Lets reads refresh a value early, the likelier the nearer its deadline is. Default: `false`. */
  readonly refreshAhead?: boolean | undefined
  /** Fails a load and frees its lease. Default: `'30s'`. */
  readonly loadTimeout?: Duration | undefined
  /** What a load does when every caller has left. Default: `'finish'`. */
  readonly onAbandon?: 'finish' | 'abort' | undefined
  /** Loader calls at once in this process. Default: a limit that adapts to how long they take. */
  readonly maxConcurrentLoads?: number | undefined
  /** The most keys in one call of `loadMany`. Default: 500. */
  readonly maxBatch?: number | undefined
  /** Lets separate reads of one tick share a call of `loadMany`, which mixes their async contexts. */
  readonly batchAcrossCallers?: boolean | undefined
  /** The tags by which `invalidateTag` invalidates a value, or a function from the value and its key to them. */
  readonly tags?:
    readonly Tag[] | ((value: Served<NonNullable<A>, F>, key: K) => readonly Tag[]) | Unchecked | undefined
  /** Whether to store a loaded value, even `null` or `undefined`. If not, only the waiting callers get it. */
  readonly shouldCache?: ((value: Served<A, F>, key: K) => boolean) | Unchecked | undefined
  /** With `false`, a value whose loader reads this resource does not follow its writes. Default: `true`. */
  readonly tracked?: boolean | undefined
  /** How far a replica may lag. A value whose load began within this time after a write is fresh only until it is over. */
  readonly originLag?: Duration | undefined
  /** The share of hits that are loaded again and compared, up to five a second. `false` refuses `freshet-cache audit` too. Default: the cache's. */
  readonly audit?: number | false | undefined
  /** With `false`, each reader gets a mutable copy of its own. Default: `true`. */
  readonly frozen?: F | undefined
}
