import { type MonoTypeOperatorFunction, Observable, tap } from 'rxjs'
import { type Duration, toMs } from '../../options/duration.js'
import { CacheError } from '../../machine/errors.js'
import { type Clock, systemClock } from '../../time/clock.js'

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
          let served = false
          let cancel: (() => void) | undefined
          const notice = (emission: A): void => {
            served ||= !hasNothingToServe(emission)
            if (served) cancel?.()
          }
          // Subscribed first, so that a local hit needs no timer.
          source.pipe(tap(notice)).subscribe(subscriber)
          if (served || subscriber.closed) return undefined
          const late = (): void =>
            subscriber.error(new CacheError('DeadlineExceeded', `No value arrived within ${ms} ms.`))
          return (cancel = clock.timer(late, ms))
        })
}
