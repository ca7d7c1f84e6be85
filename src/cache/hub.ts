import { CacheError } from '../machine/errors.js'
import type { Draft, Link } from '../machine/model.js'
import type { Clock } from '../store/clock.js'
import type { Notice, Session } from '../store/port.js'
import { Alarms } from './alarms.js'
import type { LoadWrapper } from './api.js'
import { Coherence } from './coherence.js'
import type { Keyspace } from './keyspace.js'
import type { CacheSettings } from './options.js'
import { Replay } from './replay.js'
import { TagLog } from './tags.js'
import { Telemetry } from './telemetry.js'
import { Tier } from './tier.js'
import { endOf, type Write } from './write.js'

/** What the resources of one cache share, and where the store's notices arrive. */
export class Hub {
  readonly clock: Clock
  readonly random: () => number
  readonly leaseMs: number
  readonly waitUntil: CacheSettings['waitUntil']
  readonly session: Session
  readonly link: Draft<Link>
  readonly tier: Tier
  readonly alarms: Alarms
  readonly coherence: Coherence
  readonly replay = new Replay(this)
  readonly telemetry = new Telemetry()
  readonly tagLog = new TagLog()
  readonly keyspaces = new Map<string, Keyspace>()
  wrappers: readonly LoadWrapper[] = []
  healthy = true
  closing = false
  /** Whether `close` is waiting for running loads. */
  draining = false
  /** The `set`s under way that no group write is waiting for yet. */
  readonly sets = new Set<Write>()
  /** Called when a resource's last cell, or a group write, ends. */
  onIdle: (() => void) | undefined = undefined
  #groupWrites = 0
  /** Settles with the `set`s that group writes are waiting for. */
  #earlierSets: Promise<void> | undefined
  // Not from the injected `random`: caches that were given equal seeds must still hold different leases.
  readonly #tokenStem = crypto.getRandomValues(new BigUint64Array(1))[0]?.toString(36)
  #tokens = 0

  constructor({ store, prefix, clock, random, leaseMs, waitUntil, maxEntries, maxBytes }: CacheSettings) {
    this.clock = clock
    this.random = random
    this.leaseMs = leaseMs
    this.waitUntil = waitUntil
    this.session = store.open({ prefix, clock })
    this.link = {
      era: 0,
      listening: true,
      vouchedEra: 0,
      vouchedAt: this.session.direct ? Infinity : -Infinity,
    }
    this.tier = new Tier({ maxEntries, maxBytes })
    this.alarms = new Alarms(clock)
    this.coherence = new Coherence(this)
    this.session.notices$.subscribe((notice) => this.#hear(notice))
  }

  get idle(): boolean {
    return this.#groupWrites === 0 && [...this.keyspaces.values()].every(({ cells }) => cells.size === 0)
  }

  /** A load that `close` lets finish may need other resources. */
  get refusesReads(): boolean {
    return (
      this.closing && !(this.draining && [...this.keyspaces.values()].some(({ slots }) => slots.running > 0))
    )
  }

  token(): string {
    return `${this.#tokenStem}-${(this.#tokens++).toString(36)}`
  }

  closedError(): CacheError {
    return new CacheError('Closed', 'The cache is closed.')
  }

  /** Runs a write that belongs to no key. `close` waits for it, and it waits for the `set`s that were called before it. */
  async writeGroup<A>(write: () => Promise<A>): Promise<A> {
    this.#groupWrites++
    if (this.sets.size > 0) {
      const settling = Promise.all([this.#earlierSets, endOf(this.sets)]).then(() => {
        if (this.#earlierSets === settling) this.#earlierSets = undefined
      })
      this.#earlierSets = settling
      this.sets.clear()
    }
    if (this.#earlierSets) await this.#earlierSets
    const result = await write()
    this.#groupWrites--
    this.onIdle?.()
    return result
  }

  handOver(work: Promise<void>): void {
    const handing = async (): Promise<unknown> => this.waitUntil?.(work)
    handing().catch((error: unknown) => {
      this.telemetry.warn(`\`waitUntil\` threw, so background work may be cut short: ${String(error)}`)
    })
  }

  /** Takes note of a request that failed, although the read goes on. */
  storeFailed(error: CacheError): void {
    this.coherence.troubled = true
    if (error._tag === 'StoreRefused') this.telemetry.warn(error.message)
  }

  endTag(tag: string): void {
    this.tagLog.add(tag)
    for (const keyspace of this.keyspaces.values()) keyspace.endTag(tag)
  }

  tellCells(event: { readonly _tag: 'Gap' | 'Unvouched' }): void {
    for (const { cells } of this.keyspaces.values()) {
      for (const cell of Array.from(cells.values())) if (cells.get(cell.id) === cell) cell.dispatch(event)
    }
  }

  #hear(notice: Notice): void {
    switch (notice._tag) {
      case 'Keys': {
        const { what, resource, version, ids } = notice
        const keyspace = this.keyspaces.get(resource)
        const concernsUs = what === 'ended' || what === 'marked' || version === keyspace?.space.version
        if (concernsUs) for (const id of ids) keyspace?.hear(id, what)
        return
      }
      case 'All':
        return this.keyspaces.get(notice.resource)?.endAll()
      case 'Tag':
        return this.endTag(notice.tag)
      case 'Gap':
        for (const keyspace of this.keyspaces.values()) keyspace.boardLookups()
        this.link.era++
        this.link.listening = notice.listening
        return this.tellCells({ _tag: 'Gap' })
      case 'Health':
        this.healthy = notice.error === undefined
        this.telemetry.emit({ _tag: 'StoreHealth', healthy: this.healthy, error: notice.error })
        if (this.healthy) void this.replay.flush()
        return
      case 'Warning':
        return this.telemetry.warn(notice.message)
    }
  }
}
