import type { Redis } from 'ioredis'
import { isReply } from '../../redis/errors.js'
import { connectOnce, parseUrl } from '../connection.js'
import { messageOf } from '../outcome.js'

/** A slot that is migrating takes a MOVED and then an ASK. */
const MOST_REDIRECTS = 2

/** Sends one command to the node. */
export type Send = <A>(command: (client: Redis) => Promise<A>) => Promise<A>

/** Runs `read`, which is about one key, where that key is. It follows a Cluster's redirection, so any node will do. */
export async function atOwner<A>(url: string, read: (send: Send) => Promise<A>): Promise<A> {
  const node = parseUrl(url)
  for (let redirects = 0, asking = false; ; redirects++) {
    const client = await connectOnce(node.href)
    try {
      return await read(async (command) => {
        if (asking) await client.asking()
        return command(client)
      })
    } catch (error) {
      const [, kind, host, port] = /^(MOVED|ASK) \d+ (.*):(\d+)$/.exec(messageOf(error)) ?? []
      if (!isReply(error) || port === undefined || redirects === MOST_REDIRECTS) throw error
      if (host) node.hostname = host.includes(':') ? `[${host}]` : host
      node.port = port
      asking = kind === 'ASK'
    } finally {
      client.disconnect()
    }
  }
}
