// A process's side of `freshet-cache audit`.
import type { Core } from '../../cache/core.js'
import { KeyWrite } from '../../cache/write/key-writes.js'
import { CONFIRMED_MS, isPlainHit } from '../../machine/copy.js'
import { type Handler, handler } from '../channel/answering.js'
import type { Audit, Plan } from './audit.js'
import type { Auditor } from './auditor.js'
import { AUDIT, type Difference } from './question.js'
import type { Sample } from './sample.js'
import { Tallies } from './tallies.js'

/** How long after the last check's wait a later read may still come. */
const LAST_READ_MS = 2000

/** A subscriber is served a value for as long as it stays, without a read. */
function offerWatched(audit: Audit, { resources }: Core, { shareOf }: Plan): void {
  for (const { keys, reads: deps } of resources.all) {
    if (shareOf(deps.settings.name, deps.settings.audit) === 0) continue
    const { policy, notices, now } = keys.context()
    for (const { id, key, watcher, state } of keys.activeKeys()) {
      const { copy } = state
      if (!watcher || !copy || !isPlainHit(copy, policy, notices, now)) continue
      const { context } = watcher
      audit.offer({ deps, id, key, copy, context, definition: context.definition ?? deps.definition })
    }
  }
}

export function auditing(core: Core, auditor: Auditor): Handler {
  const { resources, runtime } = core
  return handler(AUDIT, (request, ended) => {
    const tallies = new Tallies(request.values)
    let repairs = 0

    /** The resource's own write, which knows its `originLag`. */
    async function repair(sample: Sample, difference: Difference): Promise<void> {
      const resource = resources.all.find(({ keys }) => keys === sample.deps.keys)
      if (!resource) return
      repairs++
      await new KeyWrite(resource.writes, sample.id, 'ended').result.then(
        () => (difference.repaired = true),
        () => (tallies.of(sample).unrepaired += difference.confirmed ? 1 : 0),
      )
      repairs--
    }

    const plan: Plan = {
      rate: request.rate,
      ignored: request.ignored,
      shareOf: (name, audit) => (audit !== false && name === (request.resource ?? name) ? 1 : 0),
      includesPart: () => true,
      onVerdict(sample, verdict, isRepeat) {
        const difference = tallies.add(sample, verdict, isRepeat)
        if (difference && request.repair) void repair(sample, difference)
      },
    }
    const audit = auditor.start(plan)
    const run = core.gateway.token()
    function finish(): void {
      const lagMs = resources.all.reduce((most, { scope }) => Math.max(most, scope.lagMs ?? 0), 0)
      audit.finish()
      cancelTimer = runtime.clock.timer(() => audit.hurry(), CONFIRMED_MS + lagMs + LAST_READ_MS, true)
    }
    let cancelTimer = runtime.clock.timer(finish, request.forMs, true)
    ended.addEventListener('abort', () => {
      cancelTimer()
      auditor.end(audit)
    })
    return () => {
      offerWatched(audit, core, plan)
      const defined = resources.all.map(({ reads: { settings } }) => ({
        name: settings.name,
        refuses: settings.audit === false,
        originLagMs: settings.lagMs,
      }))
      return { run, pending: audit.pending + repairs, defined, tallies: tallies.all }
    }
  })
}
