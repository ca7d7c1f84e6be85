// The ordinary queries of a feed. They read only catalogs, so a lock on a table never holds them up.
import pg from 'pg'
import { databaseError } from './errors.js'
import { PATIENCE_MS, type Settings } from './options.js'
import { WITHOUT_TIMEOUTS } from './timeouts.js'

/** Tells Freshet's messages in the WAL from those of other programs. */
export const MARK_PREFIX = 'freshet-cache'

export interface Slot {
  /** Whether it is a lasting `pgoutput` slot of this database. */
  readonly suitable: boolean
  /** Whether PostgreSQL has removed WAL that it needs. */
  readonly lost: boolean
  /** The server process that is using it. */
  readonly pid: number | null
  /** Positions in the WAL are decimal text. */
  readonly confirmed: string | null
  /** Whether nothing has been read from it since it was made, or since the server crashed or was promoted. */
  readonly unread: boolean
}

export interface Publication {
  readonly allOperations: boolean
  readonly allTables: boolean
  readonly viaRoot: boolean
  /** It changes when the publication is made again, or its options are set. */
  readonly revision: string
}

export interface Server {
  readonly version: number
  readonly isStandby: boolean
  readonly walLevel: string
  readonly limitsWal: boolean
  readonly standbyNames: string
  readonly applicationName: string
  /** Quoted for SQL. */
  readonly role: string
  /** Whether it is Amazon RDS or Aurora, where replication is granted as a role. */
  readonly isRds: boolean
  readonly walEnd: string | null
  readonly slot: Slot | null
  readonly publication: Publication | null
}

/** A followed table, or one of its partitions or children. */
export interface Table {
  /** The key in the `tables` option. */
  readonly given: string
  readonly oid: number
  readonly schema: string
  readonly name: string
  /** Quoted for SQL, as is `root`, the followed table. */
  readonly sqlName: string
  readonly root: string
  readonly partitioned: boolean
  readonly isPartition: boolean
  /** Whether its changes are written to the WAL. Those of views, foreign tables and unlogged tables are not. */
  readonly logged: boolean
  readonly hasIdentity: boolean
  readonly hasFullIdentity: boolean
  /** The columns that PostgreSQL leaves out of an old row. */
  readonly outsideIdentity: readonly string[]
  /** Any publication that has a list of its columns. Quoted for SQL, as is `generated`. */
  readonly listedBy: string | null
  /** A generated column, on the versions that count one as a part of a full identity. */
  readonly generated: string | null
  readonly published: boolean
  /** The publication's entries for it or its parents. They are new if it was dropped and added again. */
  readonly entries: readonly number[]
  /** Changes when a column is added, dropped or altered, for which PostgreSQL sends no rows. */
  readonly columnRevisions: string
  /** The table whose entry has a row filter. */
  readonly filtered: string | null
}

const SERVER = `
  SELECT current_setting('server_version_num')::int AS version,
    pg_is_in_recovery() AS "isStandby",
    current_setting('wal_level') AS "walLevel",
    current_setting('max_slot_wal_keep_size') <> '-1' AS "limitsWal",
    current_setting('synchronous_standby_names') AS "standbyNames",
    current_setting('application_name') AS "applicationName",
    quote_ident(session_user) AS role,
    to_regrole('rds_replication') IS NOT NULL AS "isRds",
    CASE WHEN NOT pg_is_in_recovery() THEN (pg_current_wal_flush_lsn() - '0/0')::text END AS "walEnd",
    (SELECT json_build_object(
        'suitable', coalesce(plugin = 'pgoutput' AND database = current_database() AND NOT temporary, false),
        'lost', wal_status IS NOT DISTINCT FROM 'lost',
        'pid', active_pid,
        'confirmed', (confirmed_flush_lsn - '0/0')::text,
        'unread', coalesce(total_txns, 0) = 0)
      FROM pg_replication_slots LEFT JOIN pg_stat_replication_slots USING (slot_name)
      WHERE slot_name = $1) AS slot,
    (SELECT json_build_object(
        'allOperations', pubinsert AND pubupdate AND pubdelete AND pubtruncate,
        'allTables', puballtables,
        'viaRoot', pubviaroot,
        'revision', oid || ':' || xmin)
      FROM pg_publication WHERE pubname = $2) AS publication`

