import { isPromise } from '../../encoding/kinds.js'
import { unshare } from '../../encoding/shared.js'
import { CacheError } from '../../machine/errors.js'

/** Calls the function that the user gave as `option`, with a value. Throws `InvalidValue` if it throws or is async. */
export function callOption(
  option: string,
  run: (value: unknown, key: unknown) => unknown,
  shared: unknown,
  key?: unknown,
): unknown {
  let result: unknown
  try {
    result = run(unshare(shared), key)
  } catch (cause) {
    throw new CacheError('InvalidValue', `The \`${option}\` function threw; see the cause.`, cause)
  }
  if (!isPromise(result)) return result
  result.catch(() => {})
  throw new CacheError('InvalidValue', `The \`${option}\` function must not be async.`)
}
