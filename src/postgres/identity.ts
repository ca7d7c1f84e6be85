// When `REPLICA IDENTITY FULL` may be suggested. On some tables it makes PostgreSQL refuse every update and delete.
import type { Table } from './database.js'

/** Why the table cannot have it, if it cannot. */
export function obstacleToFull({ sqlName, listedBy, generated }: Table): string | undefined {
  const reason = listedBy
    ? `publication ${listedBy} lists its columns`
    : generated && `it has the generated column ${generated}`
  if (!reason) return undefined
  return `With REPLICA IDENTITY FULL, PostgreSQL would refuse to update ${sqlName}, because ${reason}.`
}

/** Partitions do not inherit it, so each needs its own statement. */
export const sqlForFull = (tables: readonly Table[]): string[] =>
  tables
    .filter(({ partitioned, hasFullIdentity }) => !partitioned && !hasFullIdentity)
    .map(({ sqlName }) => `ALTER TABLE ${sqlName} REPLICA IDENTITY FULL;`)
