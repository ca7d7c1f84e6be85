// Whether PostgreSQL is set up to send every change of the followed tables, and the SQL that would make it so.
import pg from 'pg'
import { columnsRead } from './columns-read.js'
import type { Database, Server, Slot, Table } from './database.js'
import { asOutage, databaseError, FeedError } from './errors.js'
import { obstacleToFull, sqlForFull } from './identity.js'
import type { Settings } from './options.js'

const { escapeIdentifier } = pg
const OLDEST_VERSION = 150_000
const FAILOVER_VERSION = 170_000
const INSUFFICIENT_PRIVILEGE = '42501'
const UNDEFINED_OBJECT = '42704'

export const LIMIT_WAL = [`ALTER SYSTEM SET max_slot_wal_keep_size = '10GB';`, 'SELECT pg_reload_conf();']

interface Problem {
  readonly text: string
  readonly sql?: readonly string[]
}

const setupError = (problems: readonly Problem[], cause?: unknown): FeedError =>
  new FeedError('SetupNeeded', [...new Set(problems.map(({ text }) => text))].join(' '), {
    sql: [...new Set(problems.flatMap(({ sql }) => sql ?? []))],
    cause,
  })

const newSlot = ({ slot, limitsWal, version }: Server, name: string): string[] => [
  ...(limitsWal ? [] : LIMIT_WAL),
  ...(slot ? [`SELECT pg_drop_replication_slot('${name}');`] : []),
  `SELECT pg_create_logical_replication_slot('${name}', 'pgoutput'${version >= FAILOVER_VERSION ? ', failover => true' : ''});`,
]

function* serverProblems({ walLevel, standbyNames, applicationName }: Server): Generator<Problem> {
  if (walLevel !== 'logical')
    yield {
      text: `wal_level is "${walLevel}", and must be "logical".`,
      sql: [`ALTER SYSTEM SET wal_level = 'logical';`, '-- Restart PostgreSQL before you go on.'],
    }
  // A commit would wait for the feed to confirm it, while the feed waits for the commit to become visible.
  const names = standbyNames
    .toLowerCase()
    .match(/"[^"]*"|[^\s,()"]+/g)
    ?.map((name) => name.replaceAll('"', ''))
  if (names?.some((name) => name === '*' || name === applicationName.toLowerCase()))
    yield {
      text:
        `synchronous_standby_names would let this feed, "${applicationName}", count as a standby. ` +
        'List the real standbys there by name.',
    }
}

/** The tables that would need a full identity in the publication, and cannot have one. No SQL is safe for them. */
function* identityProblems(tables: readonly Table[]): Generator<Problem> {
  for (const table of tables) {
    const { logged, partitioned, hasIdentity, hasFullIdentity, published } = table
    const needsFull = logged && !partitioned && (!hasIdentity || (hasFullIdentity && !published))
    const obstacle = needsFull && obstacleToFull(table)
    if (obstacle) yield { text: `${table.sqlName} needs a primary key as its replica identity. ${obstacle}` }
  }
}

function* tableProblems(tables: readonly Table[], { handlers }: Settings): Generator<Problem> {
  for (const name of handlers.keys())
    if (!tables.some(({ given }) => given === name))
      yield { text: `There is no table "${name}". Give its name as it is stored, or as schema.name.` }
  for (const table of tables) {
    const { sqlName, logged, partitioned, hasIdentity } = table
    if (!logged) yield { text: `${sqlName} is not a logged table, so PostgreSQL cannot send its changes.` }
    // This comes before the publication, in which PostgreSQL would refuse to update such a table.
    else if (!partitioned && !hasIdentity)
      yield {
        text: `${sqlName} has no primary key or other replica identity.`,
        sql: sqlForFull([table]),
      }
  }
}

/** A handler that reads more than the key still works, and on a table that only gets inserts it works well. */
function* columnProblems(tables: readonly Table[], { handlers }: Settings): Generator<Problem> {
  for (const [given, handler] of handlers) {
    const family = tables.filter((table) => table.given === given && table.logged && !table.partitioned)
    const unsent = family.flatMap(({ hasIdentity, outsideIdentity }) => (hasIdentity ? outsideIdentity : []))
    const column = columnsRead(handler).find((name) => unsent.includes(name))
    if (column === undefined) continue
    const problem =
      `The handler of "${given}" reads "${column}", but PostgreSQL sends only the key of an old row. ` +
      'Each update or delete would invalidate everything.'
    const obstacle = family.map(obstacleToFull).find(Boolean)
    yield obstacle
      ? { text: `${problem} ${obstacle} Read only the key in the handler.` }
      : { text: problem, sql: sqlForFull(family) }
  }
}

export const columnWarnings = (tables: readonly Table[], settings: Settings): string[] =>
  Array.from(columnProblems(tables, settings), (problem) => setupError([problem]).message)

