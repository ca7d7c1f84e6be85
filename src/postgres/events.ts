// `freshet-cache/otel` uses these types, so this file must not import pg's.
import type { FeedError, FeedErrorTag } from './errors.js'

export type InvalidateAllReason =
  'newSlot' | 'skipped' | 'setup' | 'schema' | 'truncate' | 'column' | 'handler'

/** Something that a feed did or found. */
export type FeedEvent =
  /** This process has taken the slot, or has given it up. */
  | { readonly _tag: 'Consuming'; readonly consuming: boolean }
  /** Once a second, in every process. */
  | { readonly _tag: 'Lag'; readonly lagBytes: number; readonly lagMs: number }
  | { readonly _tag: 'InvalidatedAll'; readonly reason: InvalidateAllReason }
  /** The feed goes on trying, unless the error is `Closed`. */
  | { readonly _tag: 'Error'; readonly error: FeedError }
  | { readonly _tag: 'Warning'; readonly message: string }

export interface FeedStats {
  readonly slot: string
  /** Whether this process is the one that reads the slot. */
  readonly consuming: boolean
  /** How much WAL is not yet confirmed. */
  readonly lagBytes: number
  /** For how long this process has known of WAL that is not yet confirmed, or has been unable to look. */
  readonly lagMs: number
  /** The changes of followed tables that this process has handled. */
  readonly changes: number
  readonly errors: Readonly<Record<FeedErrorTag, number>>
  readonly invalidatedAll: Readonly<Record<InvalidateAllReason, number>>
}
