// Counts what a fleet sends to Redis and gets from it, for docs/operations.md: node --import tsx test/fleet/traffic.ts
import { setTimeout as sleep } from 'node:timers/promises'
import { Redis, type Cluster } from 'ioredis'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { cleanUpFile } from '../support/cleanup.js'
import { connect, startCluster, startRedis } from '../support/index.js'

const SIZES = [2, 4, 8, 16]
const HOT_KEYS = 200
const STEADY_MS = 10_000
const WRITES = 100
const VALUE = 'x'.repeat(1000)

interface Store {
  readonly admins: Redis[]
  readonly connect: () => Redis | Cluster
}

// Redis's own count includes the commands inside scripts.
let sent = 0
Redis.prototype.sendCommand = new Proxy(Reflect.get(Redis.prototype, 'sendCommand'), {
  apply: (send, connection, args) => (sent++, Reflect.apply(send, connection, args)),
})

let received = 0
Redis.prototype.emit = new Proxy(Reflect.get(Redis.prototype, 'emit'), {
  apply: (emit, connection, args) => (
    (received += Number(args[0] === 'message')),
    Reflect.apply(emit, connection, args)
  ),
})

/** A message is one PUBLISH as one subscriber gets it, and bytes go both ways. */
async function count({ admins }: Store, work: () => Promise<unknown>) {
  await Promise.all(admins.map((admin) => admin.config('RESETSTAT')))
  const startMs = performance.now()
  sent = received = 0
  await work()
  const [commands, messages] = [sent, received]
  const seconds = (performance.now() - startMs) / 1000
  const info = (await Promise.all(admins.map((admin) => admin.info('everything')))).join('\n')
  const sum = (pattern: RegExp) => [...info.matchAll(pattern)].reduce((total, [, n]) => total + Number(n), 0)
  return {
    seconds,
    commands,
    messages,
    bytes: sum(/total_net_(?:in|out)put_bytes:(\d+)/g),
  }
}

async function measure(store: Store, size: number) {
  const clients = Array.from({ length: size }, store.connect)
  const caches = clients.map((client) => createCache({ store: redisStore(client), prefix: `fleet${size}` }))
  const resources = caches.map((cache) =>
    cache.define('item', { load: (_key: number) => VALUE, freshFor: '1h' }),
  )
  const keys = Array.from({ length: HOT_KEYS }, (_, key) => key)
  const readAll = () => Promise.all(resources.map((items) => items.getMany(keys)))
  const keepReading = async (forMs: number) => {
    for (const endMs = performance.now() + forMs; performance.now() < endMs; await sleep(200)) await readAll()
  }
  const write = async (rereaders: typeof resources) => {
    for (const key of keys.slice(0, WRITES)) {
      await resources[0]!.invalidate(key)
      for (const items of rereaders) await items.get(key)
    }
  }

  await keepReading(3000)
  const steady = await count(store, () => keepReading(STEADY_MS))
  const reloaded = await count(store, () => write(resources))
  const unread = await count(store, () => write([]))
  await Promise.all(caches.map((cache) => cache.close()))
  for (const client of clients) client.disconnect()

  const cells = ({ commands, messages, bytes }: typeof steady, per: number) =>
    [commands, messages].map((n) => Number((n / per).toFixed(1))).concat(Math.round(bytes / per))
  return [size, ...cells(steady, steady.seconds), ...cells(unread, WRITES), ...cells(reloaded, WRITES)]
}

async function report(title: string, store: Store) {
  console.log(`${title}: caches, then commands, messages and bytes for each of`)
  console.log(
    `a second of reading ${HOT_KEYS} hot keys; an invalidate; an invalidate that every cache reads again`,
  )
  for (const size of SIZES) console.log(`| ${(await measure(store, size)).join(' | ')} |`)
}

try {
  const server = await startRedis()
  await report('One primary', { admins: [connect(server)], connect: () => connect(server) })
  const cluster = await startCluster()
  await report('Cluster', {
    admins: cluster.primaries.map(({ admin }) => admin),
    connect: () => cluster.connect(),
  })
} finally {
  await cleanUpFile()
}