function* publicationProblems(
  { publication }: Server,
  tables: readonly Table[],
  others: readonly Table[],
  settings: Settings,
): Generator<Problem> {
  const name = escapeIdentifier(settings.publication)
  const alter = (change: string): string => `ALTER PUBLICATION ${name} ${change};`
  const logged = tables.filter((table) => table.logged)
  if (!publication) {
    const roots = [...new Set([...logged, ...others].map(({ root }) => root))].join(', ')
    const sql = [`CREATE PUBLICATION ${name}${roots && ` FOR TABLE ${roots}`};`]
    return yield { text: `There is no publication ${name}.`, sql }
  }
  // It may have other tables, which PostgreSQL would refuse to update if it published their updates.
  if (!publication.allOperations)
    return yield {
      text: `Publication ${name} leaves out some kinds of change. Give \`publication\` a new name.`,
    }
  if (publication.viaRoot && tables.some(({ isPartition }) => isPartition))
    yield {
      text: `Publication ${name} would not send the TRUNCATE of a partition.`,
      sql: [alter('SET (publish_via_partition_root = false)')],
    }
  for (const { sqlName, root, isPartition, published, filtered } of logged) {
    const entry = isPartition ? root : sqlName
    if (!published && publication.allTables)
      yield {
        text: `Publication ${name} has ${entry} among its exceptions. Give \`publication\` a new name.`,
      }
    else if (!published)
      yield { text: `Publication ${name} lacks ${entry}.`, sql: [alter(`ADD TABLE ONLY ${entry}`)] }
    if (filtered)
      yield {
        text: `Publication ${name} leaves out some rows of ${filtered}.`,
        sql: [alter(`DROP TABLE ONLY ${filtered}`), alter(`ADD TABLE ONLY ${filtered}`)],
      }
  }
}

function* slotProblems(server: Server, { slot: name }: Settings): Generator<Problem> {
  const { slot, publication } = server
  const sql = newSlot(server, name)
  if (!slot) yield { text: `There is no replication slot "${name}".`, sql }
  // It may be another program's, so the SQL does not drop it.
  else if (!slot.suitable)
    yield {
      text: `Slot "${name}" is not a lasting pgoutput slot of this database. Choose another name, or drop it.`,
    }
  else if (slot.lost) yield { text: `Slot "${name}" is lost: PostgreSQL has removed WAL that it needs.`, sql }
  else if (!publication) yield { text: `Slot "${name}" must be made after its publication.`, sql }
}

/** Leaves out each table that has a partition or a child which could not be published, or fails the test. */
function publishable(tables: readonly Table[], test: (table: Table) => boolean = () => true): Table[] {
  const isSafe = (table: Table): boolean =>
    table.logged && test(table) && [...identityProblems([table])].length === 0
  const unsafe = new Set(tables.filter((table) => !isSafe(table)).map(({ given }) => given))
  return tables.filter(({ given }) => !unsafe.has(given))
}

/** The SQL that adds these tables to the publication, as far as that is safe. */
export async function sqlToPublish(
  database: Database,
  names: readonly string[],
  settings: Settings,
): Promise<readonly string[]> {
  const [server, found] = await Promise.all([database.server(), database.tables(names)])
  if (!server.publication?.allOperations) return []
  const tables = publishable(found.filter(({ schema }) => !/^(?:pg_|information_schema$)/.test(schema)))
  const identities = sqlForFull(tables.filter(({ hasIdentity }) => !hasIdentity))
  return [...identities, ...setupError([...publicationProblems(server, tables, [], settings)]).sql]
}

/** Gives the slot and the followed tables, or throws `SetupNeeded` with everything that is wrong. */
export async function checkSetup(
  database: Database,
  server: Server,
  settings: Settings,
): Promise<{ slot: Slot; tables: Table[] }> {
  if (server.version < OLDEST_VERSION) throw setupError([{ text: '`follow` needs PostgreSQL 15 or later.' }])
  if (server.isStandby)
    throw asOutage(setupError([{ text: 'The server is a standby. Connect to the primary.' }]))
  const tables = await database.tables([...settings.handlers.keys()])
  const unsafe = [...identityProblems(tables)]
  if (unsafe.length > 0) throw setupError(unsafe)
  // Without handlers, the loaders' queries may read any table. One that has no key is left to a later warning.
  const wantsAll = !server.publication && settings.handlers.size === 0
  const all = wantsAll ? await database.tables(await database.tableNames()) : []
  const others = publishable(all, (table) => table.partitioned || table.hasIdentity)
  const problems = [
    ...serverProblems(server),
    ...tableProblems(tables, settings),
    ...publicationProblems(server, tables, others, settings),
  ]
  const ofSlot = [...slotProblems(server, settings)]
  if (problems.length > 0) throw setupError([...problems, ...ofSlot, ...columnProblems(tables, settings)])
  // A slot that is unsuitable may be another program's, and is then a wrong option.
  if (ofSlot.length > 0)
    throw server.slot?.suitable === false ? setupError(ofSlot) : asOutage(setupError(ofSlot))
  return { slot: server.slot as Slot, tables }
}

/** Explains a failure of the replication connection. The catalogs do not show these two faults of the setup. */
export function replicationError(cause: unknown, server: Server, settings: Settings): FeedError {
  const { code, routine } = cause as pg.DatabaseError
  if (code === INSUFFICIENT_PRIVILEGE) {
    const { role, isRds } = server
    const sql = [isRds ? `GRANT rds_replication TO ${role};` : `ALTER ROLE ${role} REPLICATION;`]
    return setupError([{ text: `Role ${role} may not use replication.`, sql }], cause)
  }
  if (code === UNDEFINED_OBJECT && /publication/i.test(routine ?? '')) {
    const text = `Slot "${settings.slot}" holds changes that are older than its publication.`
    return asOutage(setupError([{ text, sql: newSlot(server, settings.slot) }], cause))
  }
  return databaseError(cause)
}
