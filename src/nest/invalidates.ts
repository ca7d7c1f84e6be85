import { isObservable } from 'rxjs'
import type { NoInfer } from '../encoding/no-infer.js'
import { Options } from '../options/options.js'
import { tagId, tagsIn } from '../encoding/tags.js'
import type { Tag } from '../index.js'
import { type Binding, cachedMethod } from './binding.js'
import { declaredOn, type Method } from './declarations.js'
import { type Decorator, decorator } from './decorate.js'
import { type AsyncMethod, failureOf, resultOf } from './results.js'
import { type Begin, invalidating, transactions, type Write } from './transactions.js'

/** The options of `@Invalidates` on the method `M` of the class `This`. Give `method`, `tags` or both. */
export interface InvalidatesOptions<This, M extends AsyncMethod, Name extends string = string> {
  /** A `@Cached` method of the same object. Without `args`, all its values are invalidated. */
  readonly method?: Name | undefined
  /** From the arguments of this call, gives those of the call of `method` whose value is invalidated. */
  readonly args?: ((this: This, ...args: Parameters<M>) => Readonly<ArgumentsOf<This, Name>>) | undefined
  /** The tags to invalidate, or a function from the arguments of this call to them. */
  readonly tags?: readonly Tag[] | ((this: This, ...args: Parameters<M>) => readonly Tag[]) | undefined
}

/** A private method is not among the keys of its class. */
type ArgumentsOf<This, Name> = This[Name & keyof This] extends infer M
  ? [M] extends [never]
    ? unknown[]
    : M extends (...args: infer Args) => unknown
      ? Args
      : never
  : never

/**
 * Invalidates cached values when a method has finished, before its caller gets the outcome. It does so after an error
 * too, since the method may have written first. The method runs in `cache.transaction`, so it reads its own writes,
 * and does not fail if Redis is down.
 */
export function Invalidates<This, M extends AsyncMethod, Name extends string = string>(
  given: InvalidatesOptions<NoInfer<This>, NoInfer<M>, Name>,
): Decorator<This, M> {
  return decorator('@Invalidates', ({ prototype, label, original, returns }) => {
    const options = new Options(given, `@Invalidates on ${label}`, ['method', 'args', 'tags'])
    const property = options.get<string>('method', 'the name of a method', (name) => typeof name === 'string')
    const argsOf = options.callback<Method>('args')
    const tags = tagsIn<Method>(options)
    if (property !== undefined) declaredOn(prototype).invalidated.add(property)
    else if (argsOf || !tags) throw options.refusal('method', 'is required, unless there is only `tags`')

    function listOf(option: string, list: unknown): unknown[] {
      if (Array.isArray(list)) return list
      throw options.refusal(option, 'must return an array')
    }

    function writesOf(instance: object, args: unknown[], binding: Binding): Write[] {
      const writes: Write[] = []
      if (tags) {
        const listed = Array.isArray(tags) ? tags : listOf('tags', tags.apply(instance, args))
        const ids = listed.map((tag) => tagId(tag, 'InvalidKey'))
        writes.push(() => binding.cache.invalidateTag(ids))
      }
      if (property === undefined) return writes
      const entries = binding.entriesOf(cachedMethod(binding.methods, property, instance))
      if (!argsOf) return [...writes, entries.resource.invalidateAll]
      const key = entries.keyOf(instance, listOf('args', argsOf.apply(instance, args)))
      entries.idOf(key)
      return [...writes, () => entries.resource.invalidate(key)]
    }

    return function (...args) {
      let begin: Begin
      try {
        // Now, because the method may change its arguments, and a bad key must fail while nothing is written yet.
        begin = transactions(this, label, (binding) => writesOf(this, args, binding))
      } catch (error) {
        return failureOf(returns, error)
      }
      let result: unknown
      const end = begin(() => (result = original.apply(this, args)))
      // A `@Cached` method's result may be both an Observable and a Promise.
      if (isObservable(result) && !('then' in result)) return invalidating(result, begin, end)
      const done = Promise.resolve(result).finally(end)
      return isObservable(result) ? resultOf(returns, () => done) : done
    }
  })
}
