const MOST_NAMES = 100_000
const KEPT_US = 120_000_000
/** Allows for a batch whose keys were written a little after its time, and for the clocks of a Cluster's nodes. */
const MARGIN_US = 1_000_000

/** A write that the store has acknowledged. Times are of the store's clock, in microseconds. */
export interface PastWrite {
  readonly kind: 'ended' | 'marked' | 'all' | 'tags'
  /** It is `EVERY_RESOURCE` for tags. */
  readonly resource: string
  /** Ids or tags. */
  readonly names: readonly string[]
  /** What was stored before this time is out of date. */
  readonly at: number
  /** When it was last applied. */
  appliedAt: number
  /** Whether this process made it, and did not just hear of it. */
  readonly own: boolean
}

/** The writes of the last two minutes that this process made or heard of. A failover may lose them. */
export class FailoverJournal {
  readonly #writes: (PastWrite | undefined)[] = []
  #first = 0
  #names = 0
  /** For each resource, a write of all its keys that stands in for the own writes that have been dropped. */
  readonly #dropped = new Map<string, PastWrite>()
  /** For each resource, the time of the last write of all its keys. */
  readonly #lastAll = new Map<string, number>()

  hasAll(resource: string, at: number | undefined): boolean {
    return at !== undefined && this.#lastAll.get(resource) === at
  }

  add(write: PastWrite): void {
    const writes = this.#writes
    writes.push(write)
    if (write.kind === 'all') this.#lastAll.set(write.resource, write.at)
    this.#names += write.names.length + 1
    for (let oldest; (oldest = writes[this.#first]); writes[this.#first++] = undefined) {
      if (this.#names <= MOST_NAMES && oldest.appliedAt > write.appliedAt - KEPT_US) break
      this.#names -= oldest.names.length + 1
      if (oldest.own) this.#drop(oldest)
    }
    if (this.#first <= writes.length / 2) return
    writes.splice(0, this.#first)
    this.#first = 0
  }

  /** The writes that may have been applied after `since`. It is 0 if the store cannot tell how much it has lost. */
  after(since: number): PastWrite[] {
    const kept = this.#writes.filter((write) => write !== undefined)
    // Some stores can never tell. Each new connection to them must not invalidate whole resources, or repeat a write for ever.
    if (since === 0) return kept.filter(({ at, appliedAt }) => appliedAt < at + KEPT_US)
    return [...this.#dropped.values(), ...kept].filter(({ appliedAt }) => appliedAt > since - MARGIN_US)
  }

  #drop({ resource, at, appliedAt }: PastWrite): void {
    const earlier = this.#dropped.get(resource)
    this.#dropped.set(resource, {
      kind: 'all',
      resource,
      names: [],
      at: Math.max(at, earlier?.at ?? 0),
      appliedAt: Math.max(appliedAt, earlier?.appliedAt ?? 0),
      own: true,
    })
  }
}
