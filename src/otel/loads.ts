import {
  type Attributes,
  type Meter,
  type SpanOptions,
  SpanStatusCode,
  trace,
  type Tracer,
} from '@opentelemetry/api'
import { CacheError, type LoadWrapper } from '../index.js'

/** The SDK's default buckets are made for milliseconds. These end at the default `loadTimeout`. */
const BUCKETS_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30]

/** Not judged by the error, which a loader may have passed on from a read of its own. */
const outcomeOf = ({ aborted, reason }: AbortSignal): string => {
  if (!aborted) return 'failed'
  return (reason as CacheError)._tag === 'LoadTimedOut' ? 'timedOut' : 'aborted'
}

/** A name from a small set, as OpenTelemetry asks. Many subclasses of Error do not set `name`. */
const errorTypeOf = (error: unknown): string => {
  if (error instanceof CacheError) return error._tag
  if (!(error instanceof Error)) return '_OTHER'
  return error.name === 'Error' ? error.constructor.name || error.name : error.name
}

/** A watched key loads in its first subscriber's context for ever, and that one trace must not grow with it. */
const placeOfWatchLoad = (): SpanOptions => {
  const subscriber = trace.getActiveSpan()
  if (subscriber === undefined || subscriber.isRecording()) return {}
  return { root: true, links: [{ context: subscriber.spanContext() }] }
}

/** Times each loader call, and runs it in a span so that the loader's own spans fall under that. */
export const traceLoads = (tracer: Tracer, meter: Meter, common: Attributes): LoadWrapper => {
  const duration = meter.createHistogram('freshet.load.duration', {
    unit: 's',
    description: 'How long loader calls took.',
    advice: { explicitBucketBoundaries: BUCKETS_SECONDS },
  })
  return (call, load) => {
    const { resource, keys, background, byWatch } = call
    const attributes = {
      ...common,
      'freshet.resource': resource,
      'freshet.keys': keys,
      'freshet.background': background,
    }
    const options = { attributes, ...(byWatch && placeOfWatchLoad()) }
    return tracer.startActiveSpan(`load ${resource}`, options, async (span) => {
      const startedMs = performance.now()
      let outcome = 'loaded'
      try {
        return await load()
      } catch (error) {
        outcome = outcomeOf(call.signal)
        if (outcome !== 'aborted') {
          span.recordException(
            error instanceof Error ? error : 'The loader threw something other than an Error.',
          )
          span.setAttribute('error.type', outcome === 'timedOut' ? 'LoadTimedOut' : errorTypeOf(error))
          span.setStatus({ code: SpanStatusCode.ERROR })
        }
        throw error
      } finally {
        duration.record((performance.now() - startedMs) / 1000, { ...common, resource, outcome })
        span.setAttribute('freshet.outcome', outcome).end()
      }
    })
  }
}
