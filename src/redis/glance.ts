// Finding fresh entries with plain commands. A script for one key costs Redis several times as much, and takes the
// value through Lua. A glance finds nothing else, so it is tried only while such reads have mostly been hits.
import { CacheError } from '../machine/errors.js'
import type { Ask, Reply } from '../store/port.js'
import type { Lane } from './lane.js'
import { FORMAT, HEAD_FIELD, parseEntry } from './record.js'
import type { Topology } from './topology.js'

/** How long a reading of Redis's clock stands in for another. */
const READING_LASTS_MS = 1000

/** A hit, or that Redis is unavailable, or nothing if a script must decide. */
export type Seen = Reply | CacheError | undefined
type Fields = readonly (string | null)[]

export class Glance {
  readonly #topology: Topology
  readonly #stem: string
  readonly #withValue: string[]
  readonly #withoutValue: string[]
  #mostlyHits = false
  /** Redis's clock was at most this far ahead of ours, as a script that was sent at `#readAt` showed. */
  #aheadMs = 0
  #readAt = -Infinity
  /** A reading is of one server, and a new socket may lead to another. */
  #socket: unknown

  constructor(topology: Topology, stem: string, version: string) {
    this.#topology = topology
    this.#stem = stem
    this.#withoutValue = [HEAD_FIELD, `meta:${version}`]
    this.#withValue = [...this.#withoutValue, `value:${version}`]
  }

  noteTime(sentAt: number, redisNow: number): void {
    this.#aheadMs = redisNow + 1 - sentAt
    this.#readAt = sentAt
    this.#socket = this.#topology.cluster ? undefined : this.#topology.laneOf('').connection?.stream
  }

  noteReplies(replies: readonly (Reply | CacheError)[]): void {
    let hits = 0
    for (const reply of replies) if (reply._tag === 'Hit') hits++
    this.#mostlyHits = 2 * hits > replies.length
  }

  /** Nothing, if it is not worth a try. On one server a script for several keys is cheaper for this process. */
  at(asks: readonly Ask[]): Promise<Seen[]> | undefined {
    if (!this.#mostlyHits) return undefined
    if (this.#topology.cluster) return this.#atNodes(asks)
    const [ask] = asks
    const now = performance.now()
    const suits = ask && asks.length === 1 && ask.after === undefined && now < this.#readAt + READING_LASTS_MS
    return suits ? this.#atServer(ask, Math.ceil(now + this.#aheadMs)) : undefined
  }

  async #atServer(ask: Ask, redisNow: number): Promise<Seen[]> {
    const lane = this.#topology.laneOf('')
    const fields =
      lane.error ??
      (await lane.await(this.#topology.client.hmget(this.#stem + ask.id, ...this.#fieldsFor(ask))))
    if (fields instanceof CacheError) return [outage(fields)]
    return lane.connection?.stream === this.#socket ? [hitIn(fields, ask, redisNow)] : []
  }

  async #atNodes(asks: readonly Ask[]): Promise<Seen[]> {
    const byLane = new Map<Lane, number[]>()
    asks.forEach(({ id, after }, index) => {
      if (after !== undefined) return
      const lane = this.#topology.laneOf(this.#stem + id)
      if (byLane.get(lane)?.push(index) === undefined) byLane.set(lane, [index])
    })
    const seen: Seen[] = []
    const looking = [...byLane].map(async ([lane, indexes]) => {
      const found = await this.#atNode(
        lane,
        indexes.map((index) => asks[index] as Ask),
      )
      indexes.forEach((index, n) => (seen[index] = found[n]))
    })
    await Promise.all(looking)
    return seen
  }

  /** Straight to the node, so that the time is from the same clock as the records. A redirection is a miss. */
  async #atNode(lane: Lane, asks: readonly Ask[]): Promise<Seen[]> {
    const { keyPrefix } = this.#topology
    const node = lane.connection
    const ownPrefix = node?.options.keyPrefix ?? ''
    if (lane.error || node?.status !== 'ready' || !keyPrefix.startsWith(ownPrefix)) return []
    const stem = keyPrefix.slice(ownPrefix.length) + this.#stem
    const pipeline = node.pipeline().time()
    for (const ask of asks) pipeline.hmget(stem + ask.id, ...this.#fieldsFor(ask))
    const results = await lane.await(pipeline.exec())
    if (results instanceof CacheError) return asks.map(() => outage(results))

    const [seconds, micros] = (results?.[0]?.[1] ?? []) as string[]
    const redisNow = Number(seconds) * 1000 + Math.floor(Number(micros) / 1000)
    return asks.map((ask, index) => hitIn((results?.[index + 1]?.[1] ?? []) as Fields, ask, redisNow))
  }

  #fieldsFor({ known }: Ask): string[] {
    return known === 0 ? this.#withValue : this.#withoutValue
  }
}

/** A refusal is left to the script, which can tell its causes apart. */
const outage = (error: CacheError): Seen => (error._tag === 'StoreUnavailable' ? error : undefined)

function hitIn([head, meta, text]: Fields, { known }: Ask, redisNow: number): Seen {
  if (!head?.startsWith(`${FORMAT} `) || !meta) return undefined
  const entry = parseEntry(meta, text ?? undefined, redisNow)
  const complete = known === 0 ? entry.text !== undefined : entry.stamp === known
  return complete && entry.freshMs > 0 && !entry.marked ? { _tag: 'Hit', entry } : undefined
}
