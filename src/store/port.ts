import type { TaskEither } from 'fp-ts/lib/TaskEither.js'
import type { Observable } from 'rxjs'
import type { CacheError } from '../machine/errors.js'
import type {
  Ask,
  Backoff,
  Content,
  Entry,
  Lease,
  LeaseStatus,
  Part,
  Reply,
  Tagging,
} from '../machine/protocol.js'
import type { Clock } from '../time/clock.js'

export type * from '../machine/protocol.js'

/** Where a fleet of caches keeps its records. Each cache opens one session. */
export interface Store {
  open(options: { readonly prefix: string; readonly clock: Clock }): Session
}

/** A `Left` (`StoreUnavailable` or `StoreRefused`) is the failure of a whole call. */
export type StoreTask<A> = TaskEither<CacheError, A>

/** A `StoreRefused` error. One that is `keyOnly` is due to what its key holds, and says nothing about the store's health. */
export type Refusal = CacheError & { readonly keyOnly?: boolean }

/** One result for each item, in order. An item can fail alone. */
export type Batch<A> = StoreTask<readonly (A | CacheError)[]>

/**
 * One cache's connection to a store. Every task settles, may be applied twice or late, and is atomic for
 * each key. Times in replies are what remained when the store answered.
 *
 * An invalidation gives the store's time of it in microseconds, as stamps are. After a `Failover` it is repeated with that
 * time as `before`. It then changes only the records that were created (or, for `marked`, last written) before that time,
 * and the tags that have not been invalidated since.
 */
export interface Session {
  /** Whether every notice is delivered before the task that caused it settles, so copies need no confirming. */
  readonly direct: boolean
  readonly notices$: Observable<Notice>
  /** Runs `flush` once the requests of the current tick have been gathered. */
  defer(flush: () => void): void

  /** The entry of each key, with no effect on the record. In doubt it may give none, and `acquire` then decides. */
  read(scope: RecordScope, ids: readonly string[]): StoreTask<readonly (Entry | undefined)[]>
  /** Reads each key, or takes its lease, or reports who holds it. A repeat of `token` is granted again. */
  acquire(scope: RecordScope, token: string, asks: readonly Ask[]): Batch<Reply>
  /** Extends leases. */
  renew(scope: RecordScope, claims: readonly Claim[]): Batch<LeaseStatus>
  /** Stores values and frees their leases. */
  commit(scope: RecordScope, commits: readonly Commit[]): Batch<CommitOutcome>
  /** Frees leases without a value. */
  release(scope: RecordScope, releases: readonly Release[]): Batch<LeaseStatus>
  /** The first half of `set`: ends every version's value and load, and grants the lease for a commit. */
  write(scope: RecordScope, token: string, ids: readonly string[]): Batch<Lease>
  /** Fences every version's load, and deletes its value (`ended`) or makes it stale (`marked`). */
  invalidate(
    scope: RecordScope,
    how: 'ended' | 'marked',
    ids: readonly string[],
    before?: readonly number[],
  ): Batch<number>
  /** Ends every record of the resource, that existed when the task began. An empty name is all that do not start with `:`. */
  invalidateAll(scope: RecordScope, before?: number): StoreTask<number>

  /**
   * What each key's record remembers of writes. It keeps each record that exists for at least `keepMs`. With `create`, a key
   * that has none first gets an empty one, if the store has room.
   */
  history(
    keys: readonly Pick<Part, 'resource' | 'version' | 'id'>[],
    keepMs: number,
    create?: boolean,
  ): Batch<History>

  /** Judges entries against the tag table, which it keeps for at least `keepMs`. */
  checkTags(token: string, keepMs: number, entries: readonly Tagging[]): StoreTask<TagReport>
  invalidateTags(tags: readonly string[], before?: readonly number[]): StoreTask<number>

  /**
   * A heartbeat. `true` vouches that every notice published before the task began has been delivered, and
   * that the store has not been flushed, since the last `Gap`.
   */
  heartbeat(): StoreTask<boolean>
  close(): void
}

/** One version of one resource. */
export interface RecordScope {
  readonly resource: string
  readonly version: string
  readonly leaseMs: number
  /** A commit that arrives longer than this after its lease was granted is refused. */
  readonly commitWithinMs: number
  /** If it is above 0, a write of a key is remembered for at least this long, even when that leaves no value. */
  readonly lagMs?: number | undefined
}

/** No resource has this name. In `invalidateAll` and its notice, it stands for all of them. */
export const EVERY_RESOURCE = ''

