// One server. The example runs two, which share a database and a Redis and know nothing of each other.
import type { AddressInfo } from 'node:net'
import { promisify } from 'node:util'
import express, { type ErrorRequestHandler } from 'express'
import { createCache } from 'freshet-cache'
import { redisStore } from 'freshet-cache/redis'
import { expose, nodeHandler } from 'freshet-cache/sse'
import * as t from 'io-ts'
import { Redis } from 'ioredis'
import { onPostgres } from './on-postgres.js'
import { onSqlite } from './on-sqlite.js'
import { MAX_CENTS } from './page/money.js'

export interface Settings {
  name: string
  port: number
  redisUrl: string
  prefix: string
  /** Without it, the server uses `sqliteFile`. */
  postgresUrl: string | undefined
  sqliteFile: string
  pageFolder: string
}

const settings = JSON.parse(process.env.SETTINGS ?? '') as Settings
const log = (text: string) => console.log(`[${settings.name}] ${text}`)

const redis = new Redis(settings.redisUrl).on('error', (error) => log(`Redis: ${error.message}`))
const cache = createCache({ store: redisStore(redis), prefix: settings.prefix })

const self = { name: settings.name, log }
const catalog = settings.postgresUrl
  ? await onPostgres(cache, settings.postgresUrl, self)
  : onSqlite(cache, settings.sqliteFile, self)
const { categories, products, priceRanges } = catalog

/** PostgreSQL refuses to compare an integer with any other number. */
const isId = (id: number) => Number.isInteger(id) && Math.abs(id) < 2 ** 31

// A catalogue is public. For private data, check the request's session against the key here.
const live = nodeHandler({
  categories: expose(categories, { authorize: () => true }),
  product: expose(products, { authorize: (_request, id) => isId(id) }),
  priceRange: expose(priceRanges, { authorize: () => true }),
})
export type Live = typeof live

const PriceChange = t.strict({ cents: t.Int, version: t.Int })

const app = express()
app.all('/live', live)
app.use(express.json(), express.static(settings.pageFolder))

app.get('/api/catalog', async (_request, response) => {
  const listed = await categories.get('all', { deadline: '5s' })
  const ids = listed.flatMap((category) => category.ids)
  const found = await products.getMany(ids, { deadline: '5s' })
  response.json({
    server: settings.name,
    database: settings.postgresUrl ? 'PostgreSQL' : 'SQLite',
    categories: listed,
    products: found.filter((product) => product !== undefined),
  })
})

app.put('/api/products/:id/price', async (request, response) => {
  const id = Number(request.params.id)
  const change: unknown = request.body
  if (!PriceChange.is(change) || change.cents < 0 || change.cents > MAX_CENTS) {
    const message = `Send "cents", a whole number from 0 to ${MAX_CENTS}, and the "version" that it replaces.`
    return void response.status(400).json({ message })
  }
  const saved = isId(id) ? await catalog.setPrice(id, change) : undefined
  if (!saved) return void response.status(404).json({ message: 'There is no such product.' })
  // Prices are compared, and not versions, so that repeating a save whose answer was lost is no conflict.
  response.status(saved.price.cents === change.cents ? 200 : 409).json(saved)
})

app.post('/api/categories/:name/invalidate', async ({ params: { name } }, response) => {
  const isKnown = (await categories.get('all')).some((category) => category.name === name)
  const outcome = isKnown && (await catalog.invalidateCategory?.(name))
  if (!outcome) return void response.status(404).json({ message: 'There is no such category to invalidate.' })
  response.json(outcome)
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
  await catalog.close()
  redis.disconnect()
  log('closed')
  if (process.connected) process.disconnect()
}

let closing: Promise<void> | undefined
for (const event of ['SIGINT', 'SIGTERM', 'SIGHUP', 'disconnect'])
  process.on(event, () => void (closing ??= shutDown()))
