import { type CacheError, inResource } from '../../machine/errors.js'
import type { RecordScope } from '../../store/port.js'
import type { StoreGateway } from '../remote/store-gateway.js'
import { Barrier } from '../runtime/barrier.js'
import type { Runtime } from '../runtime/runtime.js'

/** Invalidations of tags and of whole resources. */
export class GroupWrites {
  /** The `set`s that are under way. A group write comes after those that were called before it. */
  readonly sets = new Barrier()
  readonly #gateway: StoreGateway
  readonly #runtime: Runtime

  constructor(gateway: StoreGateway, runtime: Runtime) {
    this.#gateway = gateway
    this.#runtime = runtime
  }

  async invalidateAll(scope: RecordScope): Promise<void> {
    const error = await this.#inOrder(() => this.#gateway.invalidateAll(scope))
    if (error) throw scope.resource ? inResource(scope.resource, error) : error
    this.#runtime.telemetry.emit({ _tag: 'Write', kind: 'invalidateAll', resource: scope.resource })
  }

  async invalidateTags(tags: readonly string[]): Promise<void> {
    const error = await this.#inOrder(async () =>
      tags.length > 0 ? this.#gateway.invalidateTags(tags) : undefined,
    )
    if (error) throw error
    for (const tag of tags) this.#runtime.telemetry.emit({ _tag: 'Write', kind: 'invalidateTag', tag })
  }

  async #inOrder(write: () => Promise<CacheError | undefined>): Promise<CacheError | undefined> {
    const { lifecycle } = this.#runtime
    lifecycle.beginWork()
    const earlier = this.sets.settled()
    if (earlier) await earlier
    const error = await write()
    lifecycle.endWork()
    return error
  }
}
