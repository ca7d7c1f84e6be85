// Builds the parts of one resource, from the bottom up, and hands each what it needs.
import { EntryFormat } from '../encoding/entry.js'
import type { TypeRegistry } from '../encoding/registry.js'
import { ValueFormat } from '../encoding/value.js'
import type { Policy } from '../machine/model.js'
import type { RecordScope } from '../store/port.js'
import type { ResourceStats } from './api/events.js'
import type { ResourceSettings } from './api/settings.js'
import { KeyTable } from './key/key-table.js'
import { LoadLimiter } from './load/limiter.js'
import { loadPrivately } from './load/private-loads.js'
import type { CacheSlots } from './load/slots.js'
import type { LoadWrappers } from './load/wrappers.js'
import { Copies } from './local/copies.js'
import type { Tier } from './local/tier.js'
import { StoreReads } from './read/store-reads.js'
import type { StreamDeps } from './read/streams.js'
import type { Connection } from './remote/connection.js'
import { StoreClient } from './remote/store-client.js'
import type { Runtime } from './runtime/runtime.js'
import { Meter } from './runtime/telemetry.js'
import type { Timers } from './runtime/timers.js'
import type { GroupWrites } from './write/group-writes.js'
import type { WriteDeps } from './write/key-writes.js'

/** What the resources of one cache share. */
export interface CacheParts {
  readonly leaseMs: number
  readonly types: TypeRegistry
  readonly runtime: Runtime
  readonly connection: Connection
  readonly tier: Tier
  readonly timers: Timers
  readonly deadlines: Timers
  readonly wrappers: LoadWrappers
  readonly groupWrites: GroupWrites
  readonly slots: CacheSlots
}

export interface ResourceParts {
  readonly scope: RecordScope
  readonly entries: EntryFormat
  readonly reads: StreamDeps
  readonly writes: WriteDeps
  stats(): ResourceStats
}

export function resourceParts(settings: ResourceSettings, cache: CacheParts): ResourceParts {
  const { leaseMs, types, runtime, connection, tier, timers, deadlines, wrappers, groupWrites, slots } = cache
  const { name, version, staleFor, errorMs, loadTimeoutMs, offlineMs, refreshAhead, abortWhenAbandoned } =
    settings
  const { notices, writeLog, heartbeat } = connection
  const tagged = settings.tags !== undefined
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
    tagged,
  }
  const { lagMs } = settings
  const commitWithinMs = loadTimeoutMs + leaseMs
  const scope: RecordScope = { resource: name, version, leaseMs, commitWithinMs, lagMs }

  const meter = new Meter(runtime.telemetry, name)
  const values = new ValueFormat(settings.codecs.value, types, settings.frozen)
  const entries = new EntryFormat(settings, values, types, runtime.random)
  const copies = new Copies(tier, policy, notices, runtime, meter)
  const client = new StoreClient(connection, scope, entries, tagged, runtime)
  const loader = { settings, entries, values, types, commitWithinMs, wrappers, runtime, meter }
  const limiter = new LoadLimiter(loader, slots, timers)
  const keys = new KeyTable(policy, notices, copies, {
    resource: name,
    lagMs,
    client,
    connection,
    heartbeat,
    limiter,
    timers,
    runtime,
    meter,
  })
  const storeReads = new StoreReads({
    policy,
    notices,
    writeLog,
    client,
    copies,
    keys,
    lifecycle: runtime.lifecycle,
  })

  return {
    scope,
    entries,
    reads: {
      settings,
      types,
      values,
      copies,
      storeReads,
      keys,
      client,
      deadlines,
      runtime,
      meter,
      loadPrivately: (wanted, caller) => loadPrivately(wanted, caller, loader, timers),
    },
    writes: { name, keys, client, notices, writeLog, sets: groupWrites.sets, meter },
    stats() {
      const active = keys.activeKeys()
      return {
        ...meter.counts,
        runningLoads: limiter.running,
        queuedLoads: limiter.queued,
        loadLimit: limiter.limit,
        flights: storeReads.count + active.filter(({ state }) => state.flights.length > 0).length,
        watchedKeys: active.filter(({ watched }) => watched).length,
      }
    },
  }
}
