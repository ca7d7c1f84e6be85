import type { TaskEither } from 'fp-ts/lib/TaskEither.js'
import type { Decoder } from 'io-ts'
import type { Observable } from 'rxjs'
import type { Duration } from '../../options/duration.js'
import type { Types } from '../../encoding/types.js'
import type { ValueSchema } from '../../encoding/schema.js'
import type { CacheError } from '../../machine/errors.js'
import type { State } from '../../machine/state.js'
import type { LoadContext, Loaded } from './loader.js'
import type { DeepReadonly } from './readonly.js'

/** The options of one read. */
export interface ReadOptions {
  /** How long to wait. Default: twice `loadTimeout`. */
  readonly deadline?: Duration | undefined
  /** Ends this read only. */
  readonly signal?: AbortSignal | null | undefined
  /** Accepts only a `Fresh` or just-loaded value. */
  readonly fresh?: boolean | undefined
  /** For a read inside a loader. With `false`, writing this key does not invalidate that loader's value. */
  readonly tracked?: boolean | undefined
}

/** The options of one read of a resource. */
export interface LoadOptions<K, I> extends ReadOptions {
  /** Takes the place of the resource's loader, if this read or the refresh that it starts has to load. It is never called after the read has returned. */
  readonly load?: LoadHere<K, I>['load'] | undefined
}

/** As a method, so that a resource can still be passed where one of wider types is expected. */
interface LoadHere<K, I> {
  load(key: K, context: LoadContext): Loaded<I | DeepReadonly<I>>
}

/** How far `warm` has come. */
export interface WarmProgress<K> {
  readonly total: number
  /** Keys dealt with so far, failed ones included. */
  readonly done: number
  readonly failed: number
  /** The failures since the previous report. */
  readonly errors: readonly { readonly key: K; readonly error: CacheError }[]
}

/** A read of one key, which can also be passed to an array's `map`. */
interface Read<K, Options, Result> {
  (key: K, index: number, keys: readonly unknown[]): Result
  // Last, because `Parameters` and functions such as `flow` see only the last signature.
  (key: K, options?: Options): Result
}

/** Cached values `A` under keys `K`. `set` takes `I`, and readers get `R`, which is `A` with `frozen: false`. */
export interface Resource<K, A, I = A, R = DeepReadonly<A>> {
  readonly name: string
  /** The `key`, `value` and `types` options, for bridges that carry keys and values out of the process. */
  readonly codecs: {
    readonly key: Decoder<unknown, K> | undefined
    readonly value: ValueSchema | undefined
    readonly types: Types | undefined
  }
  /** The value. Rejects with the loader's own error, or with a `CacheError`. */
  readonly get: Read<K, LoadOptions<K, I>, Promise<R>>
  /** The values, in the order of `keys`. Rejects if one fails. */
  readonly getMany: (keys: Iterable<K>, options?: LoadOptions<K, I>) => Promise<R[]>
  /** `get` as a lazy task. A loader's error is the `cause` of a `LoadFailed`. */
  readonly task: Read<K, LoadOptions<K, I>, TaskEither<CacheError, R>>
  /** The value, then each different one. Errors only when there is nothing to serve and the load fails. */
  readonly value$: (key: K) => Observable<R>
  /** Every state, starting synchronously with the current one. It never errors. */
  readonly state$: (key: K) => Observable<State<R>>
  /** The local state, with no I/O. */
  readonly peek: (key: K) => State<R>
  /** Replaces the value in every process. If a load is running, its result is not stored. */
  readonly set: (key: K, value: I | DeepReadonly<I>) => Promise<void>
  /** Removes the value in every process. It will not be served again, even if the next load fails. */
  readonly invalidate: (key: K) => Promise<void>
  /** Invalidates each of the keys. */
  readonly invalidateMany: (keys: Iterable<K>) => Promise<void>
  /** Makes the value stale in every process. Its `staleFor` and `staleIfErrorFor` windows start now at the latest. */
  readonly markStale: (key: K) => Promise<void>
  /** A value whose load began after this call. */
  readonly refresh: Read<K, Omit<LoadOptions<K, I>, 'fresh'>, Promise<R>>
  /** Once subscribed to, loads the keys that are not fresh, with `concurrency` (8) loader calls at once. */
  readonly warm: (
    keys: Iterable<K>,
    options?: { readonly concurrency?: number | undefined },
  ) => Observable<WarmProgress<K>>
  /** Invalidates every value of this resource, in every process. It scans all of Redis. */
  readonly invalidateAll: () => Promise<void>
}
