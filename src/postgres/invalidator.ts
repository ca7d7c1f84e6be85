// Turns visible changes into invalidations. Where a handler cannot say what changed, everything is invalidated.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Pgoutput } from 'pg-logical-replication'
import { type Cache, CacheError } from '../index.js'
import { systemClock } from '../time/clock.js'
import type { Database, Table } from './database.js'
import type { TextRow } from './decode.js'
import { FeedError } from './errors.js'
import type { InvalidateAllReason } from './events.js'
import type { RowHandler, Settings } from './options.js'
import type { Reporter } from './reporter.js'
import { columnMissing, guarded, parserOf, type RowParser, rowsOf } from './rows.js'
import type { Change } from './stream.js'

/** A handler's own query may fail for a moment, and that should not empty the cache. */
const RETRY_PAUSES_MS = [50, 200, 800]

interface Call {
  readonly table: string
  readonly relation: Pgoutput.MessageRelation
  readonly row: TextRow
  readonly parse: RowParser
}

interface Failure {
  readonly call: Call
  readonly error: FeedError
  readonly timedOut: boolean
}

const nameOf = ({ schema, name }: { schema: string; name: string }): string => `${schema}\0${name}`

/** These are no fault of a handler, and invalidating everything would fail too. */
const isOfStore = (error: unknown): boolean =>
  error instanceof CacheError && ['StoreUnavailable', 'StoreRefused', 'Closed'].includes(error._tag)

export class Invalidator {
  readonly #cache: Cache
  readonly #database: Database
  readonly #settings: Settings
  readonly #reporter: Reporter
  readonly #parsers = new WeakMap<Pgoutput.MessageRelation, RowParser>()
  #tables: readonly Table[] = []
  /** The keys in the `tables` option, by the table whose changes they get. */
  #routes = new Map<string, string[]>()
  /** Transactions that were visible before everything was last invalidated. Their other rows need no handler. */
  #covered = new Set<number>()

  constructor(cache: Cache, database: Database, settings: Settings, reporter: Reporter) {
    this.#cache = cache
    this.#database = database
    this.#settings = settings
    this.#reporter = reporter
  }

  route(tables: readonly Table[]): void {
    this.#tables = tables
    this.#routes = new Map()
    for (const table of tables) this.#routes.set(nameOf(table), [...this.#tablesOf(table), table.given])
  }

  async invalidateAll(reason: InvalidateAllReason): Promise<void> {
    await this.#cache.invalidateAll()
    this.#reporter.emit({ _tag: 'InvalidatedAll', reason })
  }

  /** When it resolves, each invalidation is either in the store or among the cache's pending writes. */
  async apply(visible: readonly Change[], signal: AbortSignal): Promise<void> {
    const changes = visible.filter((change) => this.#concerns(change))
    const open = changes.filter(({ xid }) => !this.#covered.has(xid))
    const reason = open.some(({ message }) => message.tag === 'truncate')
      ? 'truncate'
      : await this.#handle(await this.#callsOf(open), signal)
    if (reason) await this.invalidateAll(reason)
    if (open.length > 0) this.#covered = new Set(reason && changes.map(({ xid }) => xid))
    this.#reporter.changes += changes.length
  }

  /** Whether the change is one of a followed table. */
  #concerns({ message }: Change): boolean {
    const relations = message.tag === 'truncate' ? message.relations : [message.relation]
    return relations.some((relation) => this.#routes.has(nameOf(relation)))
  }

  #tablesOf(relation: { schema: string; name: string }): string[] {
    return this.#routes.get(nameOf(relation)) ?? []
  }

  async #callsOf(changes: readonly Change[]): Promise<Call[]> {
    const calls: Call[] = []
    for (const { message } of changes) {
      if (message.tag === 'truncate') continue
      const { relation } = message
      const parse = this.#parsers.get(relation) ?? (await parserOf(relation, this.#database, this.#settings))
      this.#parsers.set(relation, parse)
      for (const row of rowsOf(message))
        for (const table of this.#tablesOf(relation)) calls.push({ table, relation, row, parse })
    }
    return calls
  }

  /** Gives the reason to invalidate everything, if there is one. */
  async #handle(calls: readonly Call[], signal: AbortSignal): Promise<InvalidateAllReason | undefined> {
    for (let attempt = 0; calls.length > 0; attempt++) {
      // The transaction collects the invalidations that a handler does not await, and keeps failed ones as pending.
      const failures = await this.#cache.transaction(() => this.#callAll(calls))
      const outage = failures.find(({ error }) => isOfStore(error.cause))
      if (outage) throw outage.error.cause
      for (const error of new Map(failures.map(({ error }) => [error.message, error])).values())
        this.#reporter.emit({ _tag: 'Error', error })
      if (failures.some(({ error }) => error._tag === 'ColumnMissing')) return 'column'
      calls = failures.map(({ call }) => call)
      if (calls.length === 0) break
      if (attempt === RETRY_PAUSES_MS.length || failures.some(({ timedOut }) => timedOut)) return 'handler'
      await sleep(RETRY_PAUSES_MS[attempt], undefined, { signal })
    }
    return undefined
  }

  async #callAll(calls: readonly Call[]): Promise<Failure[]> {
    const { handlers, handlerTimeoutMs } = this.#settings
    const errors = new Map<Call, FeedError>()
    const running = new Set(calls)
    const fail = (call: Call, how: string, cause?: unknown): void => {
      if (errors.has(call)) return
      errors.set(call, new FeedError('HandlerFailed', `The handler of "${call.table}" ${how}.`, { cause }))
    }
    const lacks = (call: Call, column: string): FeedError => {
      const family = this.#tables.filter(({ given }) => given === call.table)
      const error = columnMissing(call.relation, column, family)
      errors.set(call, error)
      return error
    }
    const run = async (call: Call): Promise<void> => {
      try {
        const handler = handlers.get(call.table) as RowHandler
        const result = await handler(guarded(call.parse(call.row), (column) => lacks(call, column)))
        if (Array.isArray(result)) await Promise.all(result)
      } catch (cause) {
        fail(call, 'threw an error; see the cause', cause)
      }
      running.delete(call)
    }
    let cancel: (() => void) | undefined
    await Promise.race([
      Promise.all(calls.map(run)),
      new Promise<void>((resolve) => (cancel = systemClock.timer(resolve, handlerTimeoutMs))),
    ])
    cancel?.()
    for (const call of running) fail(call, `outlasted its handlerTimeout of ${handlerTimeoutMs} ms`)
    return Array.from(errors, ([call, error]) => ({ call, error, timedOut: running.has(call) }))
  }
}
