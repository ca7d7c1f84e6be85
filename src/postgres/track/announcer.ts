// The feed's half of tracking: it invalidates the parts that stand for changed rows.
//
// A column's values are announced once some load has a part for that column. Until then, and whenever a value is not
// known, the part of the column itself is invalidated. So loads and the feed never have to agree on a list of columns.
import type { Pgoutput } from 'pg-logical-replication'
import { CacheError } from '../../machine/errors.js'
import type { Database } from '../database.js'
import type { RowMessage, TextRow } from '../decode.js'
import type { Change } from '../stream.js'
import { CHANGED_TABLE, type Column, isIgnored, type Relation, type Source, tableName } from './catalog.js'
import { ANY_CHANGE, columnId, definitionId, rowsId, tableId, type TableName } from './names.js'
import type { PartRecords } from './records.js'
import { canonical, type Kind } from './values.js'

/** After this many rows, a transaction invalidates its tables, and the rest of its rows cost nothing. */
const MOST_ROWS = 5000

interface Table {
  readonly name: TableName
  readonly isIgnored: boolean
  readonly columns: readonly { readonly name: string; readonly kind: Kind }[]
}

/** A column's values before and after a change. `undefined` is one that PostgreSQL has not sent. */
function valuesOf(message: RowMessage, column: string): TextRow[string][] {
  const valueIn = (row: TextRow | null): TextRow[string] =>
    row && Object.hasOwn(row, column) ? row[column] : undefined
  if (message.tag === 'insert') return [valueIn(message.new)]
  const isKey = message.relation.keyColumns.includes(column)
  if (message.tag === 'delete') return [valueIn(message.old ?? (isKey ? message.key : null))]
  // An update has no old key if that is unchanged, and leaves out a large new value that is.
  const before = valueIn(message.old ?? (isKey ? (message.key ?? message.new) : null))
  return [before, valueIn(message.new) === undefined && message.old ? before : valueIn(message.new)]
}

/** `collapsed` are the tables that it has invalidated whole. */
const transactionOf = (xid: number) => ({ xid, rows: 0, collapsed: new Set<TableName>() })

export class Announcer {
  readonly #database: Database
  readonly #records: PartRecords
  readonly #source: Source
  /** PostgreSQL describes a table anew after it has been altered. */
  #tables = new WeakMap<Pgoutput.MessageRelation, Table>()
  /** The ids of the definitions and columns that loads have been seen to depend on. */
  #wanted = new Set<string>()
  #transaction = transactionOf(0)

  constructor(database: Database, records: PartRecords, source: Source) {
    this.#database = database
    this.#records = records
    this.#source = source
  }

  /** Also for the start of a turn, which may get a transaction again whose announcement has failed. */
  forgetTables(): void {
    this.#tables = new WeakMap()
    this.#wanted = new Set()
    this.#transaction = transactionOf(0)
  }

  /** The changes must be visible. When it resolves, each invalidation is in the store or among the pending writes. */
  async announce(changes: readonly Change[]): Promise<void> {
    const rowsOf = await this.#byTable(changes)
    if (rowsOf.size === 0) return
    const tables = [...rowsOf.keys()]
    const isWanted = (id: string): boolean => this.#wanted.has(id)
    const isTracked = ({ name }: Table): boolean => isWanted(definitionId(name))
    await this.#learn(tables.map(({ name }) => definitionId(name)))
    await this.#learn(
      tables
        .filter(isTracked)
        .flatMap(({ name, columns }) => columns.map((each) => columnId(name, each.name))),
    )

    const ids = new Set(tables.every((table) => table.isIgnored) ? [] : [ANY_CHANGE])
    for (const [table, rows] of rowsOf) {
      // A record may have been evicted while a process still has a copy, so something is announced in any case.
      ids.add(isTracked(table) ? tableId(table.name) : definitionId(table.name))
      for (const { name, kind } of isTracked(table) ? table.columns : []) {
        const values =
          rows && isWanted(columnId(table.name, name))
            ? rows.flatMap((row) => valuesOf(row, name))
            : [undefined]
        const texts = values
          .filter((value) => value !== null)
          .map((value) => (value === undefined ? value : canonical(kind, value)))
        if (texts.every((text) => text !== undefined))
          for (const text of texts) ids.add(rowsId(table.name, name, text))
        else ids.add(columnId(table.name, name))
      }
    }
    await this.#records.invalidate([...ids])
  }

  /** Gives each table's changed rows, or nothing where any row may have changed. */
  async #byTable(changes: readonly Change[]): Promise<Map<Table, RowMessage[] | undefined>> {
    const rowsOf = new Map<Table, RowMessage[] | undefined>()
    for (const { xid, message } of changes) {
      if (xid !== this.#transaction.xid) this.#transaction = transactionOf(xid)
      const transaction = this.#transaction
      for (const relation of message.tag === 'truncate' ? message.relations : [message.relation]) {
        const table = this.#tables.get(relation) ?? (await this.#describe(relation))
        if (transaction.collapsed.has(table.name)) continue
        if (message.tag === 'truncate' || ++transaction.rows > MOST_ROWS) {
          transaction.collapsed.add(table.name)
          rowsOf.set(table, undefined)
        } else if (rowsOf.has(table)) rowsOf.get(table)?.push(message)
        else rowsOf.set(table, [message])
      }
    }
    return rowsOf
  }

  /** If the table has changed or gone since, its definition is invalidated anyway. */
  async #describe(relation: Pgoutput.MessageRelation): Promise<Table> {
    const tables = this.#tables
    const [found] = await this.#database.rows<{ root: Relation['root']; columns: Column[] | null }>(
      CHANGED_TABLE,
      [relation.relationOid >>> 0],
    )
    const columns = (found?.columns ?? []).flatMap(({ name, kind }) => (kind ? { name, kind } : []))
    const root = found?.root ?? relation
    const table = { name: tableName(root), isIgnored: isIgnored(this.#source, root), columns }
    tables.set(relation, table)
    return table
  }

  /** A load that makes its record after this look sees the changes, since they were visible before it. */
  async #learn(ids: readonly string[]): Promise<void> {
    const found = await this.#records.existing([...new Set(ids)].filter((id) => !this.#wanted.has(id)))
    if (!(found instanceof CacheError)) for (const id of found) this.#wanted.add(id)
  }
}
