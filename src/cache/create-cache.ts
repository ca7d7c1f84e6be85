import { Options } from '../encoding/options.js'
import { tagId } from '../encoding/tags.js'
import { CacheError, closedError } from '../machine/errors.js'
import type { Cache, CacheOptions } from './api/cache.js'
import type { CacheStats } from './api/events.js'
import { cacheSettings, resourceSettings } from './api/settings.js'
import { PRIORITIES } from './load/limiter.js'
import { CacheSlots } from './load/slots.js'
import { LoadWrappers } from './load/wrappers.js'
import { Tier } from './local/tier.js'
import { Connection, type StoreChange } from './remote/connection.js'
import { type CacheParts, type ResourceParts, resourceParts } from './resource-parts.js'
import { resourceOf } from './resource.js'
import { createRuntime } from './runtime/runtime.js'
import { Timers } from './runtime/timers.js'
import { GroupWrites } from './write/group-writes.js'
import { sendOrHold, transaction } from './write/transaction.js'

const DEFAULT_DRAIN_MS = 5000
const HOTTEST = 10

type Resources = ReadonlyMap<string, ResourceParts>

/** Creates a cache. Without a `store` it runs on one of its own, inside this process. */
export function createCache(options?: CacheOptions): Cache {
  const settings = cacheSettings(options)
  const resources = new Map<string, ResourceParts>()
  const runtime = createRuntime(settings)
  const connection = new Connection(settings.store, settings.prefix, runtime, () => usageOf(resources))
  const parts: CacheParts = {
    leaseMs: settings.leaseMs,
    types: settings.registry,
    runtime,
    connection,
    tier: new Tier(settings),
    timers: new Timers(runtime.clock, false),
    // Whatever a read waits for keeps the process alive, and setting a timer would be a tenth of a hit in Redis.
    deadlines: new Timers(runtime.clock, !connection.direct),
    wrappers: new LoadWrappers(runtime.telemetry),
    groupWrites: new GroupWrites(connection, runtime),
    slots: new CacheSlots(settings.maxConcurrentLoads, PRIORITIES.length),
  }
  connection.changes$.subscribe((change) => passOn(change, resources))
  let closed: Promise<void> | undefined

  function define(name: string, given: unknown) {
    if (runtime.lifecycle.state !== 'open') throw closedError()
    const own = resourceSettings(name, given, settings)
    if (resources.has(name))
      throw new CacheError(
        'InvalidOption',
        `Resource "${name}" is already defined. Define it once and share it.`,
      )
    const resource = resourceParts(own, parts)
    resources.set(name, resource)
    return resourceOf(resource, parts.groupWrites)
  }

  return {
    define: define as Cache['define'],
    async invalidateTag(given: unknown) {
      const isList = typeof given === 'object' && given !== null && Symbol.iterator in given
      const tags = Array.from(isList ? (given as Iterable<unknown>) : [given], (tag) =>
        tagId(tag, 'InvalidKey'),
      )
      await sendOrHold(runtime, () => parts.groupWrites.invalidateTags([...new Set(tags)]))
    },
    transaction: (work) => transaction(runtime, work),
    events$: runtime.telemetry.events$,
    stats: () => ({
      resources: Object.fromEntries([...resources].map(([name, resource]) => [name, resource.stats()])),
      local: parts.tier.size,
      hottest: hottest(resources),
      store: { healthy: connection.healthy, pendingWrites: connection.failedWrites.count },
    }),
    wrapLoads: (wrapper) => parts.wrappers.add(wrapper),
    async close(given) {
      const drainMs = new Options(given, 'close', ['drain']).duration('drain') ?? DEFAULT_DRAIN_MS
      await (closed ??= close(parts, resources, drainMs))
    },
  }
}

function passOn(change: StoreChange, resources: Resources): void {
  if (change._tag === 'All') return resources.get(change.resource)?.reads.keys.endAll()
  if (change._tag === 'Keys') {
    const { what, version, ids } = change
    const resource = resources.get(change.resource)
    const concernsUs = what === 'ended' || what === 'marked' || version === resource?.scope.version
    if (concernsUs && what !== 'refreshed') for (const id of ids) resource?.reads.keys.hear(id, what)
    return
  }
  if (change._tag === 'Doubted') {
    for (const { resource, id } of change.parts) resources.get(resource)?.reads.keys.hear(id, 'unknown')
    return
  }
  for (const { reads } of resources.values()) {
    if (change._tag === 'Tags') reads.keys.hearOfLabels(change.tags, 'ended')
    else if (change._tag === 'Parts') reads.keys.hearOfLabels(change.labels, change.change)
    else reads.keys.tellActive(change)
  }
}

/** The number of reads so far, or `NaN`, which differs from everything, while there is work. */
function usageOf(resources: Resources): number {
  let usage = 0
  for (const { reads } of resources.values()) {
    const { localHits, storeHits, misses } = reads.meter.counts
    usage += reads.keys.activeCount > 0 ? NaN : localHits + storeHits + misses
  }
  return usage
}

/** Refuses new work at once, gives running work `drainMs`, and then aborts it and frees its leases. */
async function close(
  { runtime, connection, deadlines }: CacheParts,
  resources: Resources,
  drainMs: number,
): Promise<void> {
  const { lifecycle, clock, telemetry } = runtime
  lifecycle.state = 'draining'
  for (const { reads } of resources.values()) reads.keys.close()
  await lifecycle.idle(clock, drainMs)
  lifecycle.endDrain()
  for (const { reads } of resources.values()) reads.keys.close(closedError())
  // Only requests to the store remain, and those always settle.
  await lifecycle.idle(clock, Infinity)
  await connection.close()
  deadlines.stop()
  telemetry.complete()
}

function hottest(resources: Resources): CacheStats['hottest'] {
  let top: CacheStats['hottest'] = []
  let least = 0
  for (const [
    resource,
    {
      reads: { copies },
    },
  ] of resources) {
    copies.forEachCount((reads, handle) => {
      if (reads <= least) return
      top = [...top, { resource, key: String(handle), reads }]
        .sort((a, b) => b.reads - a.reads)
        .slice(0, HOTTEST)
      least = top[HOTTEST - 1]?.reads ?? 0
    })
  }
  return top
}
