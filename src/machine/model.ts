// The data of one key's machine: its state, what happens to it, and what it asks to have done.
import type { CacheError } from './errors.js'
import type { Ask, Backoff, Content, Lease, LeaseStatus, Reply } from './protocol.js'

export type Draft<A> = { -readonly [P in keyof A]: A[P] }

/** Everything a process knows about one key. */
export interface KeyState {
  readonly copy: Copy | undefined
  readonly flights: readonly Flight[]
  /** Numbers the next flight. */
  readonly launched: number
  readonly loadBackoff: LoadBackoff | undefined
  /** The backoff of replacing entries that do not decode. */
  readonly decodeBackoff: Retry | undefined
  readonly watch: Watch | undefined
  readonly writes: Writes | undefined
}

/** This process's writes of the key, from the first call until none is under way. */
export interface Writes {
  /** They are numbered from 1, in the order of the calls. */
  readonly latest: number
  readonly running: number
  /** Two have overlapped, or another change was heard meanwhile, so the store's order of them is not known. */
  readonly raced: boolean
}

export type WriteKind = 'set' | 'ended' | 'marked'

/** A `set` that the store has accepted. */
export interface Stored extends Pick<Lease, 'stamp' | 'createdAt'> {
  readonly encoded: EncodedValue
  readonly sent: Sent
}

/** A value held in this process. Times are readings of the local clock. */
export interface Copy {
  /** Opaque to the machine. */
  readonly value: unknown
  readonly bytes: number
  /** 0 for a value that is not in the store. */
  readonly stamp: number
  readonly committedAt: number
  /** Names the record that it came from. It is 0 if that is not known. */
  readonly createdAt: number
  readonly freshUntil: number
  /** When the last request that vouched for it was sent, and in which era of the notices. */
  readonly checkedAt: number
  readonly era: number
  readonly loadMs: number
  readonly meta: CopyMeta
}

/** The part of a copy that is nearly always the same throughout a resource, and is then shared. */
export interface CopyMeta {
  readonly staleMs: number
  readonly errorMs: number
  readonly marked: boolean
  readonly tags: readonly string[] | undefined
  /** The checkpoint of its tags. */
  readonly checkpoint?: string | undefined
  readonly parts?: Content['parts']
  readonly provisional?: Content['provisional']
  /** What a `freshFor` function gave, if there was one. */
  readonly computedMs?: number | undefined
  /** Set once the store has failed to confirm the copy. */
  readonly offlineUntil: number | undefined
  /** Set once a restart of the store has lost the record. The copy is stale, and is not reloaded before this time. */
  readonly reloadAt?: number | undefined
}

export interface Retry {
  readonly failures: number
  readonly retryAt: number
}

/** Loads are failing. There is no `error` when only other processes have tried. */
export interface LoadBackoff extends Retry {
  readonly error: CacheError | undefined
}

export interface Watch {
  /** The copy that the watch found has not been confirmed yet, so it is not shown. */
  readonly hidesCopy: boolean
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
  /** `demand` is the ticket of the latest `refresh` call. An entry newer than `after` satisfies those up to `met`. */
  readonly demand: number
  readonly met: number
  /** The last `round` of a `Held` reply, and how many rounds ended without a value that this flight could use. */
  readonly round: string | undefined
  readonly lostRounds: number
  /** The last reader who waited for a holder, once there is none. Later readers do not count its value as just loaded. */
  readonly waited: number | undefined
}

/** When a request was sent. */
export interface Sent {
  readonly at: number
  readonly era: number
}

/** A moment in a flight, with the last ticket so far. */
export interface Moment extends Sent {
  readonly joined: number
}

/** A request that is under way. Its reply may be handled after notices that are newer than it. */
export interface Request {
  readonly sent: Moment
  /** Whether a commit or a release was heard. */
  readonly changed: boolean
}

/**
 * Why a load has no lease. `offline`: the store did not answer. `denied`: it refused, or its entries keep failing to
 * decode. `starved`: the flight waited for two holders, and got a value from neither.
 */
export type NoLease = 'offline' | 'denied' | 'starved'

