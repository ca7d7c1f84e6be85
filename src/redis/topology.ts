// The user's client, whether it is one connection or a Cluster: which lane a key takes, and how a script is run.
import { createHash } from 'node:crypto'
import slotOf from 'cluster-key-slot'
import type { Cluster, Redis } from 'ioredis'
import type { CacheError } from '../machine/errors.js'
import { fromRejection } from './errors.js'
import { Lane } from './lane.js'
import { PROBE } from './scripts/signals.js'

export type Client = Redis | Cluster
type Command = (...args: (string | number | readonly string[])[]) => Promise<unknown>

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
  readonly #commands = new Map<string, Command>()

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

  /** ioredis sends the text once for each connection, and again if Redis has lost it. */
  script(lua: string, keys: readonly string[], args: readonly string[]): Promise<unknown> {
    const command = this.#commands.get(lua) ?? this.#define(lua)
    return this.cluster ? command(keys, args) : command(keys.length, keys, args)
  }

  close(): void {
    for (const lane of this.#lanes.values()) lane.close()
  }

  #define(lua: string): Command {
    const name = `freshet${createHash('sha1').update(lua).digest('hex').slice(0, 12)}`
    // A Cluster needs to know where the key is, and its scripts take one key each: any two differ in their slots.
    if (!(name in this.client))
      this.client.defineCommand(name, this.cluster ? { lua, numberOfKeys: 1 } : { lua })
    const command = (Reflect.get(this.client, name) as Command).bind(unpipelined(this.client))
    this.#commands.set(lua, command)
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
        return this.script(PROBE, [key], [])
      },
      classify: (rejection): CacheError => fromRejection(rejection, this.#prefix),
      onChange: this.#onChange,
    })
    this.#lanes.set(address, lane)
    return lane
  }
}
