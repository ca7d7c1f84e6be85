// Checks what users pass, and fills in the defaults.
import { describe, isOverdue } from '../../options/duration.js'
import type { CallTerms } from '../entry/call-terms.js'
import { MISSING_MS } from '../entry/lifetimes.js'
import type { EntryFormat, EntryOptions } from '../entry/entry-format.js'
import { DEFINED_BY, type DefinedBy } from '../../options/defined-by.js'
import { Options } from '../../options/options.js'
import { registryOf, typesIn } from '../../encoding/registry.js'
import { isValueSchema } from '../../encoding/schema.js'
import { tagsIn } from '../../encoding/tags.js'
import { CacheError } from '../../machine/errors.js'
import type { Need } from '../../machine/model.js'
import type { Jitter } from '../../machine/timing.js'
import { type Clock, systemClock } from '../../time/clock.js'
import { memoryStore } from '../../store/memory.js'
import { LONGEST_LAG_MS, type Store } from '../../store/port.js'
import type { CacheOptions } from './cache.js'
import type { LoadContext, LoadManyContext } from './loader.js'
import type { Resource } from './resource.js'

const NAME = /^[^:{}\p{Surrogate}]{1,200}$/u
const NAME_RULE = 'text of 1 to 200 characters without `:`, `{` or `}`'
export const isName = (name: unknown): boolean => typeof name === 'string' && NAME.test(name)

const DEFAULT_ENTRIES = 10_000
const DEFAULT_BYTES = 64 * 1024 * 1024

export type CacheSettings = ReturnType<typeof cacheSettings>

export function cacheSettings(given: unknown) {
  const known = [
    'store',
    'prefix',
    'maxEntries',
    'maxBytes',
    'leaseFor',
    'waitUntil',
    'clock',
    'random',
    'types',
    'maxConcurrentLoads',
    'originLag',
    'version',
    'redefine',
    'audit',
  ]
  const options = new Options(given, 'createCache', known)
  const maxEntries = options.count('maxEntries', 0) ?? DEFAULT_ENTRIES
  const maxBytes = options.count('maxBytes', 0) ?? DEFAULT_BYTES
  const types = typesIn(options)
  return {
    types,
    registry: registryOf(types),
    store:
      options.instance<Store>('store', 'a store, such as `redisStore(url)`', 'open') ??
      memoryStore({
        maxEntries: Math.max(maxEntries, DEFAULT_ENTRIES),
        maxBytes: Math.max(maxBytes, DEFAULT_BYTES),
      }),
    prefix: options.get<string>('prefix', NAME_RULE, isName) ?? 'freshet',
    maxEntries,
    maxBytes,
    redefine: options.flag('redefine'),
    maxConcurrentLoads: options.count('maxConcurrentLoads', 1),
    lagMs: lagOf(options) ?? 0,
    version: versionOf(options) ?? '1',
    audit: auditOf(options) ?? 0,
    leaseMs: options.finiteDuration('leaseFor', 1) ?? 3000,
    waitUntil: options.callback<CacheOptions['waitUntil']>('waitUntil'),
    clock:
      options.instance<Clock>('clock', 'an object with `now` and `timer`', 'now', 'timer') ?? systemClock,
    random: options.callback<() => number>('random') ?? Math.random,
  }
}

const RESOURCE_OPTIONS = (
  'load loadMany maxBatch batchAcrossCallers value key version freshFor staleFor staleIfErrorFor softTimeout ' +
  'offlineFor missingFor jitter refreshAhead loadTimeout onAbandon maxConcurrentLoads tags shouldCache frozen ' +
  'tracked originLag audit'
).split(' ')

type Codecs = Resource<unknown, unknown>['codecs']
export type ResourceSettings = ReturnType<typeof resourceSettings>

export function checkName(name: unknown): asserts name is string {
  if (isName(name)) return
  throw new CacheError(
    'InvalidOption',
    `The name of a resource must be ${NAME_RULE}; it is ${describe(name)}.`,
  )
}

export function resourceSettings(
  name: string,
  given: unknown,
  { types, lagMs, version, audit }: Pick<CacheSettings, 'types' | 'lagMs' | 'version' | 'audit'>,
) {
  checkName(name)
  const options = new Options(given, `resource "${name}"`, RESOURCE_OPTIONS)
  const load = options.callback<(key: unknown, context: LoadContext) => unknown>('load')
  const loadMany =
    options.callback<(keys: unknown[], context: LoadManyContext<unknown>) => unknown>('loadMany')
  if (!load && !loadMany) throw options.refusal('load', 'is required, unless there is `loadMany`')

  const isOnAbandon = (setting: unknown): boolean => setting === 'finish' || setting === 'abort'
  const codecs: Codecs = {
    types,
    key: options.get<Codecs['key']>(
      'key',
      'an io-ts codec',
      (key) => isValueSchema(key) && !('~standard' in key),
    ),
    value: options.get<Codecs['value']>(
      'value',
      'an io-ts codec or a Standard Schema validator',
      isValueSchema,
    ),
  }
  return {
    ...entrySettings(name, options),
    tagged: options.raw('tags') !== undefined,
    definedBy: (given as { [DEFINED_BY]?: DefinedBy })[DEFINED_BY] ?? 'define',
    load,
    loadMany,
    codecs,
    maxBatch: options.count('maxBatch', 1) ?? 500,
    batchAcrossCallers: options.flag('batchAcrossCallers'),
    version: versionOf(options) ?? version,
    softTimeoutMs: options.finiteDuration('softTimeout'),
    offlineMs: options.finiteDuration('offlineFor') ?? 30_000,
    refreshAhead: options.flag('refreshAhead'),
    loadTimeoutMs: options.finiteDuration('loadTimeout', 1) ?? 30_000,
    abortWhenAbandoned: options.get('onAbandon', "'finish' or 'abort'", isOnAbandon) === 'abort',
    maxConcurrentLoads: options.count('maxConcurrentLoads', 1),
    frozen: isOn(options, 'frozen'),
    tracked: isOn(options, 'tracked'),
    lagMs: lagOf(options) ?? lagMs,
    audit: auditOf(options) ?? audit,
  }
}

