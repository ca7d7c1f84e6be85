import type { Subscription } from 'rxjs'
import type { EntryFormat } from '../entry/entry-format.js'
import { isServable } from '../../machine/copy.js'
import { CacheError, circularLoad, closedError, nestedTooDeeply } from '../../machine/errors.js'
import type { Answer, Copy, EncodedValue, Need, Seen } from '../../machine/model.js'
import type { ActiveKey, Caller } from '../key/active-key.js'
import type { FirstReader, FlightRunner } from '../key/flight-runner.js'
import type { KeyTable } from '../key/key-table.js'
import type { LoadCaller } from '../load/caller-context.js'
import type { Definition } from '../load/definition.js'
import type { AwaitedKey, LoadScope } from '../load/load-scope.js'
import type { PrivateKey } from '../load/private-loads.js'
import type { Transaction } from '../load/transaction-scope.js'
import type { Copies } from '../local/copies.js'
import type { StoreClient } from '../remote/store-client.js'
import type { Runtime } from '../runtime/runtime.js'
import type { Meter } from '../runtime/telemetry.js'
import { NOTHING_SEEN, type StoreReader, type StoreReads } from './store-reads.js'

export interface ReaderDeps {
  readonly settings: { readonly name: string }
  readonly client: StoreClient
  readonly copies: Copies
  readonly storeReads: StoreReads
  readonly keys: KeyTable
  readonly runtime: Runtime
  readonly meter: Meter
}

/** The call that a key belongs to. */
export interface ParentRead extends Caller {
  readonly deps: ReaderDeps
  readonly definition: Definition
  readonly need: Need
  /** Whether `softTimeout` has passed, so that a fallback will do. */
  readonly takesFallback: boolean
  /** The load that made the read, if one did. */
  readonly load: LoadScope | undefined
  /** Whether it is made by a loader, and has not opted out of tracking. */
  readonly isPart: boolean
  readonly transaction: Transaction | undefined
  /** Whether the copy fits the lifetimes and tags that the call has brought. */
  accepts(copy: Copy): boolean
  /** Has the loader called for this key of a transaction. */
  loadAlone(reader: KeyReader): void
  /** The error that forbids a retry: the cache is closed, or the deadline has passed. */
  objection(): CacheError | undefined
  /** One key is done. */
  settle(reader: KeyReader, shared: unknown, error: CacheError | undefined, hit?: Answer['hit']): void
}

/** Whether the copy is marked stale, has lost its record, or is provisional and no longer fresh. A loader then waits for a fresh value. */
const isKnownOld = ({ meta, freshUntil }: Copy, now: number): boolean =>
  meta.marked || meta.reloadAt !== undefined || (meta.provisional === true && now >= freshUntil)

/** The keys through which one of the scopes waits for `load`, if all of them do. */
function circleThrough(scopes: readonly LoadScope[], load: LoadScope): AwaitedKey[] | undefined {
  const paths = scopes.map((scope) => scope.pathTo(load))
  return paths.includes(undefined) ? undefined : paths.at(-1)
}

/** A whole lists the parts of its parts too, so the cost of a chain of loads grows with the square of its length. */
const MOST_LEVELS = 200

const LOCAL_HIT: Answer['hit'] = { tier: 'local', stale: false }
const STORE_HIT: Answer['hit'] = { tier: 'store', stale: false }

/** One key of a read: first the plain read of the store, and then the machine for as many rounds as it takes. */
export class KeyReader implements StoreReader, AwaitedKey, PrivateKey, FirstReader {
  readonly id: string
  readonly key: unknown
  readonly index: number
  /** The copy that it was answered from, unless a write had overtaken the value. */
  copy: Copy | undefined = undefined
  readonly #read: ParentRead
  #runner: FlightRunner | undefined
  #need: Need
  #done = false
  #counted = false
  #active: ActiveKey | undefined
  #ticket = 0
  #subscription: Subscription | undefined
  /** The value, while the read waits for its own loader to be called. */
  #withheld: { readonly shared: unknown } | undefined

  constructor(read: ParentRead, id: string, key: unknown, index: number) {
    this.id = id
    this.key = key
    this.#read = read
    this.#need = read.need
    this.index = index
  }

  get name(): string {
    return `${this.#read.deps.settings.name}:${this.id}`
  }

  get caller(): LoadCaller {
    return this.#read.context
  }

  get entries(): EntryFormat {
    return this.#read.definition.entries
  }

