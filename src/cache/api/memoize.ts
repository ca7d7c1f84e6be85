// The types of the two ways to cache at the call site.
import type { Observable } from 'rxjs'
import type { ValueSchema } from '../../encoding/schema.js'
import type { State } from '../../machine/state.js'
import type { Loaded } from './loader.js'
import type { Served } from './readonly.js'
import type { ResourceOptions, Tag } from './resource-options.js'
import type { ReadOptions, Resource } from './resource.js'

type StoredAs =
  'freshFor' | 'staleFor' | 'staleIfErrorFor' | 'missingFor' | 'jitter' | 'shouldCache' | 'audit'

/** The options of `getOrSet`. Its lifetimes and tags also apply to a value that another call has stored. */
export interface GetOrSetOptions<A> extends Pick<ResourceOptions<unknown, A, false>, StoredAs>, ReadOptions {
  /** The tags by which `invalidateTag` invalidates this value, or a function from the value to them. */
  readonly tags?: readonly Tag[] | ((value: NonNullable<A>) => readonly Tag[]) | undefined
}

/** The options of `define`, where the key is the list of arguments and `frozen` is `false` by default. */
export interface MemoizeOptions<Args, A, F extends boolean = false> extends ResourceOptions<Args, A, F> {
  /** An io-ts codec or a synchronous Standard Schema, which checks each value. */
  readonly value?: ValueSchema | undefined
}

/** A cached function. Its methods are those of a resource, and take the function's own arguments. */
export interface Memoized<Args extends unknown[], A, R = A> {
  (...args: Args): Promise<R>
  /** Its keys are lists of arguments, without any `undefined` at their end. */
  readonly resource: Resource<Args, A, A, R>
  readonly invalidate: (...args: Args) => Promise<void>
  readonly markStale: (...args: Args) => Promise<void>
  readonly refresh: (...args: Args) => Promise<R>
  readonly value$: (...args: Args) => Observable<R>
  readonly state$: (...args: Args) => Observable<State<R>>
  readonly peek: (...args: Args) => State<R>
  readonly set: (args: Args, value: A) => Promise<void>
  readonly invalidateMany: (calls: Iterable<Args>) => Promise<void>
  readonly invalidateAll: () => Promise<void>
}

export type Memoize = <Args extends unknown[], A, F extends boolean = false>(
  name: string,
  fn: (...args: Args) => Loaded<A>,
  options: MemoizeOptions<Args, A, F>,
) => Memoized<Args, A, Served<A, F>>
