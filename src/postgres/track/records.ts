// The records of one feed's valueless parts. A load makes one before it reads the rows that it stands for, and the feed
// deletes it when they change. The core then treats the loaded value as it treats any whole whose part is gone.
import * as E from 'fp-ts/lib/Either.js'
import type { Core } from '../../cache/core.js'
import { Batcher } from '../../cache/remote/batcher.js'
import { CacheError } from '../../machine/errors.js'
import type { History, Part, RecordScope } from '../../store/port.js'
import { resourceOf } from './names.js'

/** A part, and the time until which a replica may still lack its last change. */
export interface Taken {
  readonly part: Part
  readonly lagsUntil: number
}

interface Request {
  readonly id: string
  readonly keepMs: number
  done(history: History | undefined): void
}

export class PartRecords {
  readonly #core: Core
  readonly #resource: string
  readonly #requests: Batcher<Request>

  constructor(core: Core, slot: string) {
    this.#core = core
    this.#resource = resourceOf(slot)
    this.#requests = new Batcher(
      (flush) => core.gateway.session.defer(flush),
      (requests) => this.#create(requests),
    )
  }

  /** Makes sure that each has a record for `keepMs`. Where the store fails, the stamp is 0, and no whole is stored with it. */
  take(ids: readonly string[], keepMs: number): Promise<Taken[]> {
    return new Promise((resolve) => {
      const taken: Taken[] = []
      if (ids.length === 0) resolve(taken)
      for (const id of ids) {
        const done: Request['done'] = (history) => {
          if (taken.push(this.#taken(id, history)) === ids.length) resolve(taken)
        }
        this.#requests.add({ id, keepMs, done })
      }
    })
  }

  /** Whether an operator has switched off the values that have these parts. */
  get isDisabled(): boolean {
    return this.#core.gateway.caps.isDisabled(this.#resource)
  }

  /** A part with which no whole is stored. */
  unknown(id: string): Taken {
    return this.#taken(id, undefined)
  }

  /** Those that have a record, or the store's error. */
  async existing(ids: readonly string[]): Promise<string[] | CacheError> {
    if (ids.length === 0) return []
    const histories = await this.#histories(ids, 0, false)
    const error = histories.find((history) => history instanceof CacheError)
    return error ?? ids.filter((_, at) => (histories[at] as History).createdAt < Infinity)
  }

  /** When it resolves, each invalidation is either in the store or among the cache's pending writes. */
  async invalidate(ids: readonly string[]): Promise<void> {
    const { gateway } = this.#core
    const scope = this.#scope()
    gateway.heartbeat.start()
    const results = E.toUnion(await gateway.session.invalidate(scope, 'ended', ids)())
    ids.forEach((id, at) => {
      const result = results instanceof CacheError ? results : results[at]
      if (result instanceof CacheError) gateway.pendingWrites.addFailed('ended', scope.resource, [id], result)
    })
    gateway.noteWrite(scope.resource, ids, 'ended')
  }

  invalidateAll(): Promise<void> {
    return this.#core.groupWrites.invalidateAll(this.#scope())
  }

  /** Any resource may read these rows, so a change is remembered for the longest `originLag` of all. */
  #lagMs(): number {
    const { settings, resources } = this.#core
    return resources.all.reduce((most, { scope }) => Math.max(most, scope.lagMs ?? 0), settings.lagMs)
  }

  #scope(): RecordScope {
    const { gateway } = this.#core
    const scope = { ...gateway.scopeOf(this.#resource), lagMs: this.#lagMs() }
    if (scope.lagMs !== gateway.scopes.get(this.#resource)?.lagMs) gateway.scopes.set(this.#resource, scope)
    return gateway.scopeOf(this.#resource)
  }

  /** The stamp is the same for all loads that find one record, so a whole of many such values lists it once. */
  #taken(id: string, history: History | undefined): Taken {
    const { createdAt = Infinity, writtenAt = 0, now = 0 } = history ?? {}
    const stamp = createdAt < Infinity ? Math.max(createdAt, writtenAt) : 0
    const lagLeftMs = writtenAt > 0 ? this.#lagMs() - (now - writtenAt) / 1000 : 0
    return {
      part: {
        resource: this.#resource,
        version: '',
        id,
        stamp,
        createdAt: stamp && createdAt,
        tagging: undefined,
        valueless: true,
      },
      lagsUntil: lagLeftMs > 0 ? this.#core.runtime.clock.now() + lagLeftMs : Infinity,
    }
  }

  /** Loads of one tick mostly share their tables, and each id is asked for once. */
  async #create(requests: readonly Request[]): Promise<void> {
    const ids = [...new Set(requests.map(({ id }) => id))]
    const histories = await this.#histories(ids, Math.max(...requests.map(({ keepMs }) => keepMs)), true)
    const byId = new Map(ids.map((id, at) => [id, histories[at]]))
    for (const request of requests) {
      const history = byId.get(request.id)
      request.done(history instanceof CacheError ? undefined : history)
    }
  }

  async #histories(
    ids: readonly string[],
    keepMs: number,
    create: boolean,
  ): Promise<readonly (History | CacheError)[]> {
    const keys = ids.map((id) => ({ resource: this.#resource, version: '', id }))
    const results = await this.#core.gateway.session.history(keys, keepMs, create)()
    return E.isLeft(results) ? ids.map(() => results.left) : results.right
  }
}
