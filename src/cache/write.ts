import { CacheError } from '../machine/errors.js'
import type { Product } from '../machine/model.js'
import type { Cell } from './cell.js'
import { contentOf, type Fence, TOMBSTONE, type WriteKind, type WriteRequest } from './gateway.js'
import type { Keyspace } from './keyspace.js'

export type Change = Product | 'ended' | 'marked'

const NAMES = { set: 'set', ended: 'invalidate', marked: 'markStale' } as const

/** A `set` or an invalidation of one key: its effect in this process, in the store, and when the store fails. */
export class Write implements WriteRequest {
  readonly id: string
  readonly kind: WriteKind
  /** The caller's. It rejects with the store's error. */
  readonly result: Promise<void>
  readonly #cell: Cell
  readonly #product: Product | undefined
  /** The cell's count of news after this write's own, unless it overlaps an earlier write. */
  readonly #heard: number | undefined
  readonly #serial: number
  readonly #era: number
  readonly #tagPosition: number
  #resolve!: () => void
  #reject!: (error: CacheError) => void
  #onSettled: (() => void) | undefined
  #settled: Promise<void> | undefined

  constructor(keyspace: Keyspace, id: string, change: Change) {
    const { hub, gateway } = keyspace
    const cell = keyspace.cell(id)
    this.id = id
    this.kind = typeof change === 'string' ? change : 'set'
    this.result = new Promise((resolve, reject) => {
      this.#resolve = resolve
      this.#reject = reject
    })
    this.#cell = cell
    this.#product = typeof change === 'string' ? undefined : change
    this.#heard = cell.writes ? undefined : cell.heard + 1
    this.#serial = ++cell.writesBegun
    this.#era = hub.link.era
    this.#tagPosition = hub.tagLog.position
    cell.writes = (cell.writes ?? new Set()).add(this)
    if (this.#product) hub.sets.add(this)
    // Sent before watchers hear of it, so that a write from one of their callbacks comes after this one.
    gateway.writes.add(this)
    cell.hear(change === 'marked' ? 'marking' : 'ended')
  }

  /** Resolves when the write has succeeded or failed, and leaves a failure for the caller to handle. */
  get settled(): Promise<void> {
    return (this.#settled ??= new Promise((resolve) => (this.#onSettled = resolve)))
  }

  done(reply: Fence | true | CacheError): void {
    if (reply instanceof CacheError) this.#fail(reply)
    else if (reply === true) this.#succeed()
    else this.#commit(this.#product as Product, reply)
  }

  /** Whether no other write of the key has overlapped this one, as far as this process has heard. */
  get #alone(): boolean {
    return this.#cell.heard === this.#heard
  }

  /** The second half of a `set`. A refusal means that a later write has replaced it, which is no failure. */
  #commit(product: Product, { lease, mark }: Fence): void {
    const cell = this.#cell
    const { keyspace } = cell
    const sent = { at: keyspace.world().now, era: this.#era, joined: 0 }
    const done = (verdict: boolean | CacheError): void => {
      if (verdict instanceof CacheError) return this.#fail(verdict)
      if (verdict && this.#alone && !keyspace.hub.tagLog.endedSince(this.#tagPosition, product.tags))
        cell.dispatch({ _tag: 'Stored', product, stamp: lease.stamp, sent })
      else cell.hear('doubted')
      this.#succeed()
    }
    // The store refuses a `set` that a later write has replaced, unless its fence was redirected or sent again and
    // ran after that write. So one that this process has replaced offers no value.
    const own = contentOf(product, mark)
    const content = this.#serial < cell.writesBegun ? { ...TOMBSTONE, tagging: own.tagging } : own
    keyspace.gateway.commits.add({ id: this.id, lease, content, done })
  }

  #succeed(): void {
    // A process does not hear its own notices, and cannot know in which order the store took overlapping writes.
    if (!this.#alone) this.#cell.hear('doubted')
    this.#cell.keyspace.meter.note('Write', this.id, { kind: NAMES[this.kind] })
    this.#end()
    this.#resolve()
  }

  #fail(error: CacheError): void {
    const { keyspace } = this.#cell
    keyspace.hub.replay.oweKey(keyspace, this.id, error)
    this.#cell.hear('ended')
    this.#end()
    this.#reject(keyspace.blame(error))
  }

  #end(): void {
    const { writes, keyspace } = this.#cell
    if (writes?.size === 1) this.#cell.writes = undefined
    else writes?.delete(this)
    if (this.#product) keyspace.hub.sets.delete(this)
    this.#onSettled?.()
    this.#cell.restIfIdle()
  }
}

/** Resolves when all of these have settled. */
export const endOf = (writes: Iterable<Write>): Promise<unknown> =>
  Promise.all(Array.from(writes, ({ settled }) => settled))
