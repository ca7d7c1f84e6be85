// What the machine and a store say to each other about one key.
import type { CacheError } from './errors.js'

/**
 * When to take a free lease: `never`; on a `miss`, when there is not even a stale value to serve; when the
 * value is `stale` too; or by `force`, which is `stale` and also resets the backoff.
 */
export type Take = 'never' | 'miss' | 'stale' | 'force'

export interface Ask {
  readonly id: string
  readonly take: Take
  /** The stamp of the asker's copy, or 0. That entry's text is not sent again. */
  readonly known: number
  /**
   * Without it, a fresh entry is a hit. With it, a hit is an entry with a later stamp, fresh or stale but not
   * marked, and anything else is a miss.
   */
  readonly after: number | undefined
}

/** The tags of an entry, and the tag table's checkpoint from before its load began. */
export interface Tagging {
  readonly checkpoint: string
  readonly tags: readonly string[]
}

/** A cached value that a loader read, directly or through other values. What it loaded is the whole. */
export interface Part {
  readonly resource: string
  readonly version: string
  readonly id: string
  /** The stamp of the value that was read, or 0 if that was not in the store. */
  readonly stamp: number
  /** The `createdAt` of the record that it came from, if that is known. */
  readonly createdAt?: number | undefined
  readonly tagging: Tagging | undefined
  /** It expired while the whole was loading, and the loader read its next value too. Only writes concern it. */
  readonly superseded?: true | undefined
  /** It stands for something outside the cache, such as rows of a table. Its record holds no value, and its stamp is no age. */
  readonly valueless?: true | undefined
  /** Why the loader came to depend on it, for people. */
  readonly reason?: string | undefined
}

/** A value's windows, which follow one another. All times are whole milliseconds or `Infinity`. */
export interface Windows {
  readonly freshMs: number
  readonly staleMs: number
  readonly errorMs: number
  /** How long the load took. */
  readonly loadMs: number
}

/** What a commit stores. */
export interface Content extends Windows {
  /** The encoded value. */
  readonly text: string
  /** What a `freshFor` function gave, before jitter, or else 0. A reader compares its own function's result with it. */
  readonly computedMs: number
  readonly tagging: Tagging | undefined
  readonly parts?: readonly Part[] | undefined
  /** The value may have come from a lagging replica, so a whole that is built from it is fresh for no longer than it. */
  readonly provisional?: true | undefined
}

/** A version's value while one of its windows is open. `freshMs` is negative once freshness has ended. */
export interface Entry extends Omit<Content, 'text'> {
  /** Absent when the asker knows this stamp. */
  readonly text: string | undefined
  /** The time since its commit. */
  readonly ageMs: number
  /** The stamp of the lease that committed it. */
  readonly stamp: number
  /** As in `Lease`. */
  readonly createdAt?: number | undefined
  readonly marked: boolean
}

export interface Lease {
  /** Only this renews or releases the lease. */
  readonly token: string
  /** The record's generation at the grant. A write changes it, and it never repeats. */
  readonly generation: string
  /** The store's time of the grant in microseconds. A later grant of the key and version has a greater one. */
  readonly stamp: number
  /**
   * The record's `createdAt`, as `history` gives it. It tells the key's records apart even if the store's clock goes back.
   * A store whose stamps never go back may leave it out.
   */
  readonly createdAt?: number | undefined
}

export type Reply = { readonly entry: Entry | undefined } & (
  | { readonly _tag: 'Hit' }
  /** `failures` counts the fleet's failed loads in a row. */
  | { readonly _tag: 'Granted'; readonly lease: Lease; readonly failures: number }
  /**
   * `stamp` is the store's time now: only a lease that is granted after this reply has a greater one. `round` changes
   * when a holder ends by a write or a good load, and not by a failure or a crash.
   */
  | { readonly _tag: 'Held'; readonly stamp: number; readonly round: string; readonly waitMs: number }
  | { readonly _tag: 'BackingOff'; readonly waitMs: number }
  /** The lease is free, and `take` did not call for it. */
  | { readonly _tag: 'Free' }
  /** The store could be read, but would not grant the lease. */
  | { readonly _tag: 'Denied'; readonly error: CacheError }
)

/** `held`: the caller still had the lease. `lost`: it did not. `fenced`: the record was written or deleted since. */
export type LeaseStatus = 'held' | 'lost' | 'fenced'

/** After a load that stored nothing: how many have failed in a row, which may be 0, and how long the fleet is to wait. */
export interface Backoff {
  readonly failures: number
  readonly waitMs: number
}
