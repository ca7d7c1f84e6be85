import { DRAIN_MS, ROUNDING_MS } from './contract.js'
import { CUT_OFF, Faults, RECORD_LOST } from './faults.js'
import {
  type Circle,
  type Fact,
  type Fault,
  type Hearing,
  type History,
  type Load,
  overlaps,
  type Read,
  type StoreStep,
  type Watch,
  type Write,
} from './history.js'
import { isWhole, partsOf, resourceOf } from './keys.js'
import { lineagesOf, type Loss, lossesOf } from './lineage.js'
import { type Settings, settingsOfWholes } from './scenario.js'
import { ingredientsOf, partsSeen, type Sighting, sightingsOf } from './sightings.js'

/** What made a value: a load, or a `set`. */
export type Source = Load | Write
type Target = Pick<Write, 'kind' | 'key' | 'tag'>
type Fence = StoreStep | Fault

export const FENCES: readonly StoreStep['op'][] = ['write', 'ended', 'marked', 'all', 'tag']
/** The answers to steps that changed a record. */
const CHANGES = ['Granted', 'held', 'accepted', 'done']

/** Remembers the result for each key. */
function byKey<A>(compute: (key: number) => A): (key: number) => A {
  const known = new Map<number, A>()
  return (key) => known.get(key) ?? known.set(key, compute(key)).get(key)!
}

/** A history, indexed for the questions that the laws ask of it. */
export class Evidence {
  readonly history: History
  readonly settings: Settings
  readonly reads: readonly Read[]
  /** All but the `privateLoads`, which transactions made. */
  readonly loads: readonly Load[]
  readonly privateLoads: readonly Load[]
  readonly writes: readonly Write[]
  readonly watches: readonly Watch[]
  readonly circles: readonly Circle[]
  readonly steps: readonly StoreStep[]
  readonly hearings: readonly Hearing[]
  readonly faults: Faults
  readonly sightings: readonly Sighting[]
  readonly partSightings: readonly Sighting[]
  /** What the loader of a whole read, through all levels. */
  readonly ingredients: (source: Source | undefined) => readonly Sighting[]
  /** For each primary in turn, what made its data. */
  readonly lineages: readonly (readonly Fence[])[]
  readonly losses: readonly Loss[]
  /** Time for the few round trips that one step of a protocol takes. */
  readonly slackMs: number
  readonly #settingsOfWholes: Settings
  readonly #sources = new Map<string, Source>()
  /** Every write that reached the store, and every loss of a record, a lease or a commit. */
  readonly #fences: Fence[] = []
  readonly #commits = new Map<string, StoreStep[]>()
  readonly #deaths = new Map<number, number>()

