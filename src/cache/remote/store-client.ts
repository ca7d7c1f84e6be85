// One resource's traffic with the store. It gathers the requests of a tick into batches, and hands each its result.
import { CacheError } from '../../machine/errors.js'
import type { EncodedValue, Sent, Shortened, WriteKind } from '../../machine/model.js'
import type {
  Ask,
  Batch,
  Claim,
  Lease,
  LeaseStatus,
  Part,
  RecordScope,
  Release,
  Session,
} from '../../store/port.js'
import type { Runtime } from '../runtime/runtime.js'
import { afterMicrotasks, Batcher } from './batcher.js'
import type { StoreGateway } from './store-gateway.js'
import { type Acquired, LeaseSteps, NOT_A_FAILURE, type Offer, type Reserved } from './lease-steps.js'
import type { Found, Wanted } from './open-entries.js'

export interface Done<A> {
  done(result: A | CacheError): void
}

/** A request, with the callbacks that lead back to its flight. Those must not be in a literal; see `docs/design.md`. */
class Call<Request, A> implements Done<A> {
  readonly request: Request
  readonly done: Done<A>['done']
  readonly onSent: (() => void) | undefined

  constructor(request: Request, done: Done<A>['done'], onSent?: () => void) {
    this.request = request
    this.done = done
    this.onSent = onSent
  }
}

const requestsOf = <Request, A>(calls: readonly Call<Request, A>[]): Request[] =>
  calls.map(({ request }) => request)

export interface WriteRequest extends Done<Reserved | number> {
  readonly id: string
  readonly kind: WriteKind
  /** Whether it is a `set` of a value that has tags. */
  readonly tagged: boolean
}

/** What the keys of one plain read share. */
export interface ReadBatch {
  readonly sent: Sent
  /** When the reply was handled. */
  readonly now: number
}

export interface PlainRead extends Wanted {
  /** It finds nothing if the store fails. The request for a lease that follows deals with that. */
  done(found: Found, batch: ReadBatch): void
}

/** Larger than other batches: plain reads are cheap for the store, so saving system calls matters more. */
const READ_BATCH_SIZE = 128
/** A hit costs several times as much in a request for a lease as in a plain read, so a miss must be likely. */
const MISSES_TO_EXPECT_MORE = 4

/** Each process then loads for itself, since none could use another's value. */
const DISABLED = new CacheError('StoreRefused', 'Caching is disabled.')

export class StoreClient {
  readonly #gateway: StoreGateway
  readonly #scope: RecordScope
  readonly #runtime: Runtime
  readonly #steps: LeaseSteps
  readonly #reads: Batcher<PlainRead>
  readonly #asks: Batcher<Call<Ask & Wanted, Acquired>>
  readonly #commits: Batcher<Call<Offer, boolean | Shortened>>
  readonly #skips: Batcher<Call<Offer, boolean | Shortened>>
  readonly #keeps: Batcher<{ readonly parts: Parameters<Session['history']>[0]; readonly keepMs: number }>
  readonly renewals: Batcher<Claim & Done<LeaseStatus>>
  readonly releases: Batcher<Release & Done<LeaseStatus>>
  /** One batcher for all kinds, so that writes are sent in the order they were made. */
  readonly writes: Batcher<WriteRequest>
  #missesInARow = 0

