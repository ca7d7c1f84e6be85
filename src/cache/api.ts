import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { TaskEither } from 'fp-ts/lib/TaskEither.js'
import type { Decoder } from 'io-ts'
import type { Observable } from 'rxjs'
import type { Duration } from '../encoding/duration.js'
import type { ValueSchema } from '../encoding/value.js'
import type { CacheError } from '../machine/errors.js'
import type { State } from '../machine/state.js'
import type { Clock } from '../store/clock.js'
import type { Store } from '../store/port.js'
import type { CacheEvent, CacheStats } from './events.js'

/** `A` with nothing in it assignable, as cached values are. */
export type DeepReadonly<A> = A extends
  string | number | bigint | boolean | Date | ArrayBuffer | ArrayBufferView | ((...args: never) => unknown)
  ? A
  : A extends ReadonlyMap<infer K, infer V>
    ? ReadonlyMap<DeepReadonly<K>, DeepReadonly<V>>
    : A extends ReadonlySet<infer V>
      ? ReadonlySet<DeepReadonly<V>>
      : A extends object
        ? { readonly [P in keyof A]: DeepReadonly<A[P]> }
        : A

export interface CacheOptions {
  /** Default: a `memoryStore()` of this cache's own. */
  readonly store?: Store | undefined
  /** Starts every Redis key and channel. Default: `'freshet'`. */
  readonly prefix?: string | undefined
  /** How many copies the local tier holds; `0` turns it off. Default: 10,000. */
  readonly maxEntries?: number | undefined
  /** How many encoded bytes the local tier holds. Default: 64 MiB. */
  readonly maxBytes?: number | undefined
  /** How soon a crashed holder is replaced. A lease is renewed while its load runs. Default: `'3s'`. */
  readonly leaseFor?: Duration | undefined
  /** Is handed work that outlives its caller, for serverless hosts. */
  readonly waitUntil?: ((work: Promise<void>) => void) | undefined
  readonly clock?: Clock | undefined
  /** Gives numbers in [0, 1) for jitter. Default: `Math.random`. */
  readonly random?: (() => number) | undefined
}

/** What a loader gives to the schema `S`. */
type Input<S> =
  S extends Decoder<unknown, infer A>
    ? A | DeepReadonly<A> | null | undefined
    : S extends StandardSchemaV1<infer I, unknown>
      ? I | DeepReadonly<I> | null | undefined
      : unknown

/** What readers get when a loader gives `L` to the schema `S`. */
type Output<S, L> =
  S extends Decoder<unknown, infer A>
    ? A | Extract<L, null | undefined>
    : S extends StandardSchemaV1<unknown, infer O>
      ? O | Extract<L, null | undefined>
      : L

/** What `previous` holds, unless the loader says. */
type Previous<S> =
  S extends Decoder<unknown, infer A> ? A : S extends StandardSchemaV1<infer I, unknown> ? I : unknown

/** What `set` takes. */
type Settable<S, L> = S extends ValueSchema ? NonNullable<Input<S>> | Extract<L, null | undefined> : L

export interface LoadContext<A = unknown> {
  /** Aborted at `loadTimeout`, at `close`, and with `onAbandon: 'abort'` when the last caller leaves. */
  readonly signal: AbortSignal
  /** When this load times out, in the milliseconds of `Date.now()`. */
  readonly deadline: number
  /** The value that this load replaces, as a loader returned it. It is never one that was invalidated. */
  readonly previous: DeepReadonly<A> | undefined
}

export interface LoadManyContext<K, A = unknown> extends Omit<LoadContext, 'previous'> {
  /** The values that this load replaces, for the keys that have one. */
  readonly previous: ReadonlyMap<K, DeepReadonly<A>>
}

/** A value, a Promise of one, or an Observable whose first value counts. */
export type Loaded<A> = Observable<A> | PromiseLike<A> | A

/** The options of `define`, besides the loader. */
export interface ResourceOptions<K, A> {
  /** Decodes keys that arrive from outside, as they do over SSE. */
  readonly key?: Decoder<unknown, K> | undefined
  /** Versions never read each other's values. Change it when their shape changes. Default: `1`. */
  readonly version?: number | string | undefined
  /** How long a value is served without a load. */
  readonly freshFor: Duration | ((value: DeepReadonly<NonNullable<A>>) => Duration)
  /** Further time in which the old value is served at once while one refresh runs. Default: `0`. */
  readonly staleFor?: Duration | undefined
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
  /** Loader calls at once in this process. Default: no limit, and 8 for background refreshes. */
  readonly maxConcurrentLoads?: number | undefined
  /** The most keys in one call of `loadMany`. Default: 500. */
  readonly maxBatch?: number | undefined
  /** Lets separate reads of one tick share a call of `loadMany`, which mixes their async contexts. */
  readonly batchAcrossCallers?: boolean | undefined
  /** The tags by which `invalidateTag` ends this value. */
  readonly tags?: ((value: DeepReadonly<NonNullable<A>>, key: K) => readonly (string | number)[]) | undefined
}

