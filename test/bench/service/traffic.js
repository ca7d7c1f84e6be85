// The shop's visitors. With the same seed, every contender gets the same requests at the same times.
import { Agent, request } from 'node:http'
import { json, text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { HOST } from '../connect.js'
import { zipfTrace } from '../keys.js'
import { Ledger } from './ledger.js'
import { GRACE_MS, TIMEOUT_MS, WRITE_EVERY } from './settings.js'
import { pageAt, pagesShowing } from './shop.js'

/** Works through `count` jobs, a few at a time. */
async function inTurn(count, job) {
  let next = 0
  const work = async () => {
    while (next < count) await job(next++)
  }
  await Promise.all(Array.from({ length: 16 }, work))
}

/** `count` of the `pages` most popular pages, with the popular ones more often. */
export const drawPages = (pages, count, random) => Array.from(zipfTrace(pages, count, random), pageAt)

/** The requests of a run, in order. Random arrivals are independent of each other, as visitors are. */
export function planRequests({ rate, seconds, arrivals, pages, writesUntilMs }, random) {
  const ids = drawPages(pages, rate * seconds, random)
  const dues = ids.map((_, n) => (arrivals === 'even' ? n / ids.length : random()) * seconds * 1000)
  return dues
    .sort((a, b) => a - b)
    .map((dueMs, n) => {
      const isWrite = n % WRITE_EVERY === 0 && dueMs < writesUntilMs
      return { dueMs, id: ids[n], isWrite, turn: isWrite ? n / WRITE_EVERY : n }
    })
}

/** Sends requests to the processes on `ports` in turn, and checks every answer. */
export class Visitors {
  failures = []
  wrong = []
  #ports
  #agent = new Agent({ keepAlive: true })
  #ledger = new Ledger()
  #written = new Set()
  #lastWriteAt = -Infinity

  constructor(ports) {
    this.#ports = ports
  }

  async #fetch(method, id, turn) {
    const port = this.#ports[turn % this.#ports.length]
    const signal = AbortSignal.timeout(TIMEOUT_MS)
    const options = { agent: this.#agent, host: HOST, port, method, path: `/${id}`, signal }
    const response = await new Promise((resolve, reject) =>
      request(options, resolve).on('error', reject).end(),
    )
    if (response.statusCode !== 200) throw new Error(await text(response))
    return json(response)
  }

  async #read(id, turn) {
    const askedAt = performance.now()
    try {
      if (this.#ledger.isWrong(id, await this.#fetch('GET', id, turn), askedAt)) this.wrong.push(id)
    } catch (error) {
      this.failures.push(error.message)
    }
  }

  async #write(id, turn) {
    try {
      await this.#fetch('POST', id, turn)
      this.#lastWriteAt = performance.now()
      this.#ledger.note(id, this.#lastWriteAt)
      this.#written.add(id)
    } catch (error) {
      this.failures.push(error.message)
    }
  }

  readAll(ids) {
    return inTurn(ids.length, (n) => this.#read(ids[n], n))
  }

  /** Requests do not wait for each other, and each read is timed from when it was due, so a stall counts in full. */
  async send(requests) {
    const startedAt = performance.now()
    const sent = []
    const times = []
    for (const { dueMs, id, isWrite, turn } of requests) {
      while (performance.now() < startedAt + dueMs) await sleep(1)
      const timed = () => times.push({ dueMs, ms: performance.now() - startedAt - dueMs })
      sent.push(isWrite ? this.#write(id, turn) : this.#read(id, turn).then(timed))
    }
    await Promise.all(sent)
    return times
  }

  /** Few pages are read again soon by chance, so each process is asked for a product's page and a related one. */
  async readWhatWasWritten() {
    while (performance.now() < this.#lastWriteAt + GRACE_MS) await sleep(10)
    const pages = [...this.#written].flatMap((id) => [id, pagesShowing(id).at(-1)])
    await this.readAll(pages.flatMap((id) => this.#ports.map(() => id)))
  }

  leave() {
    this.#agent.destroy()
  }
}
