// The user's client, whether it is one connection or a Cluster: which lane a key takes, and how a script is run.
import { createHash } from 'node:crypto'
import slotOf from 'cluster-key-slot'
import type { Cluster, Redis } from 'ioredis'
import type { CacheError } from '../machine/errors.js'
import { fromRejection, isRedirection } from './errors.js'
import { Lane } from './lane.js'
import { PROBE } from './scripts/signals.js'

export type Client = Redis | Cluster
type Command = (...args: string[]) => Promise<unknown>

const addressOf = ({ options }: Redis): string => `${options.host}:${options.port}`

/**
 * The client as if it did not pipeline by itself. Scripts are batched already, and ioredis 5 gives replies to the
 * wrong commands when one that was just defined joins a pipeline that was made before it.
 */
const unpipelined = (client: Client): unknown =>
  Object.create(client, {
    options: { value: { ...client.options, enableAutoPipelining: false } },
    sendCommand: { value: (command: Parameters<Client['sendCommand']>[0]) => client.sendCommand(command) },
  })

export class Topology {
  readonly client: Client
  readonly cluster: Cluster | undefined
  /** ioredis adds this to keys, and neither to channels nor to patterns. */
  readonly keyPrefix: string
  readonly #prefix: string
  readonly #onChange: () => void
  readonly #lanes = new Map<string, Lane>()
  readonly #commands = new WeakMap<Client, Map<string, Command>>()

  constructor(client: Client, prefix: string, onChange: () => void) {
    this.client = client
    this.cluster = client.isCluster ? (client as Cluster) : undefined
    this.keyPrefix = (client.options as Redis['options']).keyPrefix ?? ''
    this.#prefix = prefix
    this.#onChange = onChange
  }

  get lanes(): Lane[] {
    return [...this.#lanes.values()]
  }

  laneOf(key: string): Lane {
    return this.#lane(this.cluster?.slots[slotOf(this.keyPrefix + key)]?.[0] ?? '', key)
  }

  /** The lanes of all primaries that hold slots. */
  primaries(): Lane[] {
    if (!this.cluster) return [this.laneOf('')]
    const wanted = new Set(this.cluster.slots.map((nodes) => nodes[0]))
    wanted.delete(undefined)
    // A lane is probed through one of its keys. A keyPrefix with a hash tag gives all keys to one of them.
    const lanes = new Set<Lane>()
    for (let n = 0; lanes.size < wanted.size && n < 1 << 16; n++)
      lanes.add(this.laneOf(`${this.#prefix}::${n}`))
    return [...lanes]
  }

  /** Runs `work` once for each lane, with the items whose keys take it. */
  byLane<I>(
    items: readonly I[],
    keyOf: (item: I) => string,
    work: (lane: Lane, items: readonly I[]) => Promise<void>,
  ): Promise<unknown> | undefined {
    if (items.length === 0) return undefined
    if (!this.cluster) return work(this.laneOf(''), items)
    const groups = new Map<Lane, I[]>()
    for (const item of items) {
      const lane = this.laneOf(keyOf(item))
      if (groups.get(lane)?.push(item) === undefined) groups.set(lane, [item])
    }
    return Promise.all([...groups].map(([lane, group]) => work(lane, group)))
  }

  /** The lane's own connection, if it can take commands now, and the part of `keyPrefix` that it does not add. */
  direct(lane: Lane): { readonly node: Redis; readonly keyPrefix: string } | undefined {
    const node = lane.connection
    if (node?.status !== 'ready' || this.client.status !== 'ready') return undefined
    const added = node.options.keyPrefix ?? ''
    return this.keyPrefix.startsWith(added)
      ? { node, keyPrefix: this.keyPrefix.slice(added.length) }
      : undefined
  }

  /** Runs a script on keys that take `lane`. */
  script(lane: Lane, lua: string, keys: readonly string[], args: readonly string[]): Promise<unknown> {
    const direct = this.cluster && this.direct(lane)
    if (!direct) return this.#run(this.client, lua, keys, args)
    const { node, keyPrefix } = direct
    return this.#run(node, lua, [keyPrefix + keys[0]], args).catch((rejection: unknown) => {
      if (node.status === 'ready' && !isRedirection(rejection)) throw rejection
      return this.#run(this.client, lua, keys, args)
    })
  }

  close(): void {
    for (const lane of this.#lanes.values()) lane.close()
  }

  /** ioredis sends the text once for each connection, and again if Redis has lost it. */
  #run(client: Client, lua: string, keys: readonly string[], args: readonly string[]): Promise<unknown> {
    const command = this.#commands.get(client)?.get(lua) ?? this.#define(client, lua)
    return this.cluster ? command(...keys, ...args) : command(String(keys.length), ...keys, ...args)
  }

  #define(client: Client, lua: string): Command {
    const name = `freshet${createHash('sha1').update(lua).digest('hex').slice(0, 12)}`
    // A Cluster needs to know where the key is, and its scripts take one key each: any two differ in their slots.
    if (!(name in client)) client.defineCommand(name, this.cluster ? { lua, numberOfKeys: 1 } : { lua })
    const command = (Reflect.get(client, name) as Command).bind(unpipelined(client))
    this.#commands.set(client, (this.#commands.get(client) ?? new Map<string, Command>()).set(lua, command))
    return command
  }

  #lane(address: string, key: string): Lane {
    const known = this.#lanes.get(address)
    if (known) return known
    const { cluster, client } = this
    let node: Redis | undefined
    const lane = new Lane({
      connection() {
        if (!cluster) return client as Redis
        if (!node || node.status === 'end')
          node = cluster.nodes('all').find((each) => addressOf(each) === address)
        return node
      },
      probe: () => {
        if (client.status !== 'ready') return undefined
        // No command reaches a node whose breaker is open, so nothing else would reveal its successor.
        cluster?.refreshSlotsCache()
        return this.#run(client, PROBE, [key], [])
      },
      classify: (rejection): CacheError => fromRejection(rejection, this.#prefix),
      onChange: this.#onChange,
    })
    this.#lanes.set(address, lane)
    return lane
  }
}
