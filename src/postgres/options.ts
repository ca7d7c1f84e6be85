import type { ClientConfig, QueryResultRow } from 'pg'
import { Options } from '../options/options.js'
import type { Duration } from '../index.js'

/**
 * Invalidates what depends on a row. It may be called more than once for a change.
 * It is declared as a method so that a handler can give `row` a type of its own.
 */
export type RowHandler = { handle(row: QueryResultRow): unknown }['handle']

/** The options of `follow`. */
export interface FollowOptions {
  /** A URL, or the settings of a `pg` client. It must lead straight to the primary, not to a pooler. */
  readonly connection: string | ClientConfig
  /** The logical replication slot. All processes of one cache name the same one. */
  readonly slot: string
  /** Default: the name of the slot. */
  readonly publication?: string | undefined
  /** A handler for each table, by `name` or `schema.name`. It is called for the old row and for the new. Tracked SQL needs none. */
  readonly tables?: Readonly<Record<string, RowHandler>> | undefined
  /** The tables, by `name` or `schema.name`, on which no tracked query is to depend. */
  readonly ignoreTables?: readonly string[] | undefined
  /** How long a handler may take before it counts as failed. Default: `'10s'`. */
  readonly handlerTimeout?: Duration | undefined
}

export interface Settings {
  readonly client: ClientConfig
  readonly slot: string
  readonly publication: string
  readonly handlers: ReadonlyMap<string, RowHandler>
  readonly ignoredTables: ReadonlySet<string>
  readonly handlerTimeoutMs: number
}

/** How long either side of a connection waits for the other. */
export const PATIENCE_MS = 10_000
const MOST_NAME_BYTES = 63

const isObject = (setting: unknown): setting is object => typeof setting === 'object' && setting !== null
const isName = (setting: unknown): setting is string =>
  typeof setting === 'string' && /^[^\0\n\r]+$/.test(setting) && Buffer.byteLength(setting) <= MOST_NAME_BYTES

const isNames = (setting: unknown): boolean =>
  Array.isArray(setting) && setting.every((name) => typeof name === 'string')

function clientOf(options: Options): ClientConfig {
  const given = options.raw('connection')
  const isUrl = typeof given === 'string' && /^([a-z+]+:\/|\/)/i.test(given)
  // The setting is not shown, since it may hold a password.
  if (!isUrl && (!isObject(given) || 'query' in given))
    throw options.refusal('connection', 'must be a postgres:// URL or the settings of a pg client')
  const config: ClientConfig = isUrl ? { connectionString: given } : (given as ClientConfig)
  return {
    application_name: 'freshet-cache',
    connectionTimeoutMillis: PATIENCE_MS,
    ...config,
    // The `options` of a pool hide their password from a spread.
    password: config.password,
  }
}

function handlersOf(options: Options): Map<string, RowHandler> {
  const given = options.raw('tables') ?? {}
  if (!isObject(given) || Symbol.iterator in given)
    throw options.refusal('tables', 'must be an object with a handler for each table')
  const handlers = new Map<string, RowHandler>(Object.entries(given))
  for (const [table, handler] of handlers)
    if (typeof handler !== 'function') throw options.refusal('tables', `must have a function for "${table}"`)
  return handlers
}

export function settingsOf(given: unknown): Settings {
  const known = ['connection', 'slot', 'publication', 'tables', 'ignoreTables', 'handlerTimeout']
  const options = new Options(given, 'follow', known)
  const slot = options.raw('slot')
  if (!isName(slot) || /[^a-z0-9_]/.test(slot))
    throw options.refusal('slot', 'must be a name of up to 63 lower-case letters, digits and underscores')
  return {
    client: clientOf(options),
    slot,
    publication: options.get('publication', 'a name of up to 63 bytes', isName) ?? slot,
    handlers: handlersOf(options),
    ignoredTables: new Set(options.get<string[]>('ignoreTables', 'an array of names', isNames)),
    handlerTimeoutMs: options.finiteDuration('handlerTimeout', 1) ?? PATIENCE_MS,
  }
}
