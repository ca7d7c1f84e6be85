import { EVERY_RESOURCE, type Failover, type Notice } from '../../store/port.js'
import type { Invalidation } from './invalidations.js'

const MOST_NAMES = 100_000
const KEPT_US = 120_000_000
/** Allows for a batch whose keys were written a little after its time, and for the clocks of a Cluster's nodes. */
const MARGIN_US = 1_000_000

/** A write that the store has acknowledged. Times are of the store's clock, in microseconds. */
interface PastWrite extends Pick<Invalidation, 'kind' | 'resource'> {
  readonly names: readonly string[]
  /** What was stored before this time is out of date. */
  readonly at: number
  /** When it was last applied. It is `Infinity` from a failover until its repeat. */
  appliedAt: number
  /** Whether this process made it, and did not just hear of it. */
  readonly own: boolean
}

const ALL = ['']

/** The writes of the last two minutes that this process made or heard of. A failover may lose them. */
export class FailoverJournal {
  /** How many there have been. */
  failovers = 0
  readonly #writes: (PastWrite | undefined)[] = []
  #first = 0
  #names = 0
  /** For each resource, a write of all its keys that stands in for the writes that have been dropped. */
  readonly #dropped = { own: new Map<string, PastWrite>(), heard: new Map<string, PastWrite>() }
  /** For each resource, the time of the last write of all its keys. */
  readonly #lastAll = new Map<string, number>()

  /** Every process announces its repeat of an `invalidateAll`. One that knows of that write has nothing to learn from them. */
  knows(notice: Notice): boolean {
    return (
      notice._tag === 'All' && notice.at !== undefined && this.#lastAll.get(notice.resource) === notice.at
    )
  }

  add(
    kind: Invalidation['kind'],
    resource: string,
    names: readonly string[],
    at: number,
    own: boolean,
  ): void {
    const writes = this.#writes
    const write = { kind, resource, names: kind === 'all' ? ALL : names, at, appliedAt: at, own }
    writes.push(write)
    if (kind === 'all') this.#lastAll.set(resource, at)
    this.#names += write.names.length + 1
    for (let oldest; (oldest = writes[this.#first]); writes[this.#first++] = undefined) {
      if (this.#names <= MOST_NAMES && oldest.appliedAt > at - KEPT_US) break
      this.#names -= oldest.names.length + 1
      this.#drop(oldest)
    }
    if (this.#first <= writes.length / 2) return
    writes.splice(0, this.#first)
    this.#first = 0
  }

  hear(notice: Notice): void {
    if (!('at' in notice) || notice.at === undefined) return
    const { at } = notice
    if (notice._tag === 'All') this.add('all', notice.resource, ALL, at, false)
    else if (notice._tag === 'Tags') this.add('tags', EVERY_RESOURCE, notice.tags, at, false)
    else if (notice.what === 'ended' || notice.what === 'marked')
      this.add(notice.what, notice.resource, notice.ids, at, false)
  }

  /** The repeats of all that the store may have lost. Those writes count as lost until `noteRepeated`. */
  repeatsFor({ since, restored }: Failover): Invalidation[] {
    this.failovers++
    // Other processes may have written anything before this one began to listen.
    if (restored && restored.to < restored.heardFrom)
      this.add('all', EVERY_RESOURCE, ALL, restored.heardFrom, false)
    const lost = [...this.#keptAfter(since), ...this.#droppedAfter(since, restored)]
    const repeats: Invalidation[] = []
    // Reads wait for this, and `flatMap` takes several times as long.
    for (const write of lost) {
      const { kind, resource, names, at } = write
      write.appliedAt = Infinity
      for (const name of names) repeats.push({ kind, resource, name, before: at })
    }
    return repeats
  }

  /** Every repeat has been applied, by the store's time `at`. */
  noteRepeated(at: number): void {
    const { own, heard } = this.#dropped
    for (const writes of [this.#writes, own.values(), heard.values()])
      for (const write of writes) if (write?.appliedAt === Infinity) write.appliedAt = at
  }

  #keptAfter(since: number): PastWrite[] {
    const kept = this.#writes.filter((write) => write !== undefined)
    if (since > 0) return kept.filter(({ appliedAt }) => appliedAt > since - MARGIN_US)
    // Some stores can never tell what they have lost. Each new connection to them must not repeat a write for ever.
    return kept.filter(({ at, appliedAt }) => appliedAt === Infinity || appliedAt < at + KEPT_US)
  }

  /** A stand-in invalidates a whole resource, so a new connection alone is no reason for one. */
  #droppedAfter(since: number, restored: Failover['restored']): PastWrite[] {
    const { own, heard } = this.#dropped
    const suspects = restored ? [...own.values(), ...heard.values()] : since > 0 ? [...own.values()] : []
    return suspects.filter(({ appliedAt }) => appliedAt > (restored?.to ?? since) - MARGIN_US)
  }

  #drop({ resource, at, appliedAt, own }: PastWrite): void {
    const standIns = own ? this.#dropped.own : this.#dropped.heard
    const earlier = standIns.get(resource)
    standIns.set(resource, {
      kind: 'all',
      resource,
      names: ALL,
      at: Math.max(at, earlier?.at ?? 0),
      appliedAt: Math.max(appliedAt, earlier?.appliedAt ?? 0),
      own,
    })
  }
}
