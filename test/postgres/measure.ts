// `npm run bench:postgres`: how soon a commit reaches another process, and what a large UPDATE costs the reader.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { loadavg } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { cleanUpFile } from '../support/cleanup.js'
import { connect, until } from '../support/index.js'
import { startPostgres } from './server.js'
import { openShop, PRODUCTS } from './shop.js'

const COMMITS = 3000
const COMMITS_A_SECOND = 100
const WATCHED = 200

/** From sending an UPDATE until a watcher, in a process that does not read the slot, sees its key expire. */
async function latency(postgres) {
  const shop = await openShop(postgres, {
    schema: `${PRODUCTS}; INSERT INTO product SELECT generate_series(4, ${WATCHED})`,
  })
  const reader = await shop.spawn('consumer')
  const { prices } = shop.app()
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
  const startedAt = performance.now()
  for (let n = 0; n < COMMITS; n++) {
    await sleep(startedAt + (n * 1000) / COMMITS_A_SECOND - performance.now())
    const id = (n % WATCHED) + 1
    assert.ok(!sentAt.has(id), 'An invalidation has not arrived after two seconds.')
    sentAt.set(id, performance.now())
    void shop.sql('UPDATE product SET price = price + 1 WHERE id = $1', [id])
  }
  await until(() => times.length === COMMITS)
  await reader.kill()
  times.sort((a, b) => a - b)
  const at = (share) => `${times[Math.ceil(share * COMMITS) - 1].toFixed(1)} ms`
  console.log(
    `${COMMITS} commits at ${COMMITS_A_SECOND} a second: p50 ${at(0.5)}, p99 ${at(0.99)}, slowest ${at(1)}`,
  )
}

/** From the commit of one UPDATE until Redis holds none of its rows. */
async function bulk(postgres, rows: number, identity: string) {
  const schema = `${PRODUCTS}; ALTER TABLE product REPLICA IDENTITY ${identity};
    INSERT INTO product SELECT generate_series(4, ${rows})`
  const shop = await openShop(postgres, { schema })
  const reader = await shop.spawn('consumer')
  const ask = async () => (reader.child.send('stats'), (await once(reader.child, 'message'))[0])
  const { cache, prices } = shop.app()
  for (let from = 1; from <= rows; from += 1000)
    await Promise.all(Array.from({ length: 1000 }, (_, n) => prices.set(from + n, 10)))
  await cache.close()
  const redis = connect(shop.redis)
  assert.ok((await redis.dbsize()) >= rows)
  const before = await ask()
  await shop.sql('UPDATE product SET price = price + 1')
  const committedAt = performance.now()
  let [now, heap, rss] = [before, 0, 0]
  while (now.changes < rows) {
    now = await sleep(20).then(ask)
    heap = Math.max(heap, now.heapUsed)
    rss = Math.max(rss, now.rss)
  }
  const seconds = (performance.now() - committedAt) / 1000
  assert.deepEqual(await redis.keys('freshet:price:*'), [])
  assert.deepEqual([now.invalidatedAll, now.errors], [before.invalidatedAll, before.errors])
  await reader.kill()
  await shop.released()
  await shop.sql('SELECT pg_drop_replication_slot($1)', [shop.slot])
  const mib = (bytes) => `${Math.round(bytes / 2 ** 20)} MiB`
  console.log(
    `${rows} rows, replica identity ${identity}: ${seconds.toFixed(1)} s; the reader's heap went from ` +
      `${mib(before.heapUsed)} to at most ${mib(heap)}, and its RSS from ${mib(before.rss)} to ${mib(rss)}`,
  )
}

try {
  const postgres = await startPostgres({ fsync: 'on' })
  await latency(postgres)
  await bulk(postgres, 100_000, 'DEFAULT')
  await bulk(postgres, 100_000, 'FULL')
  await bulk(postgres, 1_000_000, 'DEFAULT')
  console.log(`Load average: ${loadavg()[0].toFixed(1)}`)
} finally {
  await cleanUpFile()
}
