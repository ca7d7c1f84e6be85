import type { Duration } from '../options/duration.js'
import { Options } from '../options/options.js'

export interface HandlerOptions {
  /** The maximum number of keys in one request. Default: 1,000. */
  readonly maxKeys?: number | undefined
  /** The maximum number of different keys that all clients together can watch. It may be `Infinity`. Default: 100,000. */
  readonly maxWatchedKeys?: number | undefined
  /** How often a stream sends a heartbeat. A client reconnects after it misses two. Default: `'10s'`. */
  readonly heartbeat?: Duration | undefined
  /** How long a stream lasts. The client then opens a new one, which is authorized again. Default: `'5m'`. */
  readonly maxAge?: Duration | undefined
  /** Receives errors from `authorize`, and the reason when a value or key cannot be served. Default: `console.error`. */
  readonly onError?: ((error: unknown) => void) | undefined
}

export type HandlerSettings = ReturnType<typeof handlerSettings>

/** Checks what the user passed, and fills in the defaults. */
export function handlerSettings(given: HandlerOptions | undefined) {
  const known = ['maxKeys', 'maxWatchedKeys', 'heartbeat', 'maxAge', 'onError']
  const options = new Options(given, 'the SSE handler', known)
  const maxKeys = options.count('maxKeys', 1) ?? 1000
  // It also bounds a request's body.
  if (maxKeys === Infinity) throw options.refusal('maxKeys', 'must be finite')
  const maxAgeMs = options.duration('maxAge') ?? 300_000
  if (maxAgeMs === 0) throw options.refusal('maxAge', 'must be at least 1 ms')
  return {
    maxKeys,
    maxWatchedKeys: options.count('maxWatchedKeys', 1) ?? 100_000,
    heartbeatMs: options.finiteDuration('heartbeat', 1) ?? 10_000,
    maxAgeMs,
    onError: options.callback<(error: unknown) => void>('onError') ?? console.error,
  }
}
