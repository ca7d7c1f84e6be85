// Reads Redis for a command without a cache, which would write a heartbeat: one server, or every primary of a Cluster.
import slotOf from 'cluster-key-slot'
import type { Redis } from 'ioredis'
import { isReply } from '../redis/errors.js'
import { connectOnce, parseUrl, primariesAt, type SlotRange } from './connection.js'
import { messageOf } from './outcome.js'

/** How many keys one command looks at, or how many commands wait at once. This keeps Redis free for the application. */
export const PAGE = 1000
/** A slot that is migrating takes a MOVED and then an ASK. */
const MOST_REDIRECTS = 2

/** The text as a pattern that matches only itself. */
export const literally = (text: string): string => text.replace(/[\\*?[\]]/g, '\\$&')

/** Whether the user's ACL forbids the command. */
export const isForbidden = (error: unknown): boolean => messageOf(error).startsWith('NOPERM')

export function* pagesOf<A>(items: readonly A[], size = PAGE): Generator<A[]> {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size)
}

export class Keyspace {
  readonly url: string
  readonly #clients = new Map<string, Promise<Redis>>()
  #ranges: Promise<readonly SlotRange[] | undefined> | undefined

  constructor(url: string) {
    this.url = url
  }

  /** Sends one command about `key` to the node that has it. */
  async at<A>(key: string, command: (client: Redis) => Promise<A>): Promise<A> {
    // A user who may not ask for the slots is redirected instead.
    const ranges = await this.#slots().catch(() => undefined)
    const slot = ranges ? slotOf(key) : 0
    let url = ranges?.find(({ first, last }) => first <= slot && slot <= last)?.url ?? this.url
    for (let redirects = 0, asking = false; ; redirects++) {
      const client = await this.#client(url)
      try {
        return asking ? (await Promise.all([client.asking(), command(client)]))[1] : await command(client)
      } catch (error) {
        const [, kind, host, port] = /^(MOVED|ASK) \d+ (.*):(\d+)$/.exec(messageOf(error)) ?? []
        if (!isReply(error) || port === undefined || redirects === MOST_REDIRECTS) throw error
        const node = parseUrl(url)
        if (host) node.hostname = host.includes(':') ? `[${host}]` : host
        node.port = port
        url = node.href
        asking = kind === 'ASK'
      }
    }
  }

  /** Pages of the keys that match. A key may come twice. */
  async *scan(pattern: string): AsyncGenerator<string[]> {
    for await (const client of this.primaries()) {
      let cursor = '0'
      do {
        const [next, keys] = await client.scan(cursor, 'MATCH', pattern, 'COUNT', PAGE)
        cursor = next
        if (keys.length > 0) yield keys
      } while (cursor !== '0')
    }
  }

  /** It connects to each when its turn comes. */
  async *primaries(): AsyncGenerator<Redis> {
    const urls = (await this.#slots())?.map(({ url }) => url) ?? [this.url]
    for (const url of new Set(urls)) yield await this.#client(url)
  }

  /** Whether a cache must connect as to a Cluster. */
  async isCluster(): Promise<boolean> {
    return (await this.#slots()) !== undefined
  }

  /** The node that the URL names. */
  first(): Promise<Redis> {
    return this.#client(this.url)
  }

  async close(): Promise<void> {
    for (const client of await Promise.allSettled(this.#clients.values()))
      if (client.status === 'fulfilled') client.value.disconnect()
  }

  #slots(): Promise<readonly SlotRange[] | undefined> {
    return (this.#ranges ??= this.first().then((client) => primariesAt(client, this.url)))
  }

  #client(url: string): Promise<Redis> {
    let client = this.#clients.get(url)
    if (!client) this.#clients.set(url, (client = connectOnce(url)))
    return client
  }
}

export async function withKeyspace<A>(url: string, work: (keyspace: Keyspace) => Promise<A>): Promise<A> {
  const keyspace = new Keyspace(url)
  try {
    return await work(keyspace)
  } finally {
    await keyspace.close()
  }
}