  readonly stepsOf = byKey((key) => this.steps.filter((step) => step.key === key))
  readonly readsOf = byKey((key) => this.reads.filter(({ keys }) => keys.includes(key)))
  /** The writes that can end a value of the key, other than through its parts. */
  readonly concerning = byKey((key) => this.writes.filter((write) => this.#concerns(write, key)))
  readonly #loadsOf = byKey((key) => this.loads.filter((load) => load.key === key))
  readonly #fencesOf = byKey((key) =>
    this.#fences.filter((fence) => [key, ...partsOf(key)].some((each) => this.touches(fence, each))),
  )

  constructor(history: History) {
    const all = <T extends Fact['_tag']>(tag: T) =>
      history.facts.filter((fact): fact is Extract<Fact, { _tag: T }> => fact._tag === tag)
    this.history = history
    this.settings = history.settings
    this.#settingsOfWholes = settingsOfWholes(history.settings)
    this.slackMs = 6 * history.roundTripMs + ROUNDING_MS
    this.reads = all('Read')
    this.loads = all('Load').filter(({ transaction }) => !transaction)
    this.privateLoads = all('Load').filter(({ transaction }) => transaction)
    this.writes = all('Write')
    this.watches = all('Watch')
    this.circles = all('Circle')
    this.steps = all('StoreStep')
    this.hearings = all('Hearing')
    this.faults = new Faults(all('Fault'), this.slackMs)
    this.lineages = lineagesOf(history.facts)
    this.losses = lossesOf(this.lineages, this.faults.all)
    for (const fact of history.facts) this.#index(fact)
    for (const { failover, steps } of this.losses)
      for (const { key, start, answer } of steps)
        if (CHANGES.includes(answer))
          this.#fences.push({ ...failover, start, ...(key !== undefined && { key }) })
    for (const write of this.writes)
      if (write.error?.startsWith('Store')) this.faults.noteOwed(write, this.#sentAgainAt(write))
    this.sightings = sightingsOf(this)
    this.ingredients = ingredientsOf(this.sightings)
    this.partSightings = partsSeen(this)
  }

  settingsOf(key: number): Settings {
    return isWhole(key) ? this.#settingsOfWholes : this.settings
  }

  version({ process }: { readonly process: number }): number | undefined {
    return this.history.processes[process]?.version
  }

  /** The loads of a key that could serve the given process. */
  loadsOf(key: number, reader: { readonly process: number }): Load[] {
    const version = this.version(reader)
    return this.#loadsOf(key).filter((load) => this.version(load) === version)
  }

  /** The commits of a key that the store accepted, and that could serve the given process. */
  commitsOf(key: number, reader: { readonly process: number }): StoreStep[] {
    const version = this.version(reader)
    return this.stepsOf(key).filter((step) => step.answer === 'accepted' && this.version(step) === version)
  }

  /** When the process crashed, or `Infinity`. */
  death(process: number): number {
    return this.#deaths.get(process) ?? Infinity
  }

  /** When a load stopped counting: at its end, its abort or its process's crash. */
  liveUntil(load: Load): number {
    return Math.min(load.end, load.abortedAt ?? Infinity, this.death(load.process))
  }

  /** Whether a step or a fault concerns the key itself. */
  touches(fact: Fence, key: number): boolean {
    if (fact.key !== undefined) return fact.key === key
    if (fact._tag === 'Fault') return true
    return fact.op === 'tag'
      ? this.settingsOf(key).tagged
      : (fact.resource ?? resourceOf(key)) === resourceOf(key)
  }

  /** The writes and losses, of the key or of its parts, that may have ended a load or a value of it in the interval. */
  fences(key: number, from: number, to: number): Fence[] {
    return this.#fencesOf(key).filter((fence) => overlaps(fence, from, to))
  }

  source(id: string | undefined): Source | undefined {
    return id === undefined ? undefined : this.#sources.get(id)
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
    return this.stepsOf(source.key).findLast(
      (step) =>
        step.answer === 'accepted' &&
        step.commit?.source === undefined &&
        step.process === source.process &&
        overlaps(step, source.end, before ?? Infinity),
    )
  }

  /** Whether the write ends the source's value if it comes after it. */
  reaches(write: Target, source: Source): boolean {
    // A row that is missing could be created with any tag.
    const missing = source._tag === 'Load' && source.result === 'missing'
    return (
      this.#concerns(write, source.key) &&
      (write.kind !== 'invalidateTag' || missing || write.tag === source.tag)
    )
  }

  reaching(source: Source): Write[] {
    return this.concerning(source.key).filter((write) => this.reaches(write, source))
  }

  /** The writes that came after the source read the origin, and so end its value. */
  superseding(source: Source): Write[] {
    const readAt = source._tag === 'Load' ? source.start : source.end
    return this.reaching(source).filter(({ start }) => start > readAt)
  }

  /** Whether the write, or its notice, may arrive in the interval. One that met a fault is sent again once that is over. */
  mayLand(write: Write, from: number, to: number): boolean {
    const { process, start, end, error } = write
    if (start > to) return false
    const late =
      error || this.faults.suffered(process, [...CUT_OFF, 'resentRequest', 'lateRequest'], start, end)
    if (!late) return end + this.slackMs >= from
    // What a process has sent can still arrive after it has gone.
    const lastFaultEnd = Math.max(
      end,
      ...this.faults.of(process).map((fault) => (fault.end < Infinity ? fault.end : fault.start)),
    )
    return Math.min(this.faults.retriedBy(write), lastFaultEnd + DRAIN_MS) + this.slackMs >= from
  }

  #concerns(write: Target, key: number): boolean {
    if (write.kind === 'invalidateTag') return this.settingsOf(key).tagged
    return write.kind === 'invalidateAll' ? resourceOf(write.key) === resourceOf(key) : write.key === key
  }

  #index(fact: Fact): void {
    if (fact._tag === 'Load' || fact._tag === 'Write') this.#sources.set(fact.id, fact)
    if (fact._tag === 'Fault' && fact.kind === 'crash') this.#deaths.set(fact.process, fact.start)
    if (fact._tag === 'Fault' && RECORD_LOST.includes(fact.kind)) this.#fences.push(fact)
    if (fact._tag !== 'StoreStep') return
    if (FENCES.includes(fact.op)) this.#fences.push(fact)
    const stored = fact.answer === 'accepted' ? fact.commit?.source : undefined
    if (stored === undefined) return
    const earlier = this.#commits.get(stored) ?? []
    if (!earlier.some(({ stamp, primary }) => stamp === fact.stamp && primary === fact.primary))
      this.#commits.set(stored, [...earlier, fact])
  }

  #sentAgainAt({ process, end, kind, key }: Write): number {
    const repeats = (step: StoreStep): boolean =>
      kind === 'invalidateTag'
        ? step.op === 'tag'
        : step.op === 'all'
          ? this.touches(step, key)
          : kind !== 'invalidateAll' && step.key === key && (step.op === 'ended' || step.op === 'marked')
    return (
      this.steps.find((step) => step.process === process && step.start > end && repeats(step))?.end ??
      Infinity
    )
  }
}
