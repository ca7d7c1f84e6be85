import { isList, Options } from '../options/options.js'
import { ANY_TAG, tagId } from '../encoding/tags.js'
import { CacheError, closedError } from '../machine/errors.js'
import { EVERYTHING } from '../store/port.js'
import type { Cache, CacheOptions } from './api/cache.js'
import { cacheSettings, resourceSettings, sharedSettings } from './api/settings.js'
import type { Core, CoreCache } from './core.js'
import { GET_OR_SET, GET_OR_SET_OPTIONS, getOrSetOf } from './get-or-set.js'
import { makerOf } from './load/borrowed-reads.js'
import { currentLoad } from './load/load-scope.js'
import { CacheSlots } from './load/slots.js'
import { EVERY_VALUE } from './load/transaction-scope.js'
import { LoadWrappers } from './load/wrappers.js'
import { Tier } from './local/tier.js'
import { memoize } from './memoize.js'
import { Sampling } from './read/sampling.js'
import { StoreGateway } from './remote/store-gateway.js'
import { type CacheDeps, definitionOf, resourceCore } from './resource-core.js'
import { resourceOf } from './resource.js'
import { Resources } from './resources.js'
import { createRuntime } from './runtime/runtime.js'
import { Timers } from './runtime/timers.js'
import { GroupWrites } from './write/group-writes.js'
import { sendOrHold, transaction } from './write/transaction.js'

const DEFAULT_DRAIN_MS = 5000

const alreadyDefined = (name: string): CacheError =>
  new CacheError(
    'InvalidOption',
    `Resource "${name}" is already defined. Define it once and share it. If hot reloading or Next.js runs the ` +
      'module again, use `createCache({ redefine: true })`.',
  )

/** Wires a cache together. `src/control` adds what its operators need. */
export function createCore(options: CacheOptions | undefined): { cache: CoreCache; core: Core } {
  const settings = cacheSettings(options)
  const resources = new Resources()
  const runtime = createRuntime(settings)
  const gateway = new StoreGateway(settings.store, settings.prefix, runtime, () => resources.usage)
  const deps: CacheDeps = {
    leaseMs: settings.leaseMs,
    types: settings.registry,
    runtime,
    gateway,
    tier: new Tier(settings),
    labels: resources.labels,
    timers: new Timers(runtime.clock, false),
    // With a remote store, one weak timer is reused, since a new one for each read adds a tenth to a Redis hit.
    // The request or load that a read waits for keeps the process alive.
    deadlines: new Timers(runtime.clock, !gateway.direct),
    wrappers: new LoadWrappers(runtime.telemetry),
    groupWrites: new GroupWrites(gateway, runtime),
    slots: new CacheSlots(settings.maxConcurrentLoads),
    sampling: new Sampling(),
  }
  gateway.changes$.subscribe((change) => resources.passOn(change))
  let adHoc: ReturnType<typeof defineGetOrSet> | undefined
  let closed: Promise<void> | undefined

  function define(name: string, given: unknown) {
    if (runtime.lifecycle.state !== 'open') throw closedError()
    const own = resourceSettings(name, given, settings)
    const earlier = resources.named(name)
    if (earlier.length > 0 && !settings.redefine) throw alreadyDefined(name)
    const known = earlier.find(({ reads }) => sharedSettings(reads.settings) === sharedSettings(own))
    const resource = known ?? resources.add(resourceCore(own, deps))
    if (!known) return resourceOf(resource, resource.reads, deps.groupWrites)
    // The new handle reads the values again, so that its own codec and lifetimes apply.
    known.reads.copies.dropAll()
    return resourceOf(
      known,
      { ...known.reads, settings: own, definition: definitionOf(own, deps) },
      deps.groupWrites,
    )
  }

  /** The resource behind `getOrSet`, which is defined on its first use. */
  function defineGetOrSet() {
    const refuse = () => Promise.reject(alreadyDefined(GET_OR_SET))
    if (resources.named(GET_OR_SET).length > 0) return { get: refuse, invalidate: refuse }
    const own = { ...resourceSettings(GET_OR_SET, GET_OR_SET_OPTIONS, settings), tagged: true }
    const resource = resources.add(resourceCore(own, deps, true))
    const { invalidate } = resourceOf(resource, resource.reads, deps.groupWrites)
    return { get: getOrSetOf(resource), invalidate }
  }

  const cache: CoreCache = {
    define: define as Cache['define'],
    getOrSet: ((key, load, given) => (adHoc ??= defineGetOrSet()).get(key, load, given)) as Cache['getOrSet'],
    invalidate: (key) => (adHoc ??= defineGetOrSet()).invalidate(key),
    memoize: memoize.bind(undefined, define) as Cache['memoize'],
    invalidateAll: async () =>
      sendOrHold(
        runtime,
        () => [EVERY_VALUE],
        () => deps.groupWrites.invalidateAll(EVERYTHING),
      ),
    async invalidateTag(given: unknown) {
      const tags = Array.from(isList(given) ? given : [given], (tag) => tagId(tag, 'InvalidKey'))
      await sendOrHold(
        runtime,
        () => (tags.length > 0 ? [...tags, ANY_TAG] : []),
        () => deps.groupWrites.invalidateTags([...new Set(tags)]),
      )
    },
    transaction: (work) => transaction(runtime, work),
    events$: runtime.telemetry.events$,
    stats: () => ({
      resources: Object.fromEntries(resources.all.map((each) => [each.scope.resource, each.stats()])),
      kinds: resources.named(GET_OR_SET)[0]?.kindStats() ?? {},
      local: deps.tier.size,
      hottest: resources.hottest,
      store: { healthy: gateway.health.healthy, pendingWrites: gateway.pendingWrites.count },
    }),
    wrapLoads: (wrapper) => deps.wrappers.add(wrapper),
    async close(given) {
      const drainMs = new Options(given, 'close', ['drain']).duration('drain') ?? DEFAULT_DRAIN_MS
      await (closed ??= close(deps, resources, drainMs))
    },
  }
  return { cache, core: { ...deps, settings, resources, currentLoad, makerOf } }
}

/** Refuses new work at once, gives running work and owed writes `drainMs`, and then aborts the rest and frees its leases. */
async function close(
  { runtime, gateway, deadlines }: CacheDeps,
  resources: Resources,
  drainMs: number,
): Promise<void> {
  const { lifecycle, clock, telemetry } = runtime
  lifecycle.state = 'draining'
  for (const { keys } of resources.all) keys.close()
  const { pendingWrites } = gateway
  const until = clock.now() + drainMs
  await lifecycle.idle(clock, drainMs)
  if (pendingWrites.count > 0) await pendingWrites.drain(until)
  lifecycle.endDrain()
  for (const { keys } of resources.all) keys.close(closedError())
  // Only requests to the store remain, and those always settle.
  await lifecycle.idle(clock, Infinity)
  await gateway.close()
  deadlines.stop()
  telemetry.complete()
  const { count, lastError } = pendingWrites
  if (count === 0) return
  throw new CacheError(
    lastError?._tag ?? 'StoreUnavailable',
    `The cache is closed, but ${count === 1 ? '1 write' : `${count} writes`} never reached the store. Other ` +
      'processes may serve the old values until those expire.',
    lastError,
  )
}
