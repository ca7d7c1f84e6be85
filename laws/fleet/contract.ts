// The figures that the laws promise. They are restated here, not imported, so that a change in src breaks a law.

/** A copy is trusted for this long after the last request that vouched for it. */
export const CONFIRMED_MS = 3000
export const SHORTEST_BACKOFF_MS = 100
export const LONGEST_BACKOFF_MS = 5000
/** A stall of the store that is no longer than this fails no write. */
export const HARMLESS_STALL_MS = 2000
/** Loads of one key that one process runs at once. */
export const MAX_LOADS_OF_A_KEY = 2
/** Stored times are whole milliseconds, so each end of a span may be off by one. */
export const ROUNDING_MS = 2
/** A request that has had no answer for this long has failed. */
export const UNANSWERED_MS = 250
/** A write that has failed is sent again this often. */
export const RETRY_MS = 1000
/** How long `close` lets work go on. */
export const DRAIN_MS = 5000
/** A process remembers each write for this long. */
export const JOURNAL_MS = 120_000
/** The default limit on a resource's loads, until one has ended or they have run for a while. */
export const FIRST_LIMIT = 8
export const FIRST_LIMIT_MS = 1500
/** The limit never makes a load wait behind fewer than this many. */
export const LEAST_LIMIT = 2
/** A watched key may reload this many load times, and this much more, before its deadline. */
export const WATCH_LEAD_LOADS = 2
export const WATCH_LEAD_MS = 50
/** The chance of `refreshAhead` is below 1 in 1,000 when this many load times are left. */
export const EARLIEST_REFRESH_LOADS = 7
/** The lifetime of a corrupt value in the simulator. */
export const CORRUPT_FOR_MS = 60_000
/** Up to this share of `offlineFor` is cut off at random. */
export const OFFLINE_JITTER = 0.1
/** A watched key reloads no more often than this. */
export const WATCH_PAUSE_MS = 100
/** How long a whole is fresh if its load outlasted a brief part. */
export const OUTLASTED_FRESH_MS = 1000
export const HEARTBEAT_MS = 1000
