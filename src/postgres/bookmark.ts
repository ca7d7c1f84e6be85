// How far the readers of a slot have got, kept in the store. PostgreSQL does not say who moved a slot, or that its
// publication was missing for a time, so only a comparison with this shows that changes were skipped.
import type { Core } from '../cache/core.js'
import { ReservedRecords } from '../cache/remote/reserved-records.js'
import { CacheError } from '../index.js'
import { PATIENCE_MS } from './options.js'

const MONTH_MS = 30 * 86_400_000
const BOOKMARKS = new ReservedRecords(':feed', {
  leaseMs: PATIENCE_MS,
  commitWithinMs: PATIENCE_MS,
  keptMs: MONTH_MS,
})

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
    const stored = parse(unlessRefused(await BOOKMARKS.read(this.#gateway, id)))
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
    const text = `${place.position} ${place.publication} ${place.schema} ${place.definitions}`
    unlessRefused(await BOOKMARKS.write(this.#gateway, this.#id, () => text))
  }
}

/** A store that refuses values may still take invalidations, so a refusal must not stop the feed. */
function unlessRefused<A>(result: A | CacheError): A | undefined {
  if (!(result instanceof CacheError)) return result
  if (result._tag === 'StoreRefused') return undefined
  throw result
}
