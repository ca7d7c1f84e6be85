import { clone } from '../encoding/capture.js'
import { isOverdue, toMs } from '../encoding/duration.js'
import { unshare } from '../encoding/sharing.js'
import { CacheError } from '../machine/errors.js'
import type { Product } from '../machine/model.js'
import { jittered } from '../machine/timing.js'
import type { Keyspace } from './keyspace.js'
import { tagIds } from './tags.js'

/** Makes what a loader returned, or `set` was given, ready to store: encoded, with its lifetimes and tags. */
export function productOf(
  keyspace: Keyspace,
  key: unknown,
  given: unknown,
  loadMs: number,
): Product | CacheError {
  const { settings, format, hub } = keyspace
  const { freshFor, tags, staleMs, errorMs } = settings
  try {
    const { text, bytes, value } = format.write(given)
    if (given == null) {
      return {
        text,
        bytes,
        value,
        freshMs: settings.missingMs,
        staleMs: 0,
        errorMs: 0,
        loadMs,
        tags: tags && [],
      }
    }
    const fullMs =
      typeof freshFor === 'number' ? freshFor : computedMs(call('freshFor', freshFor, unshare(value)))
    const freshMs = jittered(fullMs, settings.jitter, hub.random())
    const ids = tags && tagIds(call('tags', tags, unshare(value), clone(key)))
    return { text, bytes, value, freshMs, staleMs, errorMs, loadMs, tags: ids }
  } catch (error) {
    const { message, cause } = error as CacheError
    return keyspace.blame(new CacheError('InvalidValue', message, cause))
  }
}

/** A token that is about to expire gives less than nothing. */
const computedMs = (duration: unknown): number =>
  isOverdue(duration) ? 0 : toMs(duration, 'The result of `freshFor`')

function call<Args extends unknown[]>(
  option: string,
  run: (...args: Args) => unknown,
  ...args: Args
): unknown {
  let result: unknown
  try {
    result = run(...args)
  } catch (cause) {
    throw new CacheError('InvalidValue', `The \`${option}\` function threw; see the cause.`, cause)
  }
  if (!(result instanceof Promise)) return result
  result.catch(() => {})
  throw new CacheError('InvalidValue', `The \`${option}\` function must not be async.`)
}
