// The shop's visitors. Every contender gets the same requests in the same order.
import { Agent, request } from 'node:http'
import { json, text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { HOST } from '../connect.js'
import { zipfTrace } from '../keys.js'
import { GRACE_MS, Ledger } from './ledger.js'
import { pagesShowing, PRODUCTS } from './shop.js'

const WARM_UP_REQUESTS = 6000
const TIMEOUT_MS = 5000
const WRITE_EVERY = 100

/** Works through `count` jobs, a few at a time. */
async function inTurn(count, job) {
  let next = 0
  const work = async () => {
    while (next < count) await job(next++)
  }
  await Promise.all(Array.from({ length: 16 }, work))
}

/** Warms the shop up, sends `rate` requests a second with a flush among them, and then reads what was written. */
export async function visit(ports, { rate, seconds, flushAtSecond }, { flush, cpuMs }) {
  const agent = new Agent({ keepAlive: true })
  const ledger = new Ledger()
  const [failures, wrong, times, written] = [[], [], [], new Set()]
  // The factor spreads the popular products over the categories.
  const trace = zipfTrace(PRODUCTS, WARM_UP_REQUESTS + rate * seconds).map((rank) => (rank * 7919) % PRODUCTS)

  async function send(method, id, turn) {
    const askedAt = performance.now()
    try {
      const port = ports[turn % ports.length]
      const options = {
        agent,
        host: HOST,
        port,
        method,
        path: `/${id}`,
        signal: AbortSignal.timeout(TIMEOUT_MS),
      }
      const response = await new Promise((resolve, reject) =>
        request(options, resolve).on('error', reject).end(),
      )
      if (response.statusCode !== 200) throw new Error(await text(response))
      const body = await json(response)
      if (method === 'POST') ledger.note(id, performance.now())
      else if (ledger.isWrong(id, body, askedAt)) wrong.push(id)
    } catch (error) {
      failures.push(error.message)
    }
  }

  await inTurn(WARM_UP_REQUESTS, (n) => send('GET', trace[n], n))

  const cpuBeforeMs = await cpuMs()
  const [startedAt, startedOn] = [performance.now(), Date.now()]
  const sent = []
  for (let n = 0; n < rate * seconds; n++) {
    // Requests do not wait for each other, and each is timed from when it was due, so a stall counts in full.
    const dueMs = (n * 1000) / rate
    while (performance.now() < startedAt + dueMs) await sleep(1)
    if (n === rate * flushAtSecond) sent.push(flush())
    const id = trace[WARM_UP_REQUESTS + n]
    const isWrite = n % WRITE_EVERY === 0
    if (isWrite) written.add(id)
    const timed = () => times.push({ dueMs, ms: performance.now() - startedAt - dueMs })
    sent.push(isWrite ? send('POST', id, n / WRITE_EVERY) : send('GET', id, n).then(timed))
  }
  await Promise.all(sent)
  const cpu = ((await cpuMs()) - cpuBeforeMs) / (rate * seconds)

  // Few pages are read again soon by chance, so each process is asked for a product's page and a related one.
  await sleep(GRACE_MS)
  const pages = [...written].flatMap((id) => [id, pagesShowing(id).at(-1)])
  await inTurn(pages.length * ports.length, (n) => send('GET', pages[Math.floor(n / ports.length)], n))
  agent.destroy()
  return { startedOn, times, failures, wrong, cpu }
}
