import { type Attributes, type MeterProvider, metrics, trace, type TracerProvider } from '@opentelemetry/api'
import { Options } from '../encoding/options.js'
import type { Cache } from '../index.js'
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
export function instrument(cache: Pick<Cache, 'stats' | 'wrapLoads'>, given?: InstrumentOptions): () => void {
  const options = new Options(given, 'instrument', ['meterProvider', 'tracerProvider', 'attributes'])
  const meterProvider =
    options.instance<MeterProvider>('meterProvider', 'a MeterProvider', 'getMeter') ?? metrics
  const tracerProvider =
    options.instance<TracerProvider>('tracerProvider', 'a TracerProvider', 'getTracer') ?? trace
  const attributes = given?.attributes ?? {}
  const meter = meterProvider.getMeter(SCOPE)
  const stopObserving = observeStats(cache, meter, attributes)
  const stopTracing = cache.wrapLoads(traceLoads(tracerProvider.getTracer(SCOPE), meter, attributes))
  return () => {
    stopObserving()
    stopTracing()
  }
}
