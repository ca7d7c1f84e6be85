import {
  type Attributes,
  type Meter,
  type MeterProvider,
  metrics,
  trace,
  type TracerProvider,
} from '@opentelemetry/api'
import { Options } from '../options/options.js'
import type { Cache } from '../index.js'
import type { FeedStats } from '../postgres/events.js'
import { FEED_METRICS } from './feed-metrics.js'
import { traceLoads } from './loads.js'
import { CACHE_METRICS } from './metrics.js'
import { observeStats } from './observe.js'

export interface InstrumentOptions {
  /** Default: the global one, which must be registered before this call. */
  readonly meterProvider?: MeterProvider | undefined
  /** Default: the global one. */
  readonly tracerProvider?: TracerProvider | undefined
  /** Added to every metric and span. Give each cache its own when a process has several. */
  readonly attributes?: Attributes | undefined
}

const SCOPE = 'freshet-cache'

const meterOf = (options: Options): Meter =>
  (options.instance<MeterProvider>('meterProvider', 'a MeterProvider', 'getMeter') ?? metrics).getMeter(SCOPE)

/**
 * Reports a cache's metrics, and a span for each loader call. Labels name resources and never keys, and a hit
 * costs no more than before. Returns a function that stops it.
 */
export function instrument(cache: Pick<Cache, 'stats' | 'wrapLoads'>, given?: InstrumentOptions): () => void {
  const options = new Options(given, 'instrument', ['meterProvider', 'tracerProvider', 'attributes'])
  const meter = meterOf(options)
  const tracerProvider =
    options.instance<TracerProvider>('tracerProvider', 'a TracerProvider', 'getTracer') ?? trace
  const attributes = given?.attributes ?? {}
  const stopObserving = observeStats(cache, CACHE_METRICS, meter, attributes)
  const stopTracing = cache.wrapLoads(traceLoads(tracerProvider.getTracer(SCOPE), meter, attributes))
  return () => {
    stopObserving()
    stopTracing()
  }
}

/** Reports the lag and the errors of a feed of `freshet-cache/postgres`. Returns a function that stops it. */
export function instrumentFeed(
  feed: { stats(): FeedStats },
  given?: Omit<InstrumentOptions, 'tracerProvider'>,
): () => void {
  const meter = meterOf(new Options(given, 'instrumentFeed', ['meterProvider', 'attributes']))
  return observeStats(feed, FEED_METRICS, meter, given?.attributes ?? {})
}
