import { toMs } from '../encoding/duration.js'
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
      typeof freshFor === 'number'
        ? freshFor
        : call('freshFor', () => toMs(freshFor(unshare(value)), 'Its result'))
    const freshMs = jittered(fullMs, settings.jitter, hub.random())
    const ids = tags && tagIds(call('tags', () => tags(unshare(value), key)))
    return { text, bytes, value, freshMs, staleMs, errorMs, loadMs, tags: ids }
  } catch (error) {
    return keyspace.blame(error as CacheError)
  }
}

function call<A>(option: string, run: () => A): A {
  try {
    return run()
  } catch (cause) {
    const detail = cause instanceof CacheError ? `failed. ${cause.message}` : 'threw; see the cause.'
    throw new CacheError('InvalidValue', `The \`${option}\` function ${detail}`, cause)
  }
}
