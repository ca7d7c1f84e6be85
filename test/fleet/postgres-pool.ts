// Reads 1,500 cold keys through a PostgreSQL pool of 10, with and without the default limit on loads.
// Usage: node --import tsx test/fleet/postgres-pool.ts <postgres url>
import { setTimeout } from 'node:timers/promises'
import pg from 'pg'
import { createCache } from '../../src/index.js'

const KEYS = 1500
const SETTLED_MS = 4000

async function run(resources: number, maxConcurrentLoads: number | undefined) {
  const pool = new pg.Pool({ connectionString: process.argv[2], max: 10, connectionTimeoutMillis: 2000 })
  const cache = createCache({ maxConcurrentLoads })
  const load = async (id: number) => (await pool.query('select $1::int as id, pg_sleep(0.1)', [id])).rows[0]
  const defined = Array.from({ length: resources }, (_, n) => cache.define(`r${n}`, { load, freshFor: '1h' }))
  const began = performance.now()
  let results: PromiseSettledResult<unknown>[] | undefined
  const reads = Array.from({ length: KEYS }, (_, id) => defined[Math.floor((id * resources) / KEYS)].get(id))
  void Promise.allSettled(reads).then((settled) => (results = settled))

  // A query that does not use the cache.
  const waits: number[] = []
  while (!results) {
    const asked = performance.now()
    await pool.query('select 1').catch(() => {})
    if (asked - began > SETTLED_MS) waits.push(performance.now() - asked)
    await setTimeout(50)
  }
  const seconds = Math.round((performance.now() - began) / 100) / 10
  await Promise.all([cache.close(), pool.end()])
  const failed = results.filter(({ status }) => status === 'rejected').length
  const longestWaitMs = waits.length > 0 ? Math.round(Math.max(...waits)) : undefined
  return { resources, limit: maxConcurrentLoads ?? 'default', failed, seconds, longestWaitMs }
}

console.table([await run(1, Infinity), await run(1, undefined), await run(5, undefined)])
