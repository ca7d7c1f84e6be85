// Keeps an audit going in the processes, round by round, until their last checks are over.
import type { Core } from '../../cache/core.js'
import { AUDIT, type Request } from '../../control/audit/question.js'
import { Asking } from '../../control/channel/asking.js'
import { CONFIRMED_MS } from '../../machine/copy.js'
import { type Findings, findingsOf, type Run, totalOf } from './findings.js'

/** After this many rounds in a row without its answer, a process is taken to be gone. */
const SILENT_ROUNDS = 3
/** How long the last checks get for their loads, besides their wait for invalidations. */
const LAST_LOADS_MS = 15_000

/** It rejects if the store takes no question before any process has answered. */
export async function follow(core: Core, request: Request, show: (step: string) => void): Promise<Findings> {
  const { clock } = core.runtime
  const asking = new Asking(core, AUDIT, request)
  const runs = new Map<string, Run>()
  const unable = new Set<string>()
  const subscription = asking.answers$.subscribe(({ from, round, answer, problem }) => {
    if (problem === 'closed') return
    if (!answer) unable.add(from.id)
    else if (round > (runs.get(answer.run)?.round ?? 0))
      runs.set(answer.run, { process: from.id, round, progress: answer })
  })
  const endsAt = clock.now() + request.forMs
  try {
    for (let round = 1; ; round++) {
      const isSampling = clock.now() <= endsAt
      await asking.round().catch(async (error: unknown) => {
        if (runs.size === 0) throw error
        await new Promise<void>((resolve) => clock.timer(resolve, 1000))
      })
      const all = [...runs.values()]
      const live = all.filter((run) => run.round > round - SILENT_ROUNDS)
      const findings = findingsOf(all, live, unable)
      const lags = live.flatMap(({ progress }) => progress.defined.map(({ originLagMs }) => originLagMs))
      const isLate = clock.now() > endsAt + CONFIRMED_MS + Math.max(0, ...lags) + LAST_LOADS_MS
      const isDone = !isSampling && live.every(({ progress }) => progress.pending === 0)
      if (isDone || isLate || (runs.size === 0 && round >= SILENT_ROUNDS)) return findings

      const leftMs = endsAt - clock.now()
      const stage = leftMs > 0 ? `${Math.ceil(leftMs / 1000)} s left` : 'Finishing'
      const [checked, differing] = [totalOf(findings, 'checked'), totalOf(findings, 'differing')]
      show(
        `${stage}: ${checked} checked, ${differing} differ, ${findings.unfinished} in progress (processes: ${live.length})`,
      )
    }
  } finally {
    subscription.unsubscribe()
    await asking.end()
  }
}
