// One server. The example runs two, which share a database and a Redis and know nothing of each other.
import type { AddressInfo } from 'node:net'
import { promisify } from 'node:util'
import express from 'express'
import { createCache } from 'freshet-cache'
import { redisStore } from 'freshet-cache/redis'
import { expose, nodeHandler } from 'freshet-cache/sse'
import * as t from 'io-ts'
import { Redis } from 'ioredis'
import { openDatabase } from './database.js'

export interface Settings {
  name: string
  port: number
  redisUrl: string
  prefix: string
  databaseFile: string
  pageFolder: string
}

const settings = JSON.parse(process.argv[2] ?? '') as Settings
const log = (text: string) => console.log(`[${settings.name}] ${text}`)

const db = openDatabase(settings.databaseFile)
const redis = new Redis(settings.redisUrl).on('error', (error) => log(`Redis: ${error.message}`))
const cache = createCache({ store: redisStore(redis), prefix: settings.prefix })

const products = cache.define('product', {
  key: t.number,
  async loadMany(ids: number[], { signal }) {
    log(`querying products ${ids.join(', ')}`)
    const rows = await db.products(ids, signal)
    return new Map(rows.map((row) => [row.id, { ...row, loadedBy: settings.name, loadedAt: new Date() }]))
  },
  // The loader is the same for every caller, so keys that expire together may share a query.
  batchAcrossCallers: true,
  freshFor: '40s',
  jitter: 0.5,
  staleFor: '2m',
  tags: (product) => [`category:${product.category}`],
})

// A catalogue is public. Private data would check the request's session against the key here.
const live = nodeHandler({ product: expose(products, { authorize: () => true }) })
export type Live = typeof live
export type Product = NonNullable<Awaited<ReturnType<typeof products.get>>>

const app = express()
app.all('/live', live)
app.use(express.json(), express.static(settings.pageFolder))

app.get('/api/products', async (_request, response) => {
  const found = await products.getMany(db.ids(), { deadline: '5s' })
  response.json({ server: settings.name, products: found.filter((product) => product !== undefined) })
})

app.put('/api/products/:id/price', async (request, response) => {
  const id = Number(request.params.id)
  const cents: unknown = request.body?.cents
  if (typeof cents !== 'number' || !Number.isInteger(cents) || cents < 0 || cents > 1_000_000) {
    response.status(400).json({ message: 'A price is between 0 and 10,000.' })
  } else if (!db.setPrice(id, cents)) {
    response.status(404).json({ message: 'There is no such product.' })
  } else {
    // The database first, then the cache: a load that read the old price is fenced off.
    await products.invalidate(id)
    response.status(204).end()
  }
})

app.post('/api/categories/:name/invalidate', async (request, response) => {
  await cache.invalidateTag(`category:${request.params.name}`)
  response.status(204).end()
})

const server = app.listen(settings.port, '127.0.0.1', (error) => {
  if (error) throw error
  process.send?.((server.address() as AddressInfo).port)
})

// Nothing calls process.exit: the process ends because nothing is left open.
async function shutDown() {
  live.close()
  // Browsers open spare sockets that never send a request, and `close` would wait for them.
  setTimeout(() => server.closeAllConnections(), 2000).unref()
  await promisify(server.close.bind(server))()
  await cache.close()
  redis.disconnect()
  db.close()
  log('closed')
  if (process.connected) process.disconnect()
}

let closing: Promise<void> | undefined
for (const event of ['SIGINT', 'SIGTERM', 'disconnect'])
  process.on(event, () => void (closing ??= shutDown()))
