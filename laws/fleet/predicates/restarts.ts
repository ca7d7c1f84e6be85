// What becomes of copies whose records the store has lost. After a restart they bridge the gap, and after a flush they go.
import { CONFIRMED_MS, HEARTBEAT_MS, OFFLINE_JITTER, ROUNDING_MS } from '../contract.js'
import type { Evidence, Source } from '../evidence.js'
import { CUT_OFF, RECORD_LOST, TROUBLED } from '../faults.js'
import { type Fault, overlaps, type Read } from '../history.js'
import { partsOf } from '../keys.js'
import { type Predicate, type Ruling, unless } from '../ruling.js'
import type { Sighting } from '../sightings.js'
import { inProcess, ms, told } from '../wording.js'
import { rulingOn } from './coherence.js'
import { unnoticedSince } from './lifetimes.js'

const OWN_TROUBLES = TROUBLED.filter((kind) => kind !== 'failover' && kind !== 'storeStall')

/** The flush that removed the value, or the failover that lost it, if the value was not stored again by `until`. */
function lossOf(evidence: Evidence, source: Source, until: number): Fault | undefined {
  const commit = evidence.storedAs(source.id, until)
  if (!commit) return undefined
  // The simulator's clock is so coarse that two primaries can give one stamp, and a copy then passes for the other value.
  if (
    evidence
      .commitsOf(source.key, source)
      .some((other) => other.stamp === commit.stamp && other.primary !== commit.primary)
  )
    return undefined
  const lost = evidence.losses.find(({ steps }) => steps.includes(commit))?.failover
  const flush = evidence.faults.all.find(({ kind, start }) => kind === 'flush' && start > commit.end)
  // A flush of a later primary does not reach a copy that a restart has already left without its record.
  return lost && (!flush || lost.start < flush.start) ? lost : flush
}

/** Why a copy whose record is gone should have been dropped. It lasts no longer than in a process that is cut off. */
function outlived(evidence: Evidence, sighting: Sighting, source: Source): string | undefined {
  const { faults, settings, slackMs } = evidence
  const { process, start, end, asFresh } = sighting
  const loss = lossOf(evidence, source, end)
  if (!loss) return undefined
  const outage =
    loss.kind === 'failover' ||
    faults.suffered(process, [...CUT_OFF, 'failover'], loss.start - CONFIRMED_MS, end)
  const allowedMs = Math.max(CONFIRMED_MS, outage && !asFresh ? settings.offlineFor : 0) + slackMs
  if (faults.lastAwake(process, start, ROUNDING_MS) <= Math.max(loss.end, source.end) + allowedMs)
    return undefined
  return `${ms(start - loss.start)} after a ${loss.kind} had removed it from the store`
}

/** The copy that the reader's process held at the restart, if nothing but the restart has happened to it and it is still servable. */
function heldCopy(evidence: Evidence, read: Read, restart: Fault): Sighting | undefined {
  const { faults, slackMs } = evidence
  const key = read.keys[0]!
  const held = evidence.sightings.findLast(
    ({ process, key: seen, how, end }) =>
      process === read.process && seen === key && how === 'read' && end < restart.start - slackMs,
  )
  const source = held?.seen.source === undefined ? undefined : held.sources[0]
  const commit = source && evidence.storedAs(source.id)
  if (!held || !commit?.commit || source?._tag !== 'Load' || lossOf(evidence, source, read.start) !== restart)
    return undefined
  const { staleFor, offlineFor } = evidence.settingsOf(key)
  const until = read.start + 2 * slackMs
  const confirmedAt = Math.max(commit.start - slackMs, held.start - CONFIRMED_MS)
  const lasts =
    until < commit.start + commit.commit.freshMs + staleFor &&
    until < confirmedAt + offlineFor * (1 - OFFLINE_JITTER)
  const keys = [key, ...partsOf(key)]
  const touched =
    keys.some((each) => evidence.concerning(each).some(({ start }) => start < until)) ||
    keys.some((each) =>
      evidence
        .stepsOf(each)
        .some((step) => step.answer === 'accepted' && step !== commit && overlaps(step, source.end, until)),
    ) ||
    faults.all.some(
      (fault) =>
        (RECORD_LOST.includes(fault.kind) || fault.kind === 'failover') &&
        fault !== restart &&
        fault.start < until,
    )
  return lasts && !touched ? held : undefined
}

/** Whether the reader was told to drop the key by a process that started, or missed notices, shortly before the restart. */
function wasSwept(
  { faults, hearings, history, slackMs }: Evidence,
  { process, keys: [key], end }: Read,
  held: Sighting,
  restart: Fault,
): boolean {
  const related = [key, ...partsOf(key!)]
  const isTold = hearings.some(
    (hearing) =>
      hearing.process === process &&
      overlaps(hearing, restart.start, end) &&
      (hearing.keys?.some((each) => related.includes(each)) ?? true),
  )
  const since = restart.start - HEARTBEAT_MS - slackMs - 2 * ROUNDING_MS
  const isNew = held.start > since || history.processes.some(({ bornAt = 0 }) => bornAt > since)
  return isTold && (isNew || faults.struck(OWN_TROUBLES, held.start - CONFIRMED_MS, end))
}

function* bridged(evidence: Evidence, restart: Fault): Iterable<Ruling> {
  const { faults, slackMs, history } = evidence
  const keyCount = new Set(evidence.loads.map(({ key }) => key)).size
  for (const read of evidence.reads) {
    const { process, mode, start, end, within, transaction } = read
    if (mode !== 'get' || within || transaction || start < restart.end + slackMs) continue
    const held = history.processes[process]!.maxEntries >= keyCount && heldCopy(evidence, read, restart)
    if (!held) continue
    const describe = () =>
      `${inProcess(read)} waited ${ms(end - start)} after a restart, although ${told(held)} before it`
    if (
      faults.suffered(
        process,
        [...OWN_TROUBLES, 'flush'],
        unnoticedSince(evidence, process, held.start),
        end,
      ) ||
      faults.suffered(process, ['storeStall'], start, end) ||
      wasSwept(evidence, read, held, restart)
    )
      yield 'excused'
    else yield unless(end - start > slackMs, end, describe, read.keys[0])
  }
}

export const survivesRestart: Predicate = function* (evidence) {
  const { faults, sightings, losses, history } = evidence
  const first = faults.all.find(({ kind }) => kind === 'flush' || kind === 'failover')
  if (!first) return
  for (const sighting of sightings)
    if (sighting.start > first.start + CONFIRMED_MS)
      yield rulingOn(sighting, (_, source) => outlived(evidence, sighting, source))
  // Without a heartbeat, or a name for the server, a process cannot know that it has missed no write.
  if (history.network?.topology !== 'primary' || history.network.anonymous) return
  for (const { failover } of losses) yield* bridged(evidence, failover)
}
