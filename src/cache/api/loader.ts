import type { Observable } from 'rxjs'
import type { DeepReadonly } from './readonly.js'

/** The second argument of `load`. `A` is the type of `previous`; with `frozen: false`, give it as `R` too. */
export interface LoadContext<A = unknown, R = DeepReadonly<A>> {
  /** Aborted at `loadTimeout`, at `close`, and with `onAbandon: 'abort'` when the last caller leaves. */
  readonly signal: AbortSignal
  /** When this load times out, in the milliseconds of `Date.now()`. */
  readonly deadline: number
  /** The value that this load replaces, as a loader returned it. It is never one that was invalidated. */
  readonly previous: R | undefined
}

/** The second argument of `loadMany`. `A` and `R` are as in `LoadContext`. */
export interface LoadManyContext<K, A = unknown, R = DeepReadonly<A>> extends Omit<LoadContext, 'previous'> {
  /** The values that this load replaces, for the keys that have one. */
  readonly previous: ReadonlyMap<K, R>
}

/** A value, a Promise of one, or an Observable whose first value counts. */
export type Loaded<A> = Observable<A> | PromiseLike<A> | A
