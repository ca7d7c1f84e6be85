// The data of one key's machine: its state, what happens to it, and what it asks to have done.
import type { CacheError } from './errors.js'
import type { Ask, Backoff, Content, Lease, Reply, Standing } from './protocol.js'

export type Draft<A> = { -readonly [P in keyof A]: A[P] }

/** Everything a process knows about one key. */
export interface KeyState {
  readonly copy: Copy | undefined
  readonly flights: readonly Flight[]
  /** Numbers the next flight. */
  readonly launched: number
  readonly trouble: Trouble | undefined
  /** The backoff of replacing entries that do not decode. */
  readonly clash: Retry | undefined
  readonly watch: Watch | undefined
}

/** A value held in this process. Times are readings of the local clock. */
export interface Copy {
  /** Opaque to the machine. */
  readonly value: unknown
  readonly bytes: number
  /** 0 for a value that is not in the store. */
  readonly stamp: number
  readonly freshUntil: number
  /** When the last request that vouched for it was sent, and in which of the link's eras. */
  readonly checkedAt: number
  readonly era: number
  readonly loadMs: number
  readonly terms: Terms
}

/** The part of a copy that is nearly always the same throughout a resource, and is then shared. */
export interface Terms {
  readonly staleMs: number
  readonly errorMs: number
  readonly marked: boolean
  readonly tags: readonly string[] | undefined
  /** Set once the store has failed to confirm the copy. */
  readonly offlineUntil: number | undefined
}

export interface Retry {
  readonly failures: number
  readonly retryAt: number
}

/** Loads are failing. There is no `error` when only other processes have tried. */
export interface Trouble extends Retry {
  readonly error: CacheError | undefined
}

export interface Watch {
  /** The copy that the watch found has not been confirmed yet, so it is not shown. */
  readonly blind: boolean
  /** Throttles reloading after this process's own loads. */
  readonly loadAfter: number
  /** Throttles reloading after anyone's commit. A write lifts it. */
  readonly restUntil: number
}

/** What a reader accepts: `any` value that may be served, a `fresh` one, or a `new` one loaded after it asked. */
export type Need = 'any' | 'fresh' | 'new'

/**
 * One attempt to get a value. Readers are numbered as they join, and these tickets say who an answer is good for.
 * The `main` flight takes new readers and fills the copy; a write makes it `retired`, so that it serves only the
 * readers it has; `dropped` only gives its lease back; a `check` asks the store once and never loads.
 */
export interface Flight {
  readonly id: number
  readonly role: 'main' | 'retired' | 'dropped' | 'check'
  readonly phase: Phase
  readonly joined: number
  /** The strictest need of the readers who still wait. */
  readonly needs: 'nothing' | 'any' | 'fresh'
  /** Only an entry with a later stamp ends the flight. */
  readonly after: number | undefined
  /** The last ticket that needs a new load, and the last that `after` is known to be late enough for. */
  readonly demand: number
  readonly met: number
  /** The holder's round when last seen, and how many rounds have left this flight with nothing. */
  readonly round: string | undefined
  readonly fences: number
}

/** A moment in a flight. */
export interface Moment {
  readonly at: number
  readonly era: number
  readonly joined: number
}

/** A request that is under way. Its reply may be handled after notices that are newer than it. */
export interface Request {
  readonly sent: Moment
  /** Whether a commit or a release was heard. */
  readonly changed: boolean
}

/** Why a load has no lease: the store is `offline`, it was `denied`, or the flight is an `escape` from writes. */
export type Alone = 'offline' | 'denied' | 'escape'

export interface Load {
  readonly lease: Lease | Alone
  readonly began: Moment
  /** The last moment at which no write is known to have overtaken the load. */
  readonly safe: Moment
  /** A write came at some time after that, so no later reader may have the value, whatever the store says. */
  readonly overtaken: boolean
  /** A copy with a later stamp than this is newer than the load. */
  readonly stamp: number
  readonly failures: number
}

export type Phase =
  | (Request & {
      readonly _tag: 'Asking'
      readonly known: Copy | undefined
      readonly demand: number
      /** The last ticket from before a write was heard. */
      readonly cut: number | undefined
    })
  /** For a slot, or (`Parked`) for one of the key's two retired loads to end. */
  | { readonly _tag: 'Queued' | 'Parked' }
  | { readonly _tag: 'Waiting'; readonly on: 'holder' | 'backoff'; readonly until: number }
  | { readonly _tag: 'Loading'; readonly load: Load; readonly renewAt: number }
  | (Request & { readonly _tag: 'Committing'; readonly load: Load; readonly product: Product })
  | { readonly _tag: 'Releasing'; readonly failure: Failure | undefined }

export interface Failure {
  readonly load: Load
  readonly error: CacheError
  readonly backoff: Backoff
}

export interface Decoded {
  readonly value: unknown
  readonly bytes: number
}

/** What a load or a `set` made. The tag table's mark is not the machine's concern. */
export interface Product extends Decoded, Omit<Content, 'tagging'> {
  readonly tags: readonly string[] | undefined
}

