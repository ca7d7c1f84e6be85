// `cache.memoize`: a resource whose keys are lists of arguments.
import { keyArgumentsOf } from '../encoding/arguments.js'
import { DEFINED_BY } from '../options/defined-by.js'
import { describe } from '../options/duration.js'
import { CacheError } from '../machine/errors.js'
import type { Memoized } from './api/memoize.js'
import type { Resource } from './api/resource.js'

type Args = unknown[]

/** A function that tests `this` first can do without it. */
const NEEDS_THIS = /^(?![^]*\bthis\s*(?:\?|&&|\|\||[!=]=))[^]*\bthis\b/

/** `this` is not in the key, so two objects would share values. The function gets one that refuses to be used. */
function receiverFor(name: string, fn: object): object | undefined {
  if (!NEEDS_THIS.test(Function.prototype.toString.call(fn))) return undefined
  const refuse = (): never => {
    throw new CacheError(
      'InvalidOption',
      `The function of "${name}" uses \`this\`, which \`memoize\` does not pass on. To bind it, write \`(id) => object.find(id)\`.`,
    )
  }
  return new Proxy({}, { get: refuse, set: refuse })
}

export function memoize(
  define: (name: string, options: object) => Resource<unknown, unknown>,
  name: string,
  fn: (...args: Args) => unknown,
  options: object | undefined,
): Memoized<Args, unknown> {
  if (typeof fn !== 'function')
    throw new CacheError(
      'InvalidOption',
      `\`memoize\` takes a name and then a function; that is ${describe(fn)}.`,
    )
  if (options && ('load' in options || 'loadMany' in options))
    throw new CacheError(
      'InvalidOption',
      '`memoize` takes neither `load` nor `loadMany`: the function is the loader.',
    )
  const receiver = receiverFor(name, fn)
  const load = (args: Args): unknown => fn.apply(receiver, args)
  const resource = define(name, { frozen: false, ...options, load, [DEFINED_BY]: 'memoize' })
  const keyArguments = keyArgumentsOf(fn)

  function keyOf(args: Args): Args {
    if (!Array.isArray(args))
      throw new CacheError(
        'InvalidKey',
        `Resource "${name}": give the arguments as an array; they are ${describe(args)}.`,
      )
    return keyArguments(args)
  }

  const keysOf = (calls: Iterable<Args>): Args[] => Array.from(calls, keyOf)

  return Object.assign((...args: Args) => resource.get(keyOf(args)), {
    resource: resource as Resource<Args, unknown>,
    invalidate: (...args: Args) => resource.invalidate(keyOf(args)),
    markStale: (...args: Args) => resource.markStale(keyOf(args)),
    refresh: (...args: Args) => resource.refresh(keyOf(args)),
    value$: (...args: Args) => resource.value$(keyOf(args)),
    state$: (...args: Args) => resource.state$(keyOf(args)),
    peek: (...args: Args) => resource.peek(keyOf(args)),
    set: async (args: Args, value: unknown) => resource.set(keyOf(args), value),
    invalidateMany: async (calls: Iterable<Args>) => resource.invalidateMany(keysOf(calls)),
    invalidateAll: resource.invalidateAll,
  })
}
