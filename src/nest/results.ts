// What a decorated method returns: a Promise or an Observable, as the method itself would.
import { isObservable, noop, Observable, reduce, throwIfEmpty } from 'rxjs'
import { CacheError } from '../index.js'

/** A method that can be decorated. */
export type AsyncMethod = (...args: never[]) => PromiseLike<unknown> | Observable<unknown>

/** The value of a method's Promise or Observable. */
export type ValueOf<M> = M extends (...args: never[]) => infer R
  ? R extends Observable<infer A>
    ? A
    : Awaited<R>
  : never

export type Returns = 'promise' | 'observable' | 'unknown'

type Read = (signal?: AbortSignal) => Promise<unknown>

/** A hit does not call the method, so only its declaration can tell. `type` is the compiler's `design:returntype`. */
export function returnsOf(method: object, type: unknown): Returns {
  if (type === Promise || method.constructor.name === 'AsyncFunction') return 'promise'
  return typeof type === 'function' && isObservable(type.prototype) ? 'observable' : 'unknown'
}

/** Fails a load, so that nothing is stored. Subscribers see it as the completion that it was. */
class NoValueError extends Error {
  override readonly name = 'NoValueError'
}

/** A loader's first value counts, so an Observable is held back until it has shown that it has no others. */
export function onlyValueOf(result: unknown, name: string): unknown {
  if (!isObservable(result)) return result
  const several = `"${name}" emitted more than one value, and only one can be cached. End it with toArray(), first() or last().`
  return result.pipe(
    throwIfEmpty(() => new NoValueError(`"${name}" completed without a value.`)),
    reduce(() => {
      throw new CacheError('InvalidValue', several)
    }),
  )
}

const observableOf = (read: Read): Observable<unknown> =>
  new Observable((subscriber) => {
    const left = new AbortController()
    let settled = false
    read(left.signal).then(
      (value) => {
        settled = true
        subscriber.next(value)
        subscriber.complete()
      },
      (error: unknown) => (error instanceof NoValueError ? subscriber.complete() : subscriber.error(error)),
    )
    return () => settled || left.abort()
  })

/** An Observable that can also be awaited. Like a Promise, it runs even if nobody waits for it. */
function eitherOf(read: Read): Observable<unknown> & Omit<Promise<unknown>, symbol> {
  let promise: Promise<unknown> | undefined
  let subscribed = false
  const started = (): Promise<unknown> => (promise ??= read())
  void Promise.resolve()
    .then(() => subscribed || started())
    .catch(noop)
  const observable = observableOf((signal) => {
    subscribed = true
    return read(signal)
  })
  return Object.assign<Observable<unknown>, Omit<Promise<unknown>, symbol>>(observable, {
    // oxlint-disable-next-line unicorn/no-thenable
    then: (onValue, onError) => started().then(onValue, onError),
    catch: (onError) => started().catch(onError),
    finally: (onEnd) => started().finally(onEnd),
  })
}

/** Each subscription to an Observable reads again. */
export const resultOf = (returns: Returns, read: Read): unknown =>
  returns === 'promise' ? read() : returns === 'observable' ? observableOf(read) : eitherOf(read)

export const failureOf = (returns: Returns, error: unknown): unknown =>
  resultOf(returns, () => Promise.reject(error))
