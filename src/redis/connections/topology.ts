// The user's client, whether it is one connection or a Cluster: which node has a key, and how a script gets there.
import slotOf from 'cluster-key-slot'
import type { Cluster, Redis } from 'ioredis'
import type { CacheError } from '../../machine/errors.js'
import { fromRejection, isRedirection } from '../errors.js'
import { PROBE } from '../scripts/signals.js'
import { Commands } from './commands.js'
import { NodeConnection } from './node-connection.js'

export type Client = Redis | Cluster

const SLOTS = 16_384
/** A Cluster has a channel for each run of this many slots, so that a subscriber hears only its own node's notices. */
const SLOTS_PER_CHANNEL = 256

const addressOf = ({ options }: Redis): string => `${options.host}:${options.port}`

/** A primary that holds slots, a key that it has, and the channels of its slots. */
export interface Primary {
  readonly node: NodeConnection
  readonly key: string
  readonly channels: readonly string[]
}

/** A script's arguments, given the channel on which it must publish if it does so. */
export type Arguments = (channel: string, redirected: boolean) => readonly string[]

export class Topology {
  readonly client: Client
  readonly cluster: Cluster | undefined
  /** The client's own. It goes before keys, and neither before channels nor patterns. */
  readonly keyPrefix: string
  /** The channel that every subscriber of this cache listens to. On one server there is no other. */
  readonly channel: string
  readonly prefix: string
  readonly #onChange: () => void
  readonly #nodes = new Map<string, NodeConnection>()
  readonly #commands = new WeakMap<Client, Commands>()
  readonly #slotChannels: string[] = []

  constructor(client: Client, prefix: string, onChange: () => void) {
    const { condition, options } = client as Redis
    this.client = client
    this.cluster = client.isCluster ? (client as Cluster) : undefined
    this.keyPrefix = options.keyPrefix ?? ''
    // Pub/sub ignores both the database and keyPrefix.
    this.channel = `${prefix}:notices:${condition?.select ?? options.db ?? 0}:${this.keyPrefix}`
    this.prefix = prefix
    this.#onChange = onChange
  }

  get nodes(): NodeConnection[] {
    return [...this.#nodes.values()]
  }

  nodeOf(key: string): NodeConnection {
    return this.#node(this.cluster?.slots[slotOf(this.keyPrefix + key)]?.[0] ?? '', key)
  }

  /** The address of each slot's primary, as far as the client knows. */
  owners(): (string | undefined)[] {
    return this.cluster ? Array.from({ length: SLOTS }, (_, slot) => this.cluster?.slots[slot]?.[0]) : []
  }

  primaries(): Primary[] {
    const stem = `${this.prefix}::heartbeat`
    if (!this.cluster) return [{ node: this.nodeOf(stem), key: stem, channels: [] }]
    const channels = new Map<string | undefined, Set<string>>()
    this.owners().forEach((address, slot) => {
      if (address) channels.set(address, (channels.get(address) ?? new Set()).add(this.#slotChannel(slot)))
    })
    // A keyPrefix with a hash tag gives all keys to one primary, so the search for the others' keys has a limit.
    const primaries: Primary[] = []
    for (let n = 0; channels.size > 0 && n < 8 * SLOTS; n++) {
      const key = `${stem}:${n}`
      const address = this.cluster.slots[slotOf(this.keyPrefix + key)]?.[0]
      const own = channels.get(address)
      if (own) primaries.push({ node: this.nodeOf(key), key, channels: [...own] })
      channels.delete(address)
    }
    return primaries
  }

  /** Runs `work` once for each node, with the items whose keys it has. */
  byNode<I>(
    items: readonly I[],
    keyOf: (item: I) => string,
    work: (node: NodeConnection, items: readonly I[]) => Promise<void>,
  ): Promise<unknown> | undefined {
    if (items.length === 0) return undefined
    if (!this.cluster) return work(this.nodeOf(''), items)
    const groups = new Map<NodeConnection, I[]>()
    for (const item of items) {
      const node = this.nodeOf(keyOf(item))
      if (groups.get(node)?.push(item) === undefined) groups.set(node, [item])
    }
    return Promise.all([...groups].map(([node, group]) => work(node, group)))
  }

  /** The node's own client, if it can take commands now. */
  direct({ client }: NodeConnection): Redis | undefined {
    return client?.status === 'ready' && this.client.status === 'ready' ? client : undefined
  }

  /**
   * Runs a script on keys that `node` has. If the Cluster has to route it, it may run on a node that no subscriber
   * expects it on, so it is given the channel that all of them hear.
   */
  script(node: NodeConnection, lua: string, names: readonly string[], args: Arguments): Promise<unknown> {
    const keys = this.keyPrefix ? names.map((name) => this.keyPrefix + name) : names
    const routed = (): Promise<unknown> =>
      this.commands(this.client).run(lua, keys, args(this.channel, !!this.cluster))
    const client = this.cluster && this.direct(node)
    if (!client) return routed()
    const channel = this.#slotChannel(slotOf(keys[0] as string))
    return this.commands(client)
      .run(lua, keys, args(channel, false))
      .catch((rejection: unknown) => {
        if (client.status === 'ready' && !isRedirection(rejection)) throw rejection
        return routed()
      })
  }

  /** Runs a script on one key, and gives its reply or why there is none. */
  runOne(lua: string, key: string, args: Arguments): Promise<unknown> {
    const node = this.nodeOf(key)
    return node.error ? Promise.resolve(node.error) : node.await(this.script(node, lua, [key], args))
  }

  commands(client: Client): Commands {
    let commands = this.#commands.get(client)
    if (!commands) this.#commands.set(client, (commands = new Commands(client)))
    return commands
  }

  close(): void {
    for (const node of this.#nodes.values()) node.close()
  }

  #slotChannel(slot: number): string {
    const run = Math.floor(slot / SLOTS_PER_CHANNEL)
    return (this.#slotChannels[run] ??= `${this.prefix}:slots:${run}:${this.keyPrefix}`)
  }

  /** `key` is one that the node has, through which it is probed. */
  #node(address: string, key: string): NodeConnection {
    const known = this.#nodes.get(address)
    if (known) return known
    const { cluster, client } = this
    let own: Redis | undefined
    const node = new NodeConnection({
      client() {
        if (!cluster) return client as Redis
        if (!own || own.status === 'end')
          own = cluster.nodes('all').find((each) => addressOf(each) === address)
        return own
      },
      probe: () => {
        if (client.status !== 'ready') return undefined
        // No command reaches a node whose breaker is open, so nothing else would reveal its successor.
        cluster?.refreshSlotsCache()
        return this.commands(client).run(PROBE, [this.keyPrefix + key], [])
      },
      classify: (rejection): CacheError => fromRejection(rejection, this.prefix),
      onChange: this.#onChange,
    })
    this.#nodes.set(address, node)
    return node
  }
}
