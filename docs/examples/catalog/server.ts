// One server. The example runs two, which share a database and a Redis and know nothing of each other.
import type { AddressInfo } from 'node:net'
import { promisify } from 'node:util'
import express, { type ErrorRequestHandler } from 'express'
import { CacheError, createCache } from 'freshet-cache'
import { redisStore } from 'freshet-cache/redis'
import { expose, nodeHandler } from 'freshet-cache/sse'
import * as t from 'io-ts'
import { Redis } from 'ioredis'
import { openDatabase } from './database.js'
import { MAX_CENTS } from './page/money.js'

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

// Nothing invalidates this resource. Its loader reads products, so it follows every write to one of them.
const priceRanges = cache.define('priceRange', {
  key: t.string,
  async load(category: string) {
    const found = await products.getMany(db.idsIn(category))
    const prices = found.flatMap((product) => product?.cents ?? [])
    return prices.length > 0 ? { lowest: Math.min(...prices), highest: Math.max(...prices) } : undefined
  },
  freshFor: '10m',
})

// A catalogue is public. For private data, check the request's session against the key here.
const live = nodeHandler({
  product: expose(products, { authorize: () => true }),
  priceRange: expose(priceRanges, { authorize: () => true }),
})
export type Live = typeof live
export type Product = NonNullable<Awaited<ReturnType<typeof products.get>>>

/** If Redis does not take an invalidation, Freshet sends it again later. So it is delayed, and has not failed. */
async function isDelayed(invalidation: Promise<void>): Promise<boolean> {
  try {
    await invalidation
    return false
  } catch (error) {
    const replayed = error instanceof CacheError && ['StoreUnavailable', 'StoreRefused'].includes(error._tag)
    if (!replayed) throw error
    log(error.message)
    return true
  }
}

const PriceChange = t.strict({ cents: t.Int, version: t.Int })

const app = express()
app.all('/live', live)
app.use(express.json(), express.static(settings.pageFolder))

app.get('/api/catalog', async (_request, response) => {
  const categories = db.categories().map(async (name) => {
    const found = await products.getMany(db.idsIn(name), { deadline: '5s' })
    return { name, products: found.filter((product) => product !== undefined) }
  })
  response.json({ server: settings.name, categories: await Promise.all(categories) })
})

app.put('/api/products/:id/price', async (request, response) => {
  const id = Number(request.params.id)
  const change: unknown = request.body
  if (!PriceChange.is(change) || change.cents < 0 || change.cents > MAX_CENTS) {
    const message = `Send "cents", a whole number from 0 to ${MAX_CENTS}, and the "version" that it replaces.`
    return void response.status(400).json({ message })
  }
  const price = Number.isSafeInteger(id) ? db.setPrice(id, change) : undefined
  if (!price) return void response.status(404).json({ message: 'There is no such product.' })

  // Write to the database first. If a load has read the old price, the invalidation stops it from being stored.
  const delayed = await isDelayed(products.invalidate(id))
  // Prices are compared, and not versions, so that repeating a save whose answer was lost is no conflict.
  response.status(price.cents === change.cents ? 200 : 409).json({ price, delayed })
})

app.post('/api/categories/:name/invalidate', async ({ params: { name } }, response) => {
  if (!db.categories().includes(name))
    return void response.status(404).json({ message: 'There is no such category.' })
  response.json({ delayed: await isDelayed(cache.invalidateTag(`category:${name}`)) })
})

// Express's own error handler would send the stack trace to the browser.
app.use(((error: { status?: number }, _request, response, _next) => {
  const { status = 500 } = error
  if (status >= 500) console.error(error)
  response.status(status).json({ message: status < 500 ? 'The request is not valid.' : 'The server failed.' })
}) satisfies ErrorRequestHandler)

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
