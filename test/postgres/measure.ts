// `npm run bench:postgres`: how soon a commit reaches another process, what many changes cost the reader of the slot, and
// what tracking costs a read. Each is measured for a handler and for tracked SQL.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { loadavg } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { cleanUpFile } from '../support/cleanup.js'
import { committed, until } from '../support/index.js'
import { startPostgres } from './server.js'
import { PRODUCTS } from './shop.js'
import { openTrackedShop, PRICE } from './track/tracked-shop.js'

const SECONDS = 20
const WATCHED = 200

const mib = (bytes) => `${Math.round(bytes / 2 ** 20)} MiB`

function percentiles(times: number[]) {
  times.sort((a, b) => a - b)
  const at = (share) => `${times[Math.ceil(share * times.length) - 1].toFixed(1)} ms`
  return `p50 ${at(0.5)}, p99 ${at(0.99)}, slowest ${at(1)}`
}

/** A process that reads the slot, and this one, which caches prices. */
async function openFleet(postgres, how: 'a handler' | 'tracked SQL', rows: number, identity = 'DEFAULT') {
  const schema = `${PRODUCTS}; ALTER TABLE product REPLICA IDENTITY ${identity};
    INSERT INTO product SELECT generate_series(4, ${rows})`
  const shop = await openTrackedShop(postgres, { schema })
  const reader = await shop.spawn(how === 'a handler' ? 'consumer' : 'withoutHandlers')
  const { cache, feed, pool } = await shop.start()
  const on = how === 'a handler' ? shop.pool : pool
  const load = async (id) => (await on.query(PRICE, [id])).rows[0].price
  return {
    shop,
    cache,
    feed,
    prices: cache.define('price', { load, freshFor: '1h' }),
    ask: async () => (reader.child.send('stats'), (await once(reader.child, 'message'))[0]),
    stop: async () => {
      await feed.close()
      await cache.close()
      await reader.kill()
      await shop.released()
      await shop.sql('SELECT pg_drop_replication_slot($1)', [shop.slot])
    },
  }
}

/** From sending an UPDATE until a watcher sees its key expire. Each commit changes one watched row, among others. */
async function latency(postgres, how, commitsASecond: number, rowsEach: number) {
  const { shop, prices, feed, ask, stop } = await openFleet(postgres, how, WATCHED * rowsEach, 'FULL')
  const sentAt = new Map()
  const times = []
  for (let id = 1; id <= WATCHED; id++) {
    await prices.get(id)
    prices.state$(id).subscribe(({ _tag }) => {
      if (_tag !== 'Expired' || !sentAt.has(id)) return
      times.push(performance.now() - sentAt.get(id))
      sentAt.delete(id)
    })
  }
  const [commits, before, startedAt] = [SECONDS * commitsASecond, await ask(), performance.now()]
  for (let n = 0; n < commits; n++) {
    await sleep(startedAt + (n * 1000) / commitsASecond - performance.now())
    const id = (n % WATCHED) + 1
    assert.ok(!sentAt.has(id), 'An invalidation has not arrived before the next write of its row.')
    sentAt.set(id, performance.now())
    const ids = Array.from({ length: rowsEach }, (_, other) => id + other * WATCHED)
    void shop.sql('UPDATE product SET price = price + 1 WHERE id = ANY ($1)', [ids])
  }
  await until(() => times.length === commits)
  const { cpu } = await ask()
  const share = (cpu.user + cpu.system - before.cpu.user - before.cpu.system) / 10_000 / SECONDS
  console.log(
    `${how}, ${commitsASecond} commits and ${commitsASecond * rowsEach} rows a second: ${percentiles(times)}; ` +
      `the reader took ${share.toFixed(0)}% of a core`,
  )
  const waits = []
  for (let n = 0; rowsEach === 1 && n < 200; n++) {
    await shop.sql('UPDATE product SET price = price + 1 WHERE id = 1')
    const calledAt = performance.now()
    await feed.caughtUp()
    waits.push(performance.now() - calledAt)
  }
  if (waits.length > 0) console.log(`  caughtUp after a write: ${percentiles(waits)}`)
  await stop()
}

