import { Redis } from 'ioredis'
import { isReply, messageOf as describeFailure } from '../redis/errors.js'
import { tlsTo } from '../redis/tls.js'
import { parseUrl as parseRedisUrl } from '../redis/url.js'
import { asUsage } from './outcome.js'

const TIMEOUT_MS = 3000

export const parseUrl = (text: string): URL => asUsage(() => parseRedisUrl(text))

/** A connection for one command of the CLI: it never waits long and never reconnects. */
export async function connectOnce(text: string): Promise<Redis> {
  const url = parseUrl(text)
  const client = new Redis(url.href, {
    ...(url.protocol === 'rediss:' && { tls: tlsTo(url.hostname) }),
    lazyConnect: true,
    retryStrategy: () => null,
    connectTimeout: TIMEOUT_MS,
    commandTimeout: TIMEOUT_MS,
    disconnectTimeout: 0,
    // The check needs INFO, which a user may lack.
    enableReadyCheck: false,
  })
  // ioredis tells the reason only by this event, and goes on in database 0 if SELECT fails.
  let reason: unknown
  client.on('error', (error) => (reason ??= error))
  try {
    await client.connect()
    await client.ping().catch((error: unknown) => {
      if (!String(error).includes('NOPERM')) throw error
    })
    if (reason === undefined) return client
  } catch (error) {
    reason ??= error
  }
  client.disconnect()
  throw new Error(`Cannot use ${url.host}: ${describeFailure(reason)}`)
}

export interface SlotRange {
  readonly first: number
  readonly last: number
  readonly url: string
}

/** The slots of each primary, or nothing if this is not a Cluster. */
export async function slotsAt(client: Redis, url: string): Promise<SlotRange[] | undefined> {
  try {
    const ranges = (await client.cluster('SLOTS')).map(([first, last, primary]) => {
      const [host, port] = primary ?? []
      const node = parseUrl(url)
      if (host) node.hostname = String(host).includes(':') ? `[${String(host)}]` : String(host)
      node.port = String(port)
      return { first, last, url: node.href }
    })
    return ranges.sort((a, b) => a.first - b.first)
  } catch (error) {
    if (!isReply(error)) throw error
    // Taking a Cluster for one server would leave most of its records behind, unnoticed.
    if (/\bmode,cluster\b/.test(String(await client.call('HELLO').catch(() => '')))) throw error
    return undefined
  }
}

/** The same, but nothing if the server is the only primary. A single endpoint is used as one server, whatever is behind it. */
export async function primariesAt(client: Redis, url: string): Promise<SlotRange[] | undefined> {
  const [ranges, role] = await Promise.all([slotsAt(client, url), client.role().catch(() => [])])
  return new Set(ranges?.map((range) => range.url)).size > (role[0] === 'slave' ? 0 : 1) ? ranges : undefined
}
