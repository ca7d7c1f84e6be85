import { defer, from, mergeMap, Observable, scan, startWith } from 'rxjs'
import { Options } from '../../options/options.js'
import type { CacheError } from '../../machine/errors.js'
import type { WarmProgress } from '../api/resource.js'
import { PLAIN_READ } from '../api/settings.js'
import { CallerContext } from '../load/caller-context.js'
import { keysPerLoad } from '../load/definition.js'
import { currentLoad } from '../load/load-scope.js'
import { currentTransaction } from '../load/transaction-scope.js'
import { NO_HIT } from '../local/copies.js'
import { handleOf } from '../local/handle.js'
import { Read, type ReadDeps } from './read.js'

const DEFAULT_CONCURRENCY = 8
/** A preload may queue behind callers for as long as they keep coming. */
const PRELOAD = { ...PLAIN_READ, need: 'fresh', deadlineMs: Infinity, tracked: false } as const

type Errors = WarmProgress<unknown>['errors']

/** Reads `keys` a loader call at a time. One key's failure is reported, and the rest go on. */
export function warm(
  deps: ReadDeps,
  listKeys: () => unknown[],
  idOf: (key: unknown) => string,
  given: unknown,
): Observable<WarmProgress<unknown>> {
  return defer(() => {
    const concurrency =
      new Options(given, 'warm', ['concurrency']).count('concurrency', 1) ?? DEFAULT_CONCURRENCY
    const keys = listKeys()
    const size = keysPerLoad(deps.definition, deps.settings)
    const chunks: unknown[][] = []
    for (let start = 0; start < keys.length; start += size) chunks.push(keys.slice(start, start + size))

    const start: WarmProgress<unknown> = { total: keys.length, done: 0, failed: 0, errors: [] }
    // Inside a transaction nothing would be stored.
    const outside = currentTransaction(deps.runtime)?.outside
    const chunks$ = outside
      ? new Observable<unknown[]>((subscriber) => outside.run(() => from(chunks).subscribe(subscriber)))
      : from(chunks)
    return chunks$.pipe(
      mergeMap((chunk) => warmChunk(deps, chunk, idOf), concurrency),
      scan(
        ({ total, done, failed }, { count, errors }) => ({
          total,
          done: done + count,
          failed: failed + errors.length,
          errors,
        }),
        start,
      ),
      startWith(start),
    )
  })
}

const warmChunk = (deps: ReadDeps, keys: readonly unknown[], idOf: (key: unknown) => string) =>
  new Observable<{ count: number; errors: Errors }>((subscriber) => {
    const context = new CallerContext(currentLoad() ? 'nested' : 'preload', deps.definition)
    const errors: Errors[number][] = []
    let waiting = keys.length
    const value = (): void => {
      if (--waiting > 0) return
      context.run(() => {
        subscriber.next({ count: keys.length, errors })
        subscriber.complete()
      })
    }
    const error = (error: CacheError, index: number): void => {
      errors.push({ key: keys[index], error })
      value()
    }
    const read = new Read(deps, PRELOAD, { value, error }, context)
    keys.forEach((key, index) => {
      try {
        const id = idOf(key)
        if (deps.copies.hit(handleOf(id)) === NO_HIT) read.add(id, key, index)
        else value()
      } catch (invalid) {
        error(invalid as CacheError, index)
      }
    })
    read.start()
    return () => read.abort()
  })
