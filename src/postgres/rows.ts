// The rows that a handler is called with, and what happens when it reads a column that PostgreSQL did not send.
import pg, { type QueryResultRow } from 'pg'
import type { Pgoutput } from 'pg-logical-replication'
import type { Database, Table } from './database.js'
import type { RowMessage, TextRow } from './decode.js'
import { FeedError } from './errors.js'
import { obstacleToFull, sqlForFull } from './identity.js'
import type { Settings } from './options.js'

/** The old row and the new, as far as they are known. */
export function rowsOf(message: RowMessage): TextRow[] {
  if (message.tag === 'insert') return [message.new]
  const old = message.old ?? message.key
  if (message.tag === 'delete') return [old ?? {}]
  // No old row means that the key is unchanged. The other columns are known only for the new row, so a handler
  // that read one would miss what was cached under its old value.
  if (!old) return [Object.fromEntries(message.relation.keyColumns.map((name) => [name, message.new[name]]))]
  // PostgreSQL leaves a large value out of the new row if it is unchanged.
  for (const name in old) if (message.new[name] === undefined) message.new[name] = old[name]
  return [old, message.new]
}

export type RowParser = (row: TextRow) => QueryResultRow

/** Parses the rows of a table as a query on `connection` would. A column that was not sent stays `undefined`. */
export async function parserOf(
  { columns }: Pgoutput.MessageRelation,
  database: Database,
  { client }: Settings,
): Promise<RowParser> {
  const types = client.types ?? pg.types
  // The stream gives the type of a domain, where a query gives the type that it is based on.
  const baseTypes = await database.baseTypes(columns.map(({ typeOid }) => typeOid >>> 0))
  const parsers = baseTypes.map((type): ((text: string) => unknown) =>
    // Applications often make pg parse a bigint as a number, which would round a large id to another key.
    type === pg.types.builtins.INT8.valueOf() ? String : types.getTypeParser(type, 'text'),
  )
  // Every column is listed, so that a spread cannot pass over those that are missing.
  return (row) =>
    Object.fromEntries(
      columns.map(({ name }, index) => {
        const text = Object.hasOwn(row, name) ? row[name] : undefined
        return [name, typeof text === 'string' ? parsers[index]?.(text) : text]
      }),
    )
}

/** `family` is the followed table, with its partitions and children. */
export function columnMissing(
  { schema, name, columns }: Pgoutput.MessageRelation,
  column: string,
  family: readonly Table[],
): FeedError {
  const reads = `A handler reads "${column}" of ${pg.escapeIdentifier(schema)}.${pg.escapeIdentifier(name)}`
  if (!columns.some((each) => each.name === column))
    return new FeedError(
      'ColumnMissing',
      `${reads}, which PostgreSQL does not send: it is no column, or is generated, or is not in the ` +
        `publication. The columns are ${columns.map((each) => each.name).join(', ')}.`,
    )
  const problem = `${reads}, but PostgreSQL sends only the key of an old row.`
  const obstacle = family.map(obstacleToFull).find(Boolean)
  return obstacle
    ? new FeedError('ColumnMissing', `${problem} ${obstacle} Read only the key in the handler.`)
    : new FeedError('ColumnMissing', problem, { sql: sqlForFull(family) })
}

/** What `await`, `JSON.stringify` and the like ask of any object. */
const isProtocol = (name: string): boolean => name === 'then' || name === 'toJSON' || name in Object.prototype

/** A row that throws when a column is read that it lacks. `onMissing` gives the error, and so hears of it even if the handler catches that. */
export function guarded(row: QueryResultRow, onMissing: (column: string) => FeedError): QueryResultRow {
  return new Proxy(row, {
    get(_, name) {
      const value: unknown = Reflect.get(row, name)
      if (value !== undefined || typeof name === 'symbol') return value
      if (!Object.hasOwn(row, name) && isProtocol(name)) return value
      throw onMissing(name)
    },
  })
}
