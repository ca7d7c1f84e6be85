// What `redisStore` takes, and the ioredis client that stands for it.
import { isIP } from 'node:net'
import type { ConnectionOptions } from 'node:tls'
import { Cluster, type NatMap, Redis, type RedisOptions } from 'ioredis'
import type { Duration } from '../encoding/duration.js'
import { Options } from '../encoding/options.js'
import { CacheError } from '../machine/errors.js'

/** Where Redis is. Give one of `url`, `host`, `path`, `sentinels` and `cluster`. The other names are those of ioredis. */
export interface RedisAddress {
  /** `redis://[user:password@]host[:port][/db]`, or `rediss://` for TLS. */
  readonly url?: string | undefined
  readonly host?: string | undefined
  readonly port?: number | undefined
  /** The path of a Unix socket. */
  readonly path?: string | undefined
  /** The Sentinels, which need the `name` of the primary. */
  readonly sentinels?: readonly Node[] | undefined
  readonly name?: string | undefined
  readonly sentinelUsername?: string | undefined
  readonly sentinelPassword?: string | undefined
  readonly sentinelTLS?: ConnectionOptions | undefined
  /** One or more nodes of a Cluster. The user, the password and TLS of the first URL apply to all nodes. */
  readonly cluster?: readonly (string | Node)[] | undefined
  readonly username?: string | undefined
  readonly password?: string | undefined
  readonly db?: number | undefined
  /** `true`, or the options of `tls.connect`. */
  readonly tls?: boolean | ConnectionOptions | undefined
  /** Goes before every Redis key. */
  readonly keyPrefix?: string | undefined
  /** Maps the addresses that Sentinels or Cluster nodes give to ones that this host can reach. */
  readonly natMap?: NatMap | undefined
}

interface Node {
  readonly host: string
  readonly port: number
}

/** The second argument of `redisStore`. */
export interface RedisStoreOptions {
  /** How long Redis may be silent before reads go on without it. Two round trips are added. Default: `'250ms'`. */
  readonly readTimeout?: Duration | undefined
}

const PLACES = ['url', 'host', 'path', 'sentinels', 'cluster']
const TEXTS = 'host path name sentinelUsername sentinelPassword username password keyPrefix'.split(' ')
const NAMES = [...new Set([...PLACES, ...TEXTS, 'port', 'db', 'tls', 'sentinelTLS', 'natMap'])]

const invalid = (message: string): CacheError => new CacheError('InvalidOption', message)

function decodes(text: string): boolean {
  try {
    decodeURIComponent(text)
    return true
  } catch {
    return false
  }
}

/** The options that a URL stands for. No message repeats the URL, which may hold a password. */
function optionsIn(text: unknown): RedisOptions {
  const url = typeof text === 'string' && URL.canParse(text) ? new URL(text) : undefined
  // An unencoded `/` or `#` in a password puts a part of it in the host.
  const isWhole = url && url.hostname !== '' && /^\/?\d*$/.test(url.pathname) && url.hash === ''
  if (!isWhole || !/^rediss?:$/.test(url.protocol) || !decodes(url.username + url.password)) {
    throw invalid(
      'The URL of Redis must look like redis://[user:password@]host[:port][/db], or rediss:// for TLS. ' +
        'Percent-encode special characters in a password.',
    )
  }
  const { host, port, db, username, password, family, tls } = new Redis(url.href, { lazyConnect: true })
    .options
  return { host, port, db, username, password, family: Number(family), tls } as RedisOptions
}

const isNode = (node: unknown): boolean => typeof Object(node).host === 'string'
const isListOf = (accepts: (item: unknown) => boolean) => (list: unknown) =>
  Array.isArray(list) && list.length > 0 && list.every(accepts)

/** A client that never connects. The store copies its options. */
export function templateFor(address: unknown): Redis | Cluster {
  const isPlain = typeof address === 'object' && address !== null && !('connect' in address)
  if (typeof address !== 'string' && !isPlain) {
    throw invalid(
      "`redisStore` takes a URL such as 'redis://localhost:6379', an object of options, or an ioredis client. " +
        (address ? 'For a client of another library, give its URL.' : `It was given ${String(address)}.`),
    )
  }
  const given: RedisAddress = typeof address === 'string' ? { url: address } : (address as RedisAddress)
  const options = new Options(given, 'redisStore', NAMES)
  if (PLACES.filter((name) => options.raw(name) !== undefined).length !== 1)
    throw invalid(`\`redisStore\` needs exactly one of the options ${PLACES.join(', ')}.`)
  for (const name of TEXTS)
    if (!['string', 'undefined'].includes(typeof options.raw(name)))
      throw options.refusal(name, 'must be text')
  options.count('port', 1)
  options.count('db', 0)
  const { url, cluster, tls: givenTls, natMap, ...rest } = given
  if (rest.sentinels && !(isListOf(isNode)(rest.sentinels) && rest.name))
    throw options.refusal(
      'sentinels',
      'must be a list of `{ host, port }`, with the `name` of the primary beside it',
    )
  if (cluster && !isListOf((node) => typeof node === 'string' || isNode(node))(cluster))
    throw options.refusal('cluster', 'must be a list of URLs or of `{ host, port }`')

  const nodes = (cluster ?? (url === undefined ? [] : [url])).map((node): RedisOptions =>
    typeof node === 'string' ? optionsIn(node) : node,
  )
  const own = Object.fromEntries(Object.entries(rest).filter(([, setting]) => setting !== undefined))
  const { tls: urlTls, ...merged }: RedisOptions = { ...nodes[0], ...own }
  const { host = '' } = merged
  // Some services choose the database by the name in the TLS handshake, and Node does not send one by itself.
  const named = !cluster && host !== '' && isIP(host) === 0 && { servername: host }
  const tls =
    (givenTls ?? urlTls) ? { tls: { ...named, ...(typeof givenTls === 'object' && givenTls) } } : undefined
  const shared = { lazyConnect: true, ...(natMap && { natMap }) }
  if (!cluster)
    return new Redis({ ...merged, ...tls, ...shared, enableTLSForSentinelMode: tls !== undefined } as never)
  return new Cluster(
    nodes.map(({ host, port }) => ({ host, port })),
    {
      ...shared,
      redisOptions: { ...merged, ...tls } as never,
      // A certificate is for the node's name, which ioredis would replace with its address.
      ...(tls && { dnsLookup: (name, found) => found(null, name) }),
    },
  )
}
