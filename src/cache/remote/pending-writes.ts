// The one place that sends writes again: those that the store did not take, and those that a failover may have lost.
import { ANY_TAG } from '../../encoding/tags.js'
import { CacheError } from '../../machine/errors.js'
import { EVERY_RESOURCE, type Part, type RecordScope, type Session } from '../../store/port.js'
import { detached } from '../runtime/async-context.js'
import type { Runtime } from '../runtime/runtime.js'
import {
  type Invalidation,
  InvalidationSet,
  isRepeat,
  type Outcome,
  sendInvalidations,
} from './invalidations.js'
import { batchesOf, type RepeatBatch, repeatOnce } from './repeat-leases.js'
import type { StoreHealth } from './store-health.js'

/** Beyond this many failed writes of a resource's keys, or of tags, whole resources are invalidated instead. */
const MOST_KEPT = 10_000
const RETRY_MS = 1000
/** For this long after the store has stopped answering, a write waits for it. Later writes fail at once. */
const STALL_MS = 2750
const POLL_MS = 50
/** The newest writes are the likeliest to be lost, so this many are repeated at once, without a lease. */
const REPEATED_AT_ONCE = 128

interface Pending extends Invalidation {
  /** Why the last attempt failed. */
  readonly error?: CacheError
}

/** The repeat of a whole resource can be sent for single keys, so they need not wait until its scan succeeds. */
const holdsBack = (write: Pending): boolean => write.kind !== 'all' || !isRepeat(write)

export interface PendingHost {
  readonly session: Session
  readonly health: StoreHealth
  token(): string
  scopeOf(resource: string): RecordScope
  /** Every repeat has been applied, by the store's time `at`. */
  onRepeated(at: number): void
  onRepeatFailed(repeat: Invalidation): void
}

/** A key with a failed write bypasses the store. A read of a key whose repeat is still to come sends that first. */
export class PendingWrites {
  /** The resources that have tags. */
  readonly tagged = new Set<RecordScope>()
  /** The error of the latest failed write. */
  lastError: CacheError | undefined
  /** Whether a write that a failover may have lost is still to be applied. */
  hasRepeats = false
  readonly #host: PendingHost
  readonly #runtime: Runtime
  readonly #failed = new InvalidationSet<Pending>()
  readonly #unsent = new InvalidationSet<Pending>()
  /** The store's time of the latest write that was applied. */
  #appliedAt = 0
  #cancelRetry: (() => void) | undefined
  #retrying: Promise<unknown> | undefined
  /** Stands for the run of `#repeatAll` that is under way. */
  #run: object | undefined
  #pause: Promise<void> | undefined

  constructor(host: PendingHost, runtime: Runtime) {
    this.#host = host
    this.#runtime = runtime
  }

  /** How many writes have failed. */
  get count(): number {
    return this.#failed.size - this.#failed.ofTags([ANY_TAG]).length
  }

