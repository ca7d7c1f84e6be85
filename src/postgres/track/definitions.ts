// PostgreSQL sends nothing when a table, view, function or policy changes. So the reader of the slot compares digests of
// the catalogs. A row of a catalog gets a new `xmin` whenever it is written.
import { hash } from 'node:crypto'
import type { Database } from '../database.js'
import { FIRST_USER_OID } from './catalog.js'
import type { TableName } from './names.js'

const own = (column: string): string => `${column} >= ${FIRST_USER_OID}`
const lasting = (namespace: string): string =>
  `${namespace} NOT IN (SELECT oid FROM pg_namespace WHERE nspname LIKE 'pg\\_temp%')`
const DIGEST = 'sum(hashtextextended(mark, 0))::text'

/** Which policies apply to a query depends on its role. */
const ROLES = `(
  SELECT ${DIGEST} FROM (
    SELECT xmin::text AS mark FROM pg_auth_members
    UNION ALL SELECT concat_ws(' ', oid, rolsuper, rolbypassrls, rolinherit) FROM pg_roles
      WHERE rolsuper OR rolbypassrls OR NOT rolinherit) marks)`

/** Grants, indexes and rewrites change no result, so of `pg_class` only some columns count. */
const OF_RELATIONS = `
  SELECT oid AS relation, concat_ws(' ', oid, relnamespace, relname, relowner, relpersistence, relrowsecurity,
      relforcerowsecurity, CASE WHEN relrowsecurity THEN ${ROLES} END, CASE WHEN relkind = 'm' THEN relfilenode END) AS mark
    FROM pg_class WHERE ${own('oid')} AND relkind IN ('r', 'p', 'v', 'm', 'f')
  UNION ALL SELECT oid, reloptions::text FROM pg_class WHERE ${own('oid')} AND relkind = 'v'
  UNION ALL SELECT attrelid, xmin::text FROM pg_attribute WHERE ${own('attrelid')} AND attnum > 0
  UNION ALL SELECT ev_class, xmin::text FROM pg_rewrite WHERE ${own('ev_class')}
  UNION ALL SELECT polrelid, xmin::text FROM pg_policy
  UNION ALL SELECT inhrelid, xmin::text FROM pg_inherits
  UNION ALL SELECT inhparent, xmin::text FROM pg_inherits
  UNION ALL SELECT prrelid, r.xmin::text FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE pubname = $1`

/** What any query may use. */
const OF_THE_REST = `
  SELECT concat_ws(' ', oid, pronamespace, proname, provolatile, proisstrict, prosecdef, proowner, proconfig,
      md5(concat(prosrc, prosqlbody, proargdefaults))) AS mark
    FROM pg_proc WHERE ${own('oid')} AND ${lasting('pronamespace')} AND prorettype <> 'trigger'::regtype
  UNION ALL SELECT xmin::text FROM pg_aggregate WHERE ${own('aggfnoid::oid')}
  UNION ALL SELECT xmin::text FROM pg_operator WHERE ${own('oid')}
  UNION ALL SELECT xmin::text FROM pg_cast WHERE ${own('oid')}
  UNION ALL SELECT xmin::text FROM pg_collation WHERE ${own('oid')}
  UNION ALL SELECT xmin::text FROM pg_enum
  UNION ALL SELECT a.xmin::text FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid WHERE ${own('c.oid')} AND relkind = 'c'
  UNION ALL SELECT concat_ws(' ', oid, pubinsert, pubupdate, pubdelete, pubtruncate, pubviaroot) FROM pg_publication WHERE pubname = $1
  UNION ALL SELECT s.xmin::text FROM pg_publication_namespace s JOIN pg_publication p ON p.oid = pnpubid WHERE pubname = $1`

/** A partition counts towards its root too. The rest has no name. */
const DIGESTS = `
  SELECT format('%s.%s', nspname, named.relname) AS name, sum(digest::numeric + hashtext(c.oid::text))::text AS digest
    FROM (SELECT relation, ${DIGEST} AS digest FROM (${OF_RELATIONS}) marks GROUP BY relation) each_one
    JOIN pg_class c ON c.oid = relation AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
    JOIN pg_class named ON named.oid = ANY (ARRAY[c.oid, CASE WHEN c.relispartition THEN pg_partition_root(c.oid) END])
    JOIN pg_namespace n ON n.oid = named.relnamespace
    GROUP BY 1
  UNION ALL SELECT '', coalesce(${DIGEST}, '') FROM (${OF_THE_REST}) marks`

export interface Definitions {
  /** Differs whenever any of the others does. */
  readonly digest: string
  readonly ofRelations: ReadonlyMap<TableName, string>
  /** That of the functions, operators, casts and types. */
  readonly ofTheRest: string | undefined
}

export async function readDefinitions(database: Database, publication: string): Promise<Definitions> {
  const rows = await database.rows<{ name: string; digest: string }>(`${DIGESTS} ORDER BY name`, [
    publication,
  ])
  return {
    digest: hash('sha256', JSON.stringify(rows), 'base64url'),
    ofRelations: new Map(rows.filter(({ name }) => name !== '').map(({ name, digest }) => [name, digest])),
    ofTheRest: rows.find(({ name }) => name === '')?.digest,
  }
}

/** The tables and views that were created, altered or dropped in between, and all those of either time. */
export function compare(before: Definitions, after: Definitions): { changed: TableName[]; all: TableName[] } {
  const all = [...new Set([...before.ofRelations.keys(), ...after.ofRelations.keys()])]
  return { all, changed: all.filter((name) => before.ofRelations.get(name) !== after.ofRelations.get(name)) }
}
