// Run with a small heap and the port of a Redis. It prints what became of each value that is small in memory or in
// Redis and stands for a huge one.
import { Redis } from 'ioredis'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'

class Pair {
  constructor(inner) {
    this.left = this.right = inner
  }
}
const doubled = (wrap, seed = new Date(0)) => Array.from({ length: 40 }).reduce(wrap, seed)
const named = (count, value) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`n${at}`, value]))
const circular = (rest) => Object.assign(rest, { self: { back: rest } })

const values = {
  sparse: () => Object.assign([], { 3e6: 1 }),
  longest: () => Object.assign([], { length: 2 ** 32 - 1 }),
  arrays: () => doubled((inner) => [inner, inner]),
  objects: () => doubled((inner) => ({ left: inner, right: inner })),
  maps: () => doubled((inner) => new Map([[inner, inner]])),
  instances: () => doubled((inner) => new Pair(inner)),
  sharedRow: () => Array(100_000).fill(Array(1000).fill(0)),
  sharedRecord: () => named(50_000, Array(20).fill(named(100, 0))),
  circular: () => circular({ rows: Array(1000).fill('x'.repeat(1000)) }),
}

const texts = {
  array: '\n<4000000000,?',
  nestedArrays: `\n${'<900000,'.repeat(400)}${'?'.repeat(900_000)}`,
  map: '\n:4000000000,??',
  text: '\n"4000000000,a',
  depth: `\n${'<1,'.repeat(100_000)}?`,
}

const redis = new Redis(Number(process.argv[2]), '127.0.0.1')
const cache = createCache({ store: redisStore(redis), types: { Pair }, maxEntries: 0 })
const built = cache.define('built', { load: (name) => values[name](), freshFor: '1h' })
const stored = cache.define('stored', { load: () => 'loaded', freshFor: '1h' })
const outcomes = {}

async function note(name, read) {
  const before = process.cpuUsage()
  const outcome = await read().catch((error) => `${error._tag}: ${error.message}`)
  outcomes[name] = { outcome, cpuMs: process.cpuUsage(before).user / 1000 }
}

for (const name in values) {
  await note(`value ${name}`, () => built.get(name))
  await note(`key ${name}`, () => stored.get(values[name]()))
}
for (const name in texts) {
  await stored.set(name, 'set')
  const key = `freshet:stored:${name}`
  const record = await redis.get(key)
  await redis.set(key, record.slice(0, record.indexOf('\n') + 1) + texts[name])
  await note(`record ${name}`, () => stored.get(name))
}
console.log(JSON.stringify(outcomes))
await cache.close()
redis.disconnect()
