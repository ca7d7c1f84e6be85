import type { Core } from '../../cache/core.js'
import type { ResourceCore } from '../../cache/resource-core.js'
import { type Handler, handler } from '../channel/answering.js'
import { REPORT, type ResourceReport } from './report.js'

function reportOf(resource: ResourceCore): ResourceReport {
  const { settings, meter } = resource.reads
  const { leaseWaits: _, refusedCommits: _r, flights: _f, watchedKeys: _w, ...stats } = resource.stats()
  return {
    name: settings.name,
    version: settings.version,
    definedBy: settings.definedBy,
    originLagMs: settings.lagMs,
    activity: { ...stats, loadLimit: stats.loadLimit === Infinity ? null : stats.loadLimit },
    loadTimes: [...meter.loadTimes],
  }
}

export function reporting({ runtime, gateway, tier, settings, resources }: Core): Handler {
  const startedAt = runtime.clock.now()
  return handler(REPORT, () => () => ({
    uptimeMs: Math.round(runtime.clock.now() - startedAt),
    store: { healthy: gateway.health.healthy, pendingWrites: gateway.pendingWrites.count },
    local: { ...tier.size, maxEntries: settings.maxEntries, maxBytes: settings.maxBytes },
    resources: resources.all.map(reportOf),
  }))
}
