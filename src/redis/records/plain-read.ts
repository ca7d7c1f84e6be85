// Reading records with no script: `MGET` on one server, and `GET`s in one write to each node of a Cluster.
import { systemClock } from '../../time/clock.js'
import type { Entry } from '../../store/port.js'
import type { Commands } from '../connections/commands.js'
import type { PrimaryClient } from '../connections/primary-client.js'
import type { Topology } from '../connections/topology.js'
import { REPLY_BYTES } from '../scripts/acquire.js'
import { entryInRecord, millisOf, valueItemOf } from './format.js'

/** How long a reading of Redis's clock stands in for another. */
const READING_LASTS_MS = 1000

/** Redis's clock was at most `aheadMs` ahead of ours. That holds for one server, and a new connection may lead to another. */
interface ClockReading {
  readonly aheadMs: number
  readonly at: number
}

const readings = new WeakMap<Commands, ClockReading>()

/** A redirection or a refusal is left to the script that follows, which can deal with both. */
const nothing = (): null => null

export class PlainReader {
  readonly #topology: Topology
  readonly #stem: string
  readonly #valueItem: string
  /** The mean size of the records that were read last. */
  #recordBytes = 0

  constructor(topology: Topology, stem: string, version: string) {
    this.#topology = topology
    this.#stem = stem
    this.#valueItem = valueItemOf(version)
  }

  async read(ids: readonly string[]): Promise<(Entry | undefined)[]> {
    const entries: (Entry | undefined)[] = ids.map(() => undefined)
    const indexes = ids.map((_, index) => index)
    const names = ids.map((id) => this.#stem + id)
    const keyOf = (index: number): string => names[index] as string
    const readAt = (node: PrimaryClient, some: readonly number[]) => this.#readAt(node, some, keyOf, entries)
    // Redis holds a reply in its memory until it is read, so large records are asked for a few at a time.
    while (indexes.length > 0)
      await this.#topology.byNode(
        indexes.splice(0, Math.ceil(REPLY_BYTES / (this.#recordBytes + 256))),
        keyOf,
        readAt,
      )
    return entries
  }

  /** Straight to the node, so that the time is from the same clock as the records. */
  async #readAt(
    node: PrimaryClient,
    indexes: readonly number[],
    keyOf: (index: number) => string,
    entries: (Entry | undefined)[],
  ): Promise<void> {
    const { commands } = node
    const { sharded, keyPrefix, plainReads } = this.#topology
    if (!commands || !plainReads) return
    const keys = indexes.map((index) => keyPrefix + keyOf(index))
    const sentAt = systemClock.now()
    let reading = readings.get(commands)
    const needsTime = !reading || sentAt >= reading.at + READING_LASTS_MS

    const replies = await node.request(needsTime ? 2 : 1, (current, index) => {
      if (needsTime && index === 0) return current.send('time', []).catch(nothing)
      if (!sharded) return current.send('mget', keys, 'callBuffer').catch(nothing)
      return current.readEach('get', keys)
    })
    if (node.commands !== commands) return
    if (needsTime) {
      const time = replies.shift()
      if (!Array.isArray(time)) return
      readings.set(commands, (reading = { aheadMs: millisOf(time) + 1 - sentAt, at: sentAt }))
    }
    const [records] = replies
    if (!reading || !Array.isArray(records)) return

    const now = Math.floor(sentAt + reading.aheadMs)
    let count = 0
    let bytes = 0
    indexes.forEach((index, at) => {
      const record: unknown = records[at]
      if (!Buffer.isBuffer(record)) return
      const entry = entryInRecord(record, this.#valueItem, now)
      if (entry && entry.freshMs + entry.staleMs + entry.errorMs > 0) entries[index] = entry
      count++
      bytes += record.length
    })
    if (count > 0) this.#recordBytes = bytes / count
  }
}
