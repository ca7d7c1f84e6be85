// Runs a method that writes inside `cache.transaction`, which holds its invalidations, and retries those that fail.
import {
  concatMap,
  dematerialize,
  materialize,
  noop,
  Observable,
  type ObservableNotification,
  Subject,
} from 'rxjs'
import { type Binding, bindingOf, logger, whenBound } from './binding.js'

export type Write = () => Promise<void>

/** Ends a transaction, and resolves when its invalidations have been tried. It may be called again. */
type End = () => Promise<void>

/** Runs `work` at once, in a transaction that stays open. If `work` throws, it ends the transaction. */
export type Begin = (work: () => void) => End

export function transactions(
  instance: object,
  label: string,
  writesOf: (binding: Binding) => Write[],
): Begin {
  const lost = (error: unknown): void => logger.error(`An invalidation of ${label} is lost: ${String(error)}`)
  const binding = bindingOf(instance)
  const writes = binding && writesOf(binding)

  const open = (bound: Binding, work: () => Promise<void> | void): Promise<void> =>
    bound.cache
      .transaction(() => {
        for (const write of writes ?? writesOf(bound)) write().catch(lost)
        return work()
      })
      .catch(lost)

  return (work) => {
    let finish = noop
    let failure: { readonly error: unknown } | undefined
    const run = (): Promise<void> => {
      try {
        work()
      } catch (error) {
        failure = { error }
      }
      return new Promise((resolve) => (finish = resolve))
    }
    let sent = binding ? open(binding, run) : void run()
    const end: End = () => {
      finish()
      return (sent ??= whenBound(instance, (bound) => open(bound, noop)))
    }
    if (!failure) return end
    void end()
    throw failure.error
  }
}

/**
 * An Observable may begin its work at the call or at each subscription, so both run in a transaction. Any value and
 * the end may follow a write, so each waits for an invalidation. Those that arrive together share one.
 */
export function invalidating(source: Observable<unknown>, begin: Begin, endCall: End): Observable<unknown> {
  const unused = setImmediate(() => void endCall())
  return new Observable((subscriber) => {
    clearImmediate(unused)
    const arrived = new Subject<ObservableNotification<unknown>>()
    let endFirst: End | undefined
    let owed = false
    let ended = false
    async function invalidate(): Promise<void> {
      const end = endFirst ?? begin(noop)
      owed = false
      endFirst = undefined
      await Promise.all([endCall(), end()])
    }
    arrived
      .pipe(
        concatMap(async (notification) => {
          await Promise.resolve()
          if (owed) await invalidate()
          return notification
        }),
        dematerialize(),
      )
      .subscribe(subscriber)
    endFirst = begin(() =>
      subscriber.add(
        source.pipe(materialize()).subscribe((notification) => {
          owed = true
          ended = notification.kind !== 'N'
          arrived.next(notification)
        }),
      ),
    )
    return () => void ((owed || !ended) && invalidate())
  })
}
