import { isWhole, KEYS, WHOLES } from './keys.js'

export { KEYS, TAG_COUNT } from './keys.js'

/** The options of the things that every process defines, with durations in milliseconds. */
export interface Settings {
  readonly freshFor: number
  readonly staleFor: number
  readonly staleIfErrorFor: number
  readonly softTimeout: number | undefined
  readonly offlineFor: number
  readonly missingFor: number
  /** The fraction by which `freshFor` may be shortened. */
  readonly jitter: number
  readonly refreshAhead: boolean
  readonly loadTimeout: number
  readonly onAbandon: 'finish' | 'abort'
  readonly maxConcurrentLoads: number | undefined
  /** The cache's `maxConcurrentLoads`, for all resources together. */
  readonly sharedLimit?: number | undefined
  /** The origin is a replica that is always this far behind. */
  readonly originLag?: number | undefined
  readonly leaseFor: number
  readonly tagged: boolean
  /** With it, the resource has `loadMany` in place of `load`. */
  readonly batching: { readonly maxBatch: number; readonly batchAcrossCallers: boolean } | undefined
}

/** Wholes outlive their parts, and have time to wait for them. They have no tags, batches or replica of their own. */
export const settingsOfWholes = (settings: Settings): Settings => ({
  ...settings,
  freshFor: Math.max(settings.freshFor, 60_000),
  loadTimeout: Math.max(settings.loadTimeout, 2000),
  originLag: undefined,
  tagged: false,
  batching: undefined,
})

export interface Member {
  readonly version: number
  readonly skewMs: number
  readonly maxEntries: number
}

/** What the origin does with one call of the loader. */
export interface Behaviour {
  readonly durationMs: number
  /** `blocks` stalls the event loop for the duration. `hangs` never settles. */
  readonly manner: 'answers' | 'blocks' | 'hangs' | 'throws'
  /** For the keys of the call in turn. An `invalid` value is one that cannot be stored. */
  readonly results: readonly ('value' | 'missing' | 'error' | 'invalid')[]
}

export type WriteKind = 'invalidate' | 'markStale' | 'set' | 'invalidateTag' | 'invalidateAll'

/** A call of the public API. */
export type Call =
  | {
      readonly _tag: 'get'
      readonly key: number
      readonly mode: 'get' | 'fresh' | 'refresh'
      readonly deadlineMs: number | undefined
      readonly abortAfterMs: number | undefined
      /** Whether the call brings a loader of its own. */
      readonly bringsLoader?: boolean | undefined
    }
  | { readonly _tag: 'getMany' | 'warm'; readonly keys: readonly number[] }
  | { readonly _tag: 'peek'; readonly key: number }
  | {
      readonly _tag: 'watch'
      readonly key: number
      readonly stream: 'state$' | 'value$'
      readonly forMs: number
      /** The subscriber invalidates the key from inside this callback, counted from 0. */
      readonly writesAt: number | undefined
    }
  /** For `invalidateTag`, `key` is the number of the tag. For `invalidateAll`, it is any key of the resource. */
  | { readonly _tag: 'write'; readonly kind: WriteKind; readonly key: number }
  /** Reads `target` before and after a write of `key`, and then commits or rolls back. */
  | {
      readonly _tag: 'transaction'
      readonly kind: WriteKind | 'refresh'
      readonly key: number
      readonly target: number
      readonly commits: boolean
    }
  /** Reads a key whose loader leads back to it through this many keys. */
  | { readonly _tag: 'circle'; readonly length: number }

export type Trouble =
  /** A new process takes the place of one that crashed or closed. */
  | { readonly _tag: 'crash' | 'close' | 'flush' | 'evictTags' }
  | { readonly _tag: 'stall' | 'partition' | 'full' | 'storeStall'; readonly forMs: number }
  /**
   * The store is down for `downMs`. In a planned failover, processes stay on the old primary for up to `forMs`. A restart
   * from a snapshot is a failover that loses the snapshot's age, and an empty restart loses `Infinity`.
   */
  | { readonly _tag: 'failover'; readonly losesMs: number; readonly downMs: number; readonly forMs: number }
  | { readonly _tag: 'evict' | 'corrupt'; readonly key: number }

export interface Step {
  /** Since the step before. */
  readonly afterMs: number
  /** Taken modulo the size of the fleet. */
  readonly member: number
  readonly action: Call | Trouble
  /** Makes a call `times` more, each time in the member `stride` further on: a stampede, a poll or a storm. */
  readonly repeat: { readonly times: number; readonly everyMs: number; readonly stride: number } | undefined
}

export interface Network {
  /** The longest that a message takes one way. */
  readonly latencyMs: number
  /** The share of requests that are late, re-sent or unanswered. */
  readonly badRequests: number
  /** Whether those requests are all merely late. */
  readonly onlyLate?: boolean | undefined
  /** The share of notices that are lost, late or repeated. */
  readonly badNotices: number
  /** Whether the server hides its identity, so that a process cannot tell a restart from a broken connection. */
  readonly anonymous?: boolean | undefined
  /** `embedded` is caches in one process on one memory store: there is no network, and no host fails alone. */
  readonly topology: 'primary' | 'cluster' | 'embedded'
}

/** Everything that decides one history. */
export interface Scenario {
  readonly seed: number
  readonly settings: Settings
  readonly members: readonly Member[]
  readonly network: Network
  /** Used in turn, round and round, until the healed phase. */
  readonly origin: readonly Behaviour[]
  readonly steps: readonly Step[]
  /** Whether async contexts are followed, which slows every promise down. */
  readonly tracesContext: boolean
}

export const PREFIX = 'laws'

function keysIn(action: Call | Trouble): readonly number[] {
  if ('target' in action) return [action.key, action.target]
  return 'keys' in action ? action.keys : 'key' in action ? [action.key] : []
}

/** Every key that the scenario can touch. */
export function keysOf({ steps }: Scenario): number[] {
  const named = steps.flatMap(({ action }) => keysIn(action))
  return [...new Set([...KEYS, ...named, ...(named.some(isWhole) ? WHOLES : [])])]
}
