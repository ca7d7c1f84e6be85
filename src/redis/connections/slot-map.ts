import type { Cluster, ClusterOptions, Redis } from 'ioredis'
import type { Credentials } from './credentials.js'
import { OWN_OPTIONS } from './reconnecting-client.js'
import { FIRST_CONNECTION_MS } from './silence.js'
import { assertOpen, copyOf, type Target } from './template.js'

const addressOf = ({ options }: Redis): string => `${options.host}:${options.port}`

/** Which primary of a Cluster has each slot. A copy of the user's Cluster finds that out, and follows redirections. */
export class SlotMap {
  /** It is replaced when none of the nodes that it knows answers. */
  cluster: Cluster | undefined
  readonly #template: Cluster
  readonly #tlsOfNode: Target['tlsOfNode']
  readonly #credentials: Credentials
  readonly #onRefresh: () => void
  #refreshing: Promise<unknown> | undefined
  #candidate: Cluster | undefined
  #failure: unknown
  #closed = false

  constructor({ template, tlsOfNode }: Target, credentials: Credentials, onRefresh: () => void) {
    this.#template = template as Cluster
    this.#tlsOfNode = tlsOfNode
    this.#credentials = credentials
    this.#onRefresh = onRefresh
  }

  /** The address of the slot's primary, or an empty one if none is known. */
  ownerOf(slot: number): string {
    return this.cluster?.slots[slot]?.[0] ?? ''
  }

  /** A new client of a node. */
  clientOf(address: string): Redis {
    const node = this.cluster?.nodes('all').find((each) => addressOf(each) === address)
    if (node) return copyOf(node)
    throw this.#failure ?? new Error('no node of the Cluster is known to have the key.')
  }

  /** Reads the map again. It gives the reason if that fails. */
  refresh(): Promise<unknown> {
    return (this.#refreshing ??= this.#read()
      .catch((reason: unknown) => reason)
      .then((failure) => {
        this.#refreshing = undefined
        return (this.#failure = failure)
      }))
  }

  close(): void {
    this.#closed = true
    this.cluster?.disconnect()
    this.#candidate?.disconnect()
  }

  async #read(): Promise<void> {
    assertOpen(this.#template)
    await this.#credentials.renew()
    const known = this.cluster
    if (known?.status === 'ready' && !(await new Promise((done) => known.refreshSlotsCache(done)))) return
    if (this.#closed) return
    const cluster = (this.#candidate = this.#template.duplicate([], this.#options() as never))
    let nodeError: unknown
    cluster.on('error', () => {})
    const onNodeError = (error: unknown): void => void (nodeError ??= error)
    cluster.on('node error', onNodeError)
    cluster.on('+node', (node) => this.#setUp(node, onNodeError))
    await cluster.connect().catch((reason: unknown) => Promise.reject(nodeError ?? reason))
    if (this.#closed) return cluster.disconnect()
    known?.disconnect()
    this.cluster = cluster.on('refresh', this.#onRefresh)
    this.#onRefresh()
  }

  /** ioredis has made the client, and has not connected it yet. */
  #setUp(node: Redis, onError: (error: unknown) => void): void {
    if (this.#tlsOfNode) node.options.tls = this.#tlsOfNode(node.options.host as string)
    this.#credentials.keepCurrent(node)
    node.on('connect', () => node.stream.unref())
    // ioredis asks for the slots through a copy, and drops its errors, such as a certificate that does not match.
    const duplicate = node.duplicate.bind(node)
    node.duplicate = ((options: never) => duplicate(options).on('error', onError)) as Redis['duplicate']
    // ioredis does not handle a failure of the ASKING that it sends before a redirected command, which would end the process.
    const asking = node.asking.bind(node)
    node.asking = () => asking().catch(() => 'OK')
  }

  #options(): ClusterOptions {
    const limits = { connectTimeout: FIRST_CONNECTION_MS, socketTimeout: FIRST_CONNECTION_MS }
    return {
      lazyConnect: true,
      clusterRetryStrategy: () => null,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      slotsRefreshInterval: 0,
      maxRedirections: 16,
      scaleReads: 'master',
      shardedSubscribers: false,
      keyPrefix: '',
      enableAutoPipelining: false,
      enableReadyCheck: false,
      enableOfflineQueue: true,
      redisOptions: { ...this.#template.options.redisOptions, ...OWN_OPTIONS, ...limits } as never,
    }
  }
}
