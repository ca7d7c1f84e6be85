// `cache.transaction`: holds the writes of a function until it has settled.
import { CacheError, closedError } from '../../machine/errors.js'
import { currentTransaction, Transaction } from '../load/transaction-scope.js'
import { hasAsyncContext } from '../runtime/async-context.js'
import type { Runtime } from '../runtime/runtime.js'

const SENT_EARLY =
  'A transaction was still running when the cache closed. Its invalidations were sent before its commit, so old values may be cached again. Give `close` a longer `drain`.'

/** Sends a write now, or else when the running transaction has settled. `labels` names what it reaches. Throws if the cache is closing. */
export function sendOrHold(
  runtime: Runtime,
  labels: () => readonly string[],
  send: (held: boolean) => Promise<void>,
): Promise<void> {
  const open = currentTransaction(runtime)
  const { state } = runtime.lifecycle
  // `close` waits for a transaction that is running, so that its writes are not lost.
  if (open ? state === 'closed' : state !== 'open') throw closedError()
  if (!open) return send(false)
  open.hold(labels(), () => send(true))
  return Promise.resolve()
}

export async function transaction<A>(runtime: Runtime, work: () => A | PromiseLike<A>): Promise<A> {
  if (typeof work !== 'function') throw new CacheError('InvalidOption', '`transaction` takes a function.')
  if (!hasAsyncContext)
    throw new CacheError('InvalidOption', '`transaction` needs AsyncLocalStorage, which this runtime lacks.')
  const { lifecycle, telemetry } = runtime
  const own = new Transaction(runtime)
  let sending: Promise<void> | undefined
  const send = (): Promise<void> => (sending ??= sendHeld(runtime, own).then(() => lifecycle.endWork()))
  lifecycle.beginWork()
  // The function may never settle, or may itself be waiting for `close`.
  const forget = lifecycle.onClosed(() => {
    if (own.writes.length > 0) telemetry.warn(SENT_EARLY)
    void send()
  })
  try {
    return await own.run(work)
  } finally {
    forget()
    own.end()
    // Also after an error, since the database may have committed all the same.
    await send()
    for (const job of own.afterwards.splice(0)) own.outside.run(job)
  }
}

async function sendHeld({ lifecycle, telemetry }: Runtime, { writes }: Transaction): Promise<void> {
  for (const result of await Promise.allSettled(writes.splice(0).map((send) => send()))) {
    if (result.status === 'fulfilled') continue
    const fate = lifecycle.state === 'closed' ? 'is lost' : 'will be tried again'
    telemetry.warn(
      `An invalidation after a transaction failed, and ${fate}: ${String(result.reason)}`,
      `transaction ${fate}`,
    )
  }
}
