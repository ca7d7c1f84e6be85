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
