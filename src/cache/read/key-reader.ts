import type { Subscription } from 'rxjs'
import { type CacheError, closedError } from '../../machine/errors.js'
import type { Answer, Need, Seen } from '../../machine/model.js'
import type { ActiveKey, Caller } from '../key/active-key.js'
import type { KeyTable } from '../key/key-table.js'
import type { Copies } from '../local/copies.js'
import type { Runtime } from '../runtime/runtime.js'
import type { Meter } from '../runtime/telemetry.js'
import type { StoreReader, StoreReads } from './store-reads.js'

export interface ReaderDeps {
  readonly copies: Copies
  readonly storeReads: StoreReads
  readonly keys: KeyTable
  readonly runtime: Runtime
  readonly meter: Meter
}

/** The call that a key belongs to. */
export interface ParentRead extends Caller {
  readonly deps: ReaderDeps
  readonly need: Need
  /** Whether `softTimeout` has passed, so that a fallback will do. */
  readonly takesFallback: boolean
  /** Why a key may not go round again, if there is a reason. */
  objection(): CacheError | undefined
  /** One key is done. */
  settle(index: number, shared: unknown, error: CacheError | undefined): void
}

const STORE_HIT: Answer['hit'] = { tier: 'store', stale: false }

/** One key of a read: first the plain read of the store, and then the machine for as many rounds as it takes. */
export class KeyReader implements StoreReader {
  readonly id: string
  readonly key: unknown
  readonly #read: ParentRead
  readonly #index: number
  #done = false
  #counted = false
  #active: ActiveKey | undefined
  #ticket = 0
  #subscription: Subscription | undefined

  constructor(read: ParentRead, id: string, key: unknown, index: number) {
    this.id = id
    this.key = key
    this.#read = read
    this.#index = index
  }

  start(attached: boolean): void {
    if (!this.#read.deps.storeReads.add(this, this.#read.need, attached)) this.#enter(undefined, 'local')
  }

  storeHit(shared: unknown): void {
    this.#succeed(shared, STORE_HIT)
  }

  storeMiss(seen: Seen | undefined, found: boolean): void {
    if (this.#read.deps.runtime.lifecycle.state === 'closed') this.fail(closedError())
    else this.#enter(seen, found ? 'store' : 'local')
  }

  /** Takes the flight's answers. */
  next({ final, value, reach, hit, failure }: Answer): void {
    if (this.#done) return
    if (this.#ticket <= reach[this.#read.need]) {
      this.#succeed(value, hit)
      if (!final) this.#subscription?.unsubscribe()
    } else if (failure && this.#ticket <= failure.reach) this.fail(failure.error)
    else if (final) this.#goRound()
    else this.#missed()
  }

  /** The reader stays subscribed, so that the load goes on whatever `onAbandon` says. */
  fallBack(): void {
    const fallback = this.#done ? undefined : this.#active?.fallback
    if (fallback) this.#succeed(fallback.value, undefined)
  }

  /** A read that is refused outright counts as neither a hit nor a miss. */
  refuse(error: CacheError): void {
    this.#counted = true
    this.fail(error)
  }

  fail(error: CacheError): void {
    if (this.#done) return
    this.#finish(undefined, error, undefined)
    this.#subscription?.unsubscribe()
  }

  /** `tier` is where a copy that the machine serves at once has come from. */
  #enter(seen: Seen | undefined, tier: 'local' | 'store'): void {
    if (this.#done) return
    const read = this.#read
    const active = (this.#active = read.deps.keys.activate(this.id))
    active.key ??= this.key
    const decision = active.read(read.need, seen, read)
    if (decision._tag === 'Reject') return this.fail(decision.error)
    if (decision._tag === 'Serve') {
      if (tier === 'local' && !this.#counted) read.deps.copies.countRead(this.id)
      return this.#succeed(decision.value, { tier, stale: decision.stale })
    }
    const runner = active.runner(decision.flight)
    // A watcher's callback has ended the flight already.
    if (!runner) return this.#goRound()
    if (read.context.kind !== 'preload') runner.joinedByCaller()
    this.#ticket = decision.ticket
    this.#subscription = runner.answers.subscribe(this)
    // No answer is due that would say this, since the flight is past asking.
    if (decision.missed) this.#missed()
  }

  #goRound(): void {
    this.#subscription = undefined
    this.#read.context.run(() => {
      const objection = this.#read.objection()
      if (objection) this.fail(objection)
      else this.#enter(undefined, 'local')
    })
  }

  #missed(): void {
    this.#count(undefined)
    if (this.#read.takesFallback) this.fallBack()
  }

  #succeed(shared: unknown, hit: Answer['hit']): void {
    if (!this.#done) this.#finish(shared, undefined, hit)
  }

  #finish(shared: unknown, error: CacheError | undefined, hit: Answer['hit']): void {
    this.#done = true
    this.#count(hit)
    if (this.#read.deps.runtime.handOver) this.#active?.handOver()
    this.#read.settle(this.#index, shared, error)
  }

  /** Each key of a read is one hit or one miss, whichever is known first. */
  #count(hit: Answer['hit']): void {
    if (this.#counted) return
    this.#counted = true
    if (hit) this.#read.deps.meter.hit(this.id, hit.tier, hit.stale)
    else this.#read.deps.meter.note('Miss', this.id)
  }
}
