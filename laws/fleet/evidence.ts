import { UNANSWERED_MS } from '../../src/testing/network.js'
import { ROUNDING_MS } from './contract.js'
import type { Fact, Fault, History, Load, Read, Seen, Span, StoreStep, Watch, Write } from './history.js'
import { lineagesOf, type Loss, lossesOf } from './lineage.js'
import type { Settings } from './scenario.js'

/** What made a value: a load, or a `set`. */
export type Source = Load | Write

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
}

/** One breach of a law, at the time when it became one. */
export interface Breach {
  readonly at: number
  readonly message: string
  /** The key, if other keys have no bearing on it. */
  readonly key?: number | undefined
}

export type Predicate = (evidence: Evidence) => Iterable<Breach>

type Kinds = readonly Fault['kind'][]

/** Faults that leave a process without the store's verdict. */
export const CUT_OFF: Kinds = ['partition', 'lostReply', 'full', 'bypass', 'storeStall']
/** Faults that delay or repeat what a process asks of the store. */
export const HAMPERED: Kinds = [
  ...CUT_OFF,
  'stall',
  'lateRequest',
  'resentRequest',
  'failover',
  'crash',
  'close',
]
export const TROUBLED: Kinds = [...HAMPERED, 'lostNotice', 'lateNotice']
export const RECORD_LOST: Kinds = ['flush', 'evict', 'corrupt', 'evictTags']
export const FENCES: readonly StoreStep['op'][] = ['write', 'ended', 'marked', 'all', 'tag']
/** The answers to steps that changed a record. */
const CHANGES = ['Granted', 'held', 'accepted', 'done']

export const overlaps = (span: Pick<Span, 'start' | 'end'>, from: number, to: number): boolean =>
  span.start <= to && span.end >= from

export const failed = (load: Load): boolean => load.abortedAt !== undefined || !succeeded(load)
export const succeeded = ({ result }: Load): boolean => result === 'value' || result === 'missing'

/** A history, indexed for the questions that the laws ask of it. */
export class Evidence {
  readonly history: History
  readonly settings: Settings
  readonly reads: Read[] = []
  readonly loads: Load[] = []
  readonly writes: Write[] = []
  readonly watches: Watch[] = []
  readonly steps: StoreStep[] = []
  readonly faults: Fault[] = []
  readonly sightings: Sighting[] = []
  /** For each primary in turn, what made its data. */
  readonly lineages: readonly (readonly (StoreStep | Fault)[])[]
  readonly losses: readonly Loss[]
  /** Time for the few round trips that one step of a protocol takes. */
  readonly slackMs: number
  readonly #byId = new Map<string, Fact>()
  /** Every write that reached the store, and every loss of a record, a lease or a commit. */
  readonly #fences: (StoreStep | Fault)[] = []
  readonly #commits = new Map<string, StoreStep[]>()
  readonly #deaths = new Map<number, number>()

  constructor(history: History) {
    this.history = history
    this.settings = history.settings
    this.slackMs = 6 * history.roundTripMs + ROUNDING_MS
    for (const fact of history.facts) this.#index(fact)
    this.lineages = lineagesOf(history.facts)
    this.losses = lossesOf(this.lineages, this.faults)
    for (const { failover, steps } of this.losses)
      for (const { key, start, answer } of steps)
        if (CHANGES.includes(answer))
          this.#fences.push({ ...failover, start, ...(key !== undefined && { key }) })
    for (const write of this.writes)
      if (write.error?.startsWith('Store')) this.faults.push(this.#bypass(write))
    for (const read of this.reads)
      for (const [index, seen] of (read.values ?? []).entries())
        this.#sight(
          read,
          read.keys[index]!,
          seen,
          read.start,
          read.end,
          'read',
          read.mode !== 'get' && read.mode !== 'getMany',
        )
    for (const load of this.loads)
      if (load.previous) this.#sight(load, load.key, load.previous, load.start, load.start, 'previous', false)
    for (const watch of this.watches) this.#sightEmissions(watch)
  }

  version({ process }: { readonly process: number }): number | undefined {
    return this.history.processes[process]?.version
  }

  /** The loads of a key that could serve the given process. */
  loadsOf(key: number, reader: { readonly process: number }): Load[] {
    const version = this.version(reader)
    return this.loads.filter((load) => load.key === key && this.version(load) === version)
  }

  /** When the process crashed, or `Infinity`. */
  death(process: number): number {
    return this.#deaths.get(process) ?? Infinity
  }

  /** When a load stopped counting: at its end, its abort or its process's crash. */
  liveUntil(load: Load): number {
    return Math.min(load.end, load.abortedAt ?? Infinity, this.death(load.process))
  }

  /** Whether such a fault touched the process (any, if `undefined`) in the interval, or just before it. */
  suffered(process: number | undefined, kinds: Kinds, from: number, to: number): boolean {
    const since = process === undefined ? from : this.lastAwake(process, from, this.slackMs + UNANSWERED_MS)
    return this.faults.some(
      (fault) =>
        (process === undefined || fault.process === process || fault.process === -1) &&
        overlaps(fault, since - this.aftermathMs(fault), to) &&
        kinds.includes(fault.kind),
    )
  }

  /** `at`, or the start of the stalls that ended less than `marginMs` before it. A stalled process learns nothing. */
  lastAwake(process: number, at: number, marginMs: number): number {
    return this.faults.reduceRight(
      (time, fault) =>
        fault.kind === 'stall' && fault.process === process && overlaps(fault, time - marginMs, time)
          ? fault.start
          : time,
      at,
    )
  }

  /** How long a fault has effects after its end. A process learns of a partition when a request times out. */
  aftermathMs({ kind }: Fault): number {
    return this.slackMs + (CUT_OFF.includes(kind) ? UNANSWERED_MS : 0)
  }