/** The options that say for how long a value is stored, and under which tags. */
export function entrySettings(name: string, options: Options): EntryOptions {
  const tags = tagsIn<EntryOptions['tags']>(options)
  const listed = Array.isArray(tags) ? [...tags] : undefined
  const lifetime = (option: string) =>
    typeof options.raw(option) === 'function'
      ? options.callback<(value: unknown) => unknown>(option)
      : options.duration(option)
  const freshFor = lifetime('freshFor')
  if (freshFor === undefined) throw options.refusal('freshFor', 'is required')
  const fixedFreshMs = typeof freshFor === 'number' ? freshFor : Infinity
  return {
    name,
    freshFor,
    staleFor: lifetime('staleFor') ?? 0,
    errorMs: options.duration('staleIfErrorFor') ?? 0,
    missingMs: options.duration('missingFor') ?? Math.min(fixedFreshMs, MISSING_MS),
    jitter: jitterOf(options, fixedFreshMs),
    tags: Array.isArray(tags) ? () => listed : tags,
    shouldCache: options.callback('shouldCache'),
  }
}

/** Two definitions of a name can share its copies and flights if this is the same. The rest is in a `Definition`. */
export const sharedSettings = (settings: ResourceSettings): string =>
  JSON.stringify(settings, (name, setting: unknown) => (OWN_SETTINGS.includes(name) ? undefined : setting))

const OWN_SETTINGS = ['codecs', 'freshFor', 'staleFor', 'errorMs', 'missingMs', 'jitter']

/** A flag that is true by default. */
const isOn = (options: Options, name: string): boolean =>
  options.raw(name) === undefined || options.flag(name)

function versionOf(options: Options): string | undefined {
  const isVersion = (version: unknown): boolean => Number.isFinite(version) || isName(version)
  return options.get<number | string>('version', `a number, or ${NAME_RULE}`, isVersion)?.toString()
}

export function auditOf(options: Options): number | false | undefined {
  const isShare = (share: unknown): boolean =>
    share === false || (typeof share === 'number' && share >= 0 && share <= 1)
  return options.get('audit', 'a share of the hits from 0 to 1, such as 0.001, or false', isShare)
}

function lagOf(options: Options): number | undefined {
  const lagMs = options.finiteDuration('originLag')
  if (lagMs !== undefined && lagMs > LONGEST_LAG_MS)
    throw options.refusal('originLag', 'must be at most an hour')
  return lagMs
}

function jitterOf(options: Options, freshMs: number): Jitter {
  if (typeof options.raw('jitter') !== 'string') {
    const isFraction = (n: unknown): boolean => typeof n === 'number' && n >= 0 && n < 1
    return {
      fraction:
        options.get('jitter', "a fraction below 1, or a duration as text such as '2m'", isFraction) ?? 0.1,
    }
  }
  const spanMs = options.finiteDuration('jitter') ?? 0
  if (spanMs > freshMs)
    throw options.refusal('jitter', 'must not be longer than `freshFor`, which it shortens')
  return { spanMs }
}

export interface ReadSettings {
  readonly need: Need
  readonly deadlineMs: number | undefined
  readonly signal: AbortSignal | undefined
  readonly tracked: boolean
  /** The call's own loader, and its own lifetimes and tags. */
  readonly load: ResourceSettings['load']
  readonly entries: EntryFormat | undefined
  readonly terms?: CallTerms | undefined
}

export const PLAIN_READ: ReadSettings = {
  need: 'any',
  deadlineMs: undefined,
  signal: undefined,
  tracked: true,
  load: undefined,
  entries: undefined,
}
export const READ_OPTIONS = ['deadline', 'signal', 'fresh', 'tracked']
const RESOURCE_READ_OPTIONS = [...READ_OPTIONS, 'load']

/** `third` is the call's third argument. With an array there, the call is from `keys.map(resource.get)`. */
export function readSettings(given: unknown, owner: string, third?: unknown): ReadSettings {
  if (given === undefined || (typeof given === 'number' && Array.isArray(third))) return PLAIN_READ
  if (typeof given === 'number')
    throw new CacheError(
      'InvalidOption',
      `The options of ${owner} must be an object; they are ${describe(given)}. If that is the index that a callback gets, write \`(key) => resource.get(key)\`.`,
    )
  return readSettingsIn(new Options(given, owner, RESOURCE_READ_OPTIONS))
}

export function readSettingsIn(
  options: Options,
  load: ReadSettings['load'] = options.callback('load'),
  entries?: EntryFormat,
  terms?: CallTerms,
): ReadSettings {
  return {
    need: options.flag('fresh') ? 'fresh' : 'any',
    // What is left of a request's budget may be less than nothing.
    deadlineMs: isOverdue(options.raw('deadline')) ? 0 : options.duration('deadline'),
    signal:
      options.raw('signal') === null
        ? undefined
        : options.instance<AbortSignal>('signal', 'an AbortSignal', 'addEventListener'),
    tracked: isOn(options, 'tracked'),
    load,
    entries,
    terms,
  }
}
