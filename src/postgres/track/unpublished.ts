// Warns, once for each, of the tables that loaders read and whose changes the feed does not get.
import type { Database } from '../database.js'
import type { Settings } from '../options.js'
import type { Reporter } from '../reporter.js'
import { sqlToPublish } from '../setup.js'
import { type Relation, tableName } from './catalog.js'
import { UNPUBLISHED_FRESH_MS } from './tracked-load.js'

const MOST_NAMED = 10
const MOST_REMEMBERED = 10_000

export class UnpublishedTables {
  readonly #database: Database
  readonly #settings: Settings
  readonly #reporter: Reporter
  readonly #reported = new Set<string>()

  constructor(database: Database, settings: Settings, reporter: Reporter) {
    this.#database = database
    this.#settings = settings
    this.#reporter = reporter
  }

  /** Without `isCertain`, a function that the loader called may have read them. */
  report(tables: readonly Relation['root'][], isCertain: boolean): void {
    const names = [...new Set(tables.map(tableName))].filter((name) => !this.#reported.has(name))
    if (names.length === 0 || this.#reported.size >= MOST_REMEMBERED) return
    for (const name of names) this.#reported.add(name)
    void this.#warn(names, isCertain)
  }

  async #warn(names: readonly string[], isCertain: boolean): Promise<void> {
    const { publication } = this.#settings
    const sql = await sqlToPublish(this.#database, names, this.#settings).catch(() => [])
    const list = names.slice(0, MOST_NAMED).join(', ') + (names.length > MOST_NAMED ? ' and more' : '')
    const message =
      `A loader ${isCertain ? 'has read' : 'has run a function or a statement that may read'} ${list}, whose changes ` +
      `publication "${publication}" does not send. Such a value is fresh for at most ${UNPUBLISHED_FRESH_MS / 1000} s. ` +
      `If the changes do not matter, name the table in \`ignoreTables\`.` +
      (sql.length > 0 ? ` Otherwise run:\n\n${sql.join('\n')}\n` : '')
    this.#reporter.emit({ _tag: 'Warning', message })
  }
}
