// How far the readers of a slot have got, kept in the store. PostgreSQL does not say who moved a slot, or that its
// publication was missing for a time, so only a comparison with this shows that changes were skipped.
import * as E from 'fp-ts/lib/Either.js'
import type { Core } from '../cache/core.js'
import { CacheError } from '../index.js'
import type { RecordScope } from '../store/port.js'
import { PATIENCE_MS } from './options.js'

/** No resource has this name. */
const SCOPE: RecordScope = {
  resource: ':feed',
  version: '1',
  leaseMs: PATIENCE_MS,
  commitWithinMs: PATIENCE_MS,
}
const MONTH_MS = 30 * 86_400_000
const KEPT = { freshMs: MONTH_MS, staleMs: 0, errorMs: 0, loadMs: 0, computedMs: 0, tagging: undefined }

export interface Place {
  readonly position: bigint
  /** The publication's `revision`. */
  readonly publication: string
  /** The digests of the followed tables, and of all definitions. */
  readonly schema: string
  readonly definitions: string
}

function parse(text = ''): Place | undefined {
  const [, position, publication = '', schema = '', definitions = ''] =
    /^(\d+) (\S+) (\S+) (\S+)/.exec(text) ?? []
  return position ? { position: BigInt(position), publication, schema, definitions } : undefined
}

export class Bookmark {
  readonly #gateway: Core['gateway']
  #id = ''
  /** The furthest that this process knows of. A store that restarts may bring back an earlier one. */
  #place: Place | undefined

  constructor({ gateway }: Core) {
    this.#gateway = gateway
  }

  /** Reads what the readers before this one have left. `id` tells the slot from all others. */
  async open(id: string): Promise<void> {
    if (id !== this.#id) this.#place = undefined
    this.#id = id
    const stored = parse((await this.#acquire('never'))?.entry?.text)
    if (!stored || stored.position >= (this.#place?.position ?? 0n)) this.#place = stored
  }

  /** Nothing, if the store was emptied. */
  get definitions(): string | undefined {
    return this.#place?.definitions
  }

  /** Why changes may have gone by without a reader, if they may. A store that was emptied cannot tell. */
  missedBy({ position, publication, schema }: Place): 'skipped' | 'schema' | undefined {
    const place = this.#place
    if (place && (position > place.position || publication !== place.publication)) return 'skipped'
    return place && schema !== place.schema ? 'schema' : undefined
  }

  /** It must come before the position is confirmed. Rejects if the store cannot be reached. */
  async move(place: Place): Promise<void> {
    this.#place = place
    const reply = await this.#acquire('force')
    if (reply?._tag !== 'Granted') return
    const content = {
      ...KEPT,
      text: `${place.position} ${place.publication} ${place.schema} ${place.definitions}`,
    }
    onlyOf(await this.#gateway.session.commit(SCOPE, [{ id: this.#id, lease: reply.lease, content }])())
  }

  async #acquire(take: 'force' | 'never') {
    // No entry is late enough to be a hit, which would get no lease.
    const asks = [{ id: this.#id, take, known: 0, after: Number.MAX_SAFE_INTEGER }]
    return onlyOf(await this.#gateway.session.acquire(SCOPE, this.#gateway.token(), asks)())
  }
}

/** A store that is full refuses values and still takes invalidations, so a refusal must not stop the feed. */
function onlyOf<A>(batch: E.Either<CacheError, readonly (A | CacheError)[]>): A | undefined {
  const result = E.isLeft(batch) ? batch.left : batch.right[0]
  if (!(result instanceof CacheError)) return result
  if (result._tag === 'StoreRefused') return undefined
  throw result
}
