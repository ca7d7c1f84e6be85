// Two caches on the Redis at the given port read one key.
import { createCache } from 'freshet-cache'
import { redisStore } from 'freshet-cache/redis'
import { Redis } from 'ioredis'

async function main() {
  const client = new Redis(Number(process.argv[2]), '127.0.0.1')
  const caches = [1, 2].map(() => createCache({ store: redisStore(client), prefix: `p${process.pid}` }))
  let loads = 0
  await Promise.all(
    caches.map((cache) => cache.define('item', { load: () => ++loads, freshFor: '1m' }).get(1)),
  )
  await Promise.all(caches.map((cache) => cache.close()))
  await client.quit()
  console.log(`${loads} load`)
}

void main()
