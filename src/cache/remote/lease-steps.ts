// The steps of a batch with the store, as tasks. Each is composed of the port's tasks and the checks of tags and parts.
import * as E from 'fp-ts/lib/Either.js'
import { pipe } from 'fp-ts/lib/function.js'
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
  Lease,
  RecordScope,
  Reply,
  Session,
  StoreTask,
  TagReport,
} from '../../store/port.js'
import { type Found, isOpened, openEntries, type Wanted } from './open-entries.js'
import { type CheckHost, NO_REPORT, SourceChecks, type Validity } from './source-checks.js'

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
const NOT_A_FAILURE = { failures: 0, waitMs: 0 }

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

const isTagged = ({ entries }: Wanted): boolean => entries.tagged

/** The reply gets the entry as this reader takes it. */
function acquired(reply: Reply, found: Found, { checkpoint }: TagReport): Acquired {
  const same = !isOpened(found) || found.entry === reply.entry
  return { reply: same ? reply : { ...reply, entry: found.entry }, found, checkpoint }
}

/** Starts the task now, so that it shares a round trip with the one that is run next. */
function started<A>(task: StoreTask<A>): StoreTask<A> {
  const result = task()
  return () => result
}

export class LeaseSteps {
  readonly #session: Session
  readonly #scope: RecordScope
  readonly #host: CheckHost
  readonly #checks: SourceChecks
  readonly #clock: Clock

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
    const reading = this.#session.read(this.#scope, ids)()
    const table = wanted.some(isTagged) ? await this.#checks.table()() : E.right(NO_REPORT)
    const entries = await reading
    if (E.isLeft(entries) || E.isLeft(table)) return []
    const found = await openEntries(this.#checks, wanted, entries.right, table.right)()
    return E.isLeft(found) ? [] : found.right
  }

  acquire(asks: readonly (Ask & Wanted)[]): Batch<Acquired> {
    return this.#withTable(
      asks.some(isTagged),
      this.#session.acquire(this.#scope, this.#host.token(), asks),
      (replies, table) =>
        pipe(
          openEntries(
            this.#checks,
            asks,
            replies.map((reply) => (reply instanceof CacheError ? undefined : reply.entry)),
            table,
          ),
          TE.map((found) =>
            replies.map((reply, index) =>
              reply instanceof CacheError ? reply : acquired(reply, found[index], table),
            ),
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
   * Checks tags and parts first, in a separate request, since they may be in other Cluster slots. If one was
   * invalidated during the load, the value is not stored.
   */
  commit(offers: readonly Offer[]): Batch<boolean | Shortened> {
    const commits = offers.map(commitOf)
    if (!this.#scope.lagMs && !commits.some(hasSources)) return this.#store(commits)
    return pipe(
      TE.Do,
      TE.apS('validities', this.#validities(commits)),
      TE.apS('lagsLeft', this.#lagsLeft(offers)),
      (checks) => this.#orRelease(checks, () => commits),
      TE.flatMap(({ validities, lagsLeft }) => {
        const checked = commits.map((commit, index): Commit => {
          const lagMs = lagsLeft[index]
          const { content } = commit
          if (validities[index] === 'invalid') return { ...commit, content: EMPTY }
          if (lagMs === undefined) return commit
          return {
            ...commit,
            content: { ...content, freshMs: Math.min(content.freshMs, lagMs), provisional: true },
          }
        })
        const outcomeOf = (stored: boolean | CacheError, index: number): boolean | Shortened | CacheError => {
          const lagMs = lagsLeft[index]
          if (validities[index] === 'invalid') return false
          if (stored !== true) return stored
          if (validities[index] !== 'valid') return { freshMs: 0, why: 'marked' }
          return lagMs === undefined || { freshMs: lagMs, why: 'provisional' }
        }
        return pipe(
          this.#store(checked),
          TE.map((results) => results.map(outcomeOf)),
        )
      }),
    )
  }

  /** Ends loads whose values are not to be cached. `true` if no write has overtaken the load. */
  skip(offers: readonly Offer[]): Batch<boolean> {
    const releases = offers.map(({ id, lease }) => ({ id, lease, backoff: NOT_A_FAILURE }))
    return pipe(
      this.#orRelease(this.#validities(offers.map(commitOf)), () => offers),
      TE.flatMap((validities) =>
        pipe(
          this.#session.release(this.#scope, releases),
          TE.map((statuses) =>
            statuses.map((status, index) =>
              status instanceof CacheError ? status : validities[index] !== 'invalid' && status !== 'fenced',
            ),
          ),
        ),
      ),
    )
  }

  #store(commits: readonly Commit[]): Batch<boolean> {
    return pipe(
      this.#session.commit(this.#scope, commits),
      TE.map((outcomes) => {
        const ids = commits.filter((_, index) => outcomes[index] === 'refreshed').map(({ id }) => id)
        if (ids.length > 0) this.#host.noteRefreshed(this.#scope.resource, ids)
        return outcomes.map((outcome) => outcome === 'refreshed' || outcome)
      }),
    )
  }

  /** Runs a request beside a look at the tag table, and then `next`. If the table fails, the request's leases are freed. */
  #withTable<A, B>(
    tagged: boolean,
    request: StoreTask<A>,
    next: (result: A, table: TagReport) => StoreTask<B>,
    claimsOf: (result: A) => readonly Claim[],
  ): StoreTask<B> {
    if (!tagged && !this.#scope.lagMs)
      return TE.flatMap(request, (result) => this.#orRelease(next(result, NO_REPORT), () => claimsOf(result)))
    return () => {
      const running = started(request)
      const table = started(this.#checks.table())
      return TE.flatMap(running, (result) =>
        this.#orRelease(
          TE.flatMap(table, (report) => next(result, report)),
          () => claimsOf(result),
        ),
      )()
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
    const { lagMs } = this.#scope
    if (!lagMs) return TE.right([])
    const keys = offers.map(({ id, checkpoint, encoded }) => ({
      id,
      tagging: { checkpoint, tags: encoded?.tags ?? [] },
    }))
    return pipe(
      this.#checks.sinceWrites(keys),
      TE.map((sinceMs) =>
        offers.map(({ beganAt = Infinity }, index) => {
          const leftMs = lagMs - (sinceMs[index] as number)
          return beganAt < this.#clock.now() + leftMs ? Math.max(0, leftMs) : undefined
        }),
      ),
    )
  }

  /** If the task fails, nobody will use the leases, and the whole fleet would wait for them to end. */
  #orRelease<A>(task: StoreTask<A>, claims: () => readonly Claim[]): StoreTask<A> {
    return TE.mapError(task, (error) => {
      const releases = claims().map(({ id, lease }) => ({ id, lease, backoff: undefined }))
      if (releases.length > 0) void this.#session.release(this.#scope, releases)()
      return error
    })
  }
}
