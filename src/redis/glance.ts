import { CacheError } from '../machine/errors.js'
import type { Ask, Reply } from '../store/port.js'
import { FORMAT, HEAD_FIELD, parseEntry } from './record.js'
import type { Topology } from './topology.js'

/** How long a reading of Redis's clock stands in for another. */
const READING_LASTS_MS = 1000

/**
 * Reads one record with a plain command. For a lone key that costs Redis a third of what a script does, and a large
 * value does not pass through Lua. It can only find a fresh entry, so it is tried while lone reads have been hits.
 */
export class Glance {
  readonly #topology: Topology
  readonly #fields: readonly [string, string, string]
  /** Redis's clock was at most this far ahead of ours, as a script that was sent at `#readAt` showed. */
  #aheadMs = 0
  #readAt = -Infinity
  /** A reading is of one server, and a new socket may lead to another. */
  #socket: unknown

  constructor(topology: Topology, version: string) {
    this.#topology = topology
    this.#fields = [HEAD_FIELD, `meta:${version}`, `value:${version}`]
  }

  /** Notes what a script for a lone key found. */
  learn(hit: boolean, sentAt: number, redisNow: number): void {
    this.#aheadMs = redisNow + 1 - sentAt
    // A Cluster may redirect a command to a node with another clock.
    this.#readAt = hit && !this.#topology.cluster ? sentAt : -Infinity
    this.#socket = this.#topology.laneOf('').connection?.stream
  }

  suits({ known, after }: Ask, now: number): boolean {
    return known === 0 && after === undefined && now < this.#readAt + READING_LASTS_MS
  }

  /** A hit, or that Redis is unavailable, or else nothing. */
  async read(key: string, sentAt: number): Promise<Reply | CacheError | undefined> {
    const lane = this.#topology.laneOf(key)
    const redisNow = Math.ceil(sentAt + this.#aheadMs)
    const fields = lane.error ?? (await lane.await(this.#topology.client.hmget(key, ...this.#fields)))
    if (fields instanceof CacheError) return fields._tag === 'StoreUnavailable' ? fields : undefined
    const [head, meta, text] = fields
    if (!head?.startsWith(`${FORMAT} `) || !meta || !text || lane.connection?.stream !== this.#socket)
      return undefined
    const entry = parseEntry(meta, text, redisNow)
    return entry.freshMs > 0 && !entry.marked ? { _tag: 'Hit', entry } : undefined
  }
}
