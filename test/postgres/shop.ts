// A database with a table of products, a Redis, and the processes of an application that caches the products.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import pg from 'pg'
import { expect } from 'vitest'
import { createCache } from '../../src/index.js'
import { follow } from '../../src/postgres/index.js'
import { redisStore } from '../../src/redis/index.js'
import { cleanUp, closeNow, connect, startRedis, until } from '../support/index.js'
import type { Postgres } from './server.js'

export const PRODUCTS = `
  CREATE TABLE product (id int PRIMARY KEY, category text NOT NULL DEFAULT 'tea', price int NOT NULL DEFAULT 10);
  INSERT INTO product SELECT generate_series(1, 3)`

export function poolOf(connectionString: string) {
  const pool = new pg.Pool({ connectionString }).on('error', () => undefined)
  cleanUp(() => pool.end())
  return pool
}

let shops = 0

/** With `publish: false`, the publication and the slot are left to the test. */
export async function openShop(
  postgres: Postgres,
  { schema = PRODUCTS, publish = 'FOR ALL TABLES' as string | false } = {},
) {
  const slot = `shop_${++shops}`
  const admin = new pg.Client(postgres.url())
  await admin.connect()
  await admin.query(`CREATE DATABASE ${slot}`)
  await admin.end()
  const url = postgres.url(slot)
  const pool = poolOf(url)
  const sql = async (text, values?) => (await pool.query(text, values)).rows
  const createSlot = () => sql(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, [slot])
  const slotRow = async () =>
    (await sql('SELECT * FROM pg_replication_slots WHERE slot_name = $1', [slot]))[0]
  await sql(schema)
  if (publish) await sql(`CREATE PUBLICATION ${slot} ${publish}`).then(createSlot)
  const redis = await startRedis()

  /** One process's cache. Its values never expire, so only an invalidation can change them. */
  function app(address = redis) {
    const cache = createCache({ store: redisStore(connect(address, { retryStrategy: () => 50 })) })
    cleanUp(() => closeNow(cache))
    const define = (name, query) =>
      cache.define(name, { load: async (key) => (await sql(query, [key]))[0]?.value, freshFor: Infinity })
    const prices = define('price', 'SELECT price AS value FROM product WHERE id = $1')
    let loads = 0
    const bystander = cache.define('bystander', { load: () => ++loads, freshFor: Infinity })
    return {
      cache,
      define,
      prices,
      /** A value that no handler invalidates. It counts its loads. */
      bystander: () => bystander.get('key'),
      follow: async (tables = { product: (row) => prices.invalidate(row.id) }, options = {}) => {
        const feed = await follow(cache, { connection: url, slot, tables, ...options })
        cleanUp(() => feed.close())
        const events = []
        feed.events$.subscribe((event) => events.push(event))
        const errors = (tag) =>
          events.flatMap(({ error }) => (error && (!tag || error._tag === tag) ? [error] : []))
        return { ...feed, events, errors }
      },
    }
  }

  const walEnd = async () => (await sql('SELECT pg_current_wal_flush_lsn() AS lsn'))[0].lsn
  const isConfirmed = async (lsn) =>
    (await sql('SELECT $1::pg_lsn >= $2 AS is', [(await slotRow()).confirmed_flush_lsn, lsn]))[0].is
  return {
    slot,
    url,
    pool,
    redis,
    sql,
    app,
    createSlot,
    slotRow,
    walEnd,
    isConfirmed,
    /** Waits until everything that has been committed is confirmed. */
    async confirmed() {
      const lsn = await walEnd()
      await until(() => isConfirmed(lsn))
    },
    released: () => until(async () => !(await slotRow()).active),
    /** Starts `process.ts` in one of its roles, and waits for its first message. */
    async spawn(role: string) {
      const args = [role, url, slot, redis.url]
      const child = fork(new URL('process.ts', import.meta.url), args, { execArgv: ['--import', 'tsx'] })
      const messages = []
      const exited = once(child, 'exit')
      child.on('message', (message) => messages.push(message))
      const kill = () => (child.kill('SIGKILL'), exited)
      cleanUp(kill)
      await until(() => messages.length, 30_000)
      return { child, messages, kill, exited }
    },
  }
}

/** Waits for more looks of a feed at its slot. By the second, a confirmation that was due has been sent. */
export async function looks(feed, count = 2) {
  const seen = () => feed.events.filter(({ _tag }) => _tag === 'Lag').length
  const wanted = seen() + count
  await until(() => seen() >= wanted)
}

export const becomes = (read: () => Promise<unknown>, value: unknown) =>
  until(async () => (await read()) === value)

/** The error of a `follow` that must be refused. */
export const refusal = (following) =>
  following.then(
    () => expect.unreachable(),
    (error) => error,
  )
