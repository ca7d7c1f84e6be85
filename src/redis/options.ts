// What `redisStore` takes, and the ioredis client that stands for it.
import type { ConnectionOptions } from 'node:tls'
import { Cluster, type NatMap, Redis, type RedisOptions } from 'ioredis'
import type { Duration } from '../options/duration.js'
import { Options } from '../options/options.js'
import { CacheError } from '../machine/errors.js'
import type { PasswordSource, Target } from './connections/template.js'
import { tlsTo, tlsToNode } from './tls.js'
import { parseUrl } from './url.js'

/** Where Redis is. Give one of `url`, `host`, `path`, `sentinels` and `cluster`. The other names are those of ioredis. */
export interface RedisAddress {
  /** `redis://[user:password@]host[:port][/db]`, or `rediss://` for TLS. `valkey://` and `valkeys://` are the same. */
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
  /** A function is called for each new connection and once a minute, so the password can change. */
  readonly password?: string | PasswordSource | undefined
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
const TEXTS = 'host path name sentinelUsername sentinelPassword username keyPrefix'.split(' ')
const NAMES = [
  ...new Set([...PLACES, ...TEXTS, 'password', 'port', 'family', 'db', 'tls', 'sentinelTLS', 'natMap']),
]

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
  if (!['string', 'function', 'undefined'].includes(typeof given.password))
    throw options.refusal('password', 'must be text, or a function that returns it')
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

/** Its template is a client that never connects. */
export function targetOf(address: unknown): Target {
  const { url, cluster, tls: givenTls, natMap, ...rest } = checked(address)
  const nodes = (cluster ?? (url === undefined ? [] : [url])).map((node): RedisOptions =>
    isUrl(node) ? optionsIn(node) : node,
  )
  const passwordSource = typeof rest.password === 'function' ? rest.password : undefined
  const own = Object.fromEntries(
    Object.entries(rest).filter(([, setting]) => setting !== undefined && setting !== passwordSource),
  )
  const { tls: urlTls, ...merged }: RedisOptions = { ...nodes[0], ...own }
  const { host = '' } = merged
  const isSecure = Boolean(givenTls ?? urlTls)
  const ownTls = typeof givenTls === 'object' ? givenTls : {}
  const shared = { lazyConnect: true, ...(natMap && { natMap }) }
  if (!cluster) {
    const tls = isSecure && { tls: { ...tlsTo(host), ...ownTls } }
    const template = new Redis({ ...merged, ...tls, ...shared, enableTLSForSentinelMode: isSecure } as never)
    return { template, passwordSource }
  }
  const template = new Cluster(
    nodes.map(({ host, port }) => ({ host, port })),
    {
      ...shared,
      redisOptions: { ...merged, ...(isSecure && { tls: ownTls }) } as never,
      // A certificate is for the node's name, which ioredis would replace with its address.
      ...(isSecure && { dnsLookup: (name, found) => found(null, name) }),
    },
  )
  const tlsOfNode = (node: string): ConnectionOptions => ({ ...tlsToNode(node, host), ...ownTls })
  return { template, passwordSource, tlsOfNode: isSecure ? tlsOfNode : undefined }
}
