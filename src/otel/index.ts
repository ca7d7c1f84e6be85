import { type Attributes, type MeterProvider, metrics, trace, type TracerProvider } from '@opentelemetry/api'
import type { Cache } from '../cache/api.js'
import { CacheError } from '../machine/errors.js'
import { traceLoads } from './loads.js'
import { observeStats } from './metrics.js'

export interface InstrumentOptions {
  /** Default: the global one, which must be registered before this call. */
  readonly meterProvider?: MeterProvider | undefined
  /** Default: the global one. */
  readonly tracerProvider?: TracerProvider | undefined
  /** Added to every metric and span. Give each cache its own when a process has several. */
  readonly attributes?: Attributes | undefined
}

const SCOPE = 'freshet-cache'

/**
 * Reports a cache's metrics, and a span for each loader call. Labels name resources and never keys, and a hit
 * costs no more than before. Returns a function that stops it.
 */
export function instrument(
  cache: Pick<Cache, 'stats' | 'wrapLoads'>,
  options: InstrumentOptions = {},
): () => void {
  const { meterProvider = metrics, tracerProvider = trace, attributes = {}, ...unknown } = options
  for (const name of Object.keys(unknown)) {
    throw new CacheError('InvalidOption', `instrument: there is no option "${name}".`)
  }
  const meter = meterProvider.getMeter(SCOPE)
  const stopObserving = observeStats(cache, meter, attributes)
  const stopTracing = cache.wrapLoads(traceLoads(tracerProvider.getTracer(SCOPE), meter, attributes))
  return () => {
    stopObserving()
    stopTracing()
  }
}
