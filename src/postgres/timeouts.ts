// Timeouts that were meant for an application's queries would end the stream, which is one query that never ends.
import type pg from 'pg'

/** `transaction_timeout` exists from PostgreSQL 17. */
export const WITHOUT_TIMEOUTS = `
  SELECT set_config(name, '0', false) FROM pg_settings
  WHERE name IN ('statement_timeout', 'transaction_timeout', 'lock_timeout', 'idle_session_timeout',
    'idle_in_transaction_session_timeout')`

/** No setting can do this: a URL overrides the settings, and for 0 pg takes its global default. */
export function removeQueryTimeout(client: pg.Client): void {
  Object.assign(Reflect.get(client, 'connectionParameters') as object, { query_timeout: false })
}
