import { Redis } from 'ioredis'
import { messageOf, UsageError } from './outcome.js'

const TIMEOUT_MS = 3000

/** Refuses anything but a Redis URL. The message never repeats the text, which may hold a password. */
export function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (url && /^rediss?:$/.test(url.protocol) && url.hostname !== '' && /^\/?\d*$/.test(url.pathname)) {
    // ioredis would take a query as options, and an unencoded `?` or `#` puts part of a password in the host.
    if (url.search === '' && url.hash === '' && decodes(url.username) && decodes(url.password)) return url
  }
  throw new UsageError(
    'The URL must look like redis://[user:password@]host[:port][/db], or rediss:// for TLS. ' +
      'Percent-encode special characters in a password.',
  )
}

/** A URL may hold a bare `%`, on which ioredis throws. */
function decodes(text: string): boolean {
  try {
    decodeURIComponent(text)
    return true
  } catch {
    return false
  }
}

/** A connection for one command of the CLI: it never waits long and never reconnects. */
export async function connectOnce(text: string): Promise<Redis> {
  const url = parseUrl(text)
  const client = new Redis(url.href, {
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
  throw new Error(`Cannot use ${url.host}: ${withoutPassword(messageOf(reason), url)}`)
}

/** A server that does not know AUTH or HELLO quotes their arguments. */
const withoutPassword = (message: string, { password }: URL) =>
  password === '' ? message : message.replace(/, with args beginning with.*/s, '')

/** Whether Redis answered with an error, as opposed to not answering. */
export const isReply = (error: unknown): boolean => error instanceof Error && error.name === 'ReplyError'

interface SlotRange {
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
