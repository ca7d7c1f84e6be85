// Run as a process, with a driver and a URL. It must exit by itself.
import { lastValueFrom } from 'rxjs'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'

const { Redis } = (await import(process.argv[2]!)) as typeof import('ioredis')
const client = new Redis(process.argv[3]!).on('error', () => undefined)
const cache = createCache({ store: redisStore(client) })
const prices = cache.define('price', { load: (key: string) => key, freshFor: '1m' })
await prices.get('held')

console.log('connected')
await new Promise((resolve) => client.once('reconnecting', resolve))
const pending = [
  prices.get('cold'),
  prices.set('a', 'b'),
  prices.invalidate('held'),
  prices.invalidateAll(),
  cache.invalidateTag('tag'),
  lastValueFrom(prices.state$('watched')),
  new Promise((resolve) => setImmediate(() => resolve(cache.close()))),
]
const settled = await Promise.allSettled(pending)
console.log(`settled ${settled.length} of ${pending.length}`)
client.disconnect()