/** Whether the resource holds the cache's own records, such as the off switch. */
export const isReserved = (resource: string): boolean => resource.startsWith(':')

/** What a value depends on besides its own key. */
export type Sources = Pick<Content, 'tagging' | 'parts'>

/** The scope of `cache.invalidateAll`. `lagMs` is above 0 so that the write is remembered for any `originLag`. */
export const EVERYTHING: RecordScope = {
  resource: EVERY_RESOURCE,
  version: '',
  leaseMs: 0,
  commitWithinMs: 0,
  lagMs: 1,
}

/** Times are of the store's clock, in microseconds as stamps are, and 0 if there is none. */
export interface History {
  readonly now: number
  /** A value with an earlier stamp has been invalidated, replaced by `set` or lost. It is `Infinity` without a record. */
  readonly createdAt: number
  /** The last `marked`, or else the write that made the record if that is remembered. */
  readonly writtenAt: number
  /** The `marked` before the last one. */
  readonly markedBeforeAt: number
  /** The stamp of the version's last commit that was `refreshed`. A `marked` may clear it. */
  readonly refreshedAt: number
}

/** The tag table lasts this long after an invalidation, so it is the longest `originLag`. */
export const LONGEST_LAG_MS = 3_600_000

export interface TagReport {
  /** Changes with every tag invalidation, and when the table is lost. */
  readonly checkpoint: string
  readonly valid: readonly boolean[]
  /** For each valid entry, the time since the last invalidation of one of its tags, or `Infinity`. */
  readonly sinceMs: readonly number[]
}

export interface Claim {
  readonly id: string
  readonly lease: Lease
}

export interface Commit extends Claim {
  readonly content: Content
}

/**
 * `false` if the commit is refused. It is `refreshed`, and not just `true`, if its text differs from that of the version's
 * value before, even one whose windows have ended. It is so too after a good load that stored nothing, and if the record
 * holds nothing although it was made for an earlier lease. Wholes may hold the value of that load.
 */
export type CommitOutcome = boolean | 'refreshed'

export interface Release extends Claim {
  readonly backoff: Backoff | undefined
  /** Ends the wait of the version's backoff and keeps its count, unless the lease is `fenced`. It need not be held. */
  readonly endsBackoff?: true | undefined
}

/**
 * A session hears what other sessions did, and releases by anyone. Notices may be lost, late or repeated. The commit of
 * a first value needs none, unless somebody was told `Held`, or the lease was forced or taken for a known copy. A commit
 * that is `refreshed` gives both that notice and `committed`.
 */
export type Notice =
  | {
      readonly _tag: 'Keys'
      readonly what: 'committed' | 'released' | 'ended' | 'marked' | 'refreshed'
      readonly resource: string
      /** `ended` and `marked` concern every version. */
      readonly version: string
      readonly ids: readonly string[]
      /** The store's time of a write. A store that can lose writes must give it. */
      readonly at?: number | undefined
    }
  | { readonly _tag: 'All'; readonly resource: string; readonly at?: number | undefined }
  | { readonly _tag: 'Tags'; readonly tags: readonly string[]; readonly at?: number | undefined }
  | Failover
  /**
   * Notices or records may have been lost. It also reports whether notices are arriving now. With `restarted`, records
   * were lost because the server restarted, and the session has been told of every write since its last heartbeat before that.
   */
  | { readonly _tag: 'Gap'; readonly listening: boolean; readonly restarted?: boolean }
  /** The store, or a part of it, stopped answering; without `error`, all of it answers again. */
  | { readonly _tag: 'Health'; readonly error: CacheError | undefined }
  | { readonly _tag: 'Warning'; readonly message: string }

/** The store may have lost writes. It must come before any reply of the new primary, or else be marked as `late`. */
export interface Failover {
  readonly _tag: 'Failover'
  /** The store has all writes up to this time of its clock. It is 0 if the store cannot tell. */
  readonly since: number
  readonly late?: boolean
  /**
   * Set if the server is known to be another one, with a copy of the data. That copy goes up to the time `to`, which is 0 if
   * it has no trace of this session. The session had heard every notice from `heardFrom` until it lost the old server.
   */
  readonly restored?: { readonly to: number; readonly heardFrom: number } | undefined
}

/** The tag table forgets its oldest tags beyond this many, which ends the entries that are older still. */
export const MAX_TRACKED_TAGS = 100_000

/** A commit keeps the latest this many other versions in its record, and older ones only while they may be loading. */
export const MOST_OTHER_VERSIONS = 3