  /** Why the store must not be asked about this key, if it may hold a value that was invalidated. */
  blocks(scope: RecordScope, id: string): CacheError | undefined {
    if (this.#failed.size === 0) return undefined
    if (this.#failed.of('tags', EVERY_RESOURCE) && this.tagged.has(scope)) return this.lastError
    return this.#failed.ofKey(scope.resource, id).find(holdsBack)?.error
  }

  /** Whether a failed write is one of the part, or may be. */
  concerns({ resource, id, tagging }: Part): boolean {
    if (this.#failed.size === 0) return false
    return (
      this.#failed.ofKey(resource, id).some(holdsBack) || this.#failed.ofTags(tagging?.tags ?? []).length > 0
    )
  }

  owesResource(resource: string): boolean {
    const write = this.#failed.of('all', resource)?.get('')
    return write !== undefined && holdsBack(write)
  }

  /** Too many tags are owed as their resources. */
  owesTags(): boolean {
    const owesTagged = [...this.tagged].some(({ resource }) => this.owesResource(resource))
    return owesTagged || this.#failed.of('tags', EVERY_RESOURCE) !== undefined
  }

  addFailed(kind: Invalidation['kind'], resource: string, names: readonly string[], error: CacheError): void {
    for (const name of names) this.#fail({ kind, resource, name, before: Infinity }, error)
  }

  addRepeats(repeats: readonly Invalidation[]): void {
    for (const repeat of repeats) this.#unsent.add(repeat)
    if (this.#unsent.size === 0) return
    this.hasRepeats = true
    this.#startRepeating()
  }

  /** Sends the repeats that concern these keys, if there are any. That of a whole resource is sent for the keys alone. */
  repeatKeys(keys: readonly Pick<Part, 'resource' | 'id'>[]): Promise<CacheError | undefined> | undefined {
    return this.#repeatNow(
      keys.flatMap(({ resource, id }) =>
        [...this.#unsent.ofKey(resource, id), ...this.#failed.ofKey(resource, id)].map((write) =>
          write.kind === 'all' ? { ...write, kind: 'ended' as const, resource, name: id } : write,
        ),
      ),
    )
  }

  repeatTags(tags: readonly string[]): Promise<CacheError | undefined> | undefined {
    const distinct = [...new Set(tags)]
    return this.#repeatNow([...this.#unsent.ofTags(distinct), ...this.#failed.ofTags(distinct)])
  }

  /** What becomes of a write that has just failed: no error, if the store has only stalled and then takes it. */
  async outcomeOf(error: CacheError, isOwed?: () => boolean): Promise<CacheError | undefined> {
    const until = this.#host.health.downAt + STALL_MS
    const taken = error._tag === 'StoreUnavailable' && (await this.drain(until, isOwed))
    return taken ? undefined : error
  }

  /** Retries while `isOwed`, until the clock reads `until` or the cache has closed. It says whether the store took them. */
  async drain(until: number, isOwed = (): boolean => this.count > 0): Promise<boolean> {
    const { clock, lifecycle } = this.#runtime
    for (;;) {
      if (this.#host.health.reachable) await this.retry()
      if (!isOwed()) return true
      if (clock.now() >= until || lifecycle.state === 'closed') return false
      await this.#wait()
    }
  }

  /** Tries each failed write once, and goes on with the repeats if a failure had stopped them. */
  async retry(): Promise<void> {
    await this.#retrying
    if (this.#unsent.size > 0 && !this.#run) this.#startRepeating()
    if (this.#failed.size === 0) return
    if (!this.#retrying) {
      const retrying = this.#send(this.#failed.values()).then(() => void (this.#retrying = undefined))
      this.#retrying = retrying
      this.#runtime.handOver?.(retrying)
    }
    await this.#retrying
  }

  /** Gives everything a last try. */
  async close(): Promise<void> {
    this.#run = undefined
    await this.#retrying
    await this.#send([...this.#unsent.values(), ...this.#failed.values()])
    this.#cancelRetry?.()
  }

  #startRepeating(): void {
    const run = (this.#run = {})
    const repeating = this.#repeatAll(() => this.#run === run).then(() => {
      if (this.#run === run) this.#run = undefined
    })
    this.#runtime.handOver?.(repeating)
  }

  /** It stops at a failure, and when another failover has started another run. */
  async #repeatAll(isCurrent: () => boolean): Promise<void> {
    const repeats = this.#unsent.values().sort((a, b) => a.before - b.before || (a.name < b.name ? -1 : 1))
    const scans = this.#send(repeats.filter(({ kind }) => kind === 'all'))
    const named = repeats.filter(({ kind }) => kind !== 'all')
    let batches: Iterable<RepeatBatch<Pending>> = batchesOf(named)
    // Another process's repeats count only from this time on, since the store may have lost earlier ones too.
    const reconnectedAt = await this.#send(named.slice(-REPEATED_AT_ONCE))
    while (typeof reconnectedAt === 'number') {
      const held: RepeatBatch<Pending>[] = []
      for (const batch of batches) {
        const { id, items } = batch
        if (!isCurrent()) return
        if (!items.some((item) => this.#unsent.has(item))) continue
        const outcome = await repeatOnce(this.#host, id, reconnectedAt, () => this.#send(items))
        if (outcome instanceof CacheError) return
        if (outcome === 'held') held.push(batch)
        else for (const item of items) this.#applied(item, outcome)
      }
      if (held.length === 0) break
      batches = held
      await this.#wait()
    }
    await scans
  }

  #repeatNow(writes: readonly Pending[]): Promise<CacheError | undefined> | undefined {
    const repeats = writes.filter(isRepeat)
    if (repeats.length === 0) return undefined
    return this.#send(repeats).then((outcome) => (outcome instanceof CacheError ? outcome : undefined))
  }

  /** Gives the store's time once all are applied, or one of the errors. */
  async #send(writes: readonly Pending[]): Promise<Outcome> {
    const host = this.#host
    let failure: CacheError | undefined
    await sendInvalidations(
      writes,
      host.session,
      (resource) => host.scopeOf(resource),
      (write, outcome) => {
        if (typeof outcome === 'number') return this.#applied(write, outcome)
        failure = outcome
        if (!this.#failed.has(write) && isRepeat(write)) host.onRepeatFailed(write)
        if (this.#unsent.has(write)) this.#fail(write, outcome)
        this.#unsent.delete(write)
        this.#retryLater()
      },
    )
    return failure ?? this.#appliedAt
  }

  #applied(write: Pending, at: number): void {
    this.#appliedAt = Math.max(this.#appliedAt, at)
    this.#unsent.delete(write)
    this.#failed.delete(write)
    if (!this.hasRepeats || this.#unsent.size + this.#failed.size > 0) return
    this.hasRepeats = false
    this.#host.onRepeated(this.#appliedAt)
  }

  #fail(write: Invalidation, error: CacheError): void {
    const { kind, resource, name, before } = write
    const isFull = (this.#failed.of(kind, resource)?.size ?? 0) >= MOST_KEPT + Number(kind === 'tags')
    this.lastError = error
    this.#retryLater()
    if (kind === 'tags' && isFull)
      for (const scope of this.tagged) this.#failAll(scope.resource, before, error)
    else if (kind !== 'tags' && (kind === 'all' || isFull || this.owesResource(resource)))
      this.#failAll(resource, before, error)
    else {
      const mark = kind === 'ended' ? this.#failed.of('marked', resource)?.get(name) : undefined
      if (mark && mark.before <= before) this.#failed.delete(mark)
      this.#failed.add({ ...write, error })
    }
  }

  /** One write of the whole resource takes the place of those of its keys. */
  #failAll(resource: string, before: number, error: CacheError): void {
    for (const kind of ['ended', 'marked'] as const) {
      for (const write of this.#failed.of(kind, resource)?.values() ?? []) {
        before = Math.max(before, write.before)
        this.#failed.delete(write)
      }
    }
    this.#failed.add({ kind: 'all', resource, name: '', before, error })
  }

  #retryLater(): void {
    if (this.#runtime.lifecycle.state === 'closed') return
    const retry = (): void => {
      this.#cancelRetry = undefined
      void this.retry()
    }
    this.#cancelRetry ??= detached(() => this.#runtime.clock.timer(retry, RETRY_MS, true))
  }

  #wait(): Promise<void> {
    return (this.#pause ??= new Promise<void>((resume) => this.#runtime.clock.timer(resume, POLL_MS)).then(
      () => {
        this.#pause = undefined
      },
    ))
  }
}
