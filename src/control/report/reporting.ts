import type { KindStats } from '../../cache/api/events.js'
import type { Core } from '../../cache/core.js'
import type { ResourceCore } from '../../cache/resource-core.js'
import { type Handler, handler } from '../channel/answering.js'
import { type Activity, REPORT, type ResourceReport } from './report.js'

function activityOf(stats: KindStats): Activity {
  const { localHits, storeHits, staleHits, misses, loads, failedLoads, writes, evictions, undecodable } =
    stats
  const counts = {
    localHits,
    storeHits,
    staleHits,
    misses,
    loads,
    failedLoads,
    writes,
    evictions,
    undecodable,
  }
  const { runningLoads, queuedLoads, loadLimit } = stats
  return { ...counts, runningLoads, queuedLoads, loadLimit: loadLimit === Infinity ? null : loadLimit }
}

function reportOf(resource: ResourceCore, withKinds: boolean): ResourceReport {
  const { settings, meter } = resource.reads
  const kinds = withKinds ? Object.entries(resource.kindStats()) : []
  return {
    name: settings.name,
    version: settings.version,
    definedBy: settings.definedBy,
    originLagMs: settings.lagMs,
    activity: activityOf(resource.stats()),
    loadTimes: [...meter.loadTimes],
    ...(kinds.length > 0 && {
      kinds: Object.fromEntries(kinds.map(([kind, stats]) => [kind, activityOf(stats)])),
    }),
  }
}

export function reporting({ runtime, gateway, tier, settings, resources }: Core): Handler {
  const startedAt = runtime.clock.now()
  return handler(REPORT, ({ kinds = false }) => () => ({
    uptimeMs: Math.round(runtime.clock.now() - startedAt),
    store: { healthy: gateway.health.healthy, pendingWrites: gateway.pendingWrites.count },
    local: { ...tier.size, maxEntries: settings.maxEntries, maxBytes: settings.maxBytes },
    resources: resources.all.map((resource) => reportOf(resource, kinds)),
  }))
}
