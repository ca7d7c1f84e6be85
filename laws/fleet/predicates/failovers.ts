// An acknowledged write survives a change of primary, or a restart from a snapshot, as long as a process that can repeat
// it is alive. Applying it again does not flood the origin or undo a later write.
import { CONFIRMED_MS, JOURNAL_MS, ROUNDING_MS, UNANSWERED_MS } from '../contract.js'
import type { Evidence } from '../evidence.js'
import { HAMPERED, RECORD_LOST, TROUBLED } from '../faults.js'
import { type Fault, overlaps, type StoreStep, type Write } from '../history.js'
import { recoveredAt, wasLost } from '../recovery.js'
import type { Predicate, Ruling } from '../ruling.js'
import { inProcess, ms } from '../wording.js'
import { applying, othersWrites } from './coherence.js'
import { partsSeenIn } from './nested.js'
import { isDue, isOutdated, needsNoLease, refreshes } from './reloads.js'

/** The commits that no failover has lost, and the time until which each is fresh. */
const survivors = ({ lineages }: Evidence): (readonly [StoreStep, number])[] =>
  lineages
    .at(-1)!
    .flatMap((step) =>
      step._tag === 'StoreStep' && step.answer === 'accepted' && step.commit
        ? [[step, step.start + step.commit.freshMs] as const]
        : [],
    )

/** What interrupts the notices of a process that lives on. */
const GAPS = TROUBLED.filter((kind) => kind !== 'crash' && kind !== 'close')

/** Whether some process cannot tell what the failover lost: it started since then, has missed notices, or has forgotten. */
function isBeyondMemory({ history, faults }: Evidence, failover: Fault): boolean {
  const { since = 0, start, end } = failover
  const from = since - CONFIRMED_MS
  // In a planned failover, processes go on using the old primary after the store has come back.
  const backAt =
    faults.all.find((fault) => fault.kind === 'storeStall' && overlaps(fault, start, start + ROUNDING_MS))
      ?.end ?? start
  const isPlanned = end > backAt + ROUNDING_MS
  const isBlind = ({ bornAt = 0 }, process: number): boolean =>
    (bornAt > Math.max(from, ROUNDING_MS) && bornAt < end) ||
    faults.suffered(process, GAPS, from, start - ROUNDING_MS) ||
    (isPlanned &&
      faults
        .of(process)
        .some(
          (fault) =>
            fault !== failover && GAPS.some((kind) => kind === fault.kind) && overlaps(fault, start, end),
        ))
  return start - since > JOURNAL_MS - CONFIRMED_MS || history.processes.some(isBlind)
}

/** When the last process that lives to do so has reached the new primary. */
const reconnectedAt = ({ history, faults, slackMs }: Evidence, { end }: Fault): number =>
  Math.max(
    end + slackMs,
    ...history.processes.map((_, process) => faults.calmAt(process, end)).filter((at) => at < Infinity),
  )

/** Whether the committed value came after every write up to `until`, and the store has had no cause to lose it. */
function isLatest(evidence: Evidence, commit: StoreStep, until: number): boolean {
  const { faults } = evidence
  const source = evidence.source(commit.commit?.source)
  const key = commit.key!
  if (!source || evidence.commitOf(source) !== commit) return false
  const grant = evidence
    .stepsOf(key)
    .find(({ token, answer }) => token === commit.token && answer === 'Granted')
  const since = Math.min(source.start, grant?.start ?? Infinity) - evidence.slackMs
  const mayEnd = (write: Write): boolean =>
    evidence.mayLand(write, since, until) ||
    (write.start < until && recoveredAt(evidence, write, until) > since)
  // A `set` can itself be applied late, or be lost after its first half.
  if (
    source._tag === 'Write' &&
    (wasLost(evidence, source) || faults.suffered(source.process, HAMPERED, source.start, source.end))
  )
    return false
  return (
    !evidence.concerning(key).some((write) => write !== source && mayEnd(write)) &&
    !isOutdated(evidence, source, until) &&
    !faults.all.some(
      (fault) =>
        RECORD_LOST.includes(fault.kind) && evidence.touches(fault, key) && overlaps(fault, since, until),
    )
  )
}

/** A load of a key whose fresh value has survived can only be due to a repeat that ended too much. */
function* needlessLoads(evidence: Evidence): Iterable<Ruling> {
  const { faults, slackMs, losses } = evidence
  const commits = survivors(evidence)
  const isRefresh = refreshes(evidence)
  for (const load of evidence.loads) {
    const { key, process, start } = load
    if (!losses.some(({ failover }) => failover.start < start)) continue
    const [commit, freshUntil = 0] =
      commits.findLast(
        ([step]) => step.key === key && step.end < start && evidence.version(step) === evidence.version(load),
      ) ?? []
    if (
      !commit ||
      commit.end > start - slackMs ||
      freshUntil < start + slackMs ||
      !isLatest(evidence, commit, start)
    )
      continue
    const source = evidence.source(commit.commit?.source)!
    // Such a failover may cost each key one load.
    const swept = losses.some(
      ({ failover }) =>
        failover.start < start &&
        source.start < reconnectedAt(evidence, failover) &&
        isBeyondMemory(evidence, failover),
    )
    const value = `value #${source.id}, which came after every write, had ${ms(freshUntil - start)} of freshness left`
    // A slow request makes a process understate the life that a value has left.
    const understatedMs = faults.suffered(process, ['lateRequest', 'resentRequest'], source.end, start)
      ? Math.max(UNANSWERED_MS, commit.end - source.end)
      : 0
    const leftMs = freshUntil - start - understatedMs
    if (leftMs < slackMs || isDue(evidence, load, source, leftMs)) yield 'kept'
    else if (
      swept ||
      faults.suffered(process, HAMPERED, start, start) ||
      needsNoLease(evidence, load) ||
      isRefresh(load)
    )
      yield 'excused'
    else yield { at: start, key, message: `${inProcess(load)} began after a failover, while ${value}` }
  }
}

export const survivesFailover: Predicate = function* (evidence) {
  if (evidence.losses.length === 0) return
  yield* applying(evidence, othersWrites(true), [...evidence.sightings, ...partsSeenIn(evidence)])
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
