// An acknowledged write survives a change of primary, as long as one process that made it or heard of it is alive.
// Applying it again does not flood the origin or undo a later write.
import {
  type Breach,
  CUT_OFF,
  type Evidence,
  HAMPERED,
  overlaps,
  type Predicate,
  RECORD_LOST,
} from '../evidence.js'
import type { StoreStep, Write } from '../history.js'
import { recoveredAt, wasLost } from '../recovery.js'
import { inProcess, ms } from '../wording.js'
import { lagging } from './coherence.js'
import { needsNoLease, refreshWanted } from './origin-load.js'

/** The commits that no failover has lost, and the time until which each is fresh. */
const survivors = ({ lineages }: Evidence): (readonly [StoreStep, number])[] =>
  lineages
    .at(-1)!
    .flatMap((step) =>
      step._tag === 'StoreStep' && step.answer === 'accepted' && step.commit
        ? [[step, step.start + step.commit.freshMs] as const]
        : [],
    )

/** Whether the committed value came after every write up to `until`, and the store has had no cause to lose it. */
function isLatest(evidence: Evidence, commit: StoreStep, until: number): boolean {
  const source = evidence.source(commit.commit?.source)
  const key = commit.key!
  if (!source || evidence.commitOf(source) !== commit) return false
  const grant = evidence.steps.find(
    ({ token, answer, key: of }) => token === commit.token && of === key && answer === 'Granted',
  )
  const since = Math.min(source.start, grant?.start ?? Infinity) - evidence.slackMs
  const mayEnd = (write: Write): boolean =>
    evidence.mayLand(write, since, until) ||
    (write.start < until && recoveredAt(evidence, write, until) > since) ||
    // A `markStale` whose repeat fails is owed as an invalidation.
    (write.kind === 'markStale' && evidence.suffered(undefined, CUT_OFF, write.start, until))
  // A `set` can itself be applied late, or be lost after its first half.
  if (
    source._tag === 'Write' &&
    (wasLost(evidence, source) || evidence.suffered(source.process, HAMPERED, source.start, source.end))
  )
    return false
  return (
    !evidence.concerning(key).some((write) => write !== source && mayEnd(write)) &&
    !evidence.faults.some(
      (fault) =>
        RECORD_LOST.includes(fault.kind) && (fault.key ?? key) === key && overlaps(fault, since, until),
    )
  )
}

/** A load of a key whose fresh value has survived can only be due to a repeat that ended too much. */
function* needlessLoads(evidence: Evidence): Iterable<Breach> {
  const commits = survivors(evidence)
  for (const load of evidence.loads) {
    const { key, process, start } = load
    if (!evidence.losses.some(({ failover }) => failover.start < start)) continue
    const [commit, freshUntil = 0] =
      commits.findLast(
        ([step]) => step.key === key && step.end < start && evidence.version(step) === evidence.version(load),
      ) ?? []
    if (!commit || commit.end > start - evidence.slackMs || freshUntil < start + evidence.slackMs) continue
    if (!isLatest(evidence, commit, start) || evidence.suffered(process, HAMPERED, start, start)) continue
    if (needsNoLease(evidence, load) || refreshWanted(evidence, load, commit.start)) continue
    const value = `value #${commit.commit?.source}, which came after every write, had ${ms(freshUntil - start)} of freshness left`
    yield { at: start, key, message: `${inProcess(load)} began after a failover, while ${value}` }
  }
}

export const survivesFailover: Predicate = function* (evidence) {
  if (evidence.losses.length === 0) return
  yield* lagging(evidence, true)
  yield* needlessLoads(evidence)
}

/** How many values that followed a write were there to be spared when a failover ended. */
export const spared = (evidence: Evidence): number =>
  survivors(evidence).filter(
    ([commit, freshUntil]) =>
      evidence.losses.some(
        ({ failover: { end } }) => commit.end < end && freshUntil > end && isLatest(evidence, commit, end),
      ) && evidence.concerning(commit.key!).some(({ start }) => start < commit.start),
  ).length
