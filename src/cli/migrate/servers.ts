// The servers that a migration works on: one, or each primary of a Cluster.
import slotOf from 'cluster-key-slot'
import type { Redis } from 'ioredis'
import { Commands } from '../../redis/connections/commands.js'
import { millisOf } from '../../redis/records/format.js'
import { connectOnce, slotsAt } from '../connection.js'
import { messageOf } from '../outcome.js'
import type { Hash } from './format-1.js'

const PAGE = 1000
const GLOB = /[\\*?[\]]/g

/** One server. Commands that are sent in the same tick go out in one write. */
export class Server {
  readonly #client: Redis
  readonly #commands: Commands

  constructor(client: Redis) {
    this.#client = client
    this.#commands = new Commands(client)
  }

  send(name: string, ...args: string[]): Promise<unknown> {
    this.#gather()
    return this.#commands.send(name, args)
  }

  run(lua: string, key: string, ...args: readonly string[]): Promise<unknown> {
    this.#gather()
    return this.#commands.run(lua, [key], args)
  }

  /** It is empty if the key holds anything but a hash. */
  async hash(key: string): Promise<Hash> {
    this.#gather()
    try {
      return await this.#client.hgetall(key)
    } catch (error) {
      if (messageOf(error).startsWith('WRONGTYPE')) return {}
      throw error
    }
  }

  async nowMs(): Promise<number> {
    return millisOf(await this.#client.time())
  }

  /** Pages of the keys that begin with `start`. A key may come twice. */
  async *scan(start: string): AsyncGenerator<string[]> {
    const pattern = `${start.replace(GLOB, '\\$&')}*`
    let cursor = '0'
    do {
      const page = await this.#client.scan(cursor, 'MATCH', pattern, 'COUNT', PAGE)
      cursor = page[0]
      yield page[1]
    } while (cursor !== '0')
  }

  #gather(): void {
    const { stream } = this.#client
    if (stream.writableCorked > 0) return
    stream.cork()
    process.nextTick(() => stream.uncork())
  }
}

export interface Servers {
  readonly all: readonly Server[]
  of(key: string): Server
}

const slotsMoved = (): Error =>
  new Error('Slots of the Cluster moved during the migration. Run it again when they have settled.')

/** Runs `work` with a connection to each primary. Any node of a Cluster will do for `url`. */
export async function withServers<A>(url: string, work: (servers: Servers) => Promise<A>): Promise<A> {
  const first = await connectOnce(url)
  const clients = [first]
  try {
    const ranges = await slotsAt(first, url)
    const byUrl = new Map(ranges ? [] : [[url, new Server(first)]])
    const owners: Server[] = []
    for (const range of ranges ?? []) {
      let server = byUrl.get(range.url)
      if (!server) {
        const client = await connectOnce(range.url)
        clients.push(client)
        byUrl.set(range.url, (server = new Server(client)))
      }
      for (let slot = range.first; slot <= range.last; slot++) owners[slot] = server
    }
    const all = [...byUrl.values()]
    const result = await work({
      all,
      of(key) {
        const server = ranges ? owners[slotOf(key)] : all[0]
        if (!server) throw new Error('Some slots of the Cluster have no primary.')
        return server
      },
    })
    // A record that moved to a node which had been scanned was missed.
    if (ranges && JSON.stringify(await slotsAt(first, url)) !== JSON.stringify(ranges)) throw slotsMoved()
    return result
  } catch (error) {
    throw /^(MOVED|ASK) /.test(messageOf(error)) ? slotsMoved() : error
  } finally {
    for (const client of clients) client.disconnect()
  }
}