export interface Load {
  readonly lease: Lease | NoLease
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
  | (Request & {
      readonly _tag: 'Committing'
      readonly load: Load
      readonly encoded: EncodedValue
      /** The copy that the first readers were given without waiting for the commit. */
      readonly early: Copy | undefined
    })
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

/** What a load or a `set` made. The `checkpoint` of its tags is added once it is known. */
export interface EncodedValue extends Decoded, Omit<Content, 'tagging'> {
  readonly tags: readonly string[] | undefined
  readonly checkpoint?: string | undefined
  /** The oldest confirmation time among its parts. If the whole is not stored, it counts as confirmed no later. */
  readonly partsConfirmedAt?: number | undefined
  /** Whether its loader fell back on a part that was marked stale. The whole is then stale from the start. */
  readonly hasMarkedPart?: boolean | undefined
  /** False if `shouldCache` has turned it down. It then goes only to those who wait for it. */
  readonly cacheable: boolean
  /** Set if a cap on its age leaves it no life. It is not cacheable, and its lease has been given back. */
  readonly disabled?: true | undefined
}

/** A commit that was accepted, but whose value is not fresh for as long as it asked. */
export interface Shortened {
  readonly freshMs: number
  /** `marked`: one of its parts is stale. `provisional`: it may have come from a lagging replica. */
  readonly why: 'marked' | 'provisional'
}

/** What a plain read of the store found, when that was not a fresh value. */
export interface Seen {
  readonly copy: Copy | undefined
  /** The stamp of an entry that one of its tags has invalidated. */
  readonly endedStamp: number | undefined
  /** The key's copy does not fit this reader's own lifetimes or tags, so the store must decide. */
  readonly unfit?: true
}

/** What a flight tells its readers. If a `final` answer does not cover a reader's ticket, that reader starts again. */
export interface Answer {
  readonly final: boolean
  /** Set if the value is given before its commit is answered. A final answer follows within a round trip. */
  readonly early?: true
  readonly value: unknown
  /** The copy that holds `value`, unless a write has overtaken it. */
  readonly copy?: Copy | undefined
  /** For each need, the last ticket that may take `value`. */
  readonly reach: Readonly<Record<Need, number>>
  /** Where the value was found, unless readers had to wait for it. */
  readonly hit: { readonly tier: 'local' | 'store'; readonly stale: boolean } | undefined
  /** For readers whom the value does not reach, up to a ticket. */
  readonly failure: { readonly error: CacheError; readonly reach: number } | undefined
}

/**
 * What happened to the record. `ended`: `invalidate` or `set`. `marked`: `markStale`. `outdated`: a part has been loaded
 * with a different value. `unknown`: it may have changed, so the copy must be checked. `doubted`: the same, and later
 * readers must not use a request that is already running. `retry`: a tag or a part of the load that failed was written.
 */
export type Change =
  'ended' | 'marked' | 'outdated' | 'committed' | 'released' | 'unknown' | 'doubted' | 'retry'

/** `random` is a random number in [0, 1). */
export type KeyEvent =
  | { readonly _tag: 'Read'; readonly need: Need; readonly seen: Seen | undefined; readonly random: number }
  /**
   * `Shed`: there is no room in the queue. `Orphaned`: its load is of use to no other reader, as when its loader belongs to
   * a read that has returned. `Overtaken`: a tag or a part of the value that it is about to report has been written.
   */
  | { readonly _tag: 'Abandoned' | 'Admitted' | 'Shed' | 'Orphaned' | 'Overtaken'; readonly flight: number }
  /** The watch's own load may have seen what not every subscriber may see. */
  | { readonly _tag: 'Withheld'; readonly flight: number }
  | {
      readonly _tag: 'Replied'
      readonly flight: number
      readonly reply: Reply | CacheError
      /** What became of the entry. */
      readonly found: Decoded | 'undecodable' | 'tagEnded' | undefined
      /** Whether the flight holds a slot. Without one it asked for no lease. */
      readonly slot: boolean
      /** After a restart of the store, the key's place in the order of reloads. */
      readonly turn?: number | undefined
      readonly random: number
    }
  | {
      readonly _tag: 'Loaded'
      readonly flight: number
      readonly encoded: EncodedValue
      /** Whether the first readers may have the value before the store has answered its commit. */
      readonly early?: boolean
      readonly random: number
    }
  | { readonly _tag: 'Failed'; readonly flight: number; readonly error: CacheError; readonly random: number }
  | { readonly _tag: 'Renewed'; readonly flight: number; readonly status: LeaseStatus; readonly sent: Moment }
  | {
      readonly _tag: 'Committed'
      readonly flight: number
      readonly stored: boolean | Shortened | CacheError
      readonly random: number
    }
  | { readonly _tag: 'Released'; readonly flight: number; readonly status: LeaseStatus | CacheError }
  | { readonly _tag: 'Heard'; readonly change: Change }
  | { readonly _tag: 'Write'; readonly kind: WriteKind }
  /** `replaced`: a `set` has lost to a later write. */
  | { readonly _tag: 'Written'; readonly outcome: Stored | 'applied' | 'replaced' | 'failed' }
  | { readonly _tag: 'Tick'; readonly random: number }
  /** `Gap`: notices may have been lost. `Recheck`: the copy may be due for a check. */
  | { readonly _tag: 'Gap' | 'Recheck' | 'Watched' | 'Unwatched' | 'Draining' }
  | { readonly _tag: 'Closed'; readonly error: CacheError }

export type ReadDecision =
  | { readonly _tag: 'Serve'; readonly value: unknown; readonly stale: boolean }
  | { readonly _tag: 'Reject'; readonly error: CacheError }
  | { readonly _tag: 'Join'; readonly flight: number; readonly ticket: number; readonly missed: boolean }

export type Effect =
  /** `copy` is the one that this process holds. A request is `urgent` if somebody has nothing to show until it ends. */
  | ({
      readonly _tag: 'Ask'
      readonly flight: number
      readonly copy: Copy | undefined
      readonly urgent: boolean
    } & Pick<Ask, 'take' | 'after'>)
  | { readonly _tag: 'Enqueue'; readonly flight: number; readonly urgent: boolean }
  | { readonly _tag: 'Load'; readonly flight: number }
  | { readonly _tag: 'Abort'; readonly flight: number; readonly error: CacheError }
  | { readonly _tag: 'Renew'; readonly flight: number; readonly lease: Lease; readonly sent: Moment }
  | {
      readonly _tag: 'Commit'
      readonly flight: number
      readonly lease: Lease
      readonly encoded: EncodedValue
      /** To be given once the commit has been sent, so that it is stored even if the process then exits. */
      readonly answer: Answer | undefined
    }
  | {
      readonly _tag: 'Release'
      readonly flight: number
      readonly lease: Lease
      readonly backoff: Backoff | undefined
    }
  /** A final answer ends the flight. */
  | { readonly _tag: 'Answer'; readonly flight: number; readonly answer: Answer }
  /** Shows watchers a value that was loaded for them but has no lifetime. */
  | {
      readonly _tag: 'ShowOnce'
      readonly value: unknown
      readonly stale: 'disconnected' | 'marked' | undefined
    }
  | { readonly _tag: 'Report'; readonly what: 'LeaseWait' | 'CommitRefused' }

/** A resource's settings, as far as the machine needs them. */
export interface Policy {
  readonly name: string
  readonly meta: CopyMeta
  readonly leaseMs: number
  readonly loadTimeoutMs: number
  readonly offlineMs: number
  readonly refreshAhead: boolean
  readonly abortWhenAbandoned: boolean
  readonly tagged: boolean
}

/** What is known of the stream of notices. An era is a span in which none was lost, as far as anyone can tell. */
export interface NoticeStatus {
  readonly era: number
  readonly listening: boolean
  /** The last heartbeat that vouched for an era's copies. */
  readonly heartbeatEra: number
  readonly heartbeatAt: number
  /** Set while no notice has been lost since the store restarted: when that was learnt, and the status until then. */
  readonly restart?: { readonly at: number; readonly before: NoticeStatus } | undefined
}

export interface StepContext {
  readonly now: number
  readonly policy: Policy
  readonly notices: NoticeStatus
}