// The view pg_publication_tables would be shorter, but it waits for a lock on every published table.
const TABLES = `
  WITH RECURSIVE followed AS (
    (SELECT DISTINCT ON (given) given, c.oid, format('%I.%I', nspname, relname) AS root
      FROM unnest($1::text[]) given
      JOIN pg_class c ON relkind IN ('r', 'p', 'v', 'm', 'f')
        AND relname IN (given::name, (regexp_match(given, '([^."]+)"?$'))[1]::name)
      JOIN pg_namespace n ON n.oid = relnamespace
      WHERE replace(given, '"', '') = nspname || '.' || relname
        OR (relname IN (given, btrim(given, '"')) AND pg_table_is_visible(c.oid))
      ORDER BY given, c.oid)
    UNION
    SELECT given, inhrelid, root FROM followed JOIN pg_inherits ON inhparent = followed.oid
  )
  SELECT given, c.oid::int8, nspname AS schema, relname AS name, root,
    format('%I.%I', nspname, relname) AS "sqlName",
    relkind = 'p' AS partitioned,
    relispartition AS "isPartition",
    relkind IN ('r', 'p') AND relpersistence = 'p' AS logged,
    relreplident = 'f' OR EXISTS (
      SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate
        AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) AS "hasIdentity",
    relreplident = 'f' AS "hasFullIdentity",
    ARRAY(SELECT attname FROM pg_attribute
      WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND relreplident <> 'f' AND NOT EXISTS (
        SELECT FROM pg_index WHERE indrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1])
          AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)) AS "outsideIdentity",
    (SELECT min(quote_ident(other.pubname)) FROM pg_publication_rel JOIN pg_publication other ON other.oid = prpubid
      WHERE prattrs IS NOT NULL
        AND (prrelid = c.oid OR prrelid IN (SELECT relid FROM pg_partition_ancestors(c.oid)))) AS "listedBy",
    (SELECT min(quote_ident(attname)) FROM pg_attribute
      WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped
        AND current_setting('server_version_num')::int >= 180000) AS generated,
    -- The entries of a publication of all tables are its exceptions.
    coalesce(puballtables, false) <> (cardinality(entries) > 0) AS published,
    (SELECT string_agg(xmin::text, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0)
      AS "columnRevisions",
    entries, filtered
  FROM followed
  JOIN pg_class c USING (oid)
  JOIN pg_namespace n ON n.oid = relnamespace
  LEFT JOIN pg_publication p ON pubname = $2,
  LATERAL (
    SELECT array_remove(array_agg(r.oid::int8) || array_agg(s.oid::int8), NULL) AS entries,
      min(prrelid::regclass::text) FILTER (WHERE prqual IS NOT NULL) AS filtered
    FROM (SELECT c.oid UNION SELECT relid::oid FROM pg_partition_ancestors(c.oid)) lineage
    JOIN pg_class a USING (oid)
    LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = a.oid
    LEFT JOIN pg_publication_namespace s ON pnpubid = p.oid AND pnnspid = a.relnamespace
  ) listed
  ORDER BY given, c.oid`

const TABLE_NAMES = `
  SELECT nspname || '.' || relname AS name FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')`

const BASE_TYPES = `
  WITH RECURSIVE chain AS (
    SELECT type, place, 0 AS depth FROM unnest($1::oid[]) WITH ORDINALITY given (type, place)
    UNION ALL
    SELECT typbasetype, place, depth + 1 FROM chain JOIN pg_type ON oid = type AND typtype = 'd'
  )
  SELECT DISTINCT ON (place) type::int8 FROM chain ORDER BY place, depth DESC`

/** The timeout is the query's own, since one in a URL would override the pool's. */
const queryOf = (text: string, values: unknown[] = []) => ({ text, values, query_timeout: PATIENCE_MS })

export class Database {
  readonly #pool: pg.Pool
  readonly #settings: Settings

  constructor(settings: Settings) {
    this.#settings = settings
    // Two connections, so that a check of the setup never delays a change.
    this.#pool = new pg.Pool({
      ...settings.client,
      max: 2,
      verify: (client, done) => void client.query(queryOf(WITHOUT_TIMEOUTS)).then(() => done(), done),
      // The application may have changed pg's parsers.
      types: { getTypeParser: () => String },
    })
    // The pool drops an idle connection that fails, and the next query reports the cause.
    this.#pool.on('error', () => undefined)
  }

  async server(): Promise<Server> {
    const [server] = await this.rows<Server>(SERVER, [this.#settings.slot, this.#settings.publication])
    return server as Server
  }

  tables(names: readonly string[]): Promise<Table[]> {
    return this.rows(TABLES, [names, this.#settings.publication])
  }

  /** The application's tables, without their partitions, as `schema.name`. */
  async tableNames(): Promise<string[]> {
    return (await this.rows<{ name: string }>(TABLE_NAMES, [])).map(({ name }) => name)
  }

  /** The same types, with each domain replaced by the type that it is based on. */
  async baseTypes(types: readonly number[]): Promise<number[]> {
    return (await this.rows<{ type: number }>(BASE_TYPES, [types])).map(({ type }) => type)
  }

  /** The transactions that a new query sees, as `xmin:xmax:running,…`. */
  async snapshot(): Promise<string> {
    const { rows } = await this.#query('SELECT pg_current_snapshot() AS value')
    return (rows[0] as { value: string }).value
  }

  /** Writes a message to the WAL, which the reader of each slot gets after all earlier commits. */
  async writeMark(text: string): Promise<void> {
    await this.#query(
      `SELECT set_config('synchronous_commit', 'local', true), pg_logical_emit_message(true, $1, $2::text)`,
      [MARK_PREFIX, text],
    )
  }

  close(): Promise<void> {
    return this.#pool.end()
  }

  async rows<Row>(text: string, values: unknown[]): Promise<Row[]> {
    const { rows } = await this.#query(`SELECT to_json(found) AS value FROM (${text}) found`, values)
    return rows.map(({ value }) => JSON.parse(value) as Row)
  }

  async #query(text: string, values?: unknown[]): Promise<pg.QueryResult<{ value: string }>> {
    try {
      return await this.#pool.query(queryOf(text, values))
    } catch (cause) {
      throw databaseError(cause)
    }
  }
}