  constructor(
    gateway: StoreGateway,
    scope: RecordScope,
    { tagged, batchAcrossCallers }: { readonly tagged: boolean; readonly batchAcrossCallers: boolean },
    runtime: Runtime,
  ) {
    const { session, pendingWrites } = gateway
    const steps = new LeaseSteps(gateway, scope, runtime.clock)
    const defer = (flush: () => void): void => session.defer(flush)
    // A store in this process answers in a microtask, before the reads at a greater depth of `await` are made.
    const wholeTurn = batchAcrossCallers && session.direct
    const gather = wholeTurn ? afterMicrotasks : defer
    if (tagged) pendingWrites.tagged.add(scope)
    gateway.scopes.set(scope.resource, scope)
    this.#gateway = gateway
    this.#scope = scope
    this.#runtime = runtime
    this.#steps = steps
    this.#reads = new Batcher(gather, (items) => this.#read(items), wholeTurn ? Infinity : READ_BATCH_SIZE)
    this.#asks = new Batcher(
      gather,
      (items) =>
        settle(items, steps.acquire(requestsOf(items)), (each) =>
          this.#countMiss(each.reply.entry === undefined),
        ),
      wholeTurn ? Infinity : undefined,
    )
    this.#commits = new Batcher(defer, (items) => {
      const settling = settle(items, steps.commit(requestsOf(items)))
      for (const { onSent } of items) onSent?.()
      return settling
    })
    this.#skips = new Batcher(defer, (items) => settle(items, steps.skip(requestsOf(items))))
    this.#keeps = new Batcher(defer, async (items) => {
      await session.history(
        items.flatMap(({ parts }) => parts),
        Math.max(...items.map(({ keepMs }) => keepMs)),
      )()
    })
    this.renewals = new Batcher(defer, (items) => settle(items, session.renew(scope, items)))
    this.releases = new Batcher(defer, (items) => settle(items, session.release(scope, items)))
    this.writes = new Batcher(defer, (items) => this.#write(items))
  }

  /** Whether the store has had no entry for any of the latest keys. */
  get keepsMissing(): boolean {
    return this.#missesInARow >= MISSES_TO_EXPECT_MORE
  }

  /** Whether the store must not be asked about the key, because it is disabled or a write of it has failed. */
  bypasses(id: string): boolean {
    return this.#obstacle(id) !== undefined
  }

  isDisabled(id: string): boolean {
    return this.#gateway.caps.isDisabled(this.#scope.resource, id)
  }

  /** A new value within the caps on its age. If none of its life is left, nobody needs to wait for the lease. */
  capped(id: string, encoded: EncodedValue, lease?: Lease): EncodedValue {
    const capped = this.#gateway.caps.made(this.#scope.resource, id, encoded, lease?.stamp ?? 0)
    if (lease && capped.disabled) this.#release({ id, lease, backoff: NOT_A_FAILURE })
    return capped
  }

  /** A read that is `attached` is sent with the next one. */
  read(request: PlainRead, attached: boolean): void {
    this.#reads.add(request, attached)
  }

  acquire(request: Ask & Wanted, done: Done<Acquired>['done']): void {
    const { heartbeat, session } = this.#gateway
    const error = this.#obstacle(request.id)
    heartbeat.start()
    if (error) session.defer(() => done(error))
    else this.#asks.add(new Call(request, done))
  }

  commit(offer: Offer, done: Done<boolean | Shortened>['done'], onSent?: () => void): void {
    const batcher = offer.encoded?.cacheable === false ? this.#skips : this.#commits
    batcher.add(new Call(offer, done, onSent))
  }

  endBackoff(id: string, lease: Lease): void {
    this.#release({ id, lease, backoff: undefined, endsBackoff: true })
  }

  /** Keeps the key's record, and those of its parts, until a load that has read it can commit. */
  keep(id: string, parts: readonly Part[], keepMs: number): void {
    const { resource, version } = this.#scope
    this.#keeps.add({ parts: [{ resource, version, id }, ...parts], keepMs })
  }

  /**
   * A `refresh` has its value. If that is `stored`, it may be one of another process whose notice has not arrived, so the
   * store must judge the wholes. Otherwise only this process knows of it.
   */
  noteRefresh(id: string, stored: boolean): void {
    if (stored && this.#gateway.direct) return
    this.#gateway.noteWrite(this.#scope.resource, [id], stored ? 'doubted' : 'marked')
  }

  /** Has a write that failed sent again, until the store takes it. */
  owe(id: string, kind: 'ended' | 'marked', error: CacheError): void {
    this.#gateway.pendingWrites.addFailed(kind, this.#scope.resource, [id], error)
  }

  /** A write of this process is over. `at` is its time in the store, unless it has failed. */
  noteWrite(id: string, kind: WriteKind, at: number | undefined): void {
    this.#gateway.noteWrite(this.#scope.resource, [id], at === undefined ? 'ended' : kind, this.#scope, at)
  }

  /** Waits for the retry of a failed write. Gives `undefined` if the store recovers soon and accepts it, or else `error`. */
  outcomeOf(error: CacheError): Promise<CacheError | undefined> {
    return this.#gateway.pendingWrites.outcomeOf(error)
  }

  #obstacle(id: string): CacheError | undefined {
    return this.isDisabled(id) ? DISABLED : this.#gateway.pendingWrites.blocks(this.#scope, id)
  }

  #release(release: Release): void {
    const { lifecycle } = this.#runtime
    lifecycle.beginWork()
    this.releases.add({ ...release, done: () => lifecycle.endWork() })
  }

  #countMiss(missed: boolean): void {
    this.#missesInARow = missed ? this.#missesInARow + 1 : 0
  }

  async #read(items: readonly PlainRead[]): Promise<void> {
    const { notices, heartbeat } = this.#gateway
    const { clock } = this.#runtime
    const sent = { at: Math.floor(clock.now()), era: notices.era }
    heartbeat.start()
    const found = await this.#steps.read(items)
    const batch = { sent, now: clock.now() }
    for (const each of found) if (each !== undefined) this.#countMiss(false)
    items.forEach((item, index) => item.done(found[index], batch))
  }

  async #write(items: readonly WriteRequest[]): Promise<void> {
    const runs: WriteRequest[][] = []
    this.#gateway.heartbeat.start()
    for (const item of items) {
      const run = runs.at(-1)
      if (run?.[0]?.kind === item.kind) run.push(item)
      else runs.push([item])
    }
    await Promise.all(
      runs.map((run) => {
        const { kind } = run[0] as WriteRequest
        const ids = run.map(({ id }) => id)
        const { session } = this.#gateway
        return settle<Reserved | number>(
          run,
          kind === 'set'
            ? this.#steps.reserve(
                ids,
                run.some(({ tagged }) => tagged),
              )
            : session.invalidate(this.#scope, kind, ids),
        )
      }),
    )
  }
}

async function settle<A>(
  items: readonly Done<A>[],
  task: Batch<A>,
  onResult?: (result: A) => void,
): Promise<void> {
  const results = await task()
  items.forEach((item, index) => {
    const result = results._tag === 'Left' ? results.left : (results.right[index] ?? noResult())
    if (onResult && !(result instanceof CacheError)) onResult(result)
    item.done(result)
  })
}

const noResult = (): CacheError =>
  new CacheError('StoreUnavailable', 'The store gave too few results for a batch.')
