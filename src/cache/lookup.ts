import { isPlainHit, newCopy } from '../machine/copy.js'
import { CacheError } from '../machine/errors.js'
import type { Copy } from '../machine/model.js'
import { takeFor } from '../machine/turn.js'
import type { Reply } from '../store/port.js'
import type { Alarm, Sleeper } from './alarms.js'
import { BEAT_MS } from './coherence.js'
import type { OnReply } from './gateway.js'
import type { Keyspace } from './keyspace.js'
import type { ReadSettings } from './options.js'
import { Party } from './party.js'
import { type Door, deadlineMsOf, read } from './reader.js'

/** The heartbeat boards a look-up that is a beat old. So a later deadline needs no timer, which is a tenth of a lone hit. */
const BOARDED_WITHIN_MS = 3 * BEAT_MS

/**
 * A read of a key that this process knows nothing about, whose step in the machine is put off. It sends the request
 * that the machine would. If the reply is a plain hit, the key goes from rest to rest with no cell and no flight.
 * If it is not, or if anything else touches the key first, the read `board`s: the step is taken as of the time of
 * the request, and its flight adopts that request.
 */
export class Lookup<A = unknown> implements Sleeper {
  readonly at: number
  readonly tagPosition: number
  readonly result: Promise<A>
  /** Set by the flight that adopts the request. */
  adopter: OnReply | undefined = undefined
  readonly #keyspace: Keyspace
  readonly #id: string
  readonly #key: unknown
  readonly #settings: ReadSettings
  readonly #door: Door<A>
  readonly #party: Party
  readonly #alarm: Alarm | undefined
  #resolve!: (result: A | Promise<A>) => void

  /** `key` is a private copy. */
  constructor(keyspace: Keyspace, id: string, key: unknown, settings: ReadSettings, door: Door<A>) {
    const { hub, gateway, lookups } = keyspace
    const now = hub.clock.now()
    this.at = now
    this.tagPosition = hub.tagLog.position
    this.result = new Promise((resolve) => (this.#resolve = resolve))
    this.#keyspace = keyspace
    this.#id = id
    this.#key = key
    this.#settings = settings
    this.#door = door
    this.#party = door.party ?? new Party()
    const deadlineMs = deadlineMsOf(keyspace, settings)
    const farOff = deadlineMs > BOARDED_WITHIN_MS && !hub.session.direct
    // Early, so that the reader's own alarm can be on time.
    this.#alarm = farOff ? undefined : hub.alarms.set(Math.ceil(now) + deadlineMs - 1, this)
    lookups.set(id, this as Lookup)
    hub.coherence.wake()
    gateway.asks.add({ id, take: takeFor(settings.need), known: 0, after: undefined, done: this.#onReply })
  }

  board(): void {
    if (!this.#leave()) return
    const door = { ...this.#door, party: this.#party }
    this.#resolve(read(this.#keyspace, this.#id, this.#key, this.#settings, door, this as Lookup))
  }

  wake(): void {
    this.board()
  }

  readonly #onReply: OnReply = (reply, mark, tagEnded) => {
    const keyspace = this.#keyspace
    const copy = this.adopter || tagEnded ? undefined : this.#plainHit(reply)
    if (!copy) {
      this.board()
      return this.adopter?.(reply, mark, tagEnded)
    }
    this.#leave()
    keyspace.copies.add(this.#id, copy)
    keyspace.meter.hit(this.#id, 'store', false)
    this.#resolve(this.#door.present(copy.value))
  }

  #plainHit(reply: Reply | CacheError): Copy | undefined {
    if (reply instanceof CacheError || reply._tag !== 'Hit') return undefined
    const { format, policy, hub } = this.#keyspace
    const { entry } = reply
    const tags = entry?.tagging?.tags
    if (entry?.text === undefined || hub.tagLog.endedSince(this.tagPosition, tags)) return undefined
    try {
      const decoded = format.read(entry.text)
      const sent = { at: Math.floor(this.at), era: hub.link.era, joined: 1 }
      const copy = newCopy(decoded, entry, { stamp: entry.stamp, marked: entry.marked, tags }, sent, policy)
      return isPlainHit(copy, policy, hub.link, hub.clock.now()) ? copy : undefined
    } catch {
      // The flight reports it.
      return undefined
    }
  }

  /** False if it has left before. A later look-up of the key may then be in its place. */
  #leave(): boolean {
    const { hub, lookups } = this.#keyspace
    hub.alarms.clear(this.#alarm)
    return this.adopter === undefined && lookups.delete(this.#id)
  }
}
