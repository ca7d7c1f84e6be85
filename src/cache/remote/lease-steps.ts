// The steps of a batch with the store, as tasks. Each is composed of the port's tasks and the checks of tags and parts.
import * as E from 'fp-ts/lib/Either.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import { CacheError } from '../../machine/errors.js'
import type { EncodedValue, Shortened } from '../../machine/model.js'
import type { Clock } from '../../time/clock.js'
import type {
  Ask,
  Batch,
  Claim,
  Commit,
  Content,
  Entry,
  Lease,
  RecordScope,
  Reply,
  Session,
  StoreTask,
  TagReport,
} from '../../store/port.js'
import { type Found, isOpened, openEntries, type Wanted } from './open-entries.js'
import { type CheckHost, NO_REPORT, SourceChecks, type Validity } from './source-checks.js'
import { both, flatMap, map } from './tasks.js'

/** The `checkpoint` is the tag table's, from before any load or `set` that follows. */
export interface Acquired {
  readonly reply: Reply
  readonly found: Found
  readonly checkpoint: string
}

export interface Reserved {
  readonly lease: Lease
  readonly checkpoint: string
}

/** A value to commit under a lease. Without `encoded`, an expired, empty entry is committed, which wakes the waiters. */
export interface Offer extends Claim, Reserved {
  readonly encoded: EncodedValue | undefined
  /** When its load began, by the local clock. A `set` has none. */
  readonly beganAt?: number | undefined
}

const EMPTY: Content = {
  text: '',
  freshMs: 0,
  staleMs: 0,
  errorMs: 0,
  loadMs: 0,
  computedMs: 0,
  tagging: undefined,
}
const NO_TABLE: E.Either<CacheError, TagReport> = E.right(NO_REPORT)
export const NOT_A_FAILURE = { failures: 0, waitMs: 0 }

function contentOf({ encoded, checkpoint }: Offer): Content {
  if (!encoded) return EMPTY
  const { text, freshMs, staleMs, errorMs, loadMs, computedMs, tags, parts, provisional } = encoded
  return {
    text,
    freshMs,
    staleMs,
    errorMs,
    loadMs,
    computedMs,
    tagging: tags && { checkpoint, tags },
    parts,
    provisional,
  }
}

const commitOf = (offer: Offer): Commit => ({ id: offer.id, lease: offer.lease, content: contentOf(offer) })

const hasSources = ({ content }: Commit): boolean => (content.tagging ?? content.parts) !== undefined

const provisional = (commit: Commit, lagMs: number | undefined): Commit =>
  lagMs === undefined
    ? commit
    : {
        ...commit,
        content: { ...commit.content, freshMs: Math.min(commit.content.freshMs, lagMs), provisional: true },
      }

function outcomeWith(
  validity: Validity,
  stored: boolean | Shortened | CacheError,
): boolean | Shortened | CacheError {
  if (validity === 'invalid') return false
  if (validity === 'valid' || stored === false || stored instanceof CacheError) return stored
  return { freshMs: 0, why: 'marked' }
}

const isTagged = ({ entries }: Wanted): boolean => entries.tagged

/** The reply gets the entry as this reader takes it. */
function acquired(reply: Reply, found: Found, { checkpoint }: TagReport): Acquired {
  const same = !isOpened(found) || found.entry === reply.entry
  return { reply: same ? reply : { ...reply, entry: found.entry }, found, checkpoint }
}

export class LeaseSteps {
  readonly #session: Session
  readonly #scope: RecordScope
  readonly #host: CheckHost
  readonly #checks: SourceChecks
  readonly #clock: Clock
  readonly #capped = (entry: Entry): Entry | undefined => this.#host.caps.stored(this.#scope.resource, entry)

  constructor(host: CheckHost, scope: RecordScope, clock: Clock) {
    this.#session = host.session
    this.#scope = scope
    this.#host = host
    this.#checks = new SourceChecks(host, scope)
    this.#clock = clock
  }

  /** The plain read, which takes no lease. If the store fails, it finds nothing. */
  async read(wanted: readonly Wanted[]): Promise<readonly Found[]> {
    const ids = wanted.map(({ id }) => id)
    const reading = this.#withCaps(this.#session.read(this.#scope, ids))()
    const table = wanted.some(isTagged) ? await this.#checks.table()() : NO_TABLE
    const entries = await reading
    if (E.isLeft(entries) || E.isLeft(table)) return []
    const found = await openEntries(this.#checks, this.#capped, wanted, entries.right, table.right)()
    return E.isLeft(found) ? [] : found.right
  }

  acquire(asks: readonly (Ask & Wanted)[]): Batch<Acquired> {
    return this.#withTable(
      asks.some(isTagged),
      this.#withCaps(this.#session.acquire(this.#scope, this.#host.token(), asks)),
      (replies, table) =>
        map(
          openEntries(
            this.#checks,
            this.#capped,
            asks,
            replies.map((reply) => (reply instanceof CacheError ? undefined : reply.entry)),
            table,
          ),
          (found) =>
            replies.map((reply, index) =>
              reply instanceof CacheError ? reply : acquired(reply, found[index], table),
            ),
        ),
      (replies) =>
        asks.flatMap(({ id }, index) => {
          const reply = replies[index]
          return reply?._tag === 'Granted' ? { id, lease: reply.lease } : []
        }),
    )
  }

