// Tracking's own queries on a connection of the application. They leave its session and its transaction as they were.
import { randomBytes } from 'node:crypto'
import type pg from 'pg'
import { PATIENCE_MS } from '../options.js'
import { OPAQUE_CALLS, OPENED, type Relation, relationsSql, type Source, unpublishedSql } from './catalog.js'
import type { PlanNode } from './scans.js'
import { RESERVED_PARAMETERS, type Template } from './statement.js'
import { type Kind, kindSql } from './values.js'

/** A connection on which no query of the application is running. */
export interface Session {
  readonly inTransaction: boolean
  query(config: pg.QueryConfig): Promise<pg.QueryResult | pg.QueryResult[]>
  /** Ends the connection, so that the application's next query fails and does not run in a transaction of ours. */
  abandon(): void
}

/** What decides, besides its text, which tables a query reads and when it sees them. */
export interface Context {
  readonly database: string
  readonly role: string
  readonly searchPath: string
  /** The schemas of the path that exist, and the session's temporary one. */
  readonly schemas: readonly string[]
  readonly rowSecurity: string
  readonly defaultIsolation: string
}

export interface Explained {
  readonly plan: PlanNode
  readonly relations: readonly Relation[]
  /** The oids of those that the transaction had opened already. */
  readonly openedBefore: readonly number[]
  /** From `$1` on. That of an array is its elements'. */
  readonly parameterKinds: readonly (Kind | null)[]
  readonly opaqueCalls: readonly string[]
}

const CONTEXT = `json_build_object(
  'database', current_database(), 'role', current_user, 'searchPath', current_setting('search_path'),
  'schemas', current_schemas(true), 'rowSecurity', current_setting('row_security'),
  'defaultIsolation', current_setting('default_transaction_isolation'))`

const PLANNER_SETTINGS = Object.entries({
  // One plan for all values, in which no partition or child table is left out.
  plan_cache_mode: 'force_generic_plan',
  enable_partition_pruning: 'off',
  constraint_exclusion: 'off',
  // Every scan then shows all its conditions in one place.
  enable_indexscan: 'off',
  enable_indexonlyscan: 'off',
  enable_bitmapscan: 'off',
  enable_tidscan: 'off',
  max_parallel_workers_per_gather: 0,
  jit: 'off',
  // A longer wait is left to the query itself, whose timeouts the application has chosen.
  lock_timeout: 100,
  statement_timeout: PATIENCE_MS / 2,
})
  .map(([name, setting]) => `SET LOCAL ${name} = ${setting};`)
  .join(' ')

const AS_TEXT = { getTypeParser: () => String } as pg.CustomTypesConfig

/** The application's `query_timeout` is meant for its own queries. Ours end on the server, unless the connection is dead. */
const send = (session: Session, config: object): ReturnType<Session['query']> =>
  session.query({ ...config, query_timeout: PATIENCE_MS } as unknown as pg.QueryConfig)

/** Runs statements that each give one JSON value or no row, and gives the values. */
async function valuesOf<Values extends unknown[]>(session: Session, text: string): Promise<Values> {
  const results = await send(session, { text, types: AS_TEXT, rowMode: 'array' })
  return [results]
    .flat()
    .flatMap(({ rows }) => rows.map(([json]: [string]): unknown => JSON.parse(json))) as Values
}

export const contextOf = async (session: Session): Promise<Context> =>
  (await valuesOf<[Context]>(session, `SELECT ${CONTEXT}`))[0]

/** Runs `work` in a savepoint, and undoes it. The transaction also keeps a pooler from changing servers in between. */
async function undone<A>(
  session: Session,
  work: (opening: string, cleanUps: string[]) => Promise<A>,
): Promise<A> {
  const [begin, end] = session.inTransaction ? ['', 'RELEASE freshet'] : ['BEGIN;', 'ROLLBACK']
  const cleanUps: string[] = []
  try {
    return await work(`${begin} SAVEPOINT freshet; ${PLANNER_SETTINGS}`, cleanUps)
  } finally {
    const text = ['ROLLBACK TO freshet', ...cleanUps, end].join('; ')
    await send(session, { text }).catch(() => session.abandon())
  }
}

/** Plans the query without running it. `EXPLAIN (GENERIC_PLAN)` would need PostgreSQL 16. */
export const explain = (
  session: Session,
  { text, parameterCount }: Template,
  source: Source,
): Promise<Explained> =>
  undone(session, async (opening, cleanUps) => {
    const name = `freshet_${randomBytes(8).toString('hex')}`
    const [openedBefore] = await valuesOf<[number[]]>(session, `${opening} SELECT to_json(${OPENED})`)
    const reserved = Array<string>(RESERVED_PARAMETERS).fill('int').join()
    // The extended protocol takes one statement only, so no part of the text can run.
    await send(session, { text: `PREPARE ${name}(${reserved}) AS ${text}`, queryMode: 'extended' })
    cleanUps.push(`DEALLOCATE ${name}`)
    const nulls = Array<string>(RESERVED_PARAMETERS + parameterCount)
      .fill('NULL')
      .join()
    const [[{ Plan: plan }], described] = await valuesOf<
      [[{ Plan: PlanNode }], Omit<Explained, 'plan' | 'openedBefore'>]
    >(
      session,
      `EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) EXECUTE ${name}(${nulls});
      RESET enable_indexscan; RESET enable_indexonlyscan;
      SELECT json_build_object('relations', ${relationsSql(source)}, 'opaqueCalls', ${OPAQUE_CALLS}, 'parameterKinds', (
        SELECT json_agg(${kindSql('coalesce((SELECT nullif(typelem, 0) FROM pg_type WHERE oid = type AND typlen < 0), type)')} ORDER BY place)
        FROM pg_prepared_statements, unnest(parameter_types) WITH ORDINALITY parameters (type, place)
        WHERE name = '${name}'))`,
    )
    return { ...described, plan, openedBefore }
  })

export const unpublishedTables = (session: Session, source: Source): Promise<Relation['root'][]> =>
  undone(session, async (opening) => {
    const text = `${opening} RESET enable_indexscan; SELECT ${unpublishedSql(source)}`
    return (await valuesOf<[Relation['root'][]]>(session, text))[0]
  })