/** From the commit of one UPDATE until the feed has caught up. */
async function bulk(postgres, how, rows: number, identity: string) {
  const { shop, prices, feed, ask, stop } = await openFleet(postgres, how, rows, identity)
  const sample = Array.from({ length: 1000 }, (_, n) => 1 + (n * rows) / 1000)
  await prices.getMany(sample)
  const before = await ask()
  await shop.sql('UPDATE product SET price = price + 1')
  const committedAt = performance.now()
  let [seconds, heap, rss] = [0, 0, 0]
  const caughtUp = feed
    .caughtUp({ deadline: '5m' })
    .finally(() => (seconds = (performance.now() - committedAt) / 1000))
  while (seconds === 0) {
    const now = await sleep(20).then(ask)
    heap = Math.max(heap, now.heapUsed)
    rss = Math.max(rss, now.rss)
  }
  await caughtUp
  assert.deepEqual(new Set(await prices.getMany(sample)), new Set([11]))
  const { invalidatedAll, errors } = await ask()
  assert.deepEqual([invalidatedAll, errors], [before.invalidatedAll, before.errors])
  await stop()
  console.log(
    `${how}, one UPDATE of ${rows} rows, replica identity ${identity}: ${seconds.toFixed(1)} s; the reader's heap went ` +
      `from ${mib(before.heapUsed)} to at most ${mib(heap)}, and its RSS from ${mib(before.rss)} to ${mib(rss)}`,
  )
}

/** Reads a second, 64 at a time: of a plain value, of a whole with three parts, and of a tracked lookup, which has three too. */
async function reads(postgres) {
  const KEYS = 5000
  const shop = await openTrackedShop(postgres, {
    schema: `${PRODUCTS}; INSERT INTO product SELECT generate_series(4, ${KEYS})`,
  })
  const rateOf = async (count, read) => {
    const startedAt = performance.now()
    let next = 0
    const work = async () => {
      while (next < count) await read((next++ % KEYS) + 1)
    }
    await Promise.all(Array.from({ length: 64 }, work))
    return count / ((performance.now() - startedAt) / 1000)
  }
  const open = async (maxEntries) => {
    const { cache, pool } = await shop.start({ cacheOptions: { maxEntries } })
    const define = (name, load) => cache.define(name, { load, freshFor: '1h' }).get
    const part = define('part', (id) => id)
    const priceOn = async (on, id) => (await on.query(PRICE, [id])).rows[0]
    const kinds = {
      'plain value': define('plain', (id) => priceOn(shop.pool, id)),
      'whole of three parts': define(
        'whole',
        async (id) => (await Promise.all([-1, 0, id].map(part)), priceOn(shop.pool, id)),
      ),
      'tracked lookup': define('tracked', (id) => priceOn(pool, id)),
    }
    return { cache, kinds }
  }
  const [local, remote] = [await open(10 * KEYS), await open(0)]
  for (const [name, read] of Object.entries(local.kinds)) {
    const rounds = []
    for (let round = 0; round < 5; round++) {
      await local.cache.invalidateAll()
      const loads = await rateOf(KEYS, read)
      await committed(local.cache)
      rounds.push([loads, await rateOf(4 * KEYS, remote.kinds[name]), await rateOf(200 * KEYS, read)])
    }
    const [loads, inRedis, inProcess] = [0, 1, 2].map((at) =>
      Math.round(rounds.map((round) => round[at]).sort((a, b) => a - b)[2]),
    )
    console.log(`${name}, a second: ${loads} loads, ${inRedis} Redis hits, ${inProcess} local hits`)
  }
}

const PARTS = {
  async latency(postgres) {
    for (const how of ['a handler', 'tracked SQL'])
      for (const rowsEach of [1, 20]) await latency(postgres, how, 100, rowsEach)
  },
  async bulk(postgres) {
    for (const how of ['a handler', 'tracked SQL'])
      for (const [rows, identity] of [
        [100_000, 'FULL'],
        [1_000_000, 'DEFAULT'],
      ])
        await bulk(postgres, how, rows, identity)
  },
  reads,
}

try {
  const postgres = await startPostgres({ fsync: 'on' })
  const names = process.argv.slice(2)
  for (const name of names.length > 0 ? names : Object.keys(PARTS)) await PARTS[name](postgres)
  console.log(`Load average: ${loadavg()[0].toFixed(1)}`)
} finally {
  await cleanUpFile()
}
