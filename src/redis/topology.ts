// The user's client, whether it is one connection or a Cluster: which lane a key takes, and how a script is run.
import slotOf from 'cluster-key-slot'
import type { Cluster, Redis } from 'ioredis'
import type { CacheError } from '../machine/errors.js'
import { fromRejection, isRedirection } from './errors.js'
import { Evaluator } from './evaluator.js'
import { Lane } from './lane.js'
import { PROBE } from './scripts/signals.js'

export type Client = Redis | Cluster

const addressOf = ({ options }: Redis): string => `${options.host}:${options.port}`

export class Topology {
  readonly client: Client
  readonly cluster: Cluster | undefined
  /** ioredis adds this to keys, and neither to channels nor to patterns. */
  readonly keyPrefix: string
  readonly #prefix: string
  readonly #onChange: () => void
  readonly #lanes = new Map<string, Lane>()
  readonly #evaluators = new WeakMap<Client, Evaluator>()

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

  #run(client: Client, lua: string, keys: readonly string[], args: readonly string[]): Promise<unknown> {
    let evaluator = this.#evaluators.get(client)
    if (!evaluator) this.#evaluators.set(client, (evaluator = new Evaluator(client)))
    return evaluator.run(lua, keys, args)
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