  get awaitedScope(): LoadScope | undefined {
    return this.#done ? undefined : this.#runner?.call?.scope
  }

  splitBatch(reason: CacheError): boolean {
    return this.#runner?.call?.split(reason) ?? false
  }

  /** Whether its value was built from two values of one part, and is not stored. */
  get mixed(): boolean {
    return this.copy === undefined && this.#runner?.mixed === true
  }

  start(attached: boolean): void {
    const { deps, need, load, transaction } = this.#read
    if (transaction) {
      const held = need === 'new' ? undefined : deps.keys.peek(this.id).copy
      if (this.#isWritten(held)) return this.#read.loadAlone(this)
      if (held && isServable(held, 'fresh', deps.keys.context()) && this.accepts(held)) {
        // The store may yet refuse a value whose commit is on its way, so the reader waits for that reply.
        const isStored = deps.copies.get(this.id)?.stamp === held.stamp
        return isStored ? this.#localHit(held) : this.#join(undefined, 'local')
      }
    } else if (load && need !== 'new') {
      const held = deps.copies.plainHit(this.id)
      if (held && this.accepts(held)) return this.#localHit(held)
    }
    // A transaction takes no lease, so only a plain read can give it a stored value.
    const foreseen = transaction ? undefined : deps.storeReads.foresee(this.id)
    if (foreseen || !deps.storeReads.add(this, need, attached)) this.#enter(foreseen, 'local')
  }

  accepts(copy: Copy): boolean {
    return this.#read.accepts(copy)
  }

  storeHit(copy: Copy): void {
    if (this.#isWritten(copy)) this.#read.loadAlone(this)
    else this.#succeed(copy.value, copy, STORE_HIT)
  }

  loadedAlone(outcome: EncodedValue | CacheError): void {
    if (outcome instanceof CacheError) this.fail(outcome)
    else this.#succeed(outcome.value, undefined, undefined)
  }

  /** The loader that made this read must keep its own outcome to its caller too. */
  loadedPrivately(outcome: EncodedValue | CacheError): void {
    const outer = this.#done ? undefined : this.#read.load?.partsRead
    if (outer) outer.isPrivate = true
    this.loadedAlone(outcome)
  }

  storeMiss(seen: Seen | undefined, found: boolean): void {
    if (this.#read.deps.runtime.lifecycle.state === 'closed') this.fail(closedError())
    else this.#enter(seen, found ? 'store' : 'local')
  }

  /** This is the observer of the flight's answers, so RxJS calls it with each. */
  next({ final, early, value, copy, reach, hit, failure }: Answer): void {
    // RxJS's own arrays can be in V8's old generation, where they would keep the whole read alive.
    if (final) this.#subscription?.unsubscribe()
    if (this.#done) return
    if (this.#ticket <= reach[this.#need]) {
      if (hit && copy && this.#runner?.definition !== this.#read.definition && !this.accepts(copy)) {
        this.#subscription?.unsubscribe()
        return this.#goRound()
      }
      // The wholes that were built from the old value must be stale by the time that `refresh` resolves.
      if (this.#read.need === 'new') this.#read.deps.client.noteRefresh(this.id, Boolean(copy?.stamp))
      this.#succeed(value, copy, hit)
      if (!final && !early) this.#subscription?.unsubscribe()
    } else if (failure && this.#ticket <= failure.reach) this.fail(failure.error)
    else if (final) this.#goRound()
    else if (!early) this.#missed()
  }

  /** The reader stays subscribed, so that the load goes on whatever `onAbandon` says. */
  fallBack(): void {
    const fallback = this.#done ? undefined : this.#active?.fallback
    if (!fallback) return
    this.copy = fallback
    this.#finish(fallback.value, undefined, undefined)
  }

  /** A read that is refused outright counts as neither a hit nor a miss. */
  refuse(error: CacheError): void {
    this.#counted = true
    this.fail(error)
  }

  fail(error: CacheError): void {
    if (this.#done) return this.#giveWithheld()
    // A nested read that skipped a stale value to wait for a fresh one gets the stale value after all.
    const stale =
      this.#need === this.#read.need || error._tag === 'Aborted'
        ? undefined
        : this.#read.deps.keys.fallbackOf(this.id)
    this.copy = stale
    this.#finish(stale?.value, stale ? undefined : error, undefined)
    this.#subscription?.unsubscribe()
  }

  #localHit(copy: Copy): void {
    this.#read.deps.copies.countRead(this.id)
    this.#succeed(copy.value, copy, LOCAL_HIT)
  }

  /** Whether the reader's transaction holds a write that reaches the value. Only the loader can see what that has done. */
  #isWritten(copy: Copy | undefined): boolean {
    const { transaction, deps } = this.#read
    return transaction?.reaches(deps.settings.name, this.id, copy) ?? false
  }

  /** `tier` is where a copy that the machine serves at once has come from. */
  #enter(seen: Seen | undefined, tier: 'local' | 'store'): void {
    if (this.#done) return
    if (this.#read.transaction) this.#read.loadAlone(this)
    else this.#join(seen, tier)
  }

  #join(seen: Seen | undefined, tier: 'local' | 'store'): void {
    const read = this.#read
    if (read.isPart && (read.load?.depth ?? 0) >= MOST_LEVELS && !read.deps.keys.fallbackOf(this.id))
      return this.fail(nestedTooDeeply(this.name, MOST_LEVELS))
    const active = (this.#active = read.deps.keys.activate(this.id))
    active.key ??= this.key
    // The key is at its limit of loads. If all of them wait for this reader's loader, waiting would deadlock.
    const blocked = read.load && !active.fallback && circleThrough(active.blockingScopes, read.load)
    if (blocked) return this.fail(circularLoad([this, ...blocked, this].map(({ name }) => name)))
    const held = active.state.copy
    const unfit = held !== undefined && !read.accepts(held)
    const decision = active.read(this.#need, unfit ? { ...NOTHING_SEEN, ...seen, unfit } : seen, read)
    if (decision._tag === 'Reject') return this.fail(decision.error)
    if (decision._tag === 'Serve') {
      if (tier === 'local' && !this.#counted) read.deps.copies.countRead(this.id)
      const { copy } = active.state
      return this.#succeed(decision.value, Object.is(copy?.value, decision.value) ? copy : undefined, {
        tier,
        stale: decision.stale,
      })
    }
    const runner = active.runner(decision.flight)
    // A watcher's callback has ended the flight already.
    if (!runner) return this.#goRound()
    const circle = read.load && runner.call?.scope.pathTo(read.load)
    this.#runner = runner
    runner.joinedBy(read.context)
    if (runner.caller === read.context) runner.firstReader ??= this
    this.#ticket = decision.ticket
    this.#subscription = runner.answers.subscribe(this)
    if (circle) this.#breakCircle([this, ...circle])
    if (this.#done) return
    // The flight already has the store's reply, so no answer will report this reader's miss.
    if (decision.missed) this.#missed()
  }

  /** A cycle may exist only because keys share a `loadMany` call. Splits such a call, or else fails with `CircularLoad`. */
  #breakCircle(circle: readonly AwaitedKey[]): void {
    const error = circularLoad([...circle, this].map(({ name }) => name))
    const split = circle.some((key) => key.splitBatch(error))
    if (!split || !this.#read.load?.open) this.fail(error)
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

  #succeed(shared: unknown, copy: Copy | undefined, hit: Answer['hit']): void {
    if (this.#done) return
    if (
      this.#need === 'any' &&
      this.#read.isPart &&
      copy &&
      isKnownOld(copy, this.#read.deps.runtime.clock.now())
    ) {
      this.#need = 'fresh'
      this.#subscription?.unsubscribe()
      return this.#goRound()
    }
    this.copy = copy
    this.#finish(shared, undefined, hit)
  }

  #finish(shared: unknown, error: CacheError | undefined, hit: Answer['hit']): void {
    this.#done = true
    this.#count(hit)
    if (this.#read.deps.runtime.handOver) this.#active?.handOver()
    const { definition } = this.#read
    const runner =
      definition.atCallSite && !error ? this.#active?.runnerAboutToCall(this.#read.context) : undefined
    if (!runner) return this.#read.settle(this, shared, error, hit)
    this.#withheld = { shared }
    runner.waitForCall?.push(() => this.#giveWithheld())
  }

  #giveWithheld(): void {
    const withheld = this.#withheld
    this.#withheld = undefined
    if (withheld) this.#read.settle(this, withheld.shared, undefined)
  }

  /** Each key of a read is one hit or one miss, whichever is known first. */
  #count(hit: Answer['hit']): void {
    if (this.#counted) return
    this.#counted = true
    if (hit) this.#read.deps.meter.hit(this.id, hit.tier, hit.stale)
    else this.#read.deps.meter.note('Miss', this.id)
  }
}
