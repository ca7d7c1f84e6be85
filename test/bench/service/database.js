// The shop's PostgreSQL, which can be made to serve only a few queries at once, and slowly.
import pg from 'pg'
import { POOL_SIZE } from './settings.js'
import { schemaOf } from './shop.js'

/**
 * Advisory locks 1 to `width` are the slots, and are held until the transaction ends. Lock 0 is the queue
 * for them: PostgreSQL grants it in order, and only its holder looks for a free slot.
 */
const SLOTS = `
  CREATE FUNCTION take_slot(width int) RETURNS timestamptz LANGUAGE plpgsql AS $$
  BEGIN
    PERFORM pg_advisory_lock(0);
    LOOP
      FOR slot IN 1..width LOOP
        IF pg_try_advisory_xact_lock(slot) THEN
          PERFORM pg_advisory_unlock(0);
          RETURN clock_timestamp();
        END IF;
      END LOOP;
      PERFORM pg_sleep(0.002);
    END LOOP;
  END $$`

async function run(url, ...statements) {
  const client = new pg.Client(url)
  await client.connect()
  try {
    for (const statement of statements) await client.query(statement)
  } finally {
    await client.end()
  }
}

let databases = 0

/** A new database with the shop's tables. If a cache `follows` it, it has a publication and a slot. */
export async function createDatabase(postgres, fleet, follows) {
  const name = `shop_${++databases}`
  const url = postgres.url(name)
  await run(postgres.url(), `CREATE DATABASE ${name}`)
  await run(url, schemaOf(fleet), SLOTS)
  if (follows)
    await run(
      url,
      'ALTER TABLE product REPLICA IDENTITY FULL',
      'ALTER TABLE sale REPLICA IDENTITY FULL',
      `CREATE PUBLICATION ${name} FOR TABLE product, sale`,
      `SELECT pg_create_logical_replication_slot('${name}', 'pgoutput')`,
    )
  return {
    url,
    slot: follows && name,
    forgetWrites: () => run(url, 'UPDATE product SET version = 0 WHERE version > 0'),
  }
}

function costMs(limits, kind, ids) {
  if (kind === 'bestsellers') return limits.bestsellersMs
  if (kind === 'products') return limits.queryMs + ids.length * limits.productMs
  const slow = ids.filter((id) => (id + 1) % limits.slowCategoryEvery === 0).length
  return limits.queryMs + (ids.length - slow) * limits.categoryMs + slow * limits.slowCategoryMs
}

/** One process's pool, with a log of its reads. Writes are the same for all, and are neither logged nor slowed. */
export function openPool(connectionString) {
  const pool = new pg.Pool({ connectionString, max: POOL_SIZE, idleTimeoutMillis: 0 })
  const running = new Set()
  let log = []
  let limits

  // The queries of the feed's own connections count too, and so do those by which it plans, which alone are no plain text.
  const pooled = new WeakSet()
  pool.on('connect', (client) => pooled.add(client))
  const query = Reflect.get(pg.Client.prototype, 'query')
  pg.Client.prototype.query = function (...args) {
    if (!pooled.has(this) || typeof args[0] !== 'string') log.push({ kind: 'follow', askedOn: Date.now() })
    return query.apply(this, args)
  }

  /** The query has its own snapshot, so it sees what was written while it waited for a slot. */
  async function readSlowly(entry, text, ids = []) {
    const [slot, { rows }, sleep] = await pool.query(`
      SELECT take_slot(${limits.width}) AS at;
      ${text.replace('$1', pg.escapeLiteral(`{${ids.join()}}`))};
      SELECT clock_timestamp() AS at FROM pg_sleep(${costMs(limits, entry.kind, ids) / 1000})`)
    Object.assign(entry, { beganOn: slot.rows[0].at.getTime(), endedOn: sleep.rows[0].at.getTime() })
    return rows
  }

  return {
    client: pool,
    async read(kind, text, ids) {
      const entry = { kind, askedOn: Date.now() }
      log.push(entry)
      if (!limits) return (await pool.query(text, ids && [ids])).rows
      const rows = readSlowly(entry, text, ids)
      running.add(rows)
      return rows.finally(() => running.delete(rows))
    },
    write: async (text, id) => (await pool.query(text, [id])).rows,
    /** Starts a new log, and applies `to` if it is given. */
    limit(to) {
      limits = to
      log = []
    },
    /** Lifts the limits, and gives the log once its queries have ended. */
    async finish() {
      const reads = log.splice(0)
      limits = undefined
      await Promise.allSettled(running)
      return reads
    },
  }
}
