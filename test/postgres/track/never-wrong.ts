// The property of tracked SQL: once the feed has caught up, every cached result equals that of its query.
import assert from 'node:assert/strict'
import { AsyncLocalStorage } from 'node:async_hooks'
import pg from 'pg'
import { cleanUp, closeNow, connect } from '../../support/index.js'
import { openShop } from '../shop.js'
import { BIG_WRITES, KEY_TYPES, literal, QUERIES, schemaSql, SHARED, WRITES } from './scenarios.js'

const SETTINGS = { tenant: 'SET search_path = tenant, public', role: 'SET ROLE reader' }

/** Rows have no order, and a failure counts as a result. */
const outcomeOf = (running) =>
  running.then(
    (result) =>
      [result]
        .flat()
        .at(-1)
        .rows.map((row) => JSON.stringify(row))
        .sort(),
    ({ code, message }) => assert.match(code ?? message, /^(22|42)/) ?? code,
  )

async function withClient(pool, work) {
  const client = await pool.connect()
  return work(client).finally(() => client.release())
}

/** `pause` is called where a write does most harm: after the query, or after a transaction has taken its snapshot. */
async function run(pool, way, text, values, pause = async () => {}) {
  const query = async (on) => {
    const outcome = await outcomeOf(on.query(text, values))
    if (way !== 'snapshot') await pause()
    return outcome
  }
  if (way === 'pool') return query(pool)
  if (way === 'callback') return new Promise((resolve) => pool.query('SELECT 1', () => resolve(query(pool))))
  return withClient(pool, async (client) => {
    await client.query(SETTINGS[way] ?? 'BEGIN')
    if (way === 'snapshot') {
      await client.query('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ')
      await client.query('SELECT 1')
      await pause()
    }
    return query(client).finally(() =>
      client.query(way in SETTINGS ? 'RESET ROLE; RESET search_path' : 'COMMIT'),
    )
  })
}

/** `freshet` is the product: `createCache`, `redisStore` and `follow`. One process reads the slot, and another the cache. */
export async function openBench(postgres, freshet) {
  const shop = await openShop(postgres, { schema: SHARED })
  const [{ version }] = await shop.sql(`SELECT current_setting('server_version_num')::int AS version`)
  const poolOf = (max) => {
    const pool = new pg.Pool({ connectionString: shop.url, max, options: '-c search_path=own,public' })
    cleanUp(() => pool.end())
    return pool
  }
  async function start() {
    const cache = freshet.createCache({ store: freshet.redisStore(connect(shop.redis)) })
    cleanUp(() => closeNow(cache))
    const feed = await freshet.follow(cache, { connection: shop.url, slot: shop.slot })
    cleanUp(() => feed.close())
    const troubles = []
    feed.events$.subscribe(
      (event) => (event._tag === 'Error' || event._tag === 'Warning') && troubles.push(event),
    )
    return { cache, feed, troubles }
  }
  const [reader, app] = [await start(), await start()]
  const [plain, tracked] = [poolOf(4), app.feed.track(poolOf(3))]
  const ambient = new AsyncLocalStorage<{ client?; pause? }>()
  const counts = { checks: 0, hits: 0, changed: 0, loads: 0 }
  const results = app.cache.define('result', {
    load([, way, text, values]) {
      const { client, pause } = ambient.getStore() ?? {}
      counts.loads++
      return client ? outcomeOf(client.query(text, values)) : run(tracked, way, text, values, pause)
    },
    freshFor: '1h',
  })
  const caughtUp = () => app.feed.caughtUp({ deadline: '30s' })
  let scenarios = 0

  async function check({ schema, queries, steps }) {
    const spelled = ([n, spelling]) =>
      KEY_TYPES[schema.type](n).at(spelling % KEY_TYPES[schema.type](n).length)
    const keys = queries.map(({ name, way, keys: [a, b], number }) => {
      const [text, ...values] = QUERIES[name](spelled(a), spelled(b), number)
      return [scenarios, way, text, values]
    })
    const sqlOf = ({ name, schema: own, keys, numbers }) =>
      `SET LOCAL search_path = ${own}, public; ` +
      { ...WRITES, ...BIG_WRITES }[name](...keys.map(spelled).map(literal), ...numbers, own, schema.type)
    /** A write may break a constraint, or meet a load in a deadlock. */
    const write = (on, each) =>
      on.query(sqlOf(each)).catch(({ code }) => assert.match(code, /^(23|42|40P01|25P02)/))
    const writeAll = async (writes) => {
      for (const each of writes) await write(plain, each)
    }
    const readAll = () => Promise.all(keys.map((key) => results.get(key)))
    let before = []

    async function compare() {
      await caughtUp()
      const { loads } = counts
      const [cached, actual] = await Promise.all([
        readAll(),
        Promise.all(keys.map(([, ...query]) => run(plain, ...query))),
      ])
      keys.forEach((key, at) => assert.deepEqual({ key, result: cached[at] }, { key, result: actual[at] }))
      const texts = actual.map((result) => JSON.stringify(result))
      counts.checks += keys.length
      counts.hits += Math.max(0, keys.length - (counts.loads - loads))
      counts.changed += before.filter((text, at) => text !== texts[at]).length
      before = texts
    }

    const timings = {
      alone: writeAll,
      async racing(writes) {
        await results.invalidateMany(keys)
        await Promise.all([readAll().catch(() => undefined), writeAll(writes)])
      },
      async during(writes, key) {
        let paused
        // A load that has a transaction open would keep a change of a definition waiting for ever.
        const pause = () => (paused ??= writeAll(writes.filter(({ name }) => name in WRITES)).then(caughtUp))
        await results.invalidate(key)
        await ambient.run({ pause }, () => results.get(key))
      },
      undone: (writes, key) =>
        withClient(tracked, async (client) => {
          await results.invalidate(key)
          await client.query('BEGIN')
          for (const each of writes) await write(client, each)
          await client.query('RESET search_path').catch(() => undefined)
          await ambient.run({ client }, () => results.get(key)).catch(() => undefined)
          await client.query('ROLLBACK')
        }),
    }

    scenarios++
    for (const name of ['own', 'tenant']) await plain.query(schemaSql(name, schema, version < 180_000))
    await compare()
    for (const { when, writes, query } of steps) {
      await timings[when](writes, keys[query % keys.length])
      await compare()
    }
    assert.deepEqual([...reader.troubles, ...app.troubles], [])
  }

  return { check, counts }
}
