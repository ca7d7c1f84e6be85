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
}

export interface ResourceParts {
  readonly scope: RecordScope
  readonly entries: EntryFormat
  readonly reads: StreamDeps
  readonly writes: WriteDeps
  stats(): ResourceStats
}

export function resourceParts(settings: ResourceSettings, cache: CacheParts): ResourceParts {
  const { leaseMs, types, runtime, connection, tier, timers, deadlines, wrappers, groupWrites } = cache
  const { name, version, staleFor, errorMs, loadTimeoutMs, offlineMs, refreshAhead, abortWhenAbandoned } =
    settings
  const { notices, tagLog, heartbeat } = connection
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
  const scope: RecordScope = { resource: name, version, leaseMs, commitWithinMs: loadTimeoutMs + leaseMs }

  const meter = new Meter(runtime.telemetry, name)
  const values = new ValueFormat(settings.codecs.value, types, settings.frozen)
  const entries = new EntryFormat(settings, values, types, runtime.random)
  const copies = new Copies(tier, policy, notices, runtime, meter)
  const client = new StoreClient(connection, scope, entries, tagged, runtime)
  const limiter = new LoadLimiter({ settings, entries, values, types, wrappers, runtime, meter })
  const keys = new KeyTable(policy, notices, copies, {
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
    tagLog,
    client,
    copies,
    keys,
    lifecycle: runtime.lifecycle,
  })

  return {
    scope,
    entries,
    reads: { settings, types, values, copies, storeReads, keys, deadlines, runtime, meter },
    writes: { name, keys, client, notices, tagLog, sets: groupWrites.sets, meter },
    stats() {
      const active = keys.activeKeys()
      return {
        ...meter.counts,
        runningLoads: limiter.running,
        queuedLoads: limiter.queued,
        flights: storeReads.count + active.filter(({ state }) => state.flights.length > 0).length,
        watchedKeys: active.filter(({ watched }) => watched).length,
      }
    },
  }
}
