// What `redisStore` takes, and the ioredis client that stands for it.
import { isIP } from 'node:net'
import { checkServerIdentity, type ConnectionOptions } from 'node:tls'
import { Cluster, type NatMap, Redis, type RedisOptions } from 'ioredis'
import type { Duration } from '../options/duration.js'
import { Options } from '../options/options.js'
import { CacheError } from '../machine/errors.js'
import { parseUrl } from './url.js'

/** Where Redis is. Give one of `url`, `host`, `path`, `sentinels` and `cluster`. The other names are those of ioredis. */
export interface RedisAddress {
  /** `redis://[user:password@]host[:port][/db]`, or `rediss://` for TLS. */
  readonly url?: string | URL | undefined
  readonly host?: string | undefined
  readonly port?: number | string | undefined
  /** The version of IP: 4, 6, or 0 for either. */
  readonly family?: number | undefined
  /** The path of a Unix socket. */
  readonly path?: string | undefined
  /** The Sentinels, which need the `name` of the primary. */
  readonly sentinels?: readonly Node[] | undefined
  readonly name?: string | undefined
  readonly sentinelUsername?: string | undefined
  readonly sentinelPassword?: string | undefined
  readonly sentinelTLS?: ConnectionOptions | undefined
  /** One or more nodes of a Cluster. The user, the password and TLS of the first URL apply to all nodes. */
  readonly cluster?: readonly (string | URL | Node)[] | undefined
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
const NAMES = [...new Set([...PLACES, ...TEXTS, 'port', 'family', 'db', 'tls', 'sentinelTLS', 'natMap'])]

const invalid = (message: string): CacheError => new CacheError('InvalidOption', message)

function optionsIn(url: unknown): RedisOptions {
  const { options } = new Redis(parseUrl(url).href, { lazyConnect: true })
  const { host, port, db, username, password, family, tls } = options
  return { host, port, db, username, password, family: Number(family), tls } as RedisOptions
}

const isUrl = (given: unknown): given is string | URL => typeof given === 'string' || given instanceof URL
const isNode = (node: unknown): boolean => typeof Object(node).host === 'string'
const isListOf = (accepts: (item: unknown) => boolean) => (list: unknown) =>
  Array.isArray(list) && list.length > 0 && list.every(accepts)

function checked(address: unknown): RedisAddress {
  if (isUrl(address)) return { url: address }
  if (typeof address !== 'object' || address === null || 'connect' in address) {
    throw invalid(
      "`redisStore` takes a URL such as 'redis://localhost:6379', an object of options, or an ioredis client. " +
        (address ? 'For a client of another library, give its URL.' : `It was given ${String(address)}.`),
    )
  }
  const given = address as RedisAddress
  const options = new Options(given, 'redisStore', NAMES)
  const places = PLACES.filter((name) => options.raw(name) !== undefined).length
  if (places > 1 || (places === 0 && given.port === undefined))
    throw invalid(`\`redisStore\` needs exactly one of the options ${PLACES.join(', ')}.`)
  for (const name of TEXTS)
    if (!['string', 'undefined'].includes(typeof options.raw(name)))
      throw options.refusal(name, 'must be text')
  if (/[/@]/.test(given.host ?? ''))
    throw options.refusal('host', 'must be a name or an address. Give a URL as `url`')
  options.get('port', 'a port number', (port) => /^[1-9]\d*$/.test(String(port)) && Number(port) < 2 ** 16)
  options.get('family', '0, 4 or 6', (family) => [0, 4, 6].includes(family as number))
  options.get('tls', 'true, false or an object', (tls) => ['boolean', 'object'].includes(typeof tls))
  options.count('db', 0)
  if (given.sentinels && !(isListOf(isNode)(given.sentinels) && given.name))
    throw options.refusal(
      'sentinels',
      'must be a list of `{ host, port }`, with the `name` of the primary beside it',
    )
  if (given.cluster && !isListOf((node) => isUrl(node) || isNode(node))(given.cluster))
    throw options.refusal('cluster', 'must be a list of URLs or of `{ host, port }`')
  return given
}

/** A client that never connects. The store copies its options. */
export function templateFor(address: unknown): Redis | Cluster {
  const { url, cluster, tls: givenTls, natMap, ...rest } = checked(address)
  const nodes = (cluster ?? (url === undefined ? [] : [url])).map((node): RedisOptions =>
    isUrl(node) ? optionsIn(node) : node,
  )
  const own = Object.fromEntries(Object.entries(rest).filter(([, setting]) => setting !== undefined))
  const { tls: urlTls, ...merged }: RedisOptions = { ...nodes[0], ...own }
  const { host = '' } = merged
  // Some services choose the database by the name in the TLS handshake, and Node does not send one by itself.
  const named = !cluster && host !== '' && isIP(host) === 0 && { servername: host }
  // Some Clusters name their nodes by address, and give all of them the certificate of the name that clients start from.
  const either: ConnectionOptions | undefined = cluster && {
    checkServerIdentity: (node, cert) => checkServerIdentity(node, cert) && checkServerIdentity(host, cert),
  }
  const tls =
    (givenTls ?? urlTls)
      ? { tls: { ...named, ...either, ...(typeof givenTls === 'object' && givenTls) } }
      : undefined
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
