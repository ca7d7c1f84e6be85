// Every process knows nearly the same writes, so repeating them all would cost the square of the fleet. Instead each cuts
// them into the same batches, and a batch is repeated under a lease, as a key is loaded.
import { hashOf } from '../../collections/hash.js'
import { CacheError } from '../../machine/errors.js'
import type { Invalidation, Outcome } from './invalidations.js'
import { type RecordHost, ReservedRecords } from './reserved-records.js'

const MEAN_BATCH = 256
const REPEATS = new ReservedRecords(':repeats', { leaseMs: 2000, commitWithinMs: 30_000, keptMs: 30_000 })

export interface RepeatBatch<I> {
  /** A digest of the items. */
  readonly id: string
  readonly items: readonly I[]
}

/**
 * A batch ends where an item's hash says so. A process that knows a few writes more still gets the same other batches. The
 * newest comes first, and each is cut only when it is wanted, so that reads go on between them.
 */
export function* batchesOf<I extends Invalidation>(sorted: readonly I[]): Generator<RepeatBatch<I>> {
  let end = sorted.length
  let digest = 0
  const batchFrom = (start: number): RepeatBatch<I> => ({
    id: `${sorted[end - 1]?.before}-${digest}`,
    items: sorted.slice(start, end),
  })
  for (let index = end - 1; index >= 0; index--) {
    const { kind, resource, name, before } = sorted[index] as I
    const hash = hashOf(`${kind}:${resource}:${name}:${before}`)
    if (hash % MEAN_BATCH === 0 && index + 1 < end) {
      yield batchFrom(index + 1)
      end = index + 1
      digest = 0
    }
    digest += hash
  }
  if (end > 0) yield batchFrom(0)
}

/**
 * Calls `send`, unless another process has repeated the batch after the store's time `after`, or is doing so. It gives the
 * time at which the batch was applied, by whichever process.
 */
export async function repeatOnce(
  host: RecordHost,
  id: string,
  after: number,
  send: () => Promise<Outcome>,
): Promise<Outcome | 'held'> {
  const reply = await REPEATS.acquire(host, id, 'stale', after)
  if (reply._tag === 'Hit') return Number(reply.entry?.text)
  if (reply._tag === 'Held') return 'held'
  const outcome = await send()
  if (reply._tag === 'Granted' && !(outcome instanceof CacheError))
    await REPEATS.commit(host, id, reply.lease, String(outcome))
  return outcome
}
