// The ids of the parts that stand for SQL. `inspect` shows them, and processes of different releases must agree on them.

/** `schema.name`. A partition goes by the name of its root. */
export type TableName = string

export const resourceOf = (slot: string): string => `sql.${slot}`

export const ANY_CHANGE = 'any change'

/** Any change of a row of the table. */
export const tableId = (table: TableName): string => `table ${table}`

/** A change of a row whose value in the column, before or after, is not announced. */
export const columnId = (table: TableName, column: string): string => `column ${table}.${column}`

/** A change of a row that has or had this value in the column. */
export const rowsId = (table: TableName, column: string, value: string): string =>
  `rows ${table}.${column}=${value}`

/** A change of the table or view itself. */
export const definitionId = (table: TableName): string => `definition ${table}`

export const ANY_DEFINITION = 'any definition'
