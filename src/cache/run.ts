import { CacheError } from '../machine/errors.js'
import type { Answer, Decoded, Effect, Product } from '../machine/model.js'
import type { Ask, Entry, Reply } from '../store/port.js'
import { Audience } from './audience.js'
import type { Cell } from './cell.js'
import { contentOf } from './gateway.js'
import type { Keyspace } from './keyspace.js'
import type { LoaderCall } from './loader-call.js'
import type { Lookup } from './lookup.js'
import type { Party } from './party.js'
import type { Wave } from './slots.js'
import { endOf } from './write.js'

/** A flight as it happens: it carries out the flight's effects, and reports what came of them to the machine. */
export class Run {
  readonly id: number
  readonly cell: Cell
  readonly party: Party
  readonly audience = new Audience(this)
  wave: Wave | undefined = undefined
  /** The wave whose loader call is to include it. */
  dueWith: Wave | undefined = undefined
  call: LoaderCall | undefined = undefined
  /** Whether anyone but a preload has joined. */
  hasCaller = false
  readonly #keyspace: Keyspace
  #onEnd: (() => void) | undefined
  #replying = false
  /** Has sent the flight's first request already. */
  #lookup: Lookup | undefined
  /** The stamp of an entry that has been reported already. */
  #undecodable = 0
  /** The store's tag table, and this process's log of tags, as they stood at the last request for a lease. */
  #mark = ''
  #tagPosition = 0

  constructor(id: number, cell: Cell, party: Party, lookup: Lookup | undefined) {
    this.#lookup = lookup
    this.id = id
    this.cell = cell
    this.party = party
    this.#keyspace = cell.keyspace
  }

  abandoned(): void {
    this.cell.dispatch({ _tag: 'Abandoned', flight: this.id })
  }

  /** Gives the rest of the flight to `waitUntil`, once. */
  handOver(): void {
    if (!this.#onEnd) this.#keyspace.hub.handOver(new Promise((resolve) => (this.#onEnd = resolve)))
  }

  perform(effect: Extract<Effect, { flight: number }>): void {
    const { gateway, slots, hub } = this.#keyspace
    const { cell, id: flight } = this
    const { id } = cell
    switch (effect._tag) {
      case 'Ask':
        return this.#ask(effect.ask, effect.urgent)
      case 'Enqueue':
        if (!slots.enqueue(this, effect.urgent)) cell.dispatch({ _tag: 'Shed', flight })
        return
      case 'Load':
        return slots.load(this)
      case 'Abort':
        this.dueWith = undefined
        return this.call?.abort(this, effect.error)
      case 'Renew':
        return gateway.renewals.add({
          id,
          lease: effect.lease,
          done: (standing) => {
            if (!(standing instanceof CacheError))
              cell.dispatch({ _tag: 'Renewed', flight, standing, sent: effect.sent })
          },
        })
      case 'Commit':
        return gateway.commits.add({
          id,
          lease: effect.lease,
          content: contentOf(effect.product, this.#mark),
          done: (verdict) => {
            this.#catchUpOnTags(effect.product.tags)
            if (verdict instanceof CacheError) hub.storeFailed(verdict)
            cell.dispatch({ _tag: 'Committed', flight, verdict, chance: hub.random() })
          },
        })
      case 'Release':
        return gateway.releases.add({
          id,
          lease: effect.lease,
          backoff: effect.backoff,
          done: (standing) => cell.dispatch({ _tag: 'Released', flight, standing }),
        })
      case 'Answer':
        return this.#answer(effect.answer)
    }
  }

  /** A flight that a preload began moves up the queue for a caller. */
  joinedByCaller(): void {
    this.hasCaller = true
    if (this.wave?.state === 'queued') this.#keyspace.slots.enqueue(this, true)
  }

  admitted(): void {
    this.cell.dispatch({ _tag: 'Admitted', flight: this.id })
  }

  loaded(product: Product | CacheError): void {
    const { id: flight, cell } = this
    const chance = this.#keyspace.hub.random()
    if (product instanceof CacheError)
      return cell.dispatch({ _tag: 'Failed', flight, error: product, chance })
    this.#catchUpOnTags(product.tags)
    cell.dispatch({ _tag: 'Loaded', flight, product, chance })
  }

  #ask({ take, known, after }: Omit<Ask, 'id'>, urgent: boolean): void {
    const { slots, gateway, hub } = this.#keyspace
    const { cell } = this
    if (take === 'never' || this.#replying) slots.leave(this)
    this.#replying = false
    const slot = take !== 'never' && slots.claim(this, urgent)
    const done = (reply: Reply | CacheError, mark: string, tagEnded: boolean): void => {
      // Look-ups that miss are to join this flight's batch, which closes at its first reply.
      if (this.#keyspace.settings.loadMany) this.#keyspace.boardLookups()
      this.#keyspace.storeHasValues = reply._tag === 'Hit'
      this.#mark = mark
      const entry = reply instanceof CacheError ? undefined : reply.entry
      this.#catchUpOnTags(entry?.tagging?.tags)
      this.#tagPosition = hub.tagLog.position
      const found = tagEnded ? 'tagEnded' : entry && this.#decode(entry)
      if (reply instanceof CacheError) hub.storeFailed(reply)
      else if (reply._tag === 'Denied') hub.telemetry.warn(reply.error.message)
      this.#replying = true
      cell.dispatch({ _tag: 'Replied', flight: this.id, reply, found, slot, chance: hub.random() })
      // Unless the reply led to a load or to another request, the slot goes to someone else.
      if (this.#replying && slot && this.wave?.state !== 'queued') slots.leave(this)
      this.#replying = false
    }
    const send = (): void => {
      const bypass = hub.replay.blocks(this.#keyspace, cell.id)
      if (bypass) return hub.session.defer(() => done(bypass, '', false))
      gateway.asks.add({ id: cell.id, take: slot ? take : 'never', known, after, done })
    }
    const lookup = this.#lookup
    this.#lookup = undefined
    this.#tagPosition = lookup?.tagPosition ?? hub.tagLog.position
    if (lookup) return void (lookup.adopter = done)
    hub.coherence.wake()
    // The store may run a request before a write that was sent first, so a read waits for this process's writes.
    if (cell.writes) void endOf(cell.writes).then(send)
    else send()
  }

  #decode({ text, stamp }: Entry): Decoded | 'undecodable' | undefined {
    if (text === undefined) return undefined
    if (stamp === this.#undecodable) return 'undecodable'
    try {
      return this.#keyspace.format.read(text)
    } catch (error) {
      this.#undecodable = stamp
      this.#keyspace.meter.note('Undecodable', this.cell.id, {
        error: this.#keyspace.blame(error as CacheError),
      })
      return 'undecodable'
    }
  }

  /** Tells the machine of a write that it could not know was about this key. */
  #catchUpOnTags(tags: readonly string[] | undefined): void {
    if (tags === undefined) return
    const { tagLog } = this.#keyspace.hub
    const ended = tagLog.endedSince(this.#tagPosition, tags)
    if (ended) this.cell.dispatch({ _tag: 'Overtaken', flight: this.id })
  }

  #answer(answer: Answer): void {
    if (!answer.final) return this.audience.tell(answer)
    this.cell.forget(this)
    this.#keyspace.slots.leave(this)
    this.audience.tell(answer)
    this.#onEnd?.()
  }
}
