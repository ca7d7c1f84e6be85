import { type Labelled, labelsOf } from '../../machine/parts.js'
import type { Lease } from '../../machine/protocol.js'
import type { LabelIndex } from '../local/label-index.js'
import type { StoreClient } from '../remote/store-client.js'

interface FailedLoad {
  readonly labelled: Labelled
  /** The lease under which it failed, if it had one. */
  readonly lease: Lease | undefined
}

/** The tags and parts of each key's last failed load. A write of one may be what the load lacked, so it ends the backoff. */
export class FailedLoads {
  readonly #byId = new Map<string, FailedLoad>()
  readonly #index: LabelIndex
  readonly #client: StoreClient

  constructor(index: LabelIndex, client: StoreClient) {
    this.#index = index
    this.#client = client
  }

  add(id: string, labelled: Labelled, lease: Lease | undefined): void {
    this.forget(id)
    if (!labelled.tags?.length && !labelled.parts?.length) return
    this.#byId.set(id, { labelled, lease })
    this.#index.add(id, labelled)
  }

  labelsOf(id: string): readonly string[] {
    const failed = this.#byId.get(id)
    return failed ? labelsOf(failed.labelled) : []
  }

  idsOf(label: string): string[] {
    return this.#index.idsOf(label)
  }

  /** Ends the fleet's backoff of the key. */
  endBackoff(id: string): void {
    const lease = this.#byId.get(id)?.lease
    if (lease) this.#client.endBackoff(id, lease)
    this.forget(id)
  }

  forget(id: string): void {
    if (this.#byId.size === 0) return
    this.#index.remove(id, this.#byId.get(id)?.labelled)
    this.#byId.delete(id)
  }
}
