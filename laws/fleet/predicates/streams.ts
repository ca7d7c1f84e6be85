// What subscribers see.
import { CONFIRMED_MS, UNANSWERED_MS } from '../contract.js'
import type { Evidence, Source } from '../evidence.js'
import { HAMPERED } from '../faults.js'
import type { Emission, Load, Watch, Write } from '../history.js'
import { recoveredAt } from '../recovery.js'
import { type Predicate, type Ruling, unless } from '../ruling.js'
import { inProcess, stateName } from '../wording.js'
import { rulingOn } from './coherence.js'
import { answersTo } from './reloads.js'

/** A value with no lifetime is shown only in flashes, ten a second, so the final state is any within this time. */
const GLIMPSE_MS = 250

/** Why one state may not follow another. */
function illegal(evidence: Evidence, before: Emission, after: Emission): string | undefined {
  const sameValue = before.value?.source !== undefined && before.value.source === after.value?.source
  // Two errors, or two missing values, are different things that look alike.
  const alike = stateName(before) === stateName(after) && !/[A-Z]/.test(after.detail)
  if (alike && (sameValue || !after.value)) return `${stateName(after)} twice`
  if (sameValue) return undefined
  const [earlier, later] = [before, after].map(({ value, at }) => evidence.storedAs(value?.source, at))
  if (!earlier?.stamp || !later?.stamp || later.stamp >= earlier.stamp) return undefined
  // When a failover loses a commit, the store has the value before it again.
  const lost = evidence.losses.some(
    ({ failover, steps }) => failover.start < after.at && steps.includes(earlier),
  )
  return lost ? undefined : `${stateName(after)} after a newer value`
}

/** Why a state does not describe what was going on. */
function untrue(
  evidence: Evidence,
  { process, key }: Watch,
  { at, state, detail, value }: Emission,
): string | undefined {
  if (evidence.faults.suffered(process, HAMPERED, at - CONFIRMED_MS, at + evidence.slackMs)) return undefined
  if (detail === 'self') {
    const loading = (load: Load): boolean =>
      load.process === process &&
      load.start < at + evidence.slackMs &&
      evidence.liveUntil(load) > at - evidence.slackMs
    // The lease is given back unused if the read that brought the loader has left.
    const unused =
      answersTo(evidence, { process, key }, at).some(
        ({ answer, end }) => answer === 'Granted' && end > at - evidence.slackMs,
      ) &&
      evidence
        .readsOf(key)
        .some(
          (read) =>
            read.process === process &&
            read.bringsLoader &&
            read.end < at &&
            read.end > at - evidence.slackMs,
        )
    return unused || evidence.loadsOf(key, { process }).some(loading)
      ? undefined
      : 'Refreshing with no load of its own'
  }
  const stored = state === 'Stale' && detail === 'age' ? evidence.storedAs(value?.source) : undefined
  const early = stored?.commit && at < stored.start + stored.commit.freshMs - evidence.slackMs - UNANSWERED_MS
  return early ? 'Stale by age before its deadline' : undefined
}

function* legal(evidence: Evidence, watch: Watch): Iterable<Ruling> {
  if (watch.stream === 'state$' && (watch.immediate === 0 || watch.ending === 'errored'))
    yield { at: watch.start, message: `${inProcess(watch)} did not start with a state, or ended in an error` }
  for (const [index, emission] of watch.emissions.entries()) {
    const before = watch.emissions[index - 1]
    const what = (before && illegal(evidence, before, emission)) ?? untrue(evidence, watch, emission)
    yield unless(what, emission.at, () => `${inProcess(watch)} gave ${what}`, watch.key)
  }
}

/** From its arrival until either leaves, a later subscriber must see a stretch of what an earlier one sees. */
function* agree(evidence: Evidence, early: Watch, late: Watch): Iterable<Ruling> {
  const until = Math.min(early.end, late.end)
  const names = (emissions: readonly Emission[]): string[] =>
    emissions.filter(({ at }) => at < until).map(stateName)
  const expected = names(early.emissions)
  const actual = names(late.emissions)
  if (until > evidence.death(late.process) && actual.length === 0) return
  if (expected.slice(-actual.length).join() !== actual.join())
    yield { at: late.start, message: `${inProcess(early)} and ${inProcess(late)} saw different states` }
}

/** Once faults have stopped, even a write that failed has been replayed, unless its process is gone. */
function* converged(evidence: Evidence): Iterable<Ruling> {
  const { settledAt, closingAt } = evidence.history
  const lives = (process: number): boolean =>
    !evidence.faults.suffered(process, ['crash', 'close'], settledAt, settledAt)
  const applied = (write: Write): boolean =>
    write.kind !== 'markStale' &&
    recoveredAt(evidence, write) < settledAt - CONFIRMED_MS &&
    (!write.error || lives(write.process))
  for (const sighting of [...evidence.sightings, ...evidence.partSightings])
    if (sighting.start > settledAt)
      yield rulingOn(sighting, (_, source) => {
        const write = evidence.superseding(source).find(applied)
        return write && `though all faults had stopped since ${inProcess(write)}`
      })
  const isOld = (source: Source): boolean => evidence.superseding(source).some(applied)

  // After a restart, copies are reloaded at random times within `offlineFor`.
  const isBridging = evidence.losses.some(
    ({ failover }) => failover.end + evidence.settings.offlineFor > settledAt,
  )
  const current = ({ value, detail }: Emission): boolean => {
    const source = evidence.source(value?.source)
    return (
      value !== undefined &&
      (isBridging || !detail.includes('disconnected')) &&
      !(source && (isOld(source) || evidence.ingredients(source).some(({ sources }) => sources.every(isOld))))
    )
  }
  for (const watch of evidence.watches) {
    if (watch.stream === 'peek' || watch.end < closingAt || !lives(watch.process)) continue
    // What came later may be owed to the final reads, and a subscriber must need no help.
    const shown = watch.emissions.filter(({ at }) => at < settledAt)
    const first = shown.findLastIndex(({ at }) => at < settledAt - GLIMPSE_MS)
    if (!shown.slice(Math.max(0, first)).some(current))
      yield {
        at: settledAt,
        key: watch.key,
        message: `${inProcess(watch)} did not reach the origin's value once faults had stopped`,
      }
  }
}

export const orderedStreams: Predicate = function* (evidence) {
  const states = evidence.watches.filter(({ stream }) => stream === 'state$')
  for (const watch of evidence.watches) yield* legal(evidence, watch)
  for (const [index, late] of states.entries())
    for (const early of states.slice(0, index))
      if (early.process === late.process && early.key === late.key && early.end > late.start)
        yield* agree(evidence, early, late)
  yield* converged(evidence)
}
