// Asks the fleet round after round, samples Redis now and then, and keeps what the screens show.
import { setTimeout as sleep } from 'node:timers/promises'
import { Asking, LASTS_MS } from '../../control/channel/asking.js'
import { LONGEST_ROUND_MS } from '../../control/channel/question.js'
import { REPORT, type Report } from '../../control/report/report.js'
import { isOff, NO_POSITIONS, type Positions } from '../../control/switch/positions.js'
import { readRecord } from '../../control/switch/record.js'
import { CacheError } from '../../index.js'
import type { Target } from '../cache.js'
import type { Fleet } from '../fleet.js'
import { messageOf } from '../outcome.js'
import { disabledIn } from '../switch.js'
import { type Contents, sampleContents } from './contents.js'
import type { Figures } from './figures.js'
import { type ProcessRow, resourceOfRow, type ResourceRow, Roster } from './roster.js'

const EVERY_MS = 1000
/** Each is about 300 bytes, so a fleet of any size sends Redis about 1 MB a second at most. */
const RESOURCE_REPORTS_PER_SECOND = 3000
const SAMPLE_EVERY_MS = 10_000
const REMEMBERED_ROUNDS = 240

export interface ShownResource extends ResourceRow {
  readonly disabled: boolean
}

/** All that is known at one moment. It is what `--json` prints. */
export interface Snapshot {
  readonly server: string
  readonly prefix: string
  readonly filter: string
  /** When the figures were measured. They are empty before that. */
  readonly at: string | null
  readonly everyMs: number
  /** Why the processes cannot be asked. The figures are then the last ones. */
  readonly error: string | null
  readonly disabled: ReturnType<typeof disabledIn>
  readonly total: Figures
  readonly resources: readonly ShownResource[]
  readonly processes: readonly ProcessRow[]
  /** Caches that listen, and have never answered: they are stuck, of an older release, or other commands. */
  readonly unheard: number
  readonly redis: Contents | null
  readonly redisError: string | null
}

/** The figures of each round, oldest first. A round that could not be asked has none. */
export type Series = readonly (Figures | undefined)[]

interface Settings {
  readonly everyMs: number | undefined
  readonly filter: string
  readonly kinds: boolean
}

export class Monitor {
  readonly #core: Fleet['core']
  readonly #target: Target
  readonly #settings: Settings
  readonly #asking: Asking<object, Report>
  readonly #roster = new Roster()
  readonly #stopping = new AbortController()
  #history: ({ readonly total: Figures; readonly byName: ReadonlyMap<string, Figures> } | undefined)[] = []
  #positions: Positions = NO_POSITIONS
  #snapshot: Snapshot

  constructor({ core }: Fleet, target: Target, settings: Settings) {
    this.#core = core
    this.#target = target
    this.#settings = settings
    // A process says goodbye only while the question lasts.
    const lastsMs = Math.min(LONGEST_ROUND_MS, LASTS_MS + (settings.everyMs ?? 0))
    this.#asking = new Asking(core, REPORT, { kinds: settings.kinds }, lastsMs)
    this.#asking.answers$.subscribe((answer) => this.#roster.hear(answer, performance.now()))
    this.#snapshot = {
      server: new URL(target.url).host,
      prefix: target.prefix,
      filter: settings.filter,
      at: null,
      everyMs: settings.everyMs ?? EVERY_MS,
      error: null,
      disabled: disabledIn(NO_POSITIONS),
      total: this.#roster.total(),
      resources: [],
      processes: [],
      unheard: 0,
      redis: null,
      redisError: null,
    }
  }

  get snapshot(): Snapshot {
    return this.#snapshot
  }

  /** Of one resource, or else of the fleet. */
  series(resource?: string): Series {
    return this.#history.map((round) => (resource === undefined ? round?.total : round?.byName.get(resource)))
  }

  processesOf(resource: string): ProcessRow[] {
    return this.#roster.processes(performance.now(), resource)
  }

  /** A rate needs two reports. */
  async measureOnce(): Promise<Snapshot> {
    await this.#round(true)
    await this.#round(false)
    await this.#sample()
    return this.#snapshot
  }

  /** Goes on until `stop`, whatever happens to Redis. */
  async run(onChange: () => void): Promise<void> {
    const { signal } = this.#stopping
    const repeat = async (step: () => Promise<void>, everyMs: () => number): Promise<void> => {
      while (!signal.aborted) {
        const startedAt = performance.now()
        await step()
        if (!signal.aborted) onChange()
        const leftMs = Math.max(0, startedAt + everyMs() - performance.now())
        await sleep(leftMs, undefined, { signal }).catch(() => {})
      }
    }
    const sampleEveryMs = (): number => (this.#snapshot.redisError ? this.#snapshot.everyMs : SAMPLE_EVERY_MS)
    const round = () => this.#round(false)
    await Promise.all([
      repeat(round, () => this.#snapshot.everyMs),
      repeat(() => this.#sample(), sampleEveryMs),
    ])
  }

  /** A report leaves nothing running in the processes, so they need not be told. */
  stop(): void {
    this.#stopping.abort()
  }

  /** Unless it waits `inFull`, it is over when the processes that are known have answered. */
  async #round(inFull: boolean): Promise<void> {
    await this.#readSwitch()
    const roster = this.#roster
    const expected = inFull ? 0 : roster.answering
    try {
      const waitMs = inFull ? this.#snapshot.everyMs : Math.min(this.#snapshot.everyMs, EVERY_MS)
      await this.#asking.round({ waitMs, until: ({ length }) => length === expected })
    } catch (error) {
      if (!(error instanceof CacheError)) throw error
      this.#remember(undefined)
      return this.#update({ error: error.message })
    }
    const now = performance.now()
    roster.endRound(now)
    const byName = new Map(roster.resources(1).map((row) => [row.name, row]))
    this.#remember({ total: roster.total(1), byName })
    this.#update({
      at: new Date().toISOString(),
      everyMs:
        this.#settings.everyMs ??
        EVERY_MS * Math.max(1, Math.ceil(roster.load / RESOURCE_REPORTS_PER_SECOND)),
      error: null,
      total: roster.total(),
      resources: this.#shownResources(),
      processes: roster.processes(now),
    })
  }

  /** It can be read even while Redis is too full to take a question. Without Redis, what was disabled stays so. */
  async #readSwitch(): Promise<void> {
    const positions = await readRecord(this.#core)
    if (positions instanceof CacheError) return
    this.#positions = positions
    this.#update({ disabled: disabledIn(positions) })
  }

  #shownResources(): ShownResource[] {
    const filter = this.#settings.filter.toLowerCase()
    return this.#roster
      .resources()
      .filter(({ name }) => name.toLowerCase().includes(filter))
      .map((row) => ({ ...row, disabled: isOff(this.#positions, resourceOfRow(row)) }))
  }

  async #sample(): Promise<void> {
    try {
      const redis = await sampleContents(this.#target, this.#stopping.signal)
      this.#update({ redis, redisError: null })
    } catch (error) {
      this.#update({ redis: null, redisError: messageOf(error) })
    }
  }

  #remember(round: { total: Figures; byName: ReadonlyMap<string, Figures> } | undefined): void {
    this.#history = [...this.#history.slice(1 - REMEMBERED_ROUNDS), round]
  }

  #update(change: Partial<Snapshot>): void {
    const next = { ...this.#snapshot, ...change }
    // One listener is this command.
    const others = next.at === null || next.error ? 0 : (next.redis?.listeners ?? 0) - 1
    this.#snapshot = { ...next, unheard: Math.max(0, others - next.processes.length) }
  }
}