export interface ReadOptions {
  /** How long to wait. Default: twice `loadTimeout`. */
  readonly deadline?: Duration | undefined
  /** Ends this read only. */
  readonly signal?: AbortSignal | null | undefined
  /** Accepts only a `Fresh` or just-loaded value. */
  readonly fresh?: boolean | undefined
}

export interface WarmProgress<K> {
  readonly total: number
  /** Keys dealt with so far, failed ones included. */
  readonly done: number
  readonly failed: number
  /** The failures since the previous report. */
  readonly errors: readonly { readonly key: K; readonly error: CacheError }[]
}

/** One kind of cached thing: values `A` under keys `K`. `I` is what `set` takes. */
export interface Resource<K, A, I = A> {
  readonly name: string
  /** The `key` and `value` options, for bridges that carry keys and values out of the process. */
  readonly codecs: { readonly key: Decoder<unknown, K> | undefined; readonly value: ValueSchema | undefined }
  /** The value. Rejects with the loader's own error, or with a `CacheError`. */
  readonly get: (key: K, options?: ReadOptions) => Promise<DeepReadonly<A>>
  /** The values, in the order of `keys`. Rejects if one fails. */
  readonly getMany: (keys: Iterable<K>, options?: ReadOptions) => Promise<DeepReadonly<A>[]>
  /** `get` as a lazy task. A loader's error is the `cause` of a `LoadFailed`. */
  readonly task: (key: K, options?: ReadOptions) => TaskEither<CacheError, DeepReadonly<A>>
  /** The value, then each different one. Errors only when there is nothing to serve and the load fails. */
  readonly value$: (key: K) => Observable<DeepReadonly<A>>
  /** Every state, starting synchronously with the current one. It never errors. */
  readonly state$: (key: K) => Observable<State<DeepReadonly<A>>>
  /** The local state, with no I/O. */
  readonly peek: (key: K) => State<DeepReadonly<A>>
  /** Writes a value through to the fleet, and fences older loads. */
  readonly set: (key: K, value: I | DeepReadonly<I>) => Promise<void>
  /** Ends the value everywhere. It is not even a fallback. */
  readonly invalidate: (key: K) => Promise<void>
  /** Ends freshness now. The later windows follow from here. */
  readonly markStale: (key: K) => Promise<void>
  /** A value whose load began after this call. */
  readonly refresh: (key: K, options?: Omit<ReadOptions, 'fresh'>) => Promise<DeepReadonly<A>>
  /** Once subscribed to, loads the keys that are not fresh, with `concurrency` (8) loader calls at once. */
  readonly warm: (
    keys: Iterable<K>,
    options?: { readonly concurrency?: number | undefined },
  ) => Observable<WarmProgress<K>>
  /** Ends every value of this resource. */
  readonly invalidateAll: () => Promise<void>
}

/** Runs around each loader call, in its async context. It must call `load`, whose outcome is what counts. */
export type LoadWrapper = (
  call: {
    readonly resource: string
    readonly keys: number
    /** Whether it is a refresh or a preload, for which nobody was waiting. */
    readonly background: boolean
    /** Whether a watched key began it, in the async context of its first subscriber. */
    readonly byWatch: boolean
    /** The loader's signal. If the cache gives the load up, its `reason` says why. */
    readonly signal: AbortSignal
  },
  load: () => Promise<unknown>,
) => Promise<unknown>

export interface Cache {
  /** Defines a resource whose loader takes many keys at once. A key that it leaves out is `undefined`. */
  define<K, L extends Input<S>, S extends ValueSchema | undefined = undefined, P = Previous<S>>(
    name: string,
    options: {
      readonly value?: S
      readonly loadMany: (
        keys: K[],
        context: LoadManyContext<K, P>,
      ) => Loaded<ReadonlyMap<unknown, L | Error>>
      readonly load?: (key: K, context: LoadContext<P>) => Loaded<NoInfer<L> | undefined>
    } & ResourceOptions<NoInfer<K>, NoInfer<Output<S, Exclude<L, Error>>>>,
  ): Resource<K, Output<S, Exclude<L, Error>> | undefined, Settable<S, Exclude<L, Error>> | undefined>
  /** Defines a resource. The types of its keys and values follow from the loader and the codec. */
  define<K, L extends Input<S>, S extends ValueSchema | undefined = undefined, P = Previous<S>>(
    name: string,
    options: {
      readonly value?: S
      readonly load: (key: K, context: LoadContext<P>) => Loaded<L>
    } & ResourceOptions<NoInfer<K>, NoInfer<Output<S, L>>>,
  ): Resource<K, Output<S, L>, Settable<S, L>>
  /** Ends every value that carries the tag, in all resources under this prefix. */
  invalidateTag(tag: string | number): Promise<void>
  /** What the cache does. It costs nothing without a subscriber. */
  readonly events$: Observable<CacheEvent>
  stats(): CacheStats
  /** Adds a wrapper, as tracing needs, and returns a function that removes it. */
  wrapLoads(wrapper: LoadWrapper): () => void
  /** Lets running loads finish for up to `drain` (5 s), frees leases and completes streams. */
  close(options?: { readonly drain?: Duration | undefined }): Promise<void>
}
