// `cache.memoize`: a resource whose keys are lists of arguments.
import { describe } from '../options/duration.js'
import { CacheError } from '../machine/errors.js'
import type { Memoized } from './api/memoize.js'
import type { Resource } from './api/resource.js'

type Args = unknown[]

/** A later parameter that has a default, or a rest parameter. `fn.length` counts neither. */
const OPTIONAL_PARAMETER = /^(?:(?!=>)[^(])*\([^)]*,[^)]*(?:=|\.\.\.)/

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
  const resource = define(name, { frozen: false, ...options, load: (args: Args) => fn(...args) })

  const takesOne = fn.length === 1 && !OPTIONAL_PARAMETER.test(String(fn))

  /** `f(1)` and `f(1, undefined)` are one call, and so is `[1].map(f)` if `f` takes one argument. */
  function keyOf(args: Args): Args {
    if (!Array.isArray(args))
      throw new CacheError(
        'InvalidKey',
        `Resource "${name}": give the arguments as an array; they are ${describe(args)}.`,
      )
    const index = args[1]
    const list = args[2]
    if (takesOne && typeof index === 'number' && Array.isArray(list) && list[index] === args[0])
      return keyOf([args[0]])
    return args.length > 0 && args[args.length - 1] === undefined ? keyOf(args.slice(0, -1)) : args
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
