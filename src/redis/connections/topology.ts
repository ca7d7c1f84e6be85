// One server or a Cluster: which node has a key, and how a script gets there.
import { randomBytes } from 'node:crypto'
import slotOf from 'cluster-key-slot'
import type { Cluster, Redis } from 'ioredis'
import type { CacheError } from '../../machine/errors.js'
import { fromRejection, isRedirection, unavailable } from '../errors.js'
import { Commands } from './commands.js'
import { Credentials } from './credentials.js'
import { LOGGING_SENDER, noticeChannel } from './notices.js'
import { PrimaryClient } from './primary-client.js'
import { Sentinels } from './sentinels.js'
import { SlotMap } from './slot-map.js'
import { assertOpen, copyOf, type Target } from './template.js'

const SLOTS = 16_384
/** A Cluster has a channel for each run of this many slots, so that a subscriber hears only its own node's notices. */
const SLOTS_PER_CHANNEL = 256

/** A primary that holds slots, its heartbeat's key, and the channels of its slots. */
export interface Primary {
  readonly address: string
  readonly key: string
  readonly channels: readonly string[]
}

/** A script's arguments, given the channel on which it must publish if it does so. */
export type Arguments = (channel: string, redirected: boolean) => readonly string[]

export interface TopologyHost {
  verify(address: string, commands: Commands): Promise<void>
  check(address: string, commands: Commands, error: CacheError): Promise<unknown>
  /** A node's breaker has opened or closed, or it has a new connection. */
  onNodeChange(): void
  onSlotsRead(): void
  /** A Sentinel has announced a new primary. */
  onNewPrimary(): void
}

export interface Settings extends Target {
  readonly prefix: string
  readonly timeoutMs: number
  /** Whether the session keeps the process alive, since no client of the user's does. */
  readonly keepsAlive: boolean
}

export class Topology {
  /** Only a Cluster has one. */
  readonly slots: SlotMap | undefined
  readonly sentinels: Sentinels
  readonly credentials: Credentials
  /** Whether keys may be in different shards, so that a command takes only one. A single endpoint can hide several. */
  sharded: boolean
  /** Cleared for good once a plain read has been answered by a replica that lags. */
  plainReads = true
  /** The template's own. It goes before keys, and neither before channels nor patterns. */
  readonly keyPrefix: string
  /** The channel that every subscriber of this cache listens to. On one server there is no other. */
  readonly channel: string
  readonly prefix: string
  /** Names this session in its notices and its heartbeats' keys. */
  readonly sender = LOGGING_SENDER + randomBytes(6).toString('base64url')
  readonly #settings: Settings
  readonly #host: TopologyHost
  readonly #db: number
  readonly #nodes = new Map<string, PrimaryClient>()
  readonly #slotChannels: string[] = []
  #closed = false

