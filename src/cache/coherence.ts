// Keeps copies confirmed: by a heartbeat where that can vouch for all of them, and otherwise key by key.
import { RECHECK_MS } from '../machine/copy.js'
import type { Cell } from './cell.js'
import type { Hub } from './hub.js'

export const BEAT_MS = 1000
/** A waiter sends nothing, so only a heartbeat can tell it that the store has gone quiet. */
const HURRIED_BEAT_MS = 100
/** After this long without a read, the heartbeat stops. The next read then asks the store. */
const IDLE_MS = 30_000

export class Coherence {
  /** Whether a request has failed, which leaves copies that no heartbeat confirms. */
  troubled = false
  readonly #hub: Hub
  readonly #waiting = new Set<Cell>()
  #cancel: (() => void) | undefined
  #asleep: boolean
  #hurried = false
  #pulsing = false
  #sweptAt = -Infinity
  #activeAt = 0
  #reads = 0

  constructor(hub: Hub) {
    this.#hub = hub
    this.#asleep = !hub.session.direct
  }

  /** Starts the heartbeat, unless it runs or is not needed. */
  wake(): void {
    if (!this.#asleep) return
    this.#asleep = false
    this.#activeAt = this.#hub.clock.now()
    this.#schedule()
  }

  hurry(cell: Cell): void {
    if (this.#hub.session.direct) return
    this.#waiting.add(cell)
    if (!this.#hurried) this.#schedule()
  }

  stop(): void {
    this.#cancel?.()
  }

  #schedule(): void {
    this.#cancel?.()
    this.#hurried = this.#waiting.size > 0
    this.#cancel = this.#hub.clock.timer(() => this.#beat(), this.#hurried ? HURRIED_BEAT_MS : BEAT_MS, true)
  }

  #beat(): void {
    const hub = this.#hub
    const now = hub.clock.now()
    for (const cell of this.#waiting) {
      if (!cell.state.flights.some(({ needs, round }) => needs !== 'nothing' && round))
        this.#waiting.delete(cell)
    }
    for (const keyspace of hub.keyspaces.values()) keyspace.boardLookups(now - BEAT_MS)
    let reads = 0
    for (const { meter, cells, lookups } of hub.keyspaces.values()) {
      reads += meter.counts.localHits + meter.counts.storeHits + meter.counts.misses
      if (cells.size + lookups.size > 0) this.#activeAt = now
    }
    if (reads !== this.#reads) this.#activeAt = now
    this.#reads = reads
    this.#asleep = now - this.#activeAt >= IDLE_MS
    if (this.#asleep) return

    this.#schedule()
    void this.#pulse()
    const { era, vouchedEra, vouchedAt } = hub.link
    const vouched = vouchedEra === era && now < vouchedAt + RECHECK_MS && !this.troubled
    if (vouched || now < this.#sweptAt + BEAT_MS - HURRIED_BEAT_MS) return
    this.#sweptAt = now
    this.troubled = false
    hub.tellCells({ _tag: 'Unvouched' })
  }

  async #pulse(): Promise<void> {
    if (this.#pulsing) return
    const { link, clock, session } = this.#hub
    const { era } = link
    const sentAt = Math.floor(clock.now())
    this.#pulsing = true
    const result = await session.pulse()()
    this.#pulsing = false
    if (result._tag === 'Left' || !result.right || link.era !== era) return
    link.vouchedEra = era
    link.vouchedAt = sentAt
  }
}
