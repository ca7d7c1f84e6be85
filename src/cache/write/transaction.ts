// `cache.transaction`: holds the writes of a function until it has settled.
import { CacheError, closedError } from '../../machine/errors.js'
import { CallerContext } from '../load/caller-context.js'
import {
  beginTransaction,
  currentTransaction,
  endTransaction,
  type Transaction,
} from '../load/transaction-scope.js'
import { hasAsyncContext } from '../runtime/async-context.js'
import type { Runtime } from '../runtime/runtime.js'

/** Sends a write now, or else when the running transaction has settled. Throws if the cache is closing. */
export function sendOrHold(runtime: Runtime, send: (held: boolean) => Promise<void>): Promise<void> {
  const open = currentTransaction(runtime)
  const { state } = runtime.lifecycle
  // `close` waits for a transaction that is running, so that its writes are not lost.
  if (open ? state === 'closed' : state !== 'open') throw closedError()
  if (!open) return send(false)
  open.writes.push(() => send(true))
  return Promise.resolve()
}

export async function transaction<A>(runtime: Runtime, work: () => A | PromiseLike<A>): Promise<A> {
  if (typeof work !== 'function') throw new CacheError('InvalidOption', '`transaction` takes a function.')
  if (!hasAsyncContext)
    throw new CacheError('InvalidOption', '`transaction` needs AsyncLocalStorage, which this runtime lacks.')
  if (currentTransaction(runtime)) return work()
  const own: Transaction = {
    owner: runtime,
    open: true,
    outside: new CallerContext(),
    writes: [],
    afterwards: [],
  }
  runtime.lifecycle.beginWork()
  try {
    return await beginTransaction(own, work)
  } finally {
    endTransaction(own)
    // Also after an error, since the database may have committed all the same.
    const results = await Promise.allSettled(own.writes.splice(0).map((send) => send()))
    for (const result of results) {
      if (result.status === 'fulfilled') continue
      const fate = runtime.lifecycle.state === 'closed' ? 'is lost' : 'will be tried again'
      runtime.telemetry.warn(
        `An invalidation after a transaction failed, and ${fate}: ${String(result.reason)}`,
        `transaction ${fate}`,
      )
    }
    runtime.lifecycle.endWork()
    for (const job of own.afterwards.splice(0)) own.outside.run(job)
  }
}
