// Every value that reached the application, and for a whole, every value that it was built from.
import { ROUNDING_MS } from './contract.js'
import type { Evidence, Source } from './evidence.js'
import type { Load, Read, Seen, Watch } from './history.js'
import { isWhole } from './keys.js'

/** A value that reached the application. It was asked for at `start` and given at `end`. */
export interface Sighting {
  readonly process: number
  readonly key: number
  readonly start: number
  readonly end: number
  /** `held` is the last moment at which a subscriber's latest state still had the value. */
  readonly how: 'read' | 'emitted' | 'held' | 'previous'
  readonly asFresh: boolean
  readonly seen: Seen
  readonly by: Read | Watch | Load
  /** One, except for a missing value, which any load that found nothing may have made. */
  readonly sources: readonly Source[]
  /** If the value was seen as a part: the load of the whole that the application got. */
  readonly whole?: Load
}

type Glimpse = Omit<Sighting, 'process' | 'sources'>

function* glimpsesOf({ faults }: Evidence, by: Watch): Iterable<Glimpse> {
  const { key, emissions, process } = by
  const goneAt = Math.min(faults.firstAt(process, 'crash'), faults.firstAt(process, 'close'))
  for (const [index, { at, state, value: seen }] of emissions.entries()) {
    if (!seen) continue
    const asFresh = state === 'Fresh'
    // Until it has given a value, `value$` is a caller who waits.
    const start = state === 'Value' && index === 0 ? by.start : at
    yield { by, key, seen, start, end: at, how: 'emitted', asFresh }
    if (by.stream !== 'state$') continue
    const replacedAt = Math.min(emissions[index + 1]?.at ?? by.end, goneAt)
    const until = faults.lastAwake(process, replacedAt, ROUNDING_MS) - ROUNDING_MS
    if (until > at && until < Infinity)
      yield { by, key, seen, start: until, end: until, how: 'held', asFresh }
  }
}

function* glimpses(evidence: Evidence): Iterable<Glimpse> {
  for (const by of evidence.reads) {
    const { start, end, mode, keys, values = [] } = by
    const asFresh = mode !== 'get' && mode !== 'getMany'
    for (const [index, seen] of values.entries())
      yield { by, key: keys[index]!, seen, start, end, how: 'read', asFresh }
  }
  for (const by of evidence.loads) {
    const { key, previous: seen, start } = by
    if (seen) yield { by, key, seen, start, end: start, how: 'previous', asFresh: false }
  }
  for (const watch of evidence.watches) yield* glimpsesOf(evidence, watch)
}

function sourcesOf(evidence: Evidence, { by, key, seen, end }: Glimpse): Source[] {
  if (seen.source !== undefined) return [evidence.source(seen.source) ?? []].flat()
  const transaction = by._tag === 'Read' && by.transaction
  const own = transaction
    ? evidence.privateLoads.filter((load) => load.transaction?.id === transaction.id)
    : []
  return [...evidence.loadsOf(key, by), ...own].filter(
    (load) => load.key === key && load.result === 'missing' && load.end < end,
  )
}

export function sightingsOf(evidence: Evidence): Sighting[] {
  return Array.from(glimpses(evidence), (glimpse) => {
    const { by, key, seen, how, end, asFresh } = glimpse
    // A read is noted before it is made. Anything else is noted after the cache decided on it.
    const start = how === 'read' ? glimpse.start : glimpse.start - evidence.history.latenessMs
    return {
      process: by.process,
      key,
      start,
      end,
      how,
      asFresh,
      seen,
      by,
      sources: sourcesOf(evidence, glimpse),
    }
  })
}

/** For each load of a whole, what its loader read, through all levels. */
export function ingredientsOf(
  sightings: readonly Sighting[],
): (source: Source | undefined) => readonly Sighting[] {
  const read = new Map<string, Sighting[]>()
  for (const sighting of sightings) {
    const within = sighting.by._tag === 'Read' ? sighting.by.within : undefined
    for (const load of within ?? []) read.set(load, [...(read.get(load) ?? []), sighting])
  }
  const known = new Map<Source, readonly Sighting[]>()
  const of = (source: Source | undefined): readonly Sighting[] => {
    if (!source || !isWhole(source.key)) return []
    if (!known.has(source))
      known.set(
        source,
        (read.get(source.id) ?? []).flatMap((part) => [part, ...of(part.sources[0])]),
      )
    return known.get(source)!
  }
  return of
}

/** Whoever sees a whole sees, at that moment, each value that it was built from. */
export const partsSeen = (evidence: Evidence): Sighting[] =>
  evidence.sightings.flatMap((sighting) => {
    const whole = sighting.sources[0]
    if (whole?._tag !== 'Load') return []
    return evidence
      .ingredients(whole)
      .map(({ key, seen, sources }) => ({ ...sighting, key, seen, sources, whole }))
  })
