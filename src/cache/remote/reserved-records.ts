// The records that a cache keeps for itself, such as the off switch. Each holds one text, which is changed under its lease.
import * as E from 'fp-ts/lib/Either.js'
import { CacheError } from '../../machine/errors.js'
import type { Batch, Lease, RecordScope, Reply, Session, Take } from '../../store/port.js'

export interface RecordHost {
  readonly session: Session
  token(): string
}

interface Times extends Pick<RecordScope, 'leaseMs' | 'commitWithinMs'> {
  /** How long a text lasts. */
  readonly keptMs: number
}

const NO_OTHER_WINDOW = { staleMs: 0, errorMs: 0, loadMs: 0, computedMs: 0, tagging: undefined }

async function only<A>(task: Batch<A>): Promise<A | CacheError> {
  const results = await task()
  return E.isLeft(results) ? results.left : (results.right[0] as A | CacheError)
}

export class ReservedRecords {
  readonly scope: RecordScope
  readonly #keptMs: number

  /** No resource of an application has a colon in its name. */
  constructor(resource: `:${string}`, { keptMs, ...times }: Times) {
    this.scope = { resource, version: '1', ...times }
    this.#keptMs = keptMs
  }

  /** A plain read would not do: it gives no entry when it is in doubt. */
  async read(host: RecordHost, id: string): Promise<string | undefined | CacheError> {
    const reply = await this.acquire(host, id, 'never')
    return reply instanceof CacheError ? reply : reply.entry?.text
  }

  /**
   * Stores what `change` makes of the text and the store's time, and announces it. Gives `false` if another process was in
   * the way, or the commit came too late.
   */
  async write(
    host: RecordHost,
    id: string,
    change: (stored: string | undefined, now: number) => string,
  ): Promise<boolean | CacheError> {
    // The first text of a record is announced only if its lease was forced. No entry is late enough to be a hit.
    const reply = await this.acquire(host, id, 'force', Infinity)
    if (reply instanceof CacheError) return reply
    if (reply._tag !== 'Granted') return false
    return this.commit(host, id, reply.lease, change(reply.entry?.text, reply.lease.stamp))
  }

  async acquire(host: RecordHost, id: string, take: Take, after?: number): Promise<Reply | CacheError> {
    const reply = await only(host.session.acquire(this.scope, host.token(), [{ id, take, known: 0, after }]))
    return reply._tag === 'Denied' ? reply.error : reply
  }

  async commit(host: RecordHost, id: string, lease: Lease, text: string): Promise<boolean | CacheError> {
    const content = { ...NO_OTHER_WINDOW, freshMs: this.#keptMs, text }
    const outcome = await only(host.session.commit(this.scope, [{ id, lease, content }]))
    return outcome instanceof CacheError ? outcome : outcome !== false
  }
}
