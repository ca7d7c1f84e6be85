// Run as a process, with `stall` or the name of a driver, and an address as JSON. It must exit by itself.
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'

const [mode, where] = [process.argv[2]!, JSON.parse(process.argv[3]!)]
const { Redis, Cluster } = (await import(mode === 'stall' ? 'ioredis' : mode)) as typeof import('ioredis')
const client = Array.isArray(where) ? new Cluster(where) : new Redis(where)
const cache = createCache({ store: redisStore(mode === 'stall' ? where : client), prefix: 'shop' })
const prices = cache.define('price', { load: (key: string) => key, freshFor: Infinity })
await prices.getMany(['x', 'y', 'z'])

if (mode === 'stall') {
  await client.client('PAUSE', 400)
  const writes = ['a', 'b', 'c'].map((key) => prices.invalidate(key))
  console.log((await Promise.allSettled([...writes, cache.close()])).map(({ status }) => status).join())
} else {
  prices.value$('x').subscribe()
  await prices.invalidateAll()
  await client.ping()
  console.log('done')
}
client.disconnect()
