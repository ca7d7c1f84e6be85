// One HTTP process of the shop. GET /<id> gives a page, and POST /<id> raises the product's price.
import { once } from 'node:events'
import { createServer } from 'node:http'
import pg from 'pg'
import { HOST } from '../connect.js'
import { POOL_SIZE, queriesOf } from './shop.js'

const settings = JSON.parse(process.argv[2])

// Counted in the driver, so that the queries of `follow` count too. Writes are the same for all, and are left out.
const queriedAt = []
const query = Reflect.get(pg.Client.prototype, 'query')
pg.Client.prototype.query = function (text, ...rest) {
  if (!String(text).startsWith('UPDATE')) queriedAt.push(Date.now())
  return query.call(this, text, ...rest)
}

const pool = new pg.Pool({ connectionString: settings.databaseUrl, max: POOL_SIZE, idleTimeoutMillis: 0 })
const queries = queriesOf(pool)
const { open } = await import(`./contenders/${settings.module}.js`)
const cache = await open({ ...settings, queries })

async function answer({ method, url }) {
  const id = Number(url.slice(1))
  if (method === 'POST') {
    const row = await queries.raisePrice(id)
    await cache.written(row)
    return row
  }
  const [page, bestsellers] = await Promise.all([cache.page(id), cache.bestsellers()])
  return { ...page, bestsellers }
}

const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
  answer(request).then(
    (body) => response.end(JSON.stringify(body)),
    (error) => response.writeHead(500).end(String(error)),
  )
})
await once(server.listen({ port: 0, host: HOST, backlog: 4096 }), 'listening')
process
  .on('message', () => process.send({ queriedAt, cpu: process.cpuUsage() }))
  .on('disconnect', () => process.exit())
process.send(server.address().port)
