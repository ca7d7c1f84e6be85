// A process of the shop, for the tests that kill one and for the measurements.
import { Redis } from 'ioredis'
import pg from 'pg'
import { createCache } from '../../src/index.js'
import { follow } from '../../src/postgres/index.js'
import { redisStore } from '../../src/redis/index.js'

const [role, connection, slot, redisUrl] = process.argv.slice(2)
const cache = createCache({ store: redisStore(new Redis(redisUrl)) })
const prices = cache.define('price', { load: () => undefined, freshFor: Infinity })
const consume = (product) => follow(cache, { connection, slot, tables: { product } })
process.on('disconnect', () => process.exit())

/** Answers each message with its stats. */
function report(feed) {
  process.on('message', () =>
    process.send!({ ...feed.stats(), ...process.memoryUsage(), cpu: process.cpuUsage() }),
  )
  process.send!('ready')
}

const roles = {
  /** Dies between its commit and its invalidation. */
  async writer() {
    await new pg.Pool({ connectionString: connection }).query('UPDATE product SET price = 20 WHERE id = 1')
    await new Promise((sent) => process.send!('committed', sent))
    process.kill(process.pid, 'SIGKILL')
    await prices.invalidate(1)
  },
  /** Takes a change and never finishes it. */
  async stuck() {
    await consume(() => new Promise(() => process.send!('handling')))
    process.send!('ready')
  },
  consumer: async () => report(await consume((row) => prices.invalidate(row.id))),
  withoutHandlers: async () => report(await follow(cache, { connection, slot })),
}
await roles[role]()
