import type { NoInfer } from '../encoding/no-infer.js'
import { Options } from '../options/options.js'
import type { MemoizeOptions, Tag } from '../index.js'
import { bindingOf } from './binding.js'
import { type CachedMethod, declaredOn, type Method } from './declarations.js'
import { type Decorator, decorator } from './decorate.js'
import { type AsyncMethod, failureOf, resultOf, type ValueOf } from './results.js'

type Replaced = 'key' | 'tags' | 'frozen' | 'maxBatch' | 'batchAcrossCallers'

/** The options of `@Cached` on the method `M` of the class `This`. `K` is the key. */
export interface CachedOptions<This, M extends AsyncMethod, K = Parameters<M>> extends Omit<
  MemoizeOptions<NoInfer<K>, ValueOf<M>>,
  Replaced
> {
  /** The name of the resource. Default: `Class.method`. Instances for which a function gives one name share values. */
  readonly name?: string | ((instance: This) => string) | undefined
  /** Gives everything that the result depends on. Default: the list of arguments. */
  readonly key?: ((this: This, ...args: Parameters<M>) => K) | undefined
  /** The tags by which a value is invalidated, or a function from the value and its key to them. */
  readonly tags?:
    readonly Tag[] | ((value: NonNullable<ValueOf<M>>, key: NoInfer<K>) => readonly Tag[]) | undefined
  /** With `true`, callers share one frozen value, which is faster. Default: each gets a mutable copy. */
  readonly frozen?: boolean | undefined
}

const OPTIONS = (
  'name key tags value version freshFor staleFor staleIfErrorFor softTimeout offlineFor missingFor jitter ' +
  'refreshAhead loadTimeout onAbandon maxConcurrentLoads shouldCache frozen tracked originLag audit'
).split(' ')

/** Caches a method that returns a Promise or an Observable. One call loads a key for every process. */
export function Cached<This, M extends AsyncMethod, K = Parameters<M>>(
  given: CachedOptions<NoInfer<This>, NoInfer<M>, K>,
): Decorator<This, M> {
  return decorator('@Cached', (decorated) => {
    const checked = new Options(given, `@Cached on ${decorated.label}`, OPTIONS)
    const { name: _name, key: _key, frozen = false, ...rest } = { ...given }
    const method: CachedMethod = {
      ...decorated,
      name: checked.get('name', 'text or a function', (name) => ['string', 'function'].includes(typeof name)),
      key: checked.callback<Method>('key'),
      options: { ...rest, frozen },
    }
    declaredOn(method.prototype).cached.set(method.property, method)

    return function (...args) {
      const binding = bindingOf(this)
      // A subclass that caches its override has one entry for the call, so its call of `super` goes straight through.
      if (binding?.methods.get(method.property) !== method) return method.original.apply(this, args)
      try {
        const entries = binding.entriesOf(method)
        const call = entries.callOf(this, args)
        return resultOf(method.returns, (signal) => entries.read('get', call, signal))
      } catch (error) {
        return failureOf(method.returns, error)
      }
    }
  })
}
