// A flight hears of the writes of its own key at once. Its tags and parts are not known until a value arrives, so it then
// looks up which of them were written meanwhile.
import type { EncodedValue, KeyEvent } from '../../machine/model.js'
import { type Labelled, labelledOf } from '../../machine/parts.js'
import type { Entry } from '../../machine/protocol.js'
import type { RecentWrites } from '../remote/recent-writes.js'

interface Listener {
  dispatch(event: Extract<KeyEvent, { flight: number } | { _tag: 'Heard' }>): void
}

/** Tells the machine of the writes of tags and parts that one flight has missed. */
export class MissedWrites {
  readonly #flight: number
  readonly #key: Listener
  readonly #log: RecentWrites
  /** The log's position at the last request for a lease, or at its reply. */
  #position = 0
  #committing: EncodedValue | undefined
  #commitPosition = 0

  constructor(flight: number, key: Listener, log: RecentWrites) {
    this.#flight = flight
    this.#key = key
    this.#log = log
  }

  /** Only writes from now on count. */
  begin(): void {
    this.#position = this.#log.position
  }

  beginCommit(encoded: EncodedValue): void {
    this.#committing = encoded
    this.#commitPosition = this.#log.position
  }

  concern(labelled: Labelled | undefined): boolean {
    return labelled !== undefined && this.#log.writtenSince(this.#position, labelled)
  }

  catchUp(labelled: Labelled | undefined): void {
    if (this.concern(labelled)) this.#key.dispatch({ _tag: 'Overtaken', flight: this.#flight })
  }

  catchUpOnEntry(entry: Entry): void {
    this.catchUp(labelledOf(entry))
    this.#catchUpOnLoads(this.#position, entry.parts)
  }

  catchUpOnCommit(): void {
    const encoded = this.#committing
    this.catchUp(encoded)
    this.#catchUpOnLoads(this.#commitPosition, encoded?.parts)
  }

  /** The store may have judged the parts before one of them got a different value. */
  #catchUpOnLoads(position: number, parts: Labelled['parts']): void {
    if (this.#log.refreshedSince(position, parts)) this.#key.dispatch({ _tag: 'Heard', change: 'outdated' })
  }
}
