// One HTTP process of the shop. GET /<id> gives a page, and POST /<id> raises the product's price.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { HOST } from '../connect.js'
import { startProfile } from '../profile.js'
import { openPool } from './database.js'
import { FRESH_MS } from './settings.js'
import { queriesOf } from './shop.js'

const WARMED_AT_ONCE = 100

const settings = JSON.parse(process.argv[2])
const pool = openPool(settings.databaseUrl)
const queries = queriesOf(pool)
const { open } = await import(`./contenders/${settings.module}.js`)
let cache
let measuring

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

/** What is loaded before the traffic starts expires at one moment, and what is loaded later lasts. */
const lifetimeUntil =
  ({ startsOn, expiresOn }) =>
  () => {
    const now = Date.now()
    return now < startsOn ? expiresOn - now : FRESH_MS
  }

/** What the benchmark can ask of this process. */
const methods = {
  async open(expiry) {
    const freshFor = { pages: FRESH_MS, hot: settings.hotFreshMs ?? FRESH_MS }
    if (expiry) freshFor[expiry.of] = lifetimeUntil(expiry)
    cache = await open({ ...settings, queries, pool: pool.client, freshFor })
  },
  async close() {
    await cache?.close()
  },
  async warm(pages) {
    await cache.bestsellers()
    for (let from = 0; from < pages.length; from += WARMED_AT_ONCE)
      await Promise.all(pages.slice(from, from + WARMED_AT_ONCE).map((id) => cache.page(id)))
  },
  async measure({ limits, profiles }) {
    pool.limit(limits)
    measuring = { endProfile: profiles ? await startProfile() : undefined, cpu: process.cpuUsage() }
  },
  async report() {
    const { user, system } = process.cpuUsage(measuring.cpu)
    const [reads, profile] = await Promise.all([pool.finish(), measuring.endProfile?.()])
    return { cpuMs: (user + system) / 1000, reads, profile }
  },
}

const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
  answer(request).then(
    (body) => response.end(JSON.stringify(body)),
    (error) => response.writeHead(500).end(String(error)),
  )
})
await once(server.listen({ port: 0, host: HOST, backlog: 4096 }), 'listening')
// A method that fails ends the process, and with it the benchmark.
const call = async ({ method, argument }) => process.send({ result: await methods[method](argument) })
process.on('message', (message) => void call(message)).on('disconnect', () => process.exit())
process.send(server.address().port)
