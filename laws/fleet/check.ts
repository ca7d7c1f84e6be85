import fc from 'fast-check'
import { toMs } from '../../src/options/duration.js'
import { CacheError, createCache, type Duration, type ResourceOptions } from '../../src/index.js'
import { planOf, type SearchOptions } from '../search.js'
import { scenarios, settings as anySettings } from './arbitraries.js'
import type { Coverage } from './coverage.js'
import { checkEvenness } from './evenness.js'
import { explore } from './explore.js'
import type { Settings } from './scenario.js'
import type { Parts } from './simulate.js'

/**
 * The options of a `define`. The simulator brings its own loader, keys and values, so of `loadMany` and `tags`
 * only the presence counts, and `load`, `key`, `value`, `version`, `shouldCache` and `frozen` are ignored.
 */
export interface CheckedResource extends Omit<
  ResourceOptions<unknown, unknown>,
  'freshFor' | 'staleFor' | 'key' | 'tags' | 'shouldCache' | 'frozen'
> {
  readonly freshFor: Duration
  readonly staleFor?: Duration | undefined
  readonly load?: unknown
  readonly loadMany?: unknown
  readonly key?: unknown
  readonly value?: unknown
  readonly tags?: unknown
  readonly shouldCache?: unknown
  readonly frozen?: boolean | undefined
}

export interface CacheLawOptions extends SearchOptions, Parts {
  /** As in `createCache`. It goes with the options of a resource. Default: `'3s'`. */
  readonly leaseFor?: Duration | undefined
}

/** Within this, a history sees a window end. */
const LONGEST_WINDOW_MS = 5000
const LONGEST_LOAD_MS = 60_000

function settingsOf(resource: CheckedResource, leaseFor: Duration = '3s'): Settings {
  const {
    load: _load,
    loadMany,
    key: _key,
    value: _value,
    shouldCache: _shouldCache,
    tags,
    ...timing
  } = resource
  for (const option of ['freshFor', 'staleFor'] as const)
    if (typeof timing[option] === 'function')
      throw new CacheError(
        'InvalidOption',
        `${option} must be a duration here. Check each one that your function gives.`,
      )
  // `define` is the judge of what options are valid.
  const cache = createCache({ leaseFor })
  try {
    cache.define('checked', { ...timing, loadMany: () => new Map() })
  } finally {
    void cache.close()
  }
  const msOf = (duration: Duration): number => toMs(duration, 'A duration')
  const { softTimeout, jitter = 0.1, maxBatch = 500, batchAcrossCallers = false } = timing
  const freshFor = msOf(timing.freshFor)
  return {
    freshFor,
    staleFor: msOf(timing.staleFor ?? 0),
    staleIfErrorFor: msOf(timing.staleIfErrorFor ?? 0),
    softTimeout: softTimeout === undefined ? undefined : msOf(softTimeout),
    offlineFor: msOf(timing.offlineFor ?? '30s'),
    missingFor: msOf(timing.missingFor ?? Math.min(freshFor, 30_000)),
    jitter: typeof jitter === 'number' ? jitter : Math.min(0.999, msOf(jitter) / (freshFor || 1)),
    refreshAhead: timing.refreshAhead ?? false,
    loadTimeout: Math.min(LONGEST_LOAD_MS, msOf(timing.loadTimeout ?? '30s')),
    onAbandon: timing.onAbandon ?? 'finish',
    maxConcurrentLoads: timing.maxConcurrentLoads,
    originLag: Math.min(LONGEST_WINDOW_MS, msOf(timing.originLag ?? 0)),
    leaseFor: msOf(leaseFor),
    tagged: tags !== undefined,
    batching: loadMany === undefined ? undefined : { maxBatch, batchAcrossCallers },
  }
}

/** The same settings with windows that end during a history. */
function hurried(settings: Settings): Settings {
  const cut = (ms: number): number => (ms === Infinity ? ms : Math.min(ms, LONGEST_WINDOW_MS))
  const { freshFor, staleFor, staleIfErrorFor, missingFor } = settings
  return {
    ...settings,
    freshFor: cut(freshFor),
    staleFor: cut(staleFor),
    staleIfErrorFor: cut(staleIfErrorFor),
    missingFor: cut(missingFor),
  }
}

/**
 * Runs `runs` (200) generated histories of a fleet of real caches, with faults, and judges each by every law.
 * Without `resource` the options are generated too. Resolves with how often each kind of event occurred, or
 * rejects with a `LawViolation` that shows the shortest timeline found.
 */
export async function checkCacheLaws(
  resource?: CheckedResource,
  options: CacheLawOptions = {},
): Promise<Coverage> {
  const plan = planOf(options, 200, ['leaseFor', 'store', 'createCache'])
  const parts = { store: options.store, createCache: options.createCache }
  for (const [name, part] of Object.entries(parts))
    if (part !== undefined && typeof part !== 'function')
      throw new CacheError(
        'InvalidOption',
        `${name} must be a function, which the simulator calls for each history.`,
      )
  const given = settingsOf(resource ?? { freshFor: '1m' }, options.leaseFor)
  await checkEvenness(given, plan.seed, parts)
  if (!resource) return explore(scenarios(anySettings), plan, parts)
  return explore(scenarios(fc.constantFrom(given, hurried(given))), plan, {
    ...parts,
    shrinks: 'allButSettings',
  })
}