  constructor(settings: Settings, host: TopologyHost) {
    const { template, prefix } = settings
    const { condition, options } = template as Redis
    this.credentials = new Credentials(template, settings.passwordSource)
    this.slots = template.isCluster
      ? new SlotMap(settings, this.credentials, () => host.onSlotsRead())
      : undefined
    this.sentinels = new Sentinels(template as Redis, () => host.onNewPrimary())
    this.sharded = template.isCluster
    this.keyPrefix = options.keyPrefix ?? ''
    this.#db = condition?.select ?? options.db ?? 0
    this.channel = noticeChannel(prefix, this.#db, this.keyPrefix)
    this.prefix = prefix
    this.#settings = settings
    this.#host = host
  }

  get nodes(): PrimaryClient[] {
    return [...this.#nodes.values()]
  }

  sockets(): Redis['stream'][] {
    const sockets: Redis['stream'][] = []
    for (const { commands } of this.#nodes.values()) if (commands) sockets.push(commands.client.stream)
    return sockets
  }

  nodeOf(key: string): PrimaryClient {
    return this.nodeAt(this.slots ? this.slots.ownerOf(slotOf(this.keyPrefix + key)) : '')
  }

  /** The node's connection, which is made on first use. One server has the empty address. */
  nodeAt(address: string): PrimaryClient {
    const known = this.#nodes.get(address)
    if (known) return known
    const node = new PrimaryClient({
      timeoutMs: this.#settings.timeoutMs,
      create: (failures) => this.clientOf(address, failures),
      signIn: (client) => this.credentials.signIn(client),
      verify: (commands) => this.#host.verify(address, commands),
      check: (commands, error) => this.#host.check(address, commands, error),
      classify: (rejection) => this.classify(rejection),
      onChange: () => this.#host.onNodeChange(),
      onFailure: () => void this.slots?.refresh(),
    })
    this.#nodes.set(address, node)
    if (this.#closed) node.close()
    return node
  }

  clientOf(address: string, failures: number): Redis {
    const { template } = this.#settings
    assertOpen(template)
    if (this.slots) return this.slots.clientOf(address)
    return copyOf(template as Redis, { db: this.#db, ...this.sentinels.optionsAfter(failures) })
  }

  classify(rejection: unknown): CacheError {
    const { message } = rejection as Error
    if (message.includes('CROSSSLOT')) this.sharded = true
    return this.slots && message.startsWith('MOVED')
      ? unavailable(message)
      : fromRejection(rejection, this.prefix)
  }

  /** The address of each slot's primary. */
  owners(): string[] {
    const { slots } = this
    return slots ? Array.from({ length: SLOTS }, (_, slot) => slots.ownerOf(slot)) : ['']
  }

  primaries(): Primary[] {
    const stem = `${this.prefix}::heartbeat:${this.sender}`
    if (!this.slots) return [{ address: '', key: stem, channels: [] }]
    const channels = new Map<string, Set<string>>()
    this.owners().forEach((address, slot) => {
      if (address) channels.set(address, (channels.get(address) ?? new Set()).add(this.#slotChannel(slot)))
    })
    // A keyPrefix with a hash tag gives all keys to one primary, so the search for the others' keys has a limit.
    const primaries: Primary[] = []
    for (let n = 0; channels.size > 0 && n < 8 * SLOTS; n++) {
      const key = `${stem}:${n}`
      const address = this.slots.ownerOf(slotOf(this.keyPrefix + key))
      const own = channels.get(address)
      if (own) primaries.push({ address, key, channels: [...own] })
      channels.delete(address)
    }
    return primaries
  }

  /** Lets go of the nodes that have no slot any more. */
  keepOnly(addresses: ReadonlySet<string>): void {
    for (const [address, node] of this.#nodes)
      if (!addresses.has(address) && this.#nodes.delete(address)) node.retire()
  }

  /** Runs `work` once for each node, with the items whose keys it has. */
  byNode<I>(
    items: readonly I[],
    keyOf: (item: I) => string,
    work: (node: PrimaryClient, items: readonly I[]) => Promise<void>,
  ): Promise<unknown> | undefined {
    if (items.length === 0) return undefined
    if (!this.slots) return work(this.nodeAt(''), items)
    const groups = new Map<PrimaryClient, I[]>()
    for (const item of items) {
      const node = this.nodeOf(keyOf(item))
      if (groups.get(node)?.push(item) === undefined) groups.set(node, [item])
    }
    return Promise.all([...groups].map(([node, group]) => work(node, group)))
  }

  /**
   * Runs a script on keys that the node behind `commands` has. If it is redirected, it may run on a node that no subscriber
   * expects it on, so it is then given the channel that all of them hear.
   */
  script(commands: Commands, lua: string, names: readonly string[], args: Arguments): Promise<unknown> {
    const keys = this.keyPrefix ? names.map((name) => this.keyPrefix + name) : names
    const { slots } = this
    if (!slots) return commands.run(lua, keys, args(this.channel, false))
    const slot = slotOf(keys[0] as string)
    return commands.run(lua, keys, args(this.#slotChannel(slot), false)).catch(async (rejection: unknown) => {
      if (!isRedirection(rejection)) throw rejection
      const reply = await new Commands(slots.cluster as Cluster, slot).run(
        lua,
        keys,
        args(this.channel, true),
      )
      // The slot's owner may be a replica that has taken over. It must be verified before its reply is used.
      await this.nodeOf(names[0] as string).ping()
      return reply
    })
  }

  /** Runs a script on one key, and gives its reply or why there is none. */
  runOne(lua: string, key: string, args: Arguments): Promise<unknown> {
    return this.nodeOf(key).requestOne((commands) => this.script(commands, lua, [key], args))
  }

  close(): void {
    this.#closed = true
    for (const node of this.#nodes.values()) node.close()
    this.slots?.close()
    this.sentinels.close()
    this.credentials.close()
  }

  #slotChannel(slot: number): string {
    const run = Math.floor(slot / SLOTS_PER_CHANNEL)
    return (this.#slotChannels[run] ??= `${this.prefix}:slots:${run}:${this.keyPrefix}`)
  }
}