  /** The first half of `set`. */
  reserve(ids: readonly string[], tagged: boolean): Batch<Reserved> {
    return this.#withTable(
      tagged,
      this.#session.write(this.#scope, this.#host.token(), ids),
      (leases, { checkpoint }) =>
        TE.right(leases.map((lease) => (lease instanceof CacheError ? lease : { lease, checkpoint }))),
      (leases) =>
        ids.flatMap((id, index) => {
          const lease = leases[index]
          return !lease || lease instanceof CacheError ? [] : { id, lease }
        }),
    )
  }

  /**
   * Tags and parts may be in other Cluster slots, so a request of their own checks them, in the same round trip. A value
   * that one of them has invalidated is stored all the same, since every reader checks them too.
   */
  commit(offers: readonly Offer[]): Batch<boolean | Shortened> {
    const commits = offers.map(commitOf)
    const sent = commits.map((commit) => (this.#hasLostPart(commit) ? { ...commit, content: EMPTY } : commit))
    const storing = this.#scope.lagMs ? this.#storeAfterLag(offers, sent) : this.#store(sent)
    if (!commits.some(hasSources)) return storing
    return map(both(this.#validities(commits), storing), ([validities, outcomes]) =>
      outcomes.map((outcome, index) => outcomeWith(validities[index] as Validity, outcome)),
    )
  }

  /** Ends loads whose values are not to be cached. `true` if no write has overtaken the load. */
  skip(offers: readonly Offer[]): Batch<boolean> {
    const releases = offers.map(({ id, lease }) => ({ id, lease, backoff: NOT_A_FAILURE }))
    return flatMap(this.#orRelease(this.#validities(offers.map(commitOf)), offers), (validities) =>
      map(this.#session.release(this.#scope, releases), (statuses) =>
        statuses.map((status, index) =>
          status instanceof CacheError ? status : validities[index] !== 'invalid' && status !== 'fenced',
        ),
      ),
    )
  }

  /** Whether a part is known not to be the store's value, so that the whole could never be served. */
  #hasLostPart({ content }: Commit): boolean {
    return content.parts?.some((part) => part.stamp === 0 || this.#host.pendingWrites.concerns(part)) ?? false
  }

  /** A value whose load began within `originLag` of a write is fresh only for the rest of that time. */
  #storeAfterLag(offers: readonly Offer[], commits: readonly Commit[]): Batch<boolean | Shortened> {
    return flatMap(this.#orRelease(this.#lagsLeft(offers), commits), (lagsLeft) =>
      map(this.#store(commits.map((commit, index) => provisional(commit, lagsLeft[index]))), (outcomes) =>
        outcomes.map((stored, index): boolean | Shortened | CacheError => {
          const freshMs = lagsLeft[index]
          return stored === true && freshMs !== undefined ? { freshMs, why: 'provisional' } : stored
        }),
      ),
    )
  }

  #store(commits: readonly Commit[]): Batch<boolean> {
    return map(this.#session.commit(this.#scope, commits), (outcomes) => {
      const ids = commits.filter((_, index) => outcomes[index] === 'refreshed').map(({ id }) => id)
      if (ids.length > 0) this.#host.noteRefreshed(this.#scope.resource, ids)
      return outcomes.map((outcome) => outcome === 'refreshed' || outcome)
    })
  }

  /** The reply waits until the caps are known, which are asked for in the same round trip. */
  #withCaps<A>(request: StoreTask<A>): StoreTask<A> {
    return () => {
      const confirming = this.#host.caps.confirm()
      const running = request()
      return confirming ? confirming.then(() => running) : running
    }
  }

  /** Runs a request beside a look at the tag table, and then `next`. If the table fails, the request's leases are freed. */
  #withTable<A, B>(
    tagged: boolean,
    request: StoreTask<A>,
    next: (result: A, table: TagReport) => StoreTask<B>,
    claimsOf: (result: A) => readonly Claim[],
  ): StoreTask<B> {
    return async () => {
      const running = request()
      const looking = tagged || this.#scope.lagMs ? this.#checks.table()() : undefined
      const result = await running
      if (E.isLeft(result)) return result
      const table = looking ? await looking : NO_TABLE
      const outcome = E.isLeft(table) ? table : await next(result.right, table.right)()
      if (E.isLeft(outcome)) this.#giveBack(claimsOf(result.right))
      return outcome
    }
  }

  /** For each value, whether a tag or a part was invalidated or became stale since its load began. */
  #validities(commits: readonly Commit[]): StoreTask<readonly Validity[]> {
    const contents = commits.map(({ content }) => content)
    const lifeMs = Math.max(...contents.map(({ freshMs, staleMs, errorMs }) => freshMs + staleMs + errorMs))
    return this.#checks.validities(contents, lifeMs)
  }

  /** For each load that began within `originLag` of a write, how much of that time is left. */
  #lagsLeft(offers: readonly Offer[]): StoreTask<readonly (number | undefined)[]> {
    const { lagMs = 0 } = this.#scope
    const keys = offers.map(({ id, checkpoint, encoded }) => ({
      id,
      tagging: { checkpoint, tags: encoded?.tags ?? [] },
    }))
    return map(this.#checks.sinceWrites(keys), (sinceMs) =>
      offers.map(({ beganAt = Infinity }, index) => {
        const leftMs = lagMs - (sinceMs[index] as number)
        return beganAt < this.#clock.now() + leftMs ? Math.max(0, leftMs) : undefined
      }),
    )
  }

  #orRelease<A>(task: StoreTask<A>, claims: readonly Claim[]): StoreTask<A> {
    return TE.mapError(task, (error) => (this.#giveBack(claims), error))
  }

  /** Nobody will use the leases, and the whole fleet would wait for them to end. */
  #giveBack(claims: readonly Claim[]): void {
    const releases = claims.map(({ id, lease }) => ({ id, lease, backoff: undefined }))
    if (releases.length > 0) void this.#session.release(this.#scope, releases)()
  }
}
