// `cache.getOrSet`: one resource, whose every read brings its own loader, lifetimes and tags.
import { describe } from '../options/duration.js'
import type { CallTerms } from './entry/call-terms.js'
import { EntryFormat } from './entry/entry-format.js'
import { DEFINED_BY } from '../options/defined-by.js'
import { Options } from '../options/options.js'
import { unshare } from '../encoding/shared.js'
import { CacheError } from '../machine/errors.js'
import type { ReadOptions } from './api/resource.js'
import { auditOf, entrySettings, READ_OPTIONS, type ReadSettings, readSettingsIn } from './api/settings.js'
import { NO_HIT } from './local/copies.js'
import { lookupsOf } from './read/lookups.js'
import type { ResourceCore } from './resource-core.js'

export const GET_OR_SET = 'getOrSet'

/** Placeholders: each call brings its own options. Only background checks use these, so they must not limit anything. */
export const GET_OR_SET_OPTIONS = {
  load: (key: unknown) => key,
  freshFor: Infinity,
  staleFor: Infinity,
  staleIfErrorFor: Infinity,
  missingFor: Infinity,
  frozen: false,
  [DEFINED_BY]: 'getOrSet',
}

const OPTIONS = 'freshFor staleFor staleIfErrorFor missingFor jitter tags shouldCache audit'
  .split(' ')
  .concat(READ_OPTIONS)

export function getOrSetOf({ reads, kinds }: ResourceCore) {
  const { handleFor, hit, promiseOf } = lookupsOf(reads)
  const { definition, types, runtime } = reads

  function settingsOf(id: string, load: unknown, given: unknown): ReadSettings {
    if (typeof load !== 'function') {
      const problem = `The second argument of getOrSet must be a function that loads the value; it is ${describe(load)}.`
      throw new CacheError('InvalidOption', problem)
    }
    const options = new Options(given, GET_OR_SET, OPTIONS)
    if (auditOf(options)) reads.sampling.onDemand?.()
    const stored = entrySettings(GET_OR_SET, options)
    const entries = new EntryFormat(stored, definition.entries.values, types, runtime.random)
    const loadKey = (_key: unknown, context: unknown): unknown => {
      kinds?.noteLoad(id, load)
      return load(context)
    }
    return readSettingsIn(options, loadKey, entries, given as CallTerms)
  }

  return (key: unknown, load: unknown, options: (ReadOptions & CallTerms) | undefined): Promise<unknown> => {
    try {
      const handle = handleFor(key)
      const held = typeof load === 'function' && options ? hit(handle, options.signal, options) : NO_HIT
      return held === NO_HIT
        ? promiseOf(key, handle, settingsOf(String(handle), load, options))
        : Promise.resolve(unshare(held))
    } catch (error) {
      return Promise.reject(error)
    }
  }
}
