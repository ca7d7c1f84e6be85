// Builds the objects behind one resource, from the bottom up, and hands each what it needs.
import { EntryFormat } from './entry/entry-format.js'
import type { TypeRegistry } from '../encoding/registry.js'
import { ValueFormat } from '../encoding/value.js'
import type { Policy } from '../machine/model.js'
import type { RecordScope } from '../store/port.js'
import type { KindStats, LoadStats, ResourceStats } from './api/events.js'
import type { ResourceSettings } from './api/settings.js'
import { FailedLoads } from './key/failed-loads.js'
import { KeyTable } from './key/key-table.js'
import type { Definition } from './load/definition.js'
import { KeyKinds } from './load/key-kinds.js'
import { LoadLimiter } from './load/limiter.js'
import { loadPrivately } from './load/private-loads.js'
import type { CacheSlots } from './load/slots.js'
import type { LoadWrappers } from './load/wrappers.js'
import { Copies } from './local/copies.js'
import { type LabelDirectory, LabelIndex } from './local/label-index.js'
import type { Tier } from './local/tier.js'
import type { ReadDeps } from './read/read.js'
import type { Sampling } from './read/sampling.js'
import { StoreReads } from './read/store-reads.js'
import type { StoreGateway } from './remote/store-gateway.js'
import { StoreClient } from './remote/store-client.js'
import type { Runtime } from './runtime/runtime.js'
import { Meter } from './runtime/telemetry.js'
import type { Timers } from './runtime/timers.js'
import type { GroupWrites } from './write/group-writes.js'
import type { WriteDeps } from './write/key-writes.js'

/** What the resources of one cache share. */
export interface CacheDeps {
  readonly leaseMs: number
  readonly types: TypeRegistry
  readonly runtime: Runtime
  readonly gateway: StoreGateway
  readonly tier: Tier
  readonly labels: LabelDirectory
  readonly timers: Timers
  readonly deadlines: Timers
  readonly wrappers: LoadWrappers
  readonly groupWrites: GroupWrites
  readonly slots: CacheSlots
  readonly sampling: Sampling<ReadDeps>
}

/** What all handles of a resource share. */
export interface ResourceCore {
  readonly scope: RecordScope
  readonly keys: KeyTable
  /** With the resource's first definition. */
  readonly reads: ReadDeps
  readonly writes: WriteDeps
  readonly kinds: KeyKinds | undefined
  stats(): ResourceStats
  kindStats(): Record<string, KindStats>
}

export function definitionOf(settings: ResourceSettings, { types, runtime }: CacheDeps): Definition {
  const { load, loadMany, codecs, frozen } = settings
  const values = new ValueFormat(codecs.value, types, frozen)
  return { load, loadMany, entries: new EntryFormat(settings, values, types, runtime.random) }
}

/** With `byKind`, each kind of key has its own limit on loads and its own counts. */
export function resourceCore(settings: ResourceSettings, cache: CacheDeps, byKind = false): ResourceCore {
  const { leaseMs, types, runtime, gateway, tier, timers, deadlines, wrappers, groupWrites, slots } = cache
  const { name, version, staleFor, errorMs, loadTimeoutMs, offlineMs, refreshAhead, abortWhenAbandoned } =
    settings
  const { notices, recentWrites } = gateway
  const staleMs = typeof staleFor === 'number' ? staleFor : Infinity
  const meta = { staleMs, errorMs, marked: false, tags: undefined, offlineUntil: undefined }
  const policy: Policy = {
    name,
    meta,
    leaseMs,
    loadTimeoutMs,
    offlineMs,
    refreshAhead,
    abortWhenAbandoned,
    tagged: settings.tagged,
  }
  const { lagMs } = settings
  const commitWithinMs = loadTimeoutMs + leaseMs
  const scope: RecordScope = { resource: name, version, leaseMs, commitWithinMs, lagMs }

  const newLimiter = (): LoadLimiter => new LoadLimiter(loader, slots, timers)
  const kinds = byKind ? new KeyKinds(newLimiter) : undefined
  const meter = new Meter(runtime.telemetry, name, kinds)
  const definition = definitionOf(settings, cache)
  const newIndex = (): LabelIndex => new LabelIndex(name, cache.labels)
  const copies = new Copies(tier, newIndex(), policy, notices, runtime, meter)
  const client = new StoreClient(gateway, scope, settings, runtime)
  const loader = { settings, types, commitWithinMs, wrappers, runtime, meter }
  const limiter = newLimiter()
  const limiterOf = (id: string): LoadLimiter => kinds?.limiterOf(id) ?? limiter
  const loadStats = (limiters: readonly LoadLimiter[]): LoadStats => ({
    runningLoads: limiters.reduce((sum, { running }) => sum + running, 0),
    queuedLoads: limiters.reduce((sum, { queued }) => sum + queued, 0),
    loadLimit: Math.min(
      limiters.reduce((sum, { limit }) => sum + limit, 0),
      slots.limit ?? Infinity,
    ),
  })
  const keys = new KeyTable(policy, notices, copies, newIndex(), {
    resource: name,
    definition,
    lagMs,
    client,
    gateway,
    failedLoads: new FailedLoads(newIndex(), client),
    hasWholes: (id) => cache.labels.hasWholesOf(name, id),
    limiterOf,
    timers,
    runtime,
    meter,
  })
  const storeReads = new StoreReads({
    policy,
    notices,
    recentWrites,
    client,
    copies,
    keys,
    lifecycle: runtime.lifecycle,
  })
  if (settings.audit) cache.sampling.onDemand?.()

  return {
    scope,
    keys,
    kinds,
    reads: {
      settings,
      definition,
      types,
      copies,
      storeReads,
      keys,
      client,
      deadlines,
      sampling: cache.sampling,
      limiterOf,
      runtime,
      meter,
      loadPrivately: (wanted, caller, own) => loadPrivately(wanted, caller, own, loader, timers),
    },
    writes: { name, keys, client, notices, recentWrites, sets: groupWrites.sets, meter },
    kindStats: () => kinds?.stats(meter.counts, limiter, loadStats) ?? {},
    stats() {
      const active = keys.activeKeys()
      return {
        ...meter.counts,
        ...loadStats([limiter, ...(kinds?.limiters ?? [])]),
        flights: storeReads.count + active.filter(({ state }) => state.flights.length > 0).length,
        watchedKeys: active.filter(({ watched }) => watched).length,
      }
    },
  }
}
