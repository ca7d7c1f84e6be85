// Loads every entry by `require` or by `import`, and uses the cache on the Redis at the given port.
const assert = require('node:assert/strict')

const [how, port] = process.argv.slice(2)
const load = async (name) => (how === 'require' ? require(name) : import(name))

async function main() {
  const { createCache } = await load('freshet-cache')
  const { redisStore } = await load('freshet-cache/redis')
  const { Redis } = await load('ioredis')
  const { Observable } = await load('rxjs')
  for (const entry of ['sse', 'client', 'testing'])
    assert.notDeepEqual(Object.keys(await load(`freshet-cache/${entry}`)), [])

  const client = new Redis(Number(port), '127.0.0.1')
  const cache = createCache({ store: redisStore(client), prefix: `p${process.pid}` })
  let loads = 0
  const items = cache.define('item', { load: async () => ({ at: new Date(++loads) }), freshFor: '1m' })
  const values = await Promise.all(Array.from({ length: 1000 }, () => items.get(1)))
  assert.deepEqual(values.at(-1), { at: new Date(1) })
  assert.ok(items.value$(1) instanceof Observable)
  await cache.close()
  await client.quit()
  console.log(`${loads} load`)
}

void main()
