// One load whose queries are tracked. Before each runs, the load takes the parts that stand for the rows it can read.
import type { LoadScope } from '../../cache/load/load-scope.js'
import type { Clock } from '../../time/clock.js'
import type { Relation } from './catalog.js'
import type { Connection, Query, QueryOwner } from './connection.js'
import type { Contexts, KnownContext } from './contexts.js'
import { ANY_CHANGE } from './names.js'
import { isLasting, type Plan, type Plans } from './plans.js'
import { idsOf } from './reads.js'
import type { PartRecords, Taken } from './records.js'
import type { Statement } from './statement.js'

export const UNPUBLISHED_FRESH_MS = 30_000
/** Every hit in Redis checks each part, so beyond this many a load depends on whole tables. */
const MOST_NARROW_PARTS = 2000
/** Each value of one `loadMany` call is stored with the parts of all, and this bounds their sum. */
const MOST_STORED_PARTS = 20_000
/** A plan is made again if a definition was new to this process, and once more if one has just changed. */
const MOST_TRIES = 3

export interface LoadDeps {
  readonly clock: Clock
  readonly records: PartRecords
  readonly plans: Plans
  readonly contexts: Contexts
  readonly warn: (message: string) => void
  readonly statementOf: (text: unknown) => Statement
  readonly reportUnpublished: (tables: readonly Relation['root'][], isCertain: boolean) => void
}

export class TrackedLoad implements QueryOwner {
  /** How many keys it loads. */
  keys = 1
  readonly #scope: LoadScope
  readonly #deps: LoadDeps
  /** A part is taken once. If its rows change after that, the load is outdated anyway. */
  readonly #taken = new Map<string, Taken>()

  constructor(scope: LoadScope, deps: LoadDeps) {
    this.#scope = scope
    this.#deps = deps
  }

  keepPrivate(): void {
    const { partsRead } = this.#scope
    if (partsRead) partsRead.isPrivate = true
  }

  /** What its value depends on is not known, so that is not stored. */
  loseTrack(): void {
    this.#add([this.#deps.records.unknown(ANY_CHANGE)])
  }

  /** Whatever goes wrong here, the query runs. */
  prepare(connection: Connection, query: Query): Promise<void> {
    return this.#prepare(connection, query).catch((error: unknown) => {
      this.loseTrack()
      // The refusal of the application's own text ends earlier, so this one quotes nothing of it.
      if (isLasting(error))
        this.#deps.warn(
          `Values with tracked SQL are not cached, because PostgreSQL refuses to describe their queries: ${(error as Error).message}`,
        )
    })
  }

  async #prepare(connection: Connection, { text, values }: Query): Promise<void> {
    const { contexts, records, statementOf } = this.#deps
    const statement = statementOf(text)
    const { kind, snapshot, summary } = statement
    const begins = statement.begins && !connection.inTransaction
    if (snapshot === 'imported') return this.keepPrivate()
    if (records.isDisabled) return this.loseTrack()
    // A query of ours between BEGIN and SET TRANSACTION would make that fail, so none is made for either.
    if (kind !== 'control' && statement.setsTransaction && connection.inTransaction) return this.loseTrack()
    const needsContext = kind !== 'control' || begins
    const context = needsContext && (contexts.known(connection) ?? (await contexts.ask(connection)))
    // Its later queries see the rows as they were at its first, which is before their parts are taken.
    if (
      snapshot === 'kept' ||
      (begins && context && /repeatable|serializable/.test(context.defaultIsolation))
    )
      this.#add(await this.#take([ANY_CHANGE]), summary)
    if (context && kind !== 'control') await this.#dependOn(statement, values, connection, context)
  }

  async #dependOn(
    statement: Statement,
    values: readonly unknown[],
    connection: Connection,
    context: KnownContext,
  ): Promise<void> {
    const { plans } = this.#deps
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const { plan, template } = (await plans.of(statement, connection, context)) ?? {}
      const anything = !plan || plan.isOpaque ? await plans.ofAnything(connection, context) : undefined
      const used = [plan, anything].filter((each) => each !== undefined)
      const { literals = [], parameterCount = 0 } = template ?? {}
      const ownValues = Array.from({ length: parameterCount - literals.length }, (_, at) => values[at])
      const { narrow, whole } =
        plan && !anything
          ? idsOf(plan, [...ownValues, ...literals], this.#room)
          : { narrow: [], whole: [ANY_CHANGE] }

      const definitions = used.flatMap((each) => each.definitions)
      const taken = await this.#take([...definitions, ...narrow, ...whole], definitions)
      const storeFailed = taken.some(({ part }) => part.stamp === 0)
      if (!storeFailed && !used.every((each) => plans.isCurrent(each))) continue
      this.#add(taken.slice(0, taken.length - whole.length))
      this.#add(taken.slice(taken.length - whole.length), statement.summary)
      for (const each of used) this.#limitFreshness(each, each === plan)
      return
    }
    this.loseTrack()
  }

  get #room(): number {
    return Math.min(MOST_NARROW_PARTS, MOST_STORED_PARTS / this.keys) - this.#taken.size
  }

  /** Gives one for each id, in order, in at most one round trip. */
  async #take(ids: readonly string[], definitions: readonly string[] = []): Promise<Taken[]> {
    const { records, plans } = this.#deps
    const missing = [...new Set(ids)].filter((id) => !this.#taken.has(id))
    for (const taken of await records.take(missing, this.#scope.commitWithinMs)) {
      const { id } = taken.part
      if (definitions.includes(id)) plans.noteDefinition(taken)
      if (!this.#taken.has(id)) this.#taken.set(id, taken)
    }
    return ids.map((id) => this.#taken.get(id) as Taken)
  }

  #add(taken: readonly Taken[], reason?: string): void {
    this.#scope.partsRead?.addValueless(
      taken.map(({ part }) => (reason ? { ...part, reason } : part)),
      taken.reduce((until, { lagsUntil }) => Math.min(until, lagsUntil), Infinity),
    )
  }

  #limitFreshness({ unpublished }: Plan, isCertain: boolean): void {
    const { clock, reportUnpublished } = this.#deps
    if (unpublished.length === 0) return
    reportUnpublished(unpublished, isCertain)
    this.#scope.partsRead?.addValueless([], clock.now() + UNPUBLISHED_FRESH_MS)
  }
}
