// The steps of a batch with the store, as tasks. Each is composed of the port's tasks and the checks of the tag table.
import * as E from 'fp-ts/lib/Either.js'
import { pipe } from 'fp-ts/lib/function.js'
import * as TE from 'fp-ts/lib/TaskEither.js'
import type { EntryFormat, Opened } from '../../encoding/entry.js'
import { CacheError } from '../../machine/errors.js'
import type { Copy, EncodedValue } from '../../machine/model.js'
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
  Tagging,
  TagReport,
} from '../../store/port.js'

/** A key whose entry is wanted. */
export interface Wanted {
  readonly id: string
  readonly key: unknown
  /** This process's copy. */
  readonly copy: Copy | undefined
}

/** What became of an entry: its value, why it does not decode, or its stamp alone if a tag has invalidated it. */
export type Found = Opened | CacheError | number | undefined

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

/** A value for a lease. Without one, the commit only shows waiters that their holder is done. */
export interface Offer extends Claim, Reserved {
  readonly encoded: EncodedValue | undefined
}

const UNTAGGED: TagReport = { checkpoint: '', valid: [] }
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
  const { text, freshMs, staleMs, errorMs, loadMs, computedMs, tags } = encoded
  return { text, freshMs, staleMs, errorMs, loadMs, computedMs, tagging: tags && { checkpoint, tags } }
}

export const isOpened = (found: Found): found is Opened =>
  typeof found === 'object' && !(found instanceof CacheError)

const taggingOf = (found: Found): Tagging | undefined => (isOpened(found) ? found.entry.tagging : undefined)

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
  readonly #entries: EntryFormat
  readonly #tagged: boolean
  readonly #token: () => string

  constructor(
    session: Session,
    scope: RecordScope,
    entries: EntryFormat,
    tagged: boolean,
    token: () => string,
  ) {
    this.#session = session
    this.#scope = scope
    this.#entries = entries
    this.#tagged = tagged
    this.#token = token
  }

  /** The plain read, which takes no lease. If the store fails, it finds nothing. */
  async read(wanted: readonly Wanted[]): Promise<readonly Found[]> {
    const ids = wanted.map(({ id }) => id)
    const reading = this.#session.read(this.#scope, ids)()
    const table = this.#tagged ? await this.#checkTags([], 0)() : E.right(UNTAGGED)
    const entries = await reading
    if (E.isLeft(entries) || E.isLeft(table)) return []
    const found = await this.#check(wanted, entries.right, table.right)()
    return E.isLeft(found) ? [] : found.right
  }

  acquire(asks: readonly (Ask & Wanted)[]): Batch<Acquired> {
    return this.#withTable(
      this.#session.acquire(this.#scope, this.#token(), asks),
      (replies, table) =>
        pipe(
          this.#check(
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
  reserve(ids: readonly string[]): Batch<Reserved> {
    return this.#withTable(
      this.#session.write(this.#scope, this.#token(), ids),
      (leases, { checkpoint }) =>
        TE.right(leases.map((lease) => (lease instanceof CacheError ? lease : { lease, checkpoint }))),
      (leases) =>
        ids.flatMap((id, index) => {
          const lease = leases[index]
          return !lease || lease instanceof CacheError ? [] : { id, lease }
        }),
    )
  }

  /** The table is in another slot than the records, so it is asked first: only a value that outlived its load is stored. */
  commit(offers: readonly Offer[]): Batch<boolean> {
    const commits = offers.map((offer): Commit => ({
      id: offer.id,
      lease: offer.lease,
      content: contentOf(offer),
    }))
    if (!this.#tagged) return this.#session.commit(this.#scope, commits)
    return pipe(
      this.#standing(commits),
      TE.flatMap((stands) =>
        pipe(
          this.#session.commit(
            this.#scope,
            commits.map((commit, index) => (stands[index] ? commit : { ...commit, content: EMPTY })),
          ),
          TE.map((results) => results.map((result, index) => stands[index] === true && result)),
        ),
      ),
    )
  }

  /** Ends loads whose values are not to be cached. `true` if no write has overtaken the load. */
  skip(offers: readonly Offer[]): Batch<boolean> {
    const releases = offers.map(({ id, lease }) => ({ id, lease, backoff: NOT_A_FAILURE }))
    const commits = offers.map((offer): Commit => ({
      id: offer.id,
      lease: offer.lease,
      content: contentOf(offer),
    }))
    return pipe(
      this.#tagged ? this.#standing(commits) : TE.right(offers.map(() => true)),
      TE.flatMap((stands) =>
        pipe(
          this.#session.release(this.#scope, releases),
          TE.map((statuses) =>
            statuses.map((status, index) =>
              status instanceof CacheError ? status : stands[index] === true && status !== 'fenced',
            ),
          ),
        ),
      ),
    )
  }

  /** Runs a request beside a look at the tag table, and then `next`. If the table fails, the request's leases are freed. */
  #withTable<A, B>(
    request: StoreTask<A>,
    next: (result: A, table: TagReport) => StoreTask<B>,
    claimsOf: (result: A) => readonly Claim[],
  ): StoreTask<B> {
    if (!this.#tagged)
      return TE.flatMap(request, (result) => this.#orRelease(next(result, UNTAGGED), () => claimsOf(result)))
    return () => {
      const running = started(request)
      const table = started(this.#checkTags([], 0))
      return TE.flatMap(running, (result) =>
        this.#orRelease(
          TE.flatMap(table, (report) => next(result, report)),
          () => claimsOf(result),
        ),
      )()
    }
  }

  /** Decodes entries and judges their tags. Those that are as new as the table need no second look. */
  #check(
    wanted: readonly Wanted[],
    entries: readonly (Entry | undefined)[],
    table: TagReport,
  ): StoreTask<readonly Found[]> {
    const older: number[] = []
    const found = wanted.map(({ key, copy }, index): Found => {
      const entry = entries[index]
      if (!entry) return undefined
      // An entry from before the resource had tags could never be invalidated by one.
      if (this.#tagged && !entry.tagging) return entry.stamp
      const opened = this.#entries.open(entry, key, copy)
      const tagging = entry.tagging && taggingOf(opened)
      if (tagging && tagging.tags.length > 0 && tagging.checkpoint !== table.checkpoint) older.push(index)
      return opened
    })
    if (older.length === 0) return TE.right(found)
    return pipe(
      this.#checkTags(
        older.map((index) => taggingOf(found[index]) as Tagging),
        0,
      ),
      TE.map(({ valid }) => {
        older.forEach((index, at) => valid[at] || (found[index] = entries[index]?.stamp))
        return found
      }),
    )
  }

  /** Whether each value's tags have stood since before its load. */
  #standing(commits: readonly Commit[]): StoreTask<readonly boolean[]> {
    const taggings = commits.map(({ content }) => content.tagging ?? { checkpoint: '', tags: [] })
    const lifeMs = Math.max(
      ...commits.map(({ content }) => content.freshMs + content.staleMs + content.errorMs),
    )
    return this.#orRelease(
      pipe(
        this.#checkTags(taggings, lifeMs),
        TE.map(({ valid }) => taggings.map(({ tags }, index) => tags.length === 0 || valid[index] === true)),
      ),
      () => commits,
    )
  }

  #checkTags(entries: readonly Tagging[], lifeMs: number): StoreTask<TagReport> {
    return this.#session.checkTags(this.#token(), lifeMs + this.#scope.commitWithinMs, entries)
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
