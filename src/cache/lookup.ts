import { isPlainHit, newCopy } from '../machine/copy.js'
import { CacheError } from '../machine/errors.js'
import type { Copy } from '../machine/model.js'
import { takeFor } from '../machine/turn.js'
import type { Reply, Take } from '../store/port.js'
import type { Alarm, Sleeper } from './alarms.js'
import { BEAT_MS } from './coherence.js'
import type { Asked, OnReply } from './gateway.js'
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
export class Lookup<A = unknown> implements Asked, Sleeper {
  readonly id: string
  readonly take: Take
  readonly known = 0
  readonly after = undefined
  readonly at: number
  readonly tagPosition: number
  /** Set by the flight that adopts the request. */
  adopter: OnReply | undefined = undefined
  readonly #keyspace: Keyspace
  readonly #key: unknown
  readonly #settings: ReadSettings
  readonly #door: Door<A>
  readonly #party: Party
  #alarm: Alarm | undefined
  /** Until it has hit or boarded. Kept any longer, it would tie the value to the garbage of a whole batch. */
  #resolve: ((result: A | Promise<A>) => void) | undefined

  /** `key` is a private copy. */
  constructor(keyspace: Keyspace, id: string, key: unknown, settings: ReadSettings, door: Door<A>) {
    this.id = id
    this.take = takeFor(settings.need)
    this.at = keyspace.hub.clock.now()
    this.tagPosition = keyspace.hub.tagLog.position
    this.#keyspace = keyspace
    this.#key = key
    this.#settings = settings
    this.#door = door
    this.#party = door.party ?? new Party()
  }

  send(): Promise<A> {
    const { hub, gateway, lookups } = this.#keyspace
    const result = new Promise<A>((resolve) => (this.#resolve = resolve))
    const deadlineMs = deadlineMsOf(this.#keyspace, this.#settings)
    // Early, so that the reader's own alarm can be on time.
    if (deadlineMs <= BOARDED_WITHIN_MS || hub.session.direct)
      this.#alarm = hub.alarms.set(Math.ceil(this.at) + deadlineMs - 1, this)
    lookups.add(this.id, this as Lookup)
    hub.coherence.wake()
    gateway.asks.add(this)
    return result
  }

  board(): void {
    const resolve = this.#leave()
    if (!resolve) return
    const door = { ...this.#door, party: this.#party }
    resolve(read(this.#keyspace, this.id, this.#key, this.#settings, door, this as Lookup))
  }

  wake(): void {
    this.board()
  }

  done(reply: Reply | CacheError, mark: string, tagEnded: boolean): void {
    const copy = this.#resolve && !tagEnded ? this.#plainHit(reply) : undefined
    // A codec that has just run may have touched the key.
    const resolve = copy && this.#leave()
    if (!copy || !resolve) {
      this.board()
      return this.adopter?.(reply, mark, tagEnded)
    }
    this.#keyspace.copies.add(this.id, copy)
    this.#keyspace.meter.hit(this.id, 'store', false)
    resolve(this.#door.present(copy.value))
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

  /** Gives the means to answer the reader, the first time. */
  #leave(): ((result: A | Promise<A>) => void) | undefined {
    const resolve = this.#resolve
    if (!resolve) return undefined
    this.#resolve = undefined
    this.#keyspace.hub.alarms.clear(this.#alarm)
    this.#keyspace.lookups.delete(this.id)
    return resolve
  }
}
