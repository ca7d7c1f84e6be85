// Finding fresh entries with plain commands. They cost Redis less than a script for one key does, and far less than
// taking a large value through Lua. A glance finds nothing else, so it is tried only while reads have mostly been hits.
import type { Redis } from 'ioredis'
import { CacheError } from '../machine/errors.js'
import type { Ask, Reply } from '../store/port.js'
import type { Lane } from './lane.js'
import { FORMAT, HEAD_FIELD, millisOf, parseEntry } from './record.js'
import { REPLY_BYTES } from './scripts/acquire.js'
import { textOf } from './text.js'
import type { Topology } from './topology.js'

/** How long a reading of Redis's clock stands in for another. */
const READING_LASTS_MS = 1000
/** From this size on, a value costs more in Lua than a command of its own does in this process. */
const LARGE_BYTES = 2048

/** A hit, or nothing if a script must decide. */
export type Seen = Reply | undefined
type Fields = readonly (string | null)[]

/** Redis's clock was at most `aheadMs` ahead of ours. That holds for one server, and a new socket may lead to another. */
interface Reading {
  readonly aheadMs: number
  readonly at: number
  readonly socket: unknown
}

const HEAD_START = `${FORMAT} `
/** A redirection or a refusal is left to the script, which follows the one and tells the causes of the other apart. */
const nothing = (): Fields => []
const decode = (fields: readonly (Buffer | null)[]): Fields => fields.map((field) => field && textOf(field))

export class Glance {
  readonly #topology: Topology
  readonly #stem: string
  readonly #withValue: string[]
  readonly #withoutValue: string[]
  readonly #readings = new Map<Lane, Reading>()
  #mostlyHits = false
  /** The mean size of the values that were read last. */
  #valueBytes = 0

  constructor(topology: Topology, stem: string, version: string) {
    this.#topology = topology
    this.#stem = stem
    this.#withoutValue = [HEAD_FIELD, `meta:${version}`]
    this.#withValue = [...this.#withoutValue, `value:${version}`]
  }

  noteReplies(replies: readonly (Reply | CacheError)[]): void {
    let hits = 0
    let values = 0
    let bytes = 0
    for (const reply of replies) {
      if (reply._tag !== 'Hit') continue
      hits++
      if (reply.entry?.text === undefined) continue
      values++
      bytes += reply.entry.text.length
    }
    this.#mostlyHits = 2 * hits > replies.length
    if (values > 0) this.#valueBytes = bytes / values
  }

  /** Nothing, if it is not worth a try. */
  at(asks: readonly Ask[]): Promise<Seen[]> | undefined {
    if (!this.#mostlyHits) return undefined
    const [first] = asks
    if (first && asks.length === 1) {
      return first.after === undefined
        ? this.#atNode(this.#topology.laneOf(this.#stem + first.id), asks)
        : undefined
    }
    // On one server, a script for several small values is cheaper for this process.
    const large = this.#valueBytes >= LARGE_BYTES && asks.some(({ known }) => known === 0)
    return large || this.#topology.cluster ? this.#atNodes(asks) : undefined
  }

  async #atNodes(asks: readonly Ask[]): Promise<Seen[]> {
    const seen: Seen[] = asks.map(() => undefined)
    const askAt = (index: number): Ask => asks[index] as Ask
    const waiting = asks.map((_, index) => index).filter((index) => askAt(index).after === undefined)
    // Redis holds replies in its memory until they are read, so it is asked for no more at once than a script gives.
    const most = Math.ceil(REPLY_BYTES / (this.#valueBytes + 1))
    while (waiting.length > 0) {
      await this.#topology.byLane(
        waiting.splice(0, most),
        (index) => this.#stem + askAt(index).id,
        async (lane, indexes) => {
          const found = await this.#atNode(lane, indexes.map(askAt))
          indexes.forEach((index, n) => (seen[index] = found[n]))
        },
      )
    }
    return seen
  }

  /** Straight to the node, so that the time is from the same clock as the records. */
  async #atNode(lane: Lane, asks: readonly Ask[]): Promise<Seen[]> {
    const direct = this.#topology.direct(lane)
    if (!direct || lane.error) return asks.map(() => undefined)
    const { node, keyPrefix } = direct
    const socket = node.stream
    const sentAt = performance.now()
    // Beside a batch, asking the time costs next to nothing, and tells it less exactly.
    const lone = asks.length === 1
    const reading = lone ? this.#readings.get(lane) : undefined
    const recent = reading?.socket === socket && sentAt < reading.at + READING_LASTS_MS

    const stem = keyPrefix + this.#stem
    const replies = await lane.awaitAll(
      lane.sendAll(recent ? asks : [...asks, undefined], (ask) =>
        ask ? this.#read(node, stem, ask) : timeOf(node),
      ),
    )
    const redisNow = recent ? Math.ceil(sentAt + reading.aheadMs) : nowIn(replies.at(-1))
    if (node.stream !== socket || Number.isNaN(redisNow)) return asks.map(() => undefined)
    if (lone && !recent) this.#readings.set(lane, { aheadMs: redisNow + 1 - sentAt, at: sentAt, socket })
    return asks.map((ask, index) => {
      const fields = replies[index] as Fields | CacheError
      return fields instanceof CacheError ? undefined : hitIn(fields, ask, redisNow)
    })
  }

  #read(node: Redis, stem: string, { id, known }: Ask): Promise<Fields> {
    const fields = known === 0 ? this.#withValue : this.#withoutValue
    return this.#valueBytes >= LARGE_BYTES
      ? node.hmgetBuffer(stem + id, ...fields).then(decode, nothing)
      : node.hmget(stem + id, ...fields).catch(nothing)
  }
}

/** Seconds and microseconds, which come as text although ioredis types them as numbers. */
const timeOf = (node: Redis): Promise<Fields> =>
  (node.time() as Promise<unknown> as Promise<Fields>).catch(nothing)

const nowIn = (time: Fields | CacheError | undefined): number => (Array.isArray(time) ? millisOf(time) : NaN)

function hitIn([head, meta, text]: Fields, { known }: Ask, redisNow: number): Seen {
  if (!head?.startsWith(HEAD_START) || !meta) return undefined
  const entry = parseEntry(meta, text ?? undefined, redisNow)
  const complete = known === 0 ? entry.text !== undefined : entry.stamp === known
  return complete && entry.freshMs > 0 && !entry.marked ? { _tag: 'Hit', entry } : undefined
}
