import { clone } from '../encoding/capture.js'
import { keyId } from '../encoding/key.js'
import { type ValueFormat, valueFormat } from '../encoding/value.js'
import { CacheError } from '../machine/errors.js'
import type { KeyState, News, Policy, World } from '../machine/model.js'
import { atRest, UNKNOWN } from '../machine/step.js'
import type { Space } from '../store/port.js'
import { Cell } from './cell.js'
import { Copies } from './copies.js'
import type { ResourceStats } from './events.js'
import { Gateway } from './gateway.js'
import type { Hub } from './hub.js'
import type { Lookup } from './lookup.js'
import type { ResourceSettings } from './options.js'
import { Register } from './register.js'
import { Slots } from './slots.js'
import { Meter } from './telemetry.js'

/** Keys whose backoff is remembered while they are at rest. Beyond it the store's own memory of it takes over. */
const MOST_TROUBLED_KEYS = 10_000

/** All the keys of one resource in this process: the active ones as cells, and the rest as copies. */
export class Keyspace {
  readonly hub: Hub
  readonly settings: ResourceSettings
  readonly policy: Policy
  readonly space: Space
  readonly format: ValueFormat
  readonly meter: Meter
  readonly gateway: Gateway
  readonly slots: Slots
  readonly cells = new Register<Cell>()
  readonly lookups = new Register<Lookup>()
  /** Whether the store's last reply was a hit. While it is not, look-ups would only be a detour. */
  storeHasValues = true
  readonly copies: Copies
  #troubled = new Map<string, Pick<KeyState, 'trouble' | 'clash'>>()

  constructor(hub: Hub, settings: ResourceSettings) {
    const { name, version, staleMs, errorMs, loadTimeoutMs, offlineMs, refreshAhead, abortWhenAbandoned } =
      settings
    const { leaseMs } = hub
    const tagged = settings.tags !== undefined
    const terms = { staleMs, errorMs, marked: false, tags: undefined, offlineUntil: undefined }
    this.hub = hub
    this.settings = settings
    this.policy = { name, terms, leaseMs, loadTimeoutMs, offlineMs, refreshAhead, abortWhenAbandoned, tagged }
    this.space = { resource: name, version, leaseMs, commitWithinMs: loadTimeoutMs + leaseMs }
    this.format = valueFormat(settings.codecs.value)
    this.meter = new Meter(hub.telemetry, name)
    this.gateway = new Gateway(hub, this.space, tagged)
    this.slots = new Slots(this)
    this.copies = new Copies(this)
  }

  world(now = this.hub.clock.now()): World {
    return { now: Math.floor(now), policy: this.policy, link: this.hub.link }
  }

  /** Throws `InvalidKey`. */
  idOf(key: unknown): string {
    try {
      return keyId(key)
    } catch (error) {
      throw error instanceof CacheError ? this.blame(error) : error
    }
  }

  /** Whether a read of the key would begin with nothing but a plain request, for which a slot is certain. */
  mayLookUp(id: string): boolean {
    const { hub, settings } = this
    if (!this.storeHasValues || hub.closing || hub.waitUntil || settings.maxConcurrentLoads !== undefined)
      return false
    return !this.#knows(id) && !hub.replay.blocks(this, id)
  }

  boardLookups(begunBy = Infinity): void {
    for (const lookup of this.lookups.values()) if (lookup.at <= begunBy) lookup.board()
  }

  stateOf(id: string): KeyState {
    this.lookups.get(id)?.board()
    return this.cells.get(id)?.state ?? this.#restingState(id)
  }

  /** The key's cell. The caller must dispatch to it, which lets it rest again if there is nothing to do. */
  cell(id: string, key?: unknown): Cell {
    this.lookups.get(id)?.board()
    let cell = this.cells.get(id)
    if (!cell) {
      cell = new Cell(this, id, this.#restingState(id))
      this.cells.add(id, cell)
    }
    // The caller may change its key object afterwards, and the loader would then load the wrong thing for this id.
    if (key !== undefined) cell.key ??= clone(key)
    return cell
  }

  rest(cell: Cell): void {
    const { id, state } = cell
    if (this.cells.get(id) !== cell) return
    this.cells.delete(id)
    this.copies.unindexIfLost(id, state.copy)
    if (this.#troubled.size > 0) this.#troubled.delete(id)
    if (state.trouble ?? state.clash) {
      if (this.#troubled.size >= MOST_TROUBLED_KEYS)
        this.#troubled = new Map([...this.#troubled].slice(MOST_TROUBLED_KEYS / 2))
      this.#troubled.set(id, { trouble: state.trouble, clash: state.clash })
    }
    if (this.cells.size === 0) this.hub.onIdle?.()
  }

  /** Passes on news of a record, if this process knows anything about its key. */
  hear(id: string, news: News): void {
    if (this.#knows(id)) this.cell(id).hear(news)
  }

  endAll(): void {
    this.boardLookups()
    this.#troubled.clear()
    this.copies.dropAll()
    for (const { id } of Array.from(this.cells.values())) this.hear(id, 'ended')
  }

  endTag(tag: string): void {
    for (const id of this.copies.taggedWith(tag)) this.hear(id, 'ended')
  }

  report(cell: Cell, what: 'LeaseWait' | 'CommitRefused'): void {
    this.meter.note(what, cell.id)
    if (what === 'LeaseWait') this.hub.coherence.hurry(cell)
  }

  /** Names this resource in an error from code that does not know it. */
  blame({ _tag, message, cause }: CacheError): CacheError {
    return new CacheError(_tag, `Resource "${this.settings.name}": ${message}`, cause)
  }

  stats(): ResourceStats {
    let flights = this.lookups.size
    let watchedKeys = 0
    for (const { state, watched } of this.cells.values()) {
      if (state.flights.length > 0) flights++
      if (watched) watchedKeys++
    }
    return {
      ...this.meter.counts,
      runningLoads: this.slots.running,
      queuedLoads: this.slots.queued,
      flights,
      watchedKeys,
    }
  }

  #knows(id: string): boolean {
    return this.cells.has(id) || this.copies.has(id) || this.lookups.has(id) || this.#troubled.has(id)
  }

  #restingState(id: string): KeyState {
    const copy = this.copies.get(id)
    const troubled = this.#troubled.size > 0 ? this.#troubled.get(id) : undefined
    return copy || troubled ? atRest(copy, troubled) : UNKNOWN
  }
}
