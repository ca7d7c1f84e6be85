import { type MonoTypeOperatorFunction, Observable } from 'rxjs'
import { type Duration, toMs } from '../encoding/duration.js'
import { CacheError } from '../machine/errors.js'
import { type Clock, systemClock } from '../store/clock.js'

function hasNothingToServe(emission: unknown): boolean {
  const { _tag, loading } = Object(emission) as Record<string, unknown>
  return _tag === 'Expired' && typeof loading === 'boolean'
}

/**
 * Fails with `DeadlineExceeded` unless a value arrives within `duration` of subscribing. An `Expired` state
 * passes through but does not count. After the first value, the stream may stay quiet for ever.
 */
export function deadline<A>(duration: Duration, clock: Clock = systemClock): MonoTypeOperatorFunction<A> {
  const ms = toMs(duration, 'The argument of `deadline`')
  return (source) =>
    ms === Infinity
      ? source
      : new Observable((subscriber) => {
          const late = (): void =>
            subscriber.error(new CacheError('DeadlineExceeded', `No value arrived within ${ms} ms.`))
          const cancel = clock.timer(late, ms)
          subscriber.add(cancel)
          return source.subscribe({
            next(emission) {
              if (!hasNothingToServe(emission)) cancel()
              subscriber.next(emission)
            },
            error: (error: unknown) => subscriber.error(error),
            complete: () => subscriber.complete(),
          })
        })
}
