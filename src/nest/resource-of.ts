import { catchError, defer, type Observable, of, takeUntil, throwError } from 'rxjs'
import { CacheError, type Memoized, type State } from '../index.js'
import { bindingOf, cachedMethod } from './binding.js'
import type { AsyncMethod, ValueOf } from './results.js'

/** The streams and writes of a `@Cached` method. They take the method's own arguments. */
export type MethodResource<Args extends unknown[], A> = Omit<Memoized<Args, A>, 'resource'>

/** A conditional type of its own, so that it is also resolved for a method of `this`. */
type ResourceOf<M> = M extends (...args: infer Args) => unknown ? MethodResource<Args, ValueOf<M>> : never

/** The resource of a `@Cached` method. Its streams complete when the application begins to shut down. */
export function resourceOf<Name extends string | symbol, This extends Record<Name, AsyncMethod>>(
  instance: This,
  property: Name,
): ResourceOf<This[Name]>
export function resourceOf(instance: object, property: string | symbol): MethodResource<unknown[], unknown> {
  /** Looked up at each use, so that a constructor or a field can call `resourceOf`. */
  function find() {
    const binding = bindingOf(instance)
    if (!binding)
      throw new CacheError(
        'InvalidOption',
        `${instance.constructor.name}.${String(property)} has no resource: Nest has not finished creating the object, or did not create it.`,
      )
    const entries = binding.entriesOf(cachedMethod(binding.methods, property, instance))
    return { entries, resource: entries.resource, stopping$: binding.stopping$ }
  }

  const keyOf = (args: unknown[]): unknown => find().entries.keyOf(instance, args)

  const stream = (name: 'value$' | 'state$', args: unknown[]): Observable<unknown> =>
    defer(() => {
      const { entries, resource, stopping$ } = find()
      const call = entries.callOf(instance, args)
      // Nest's HTTP server waits for every open response before it closes.
      return entries.watch(call, resource[name](call.key)).pipe(takeUntil(stopping$))
    })

  return {
    value$: (...args) => stream('value$', args),
    state$: (...args) =>
      (stream('state$', args) as Observable<State<unknown>>).pipe(
        catchError((error: unknown) =>
          error instanceof CacheError && error._tag === 'InvalidKey'
            ? of({ _tag: 'Expired', loading: false, error } as const)
            : throwError(() => error),
        ),
      ),
    peek: (...args) => find().resource.peek(keyOf(args)),
    invalidate: async (...args) => find().resource.invalidate(keyOf(args)),
    invalidateMany: async (calls) => find().resource.invalidateMany(Array.from(calls, keyOf)),
    invalidateAll: async () => find().resource.invalidateAll(),
    markStale: async (...args) => find().resource.markStale(keyOf(args)),
    set: async (args, value) => find().resource.set(keyOf(args), value),
    async refresh(...args) {
      const { entries } = find()
      return entries.read('refresh', entries.callOf(instance, args))
    },
  }
}