  /** The writes and losses that may have ended a load or a value of the key in the interval. */
  fences(key: number, from: number, to: number): (StoreStep | Fault)[] {
    return this.#fences.filter((fence) => (fence.key ?? key) === key && overlaps(fence, from, to))
  }

  source(id: string | undefined): Source | undefined {
    const fact = id === undefined ? undefined : this.#byId.get(id)
    return fact?._tag === 'Load' || fact?._tag === 'Write' ? fact : undefined
  }

  /**
   * The commit that first stored the value of that name, or with `before` the latest one by then. A value is stored again
   * if a failover has lost it, or if its `set` got no reply.
   */
  storedAs(source: string | undefined, before = -Infinity): StoreStep | undefined {
    const commits = source === undefined ? undefined : this.#commits.get(source)
    return commits?.findLast(({ end }) => end < before) ?? commits?.[0]
  }

  /** As `storedAs`. Missing values have no name, so for them it is the latest commit that could be theirs. */
  commitOf(source: Source, before?: number): StoreStep | undefined {
    if (source._tag === 'Write' || source.result !== 'missing') return this.storedAs(source.id, before)
    return this.steps.findLast(
      (step) =>
        step.answer === 'accepted' &&
        step.commit?.source === undefined &&
        step.process === source.process &&
        step.key === source.key &&
        overlaps(step, source.end, before ?? Infinity),
    )
  }

  /** The writes that came after the source read the origin, and so end its value. */
  superseding(source: Source): Write[] {
    const readAt = source._tag === 'Load' ? source.start : source.end
    // A row that is missing could be created with any tag.
    const missing = source._tag === 'Load' && source.result === 'missing'
    return this.writes.filter((write) => {
      if (write.start <= readAt) return false
      if (write.kind === 'invalidateTag') return this.settings.tagged && (missing || write.tag === source.tag)
      return write.kind === 'invalidateAll' || write.key === source.key
    })
  }

  /** The writes that can end a value of the key. */
  concerning(key: number): Write[] {
    return this.writes.filter((write) =>
      write.kind === 'invalidateTag'
        ? this.settings.tagged
        : write.kind === 'invalidateAll' || write.key === key,
    )
  }

  /** Whether the write, or its notice, may arrive in the interval. One that met a fault may be applied again at any time. */
  mayLand(write: Write, from: number, to: number): boolean {
    const { process, start, end, error } = write
    const late = error || this.suffered(process, [...CUT_OFF, 'resentRequest', 'lateRequest'], start, end)
    return start <= to && (!!late || end + this.slackMs >= from)
  }

  #index(fact: Fact): void {
    this.#byId.set(fact.id, fact)
    if (fact._tag === 'Read') this.reads.push(fact)
    if (fact._tag === 'Load') this.loads.push(fact)
    if (fact._tag === 'Write') this.writes.push(fact)
    if (fact._tag === 'Watch') this.watches.push(fact)
    if (fact._tag === 'Fault') {
      this.faults.push(fact)
      if (fact.kind === 'crash') this.#deaths.set(fact.process, fact.start)
      if (RECORD_LOST.includes(fact.kind)) this.#fences.push(fact)
    }
    if (fact._tag !== 'StoreStep') return
    this.steps.push(fact)
    if (FENCES.includes(fact.op) && (fact.op !== 'tag' || this.settings.tagged)) this.#fences.push(fact)
    const stored = fact.answer === 'accepted' ? fact.commit?.source : undefined
    if (stored === undefined) return
    const earlier = this.#commits.get(stored) ?? []
    if (!earlier.some(({ stamp, primary }) => stamp === fact.stamp && primary === fact.primary))
      this.#commits.set(stored, [...earlier, fact])
  }

  /** After a write has failed, its process does without the store until the write has been replayed. */
  #bypass({ id, process, end: start, kind, key }: Write): Fault {
    const op = { invalidateAll: 'all', invalidateTag: 'tag' }[kind as string] ?? 'ended'
    const replay = this.steps.find(
      (step) => step.process === process && step.start > start && step.op === op && (step.key ?? key) === key,
    )
    return { _tag: 'Fault', id, process, kind: 'bypass', start, end: replay?.end ?? Infinity }
  }

  #sightEmissions(watch: Watch): void {
    const { key, emissions, process } = watch
    for (const [index, { at, state, value }] of emissions.entries()) {
      if (!value) continue
      // Until it has given a value, `value$` is a caller who waits.
      const askedAt = state === 'Value' && index === 0 ? watch.start : at
      this.#sight(watch, key, value, askedAt, at, 'emitted', state === 'Fresh')
      if (watch.stream !== 'state$') continue
      const closed = this.faults.find((fault) => fault.kind === 'close' && fault.process === process)
      let until = Math.min(
        emissions[index + 1]?.at ?? watch.end,
        this.death(process),
        closed?.start ?? Infinity,
      )
      until = this.lastAwake(process, until, ROUNDING_MS) - ROUNDING_MS
      if (until > at && until < Infinity)
        this.#sight(watch, key, value, until, until, 'held', state === 'Fresh')
    }
  }

  #sight(
    by: Sighting['by'],
    key: number,
    seen: Seen,
    start: number,
    end: number,
    how: Sighting['how'],
    asFresh: boolean,
  ): void {
    const named = this.source(seen.source)
    const sources = named
      ? [named]
      : this.loadsOf(key, by).filter((load) => !seen.source && load.result === 'missing' && load.end < end)
    // A read is noted before it is made. Anything else is noted after the cache decided on it.
    const askedAt = how === 'read' ? start : start - this.history.latenessMs
    this.sightings.push({ process: by.process, key, start: askedAt, end, how, asFresh, seen, by, sources })
  }
}
