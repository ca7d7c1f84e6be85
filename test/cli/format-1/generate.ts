// Writes `records.json` with a built copy of release 0.1.0: `node --import tsx generate.ts <its folder>`.
import { writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { Redis } from 'ioredis'
import { startServer } from '../../../src/cli/server/start.js'
import { millisOf } from '../../../src/redis/records/format.js'
import { keptKeys, labelOf, mergedKeys, priceCodec, prices, renamedKeys, values, windows } from './samples.js'

const { createCache } = await import(resolve(process.argv[2]!, 'dist/src/index.js'))
const { redisStore } = await import(resolve(process.argv[2]!, 'dist/src/redis/index.js'))
const server = await startServer()
const client = new Redis(server.url)
const caches: any[] = []
function define(name: string, options: object) {
  caches.push(createCache({ store: redisStore(client), prefix: 'shop' }))
  return caches.at(-1).define(name, { ...windows, ...options })
}

await define('value', { load: (key: string) => values[key] }).getMany(Object.keys(values))
await define('price', { value: priceCodec, load: (key: string) => prices[key] }).getMany(Object.keys(prices))
await define('key', { load: labelOf }).getMany([...keptKeys, ...renamedKeys, ...mergedKeys.flat()])

for (const version of [1, 'two', 3])
  await define('versions', { version, load: () => sleep(20, `of ${version} ÿ`) }).getMany(['a', 30n])
await define('versions', {
  version: 'ended',
  freshFor: 1,
  staleFor: 0,
  staleIfErrorFor: 0,
  load: () => 0,
}).get('a')
await define('ended', { freshFor: 1, staleFor: 0, staleIfErrorFor: 0, load: () => 0 }).get('a')
await define('endless', { freshFor: Infinity, load: () => 'old' }).getMany(['a', 31n])
await define('stale', { freshFor: 1, load: () => 'old' }).get('a')

const written = define('written', { load: () => 'old' })
await written.set('set', 'old')
await written.get('marked')
await written.markStale('marked')

const tagged = define('tagged', {
  load: (key: unknown) => (key === 'missing' ? null : 'old'),
  tags: (_: unknown, key: string) => [`of ${key}`, 5, 'ü "}\n'],
})
await tagged.getMany(['valid', 'invalidated', 'reloaded', 'missing', 32n])
for (const key of ['invalidated', 'reloaded']) await caches.at(-1).invalidateTag(`of ${key}`)
await tagged.get('reloaded')

await define('failing', { load: () => Promise.reject(new Error('down')) })
  .get('a')
  .catch(() => {})
define('loading', { load: () => new Promise(() => {}) })
  .get('a')
  .catch(() => {})
await sleep(50)

const nowMs = millisOf(await client.time())
const records: Record<string, unknown> = {}
for (const key of (await client.keys('shop:[^:]*')).sort())
  records[key] = { ttlMs: await client.pttl(key), hash: await client.hgetall(key) }
const tagTable = await client.zrange('shop::tags', '0', '-1', 'WITHSCORES')
writeFileSync(new URL('records.json', import.meta.url), JSON.stringify({ nowMs, tagTable, records }, null, 2))

await Promise.all(caches.map((cache) => cache.close({ drain: 0 })))
client.disconnect()
await server.stop()
