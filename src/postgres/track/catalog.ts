// What tracking asks of PostgreSQL's catalogs. Every role may read them, and none of these queries waits for a lock.
import pg from 'pg'
import type { TableName } from './names.js'
import { type Kind, kindSql } from './values.js'

/** Lower oids belong to PostgreSQL itself. */
export const FIRST_USER_OID = 16384

export interface Column {
  readonly name: string
  readonly kind: Kind | null
  /** Whether PostgreSQL sends its old value with an update or a delete. */
  readonly hasOldValue: boolean
  /** An estimate. */
  readonly distinctCount: number
}

/** A table or a view that the planner has opened. */
export interface Relation {
  readonly oid: number
  readonly schema: string
  readonly name: string
  readonly root: { readonly schema: string; readonly name: string }
  /** Views and partitioned tables have none of their own. */
  readonly hasRows: boolean
  readonly published: boolean
  /** Nothing for a partition, whose root has them, if the planner has opened that too. */
  readonly columns: readonly Column[] | null
  /** The SQL of a view, and of the policies that may apply. */
  readonly definition: string
}

/** The feed that is to announce the changes. */
export interface Source {
  readonly slot: string
  readonly publication: string
  /** By `name` or `schema.name`. */
  readonly ignoredTables: ReadonlySet<string>
}

export const tableName = ({ schema, name }: Relation['root']): TableName => `${schema}.${name}`

export const isIgnored = ({ ignoredTables }: Source, table: Relation['root']): boolean =>
  ignoredTables.has(table.name) || ignoredTables.has(tableName(table))

/** Whether the feed gets every change of the table `c`. */
const publishedSql = ({ slot, publication }: Source): string => `(
  c.relkind IN ('r', 'p') AND c.relpersistence = 'p'
  AND NOT EXISTS (
    SELECT FROM pg_replication_slots WHERE slot_name = ${pg.escapeLiteral(slot)} AND database <> current_database())
  AND coalesce((
    SELECT bool_or(puballtables OR r.oid IS NOT NULL OR s.oid IS NOT NULL)
      AND bool_and(r.prqual IS NULL AND to_jsonb(r) ->> 'prexcept' IS DISTINCT FROM 'true')
    FROM pg_publication p
    CROSS JOIN (SELECT c.oid UNION SELECT relid::oid FROM pg_partition_ancestors(c.oid)) lineage
    JOIN pg_class a ON a.oid = lineage.oid
    LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = a.oid
    LEFT JOIN pg_publication_namespace s ON pnpubid = p.oid AND pnnspid = a.relnamespace
    WHERE pubname = ${pg.escapeLiteral(publication)} AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
      AND NOT (pubviaroot AND c.relispartition)), false))`

const ROOT = `
  JOIN pg_class root ON root.oid = coalesce(pg_partition_root(c.oid), c.oid)
  JOIN pg_namespace root_schema ON root_schema.oid = root.relnamespace`

const ROOT_NAME = `json_build_object('schema', root_schema.nspname, 'name', root.relname)`
const OWN_COLUMNS = `FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped`

/** Without statistics, a boolean or an enum is taken to have few values, and any other column many. */
const COLUMNS = `(
  SELECT json_agg(json_build_object(
    'name', attname,
    'kind', kind,
    'hasOldValue', attgenerated = '' AND (
      EXISTS (SELECT FROM pg_class WHERE oid IN (c.oid, leaf) AND relreplident = 'f')
      OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND attnum = ANY (indkey)
        AND CASE c.relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END)),
    'distinctCount', CASE
      WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indnkeyatts = 1 AND indkey[0] = attnum)
      THEN 1e12
      ELSE coalesce(
        (SELECT max(greatest(n_distinct, -n_distinct * c.reltuples, 1)) FROM pg_stats
          WHERE schemaname = n.nspname AND tablename = c.relname AND pg_stats.attname = typed.attname),
        CASE WHEN kind IN ('boolean', 'enum') THEN 2 ELSE 200 END)
    END))
  FROM (SELECT *, ${kindSql('atttypid')} AS kind ${OWN_COLUMNS}) typed,
    (SELECT min(inhrelid) AS leaf FROM pg_inherits WHERE inhparent = c.oid AND c.relkind = 'p') first)`