/** What a flight tells its readers. One whom a `final` answer does not reach starts again. */
export interface Answer {
  readonly final: boolean
  readonly value: unknown
  /** For each need, the last ticket that may take `value`. */
  readonly reach: Readonly<Record<Need, number>>
  /** Where the value was found, unless readers had to wait for it. */
  readonly hit: { readonly tier: 'local' | 'store'; readonly stale: boolean } | undefined
  /** For readers whom the value does not reach, up to a ticket. */
  readonly failure: { readonly error: CacheError; readonly reach: number } | undefined
}

/** What happened to the record. `marking` is this process's own `markStale`, and `doubted` is anything at all. */
export type News = 'ended' | 'marked' | 'marking' | 'committed' | 'released' | 'doubted'

/** `chance` is a random number in [0, 1). */
export type KeyEvent =
  | { readonly _tag: 'Read'; readonly need: Need; readonly chance: number }
  /** `Shed`: there is no room in the queue. `Overtaken`: a tag of the value that it is about to report has ended. */
  | { readonly _tag: 'Abandoned' | 'Admitted' | 'Shed' | 'Overtaken'; readonly flight: number }
  | {
      readonly _tag: 'Replied'
      readonly flight: number
      readonly reply: Reply | CacheError
      /** What became of the entry's text, if it had any. */
      readonly found: Decoded | 'undecodable' | 'tagEnded' | undefined
      /** Whether the flight holds a slot. Without one it asked for no lease. */
      readonly slot: boolean
      readonly chance: number
    }
  | { readonly _tag: 'Loaded'; readonly flight: number; readonly product: Product; readonly chance: number }
  | { readonly _tag: 'Failed'; readonly flight: number; readonly error: CacheError; readonly chance: number }
  | { readonly _tag: 'Renewed'; readonly flight: number; readonly standing: Standing; readonly sent: Moment }
  | {
      readonly _tag: 'Committed'
      readonly flight: number
      readonly verdict: boolean | CacheError
      readonly chance: number
    }
  | { readonly _tag: 'Released'; readonly flight: number; readonly standing: Standing | CacheError }
  | { readonly _tag: 'Heard'; readonly news: News }
  /** This process's `set` was accepted. */
  | { readonly _tag: 'Stored'; readonly product: Product; readonly stamp: number; readonly sent: Moment }
  | { readonly _tag: 'Tick'; readonly chance: number }
  /** `Gap`: notices may have been lost. `Unvouched`: no heartbeat is confirming copies. */
  | { readonly _tag: 'Gap' | 'Unvouched' | 'Watched' | 'Unwatched' | 'Draining' }
  | { readonly _tag: 'Closed'; readonly error: CacheError }

export type Verdict =
  | { readonly _tag: 'Serve'; readonly value: unknown; readonly stale: boolean }
  | { readonly _tag: 'Reject'; readonly error: CacheError }
  | { readonly _tag: 'Join'; readonly flight: number; readonly ticket: number; readonly missed: boolean }

export type Effect =
  | { readonly _tag: 'Ask'; readonly flight: number; readonly ask: Omit<Ask, 'id'>; readonly urgent: boolean }
  | { readonly _tag: 'Enqueue'; readonly flight: number; readonly urgent: boolean }
  | { readonly _tag: 'Load'; readonly flight: number }
  | { readonly _tag: 'Abort'; readonly flight: number; readonly error: CacheError }
  | { readonly _tag: 'Renew'; readonly flight: number; readonly lease: Lease; readonly sent: Moment }
  | { readonly _tag: 'Commit'; readonly flight: number; readonly lease: Lease; readonly product: Product }
  | {
      readonly _tag: 'Release'
      readonly flight: number
      readonly lease: Lease
      readonly backoff: Backoff | undefined
    }
  /** A final answer ends the flight. */
  | { readonly _tag: 'Answer'; readonly flight: number; readonly answer: Answer }
  /** Shows watchers a value that was loaded for them but has no lifetime. */
  | { readonly _tag: 'Flash'; readonly value: unknown; readonly offline: boolean }
  | { readonly _tag: 'Report'; readonly what: 'LeaseWait' | 'CommitRefused' }

/** A resource's settings, as far as the machine needs them. */
export interface Policy {
  readonly name: string
  readonly terms: Terms
  readonly leaseMs: number
  readonly loadTimeoutMs: number
  readonly offlineMs: number
  readonly refreshAhead: boolean
  readonly abortWhenAbandoned: boolean
  readonly tagged: boolean
}

/** What is known of the stream of notices. An era is a span in which none was lost, as far as anyone can tell. */
export interface Link {
  readonly era: number
  readonly listening: boolean
  /** The last heartbeat that vouched for an era's copies. */
  readonly vouchedEra: number
  readonly vouchedAt: number
}

export interface World {
  readonly now: number
  readonly policy: Policy
  readonly link: Link
}