/** The oids of the relations that this session has opened in its transaction. */
export const OPENED = `(
  SELECT coalesce(array_agg(relation::int8), '{}') FROM pg_locks
  WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= ${FIRST_USER_OID})`

/** Gives a `Relation` for each of `OPENED`. */
export const relationsSql = (source: Source): string => `(
  WITH opened AS MATERIALIZED (SELECT unnest(${OPENED})::oid AS oid)
  SELECT coalesce(json_agg(json_build_object(
    'oid', c.oid::int8, 'schema', n.nspname, 'name', c.relname, 'root', ${ROOT_NAME},
    'hasRows', c.relkind NOT IN ('v', 'p'),
    'published', ${publishedSql(source)},
    'columns', CASE WHEN c.oid = root.oid OR root.oid NOT IN (TABLE opened) THEN ${COLUMNS} END,
    'definition', concat_ws(' ',
      CASE WHEN c.relkind = 'v' THEN pg_get_viewdef(c.oid) END,
      (SELECT string_agg(pg_get_expr(polqual, polrelid), ' ') FROM pg_policy WHERE polrelid = c.oid
        -- A view reads its tables as its owner.
        AND (row_security_active(c.oid) OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class IN (TABLE opened))))))), '[]')
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace ${ROOT}
  WHERE c.oid IN (TABLE opened) AND c.relkind IN ('r', 'p', 'v', 'm', 'f'))`

/** The root of each table whose changes the feed does not get. */
export const unpublishedSql = (source: Source): string => `(
  SELECT coalesce(json_agg(${ROOT_NAME}), '[]') FROM pg_class c ${ROOT}
  WHERE c.oid >= ${FIRST_USER_OID} AND c.relkind IN ('r', 'm', 'f') AND c.relpersistence <> 't'
    AND NOT ${publishedSql(source)})`

/**
 * The names of the users' functions that may read tables, and of the aggregates, operators and casts that call them. An
 * operator in C, such as one of `pg_trgm`, only reads a setting.
 */
export const OPAQUE_CALLS = `(
  WITH opaque AS (
    SELECT oid, proname, prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal')) AS compiled
    FROM pg_proc WHERE oid >= ${FIRST_USER_OID} AND provolatile <> 'i' AND prorettype <> 'trigger'::regtype)
  SELECT coalesce(json_agg(name ORDER BY name), '[]') FROM (
    SELECT proname FROM opaque
    UNION SELECT p.proname FROM pg_aggregate JOIN pg_proc p ON p.oid = aggfnoid
      JOIN opaque ON opaque.oid IN (aggtransfn, aggfinalfn)
    UNION SELECT oprname FROM pg_operator JOIN opaque ON opaque.oid = oprcode AND NOT compiled
    UNION SELECT unnest(ARRAY[typname, split_part(format_type(t.oid, NULL), ' ', 1)::name]) FROM pg_cast
      JOIN pg_type t ON t.oid = casttarget JOIN opaque ON opaque.oid = castfunc AND NOT compiled
  ) names (name))`

/** PostgreSQL's own functions that run a query which they are given. */
export const RUNS_QUERIES = /^(?:(?:query|table|cursor|schema|database)_to_xml|ts_stat$|ts_rewrite$)/

/** What the feed must know of the table whose oid is `$1`. */
export const CHANGED_TABLE = `
  SELECT ${ROOT_NAME} AS root,
    (SELECT json_agg(json_build_object('name', attname, 'kind', ${kindSql('atttypid')})) ${OWN_COLUMNS}) AS columns
  FROM pg_class c ${ROOT} WHERE c.oid = $1`
