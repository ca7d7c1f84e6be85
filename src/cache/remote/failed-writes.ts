import { isRight } from 'fp-ts/lib/Either.js'
import { ANY_TAG } from '../../encoding/tags.js'
import type { CacheError } from '../../machine/errors.js'
import { EVERYTHING, type Part, type RecordScope, type Session } from '../../store/port.js'
import type { Runtime } from '../runtime/runtime.js'

/** Beyond this many keys of a resource, or tags, whole resources are invalidated instead. */
const MOST_KEPT = 10_000
const RETRY_MS = 1000

/** A later failure replaces the object, so a replay that began before it does not clear it. */
interface Failure {
  readonly error: CacheError
}

/** Writes that the store did not take. They are replayed as invalidations, and until then their keys bypass it. */
export class FailedWrites {
  /** The resources that have tags. */
  readonly tagged = new Set<RecordScope>()
  readonly #session: Session
  readonly #runtime: Runtime
  readonly #keys = new Map<RecordScope, Map<string, Failure>>()
  readonly #resources = new Map<RecordScope, Failure>()
  readonly #tags = new Map<string, Failure>()
  #tagError: CacheError | undefined
  #cancelRetry: (() => void) | undefined
  #running: Promise<void> | undefined

  constructor(session: Session, runtime: Runtime) {
    this.#session = session
    this.#runtime = runtime
  }

  get count(): number {
    let count = this.#resources.size + this.#tags.size - Number(this.#tags.has(ANY_TAG))
    for (const keys of this.#keys.values()) count += keys.size
    return count
  }

  /** Why the store must not be asked about this key, if it may hold a value that was invalidated. */
  blocks(scope: RecordScope, id: string): CacheError | undefined {
    if (this.#tags.size > 0 && this.tagged.has(scope)) return this.#tagError
    return (this.#resources.get(scope) ?? this.#resources.get(EVERYTHING) ?? this.#keys.get(scope)?.get(id))
      ?.error
  }

  /** Whether one of them is a write of the part, or may be. */
  concerns({ resource, id, tagging }: Part): boolean {
    if (this.#tags.size > 0 && tagging?.tags.some((tag) => this.#tags.has(tag))) return true
    for (const scope of this.#resources.keys())
      if (scope.resource === resource || scope === EVERYTHING) return true
    for (const [scope, keys] of this.#keys) if (scope.resource === resource && keys.has(id)) return true
    return false
  }

  addKey(scope: RecordScope, id: string, error: CacheError): void {
    const keys = this.#keys.get(scope) ?? new Map<string, Failure>()
    if (keys.size >= MOST_KEPT || this.#resources.has(scope)) return this.addResource(scope, error)
    this.#keys.set(scope, keys.set(id, { error }))
    this.#retryLater()
  }

  addResource(scope: RecordScope, error: CacheError): void {
    this.#keys.delete(scope)
    this.#resources.set(scope, { error })
    this.#retryLater()
  }

  addTags(tags: readonly string[], error: CacheError): void {
    this.#tagError = error
    if (this.#tags.size + tags.length <= MOST_KEPT + 1) for (const tag of tags) this.#tags.set(tag, { error })
    else for (const scope of this.tagged) this.addResource(scope, error)
    this.#retryLater()
  }

  /** Tries each of them once. */
  async replay(): Promise<void> {
    await this.#running
    if (this.count === 0) return
    if (!this.#running) {
      this.#running = this.#send().then(() => {
        this.#running = undefined
        if (this.count > 0) this.#retryLater()
      })
      this.#runtime.handOver?.(this.#running)
    }
    await this.#running
  }

  stop(): void {
    this.#cancelRetry?.()
  }

  #retryLater(): void {
    if (this.#runtime.lifecycle.state !== 'open') return
    const retry = (): void => {
      this.#cancelRetry = undefined
      void this.replay()
    }
    this.#cancelRetry ??= this.#runtime.clock.timer(retry, RETRY_MS, true)
  }

  async #send(): Promise<void> {
    const session = this.#session
    await Promise.all([
      clearing(this.#resources, (scopes) =>
        Promise.all(scopes.map(async (scope) => isRight(await session.invalidateAll(scope)()))),
      ),
      clearing(this.#tags, async (tags) => {
        const result = await session.invalidateTags(tags)()
        return tags.map(() => isRight(result))
      }),
      ...Array.from(this.#keys, ([scope, keys]) =>
        clearing(keys, async (ids) => {
          const results = await session.invalidate(scope, 'ended', ids)()
          return isRight(results) ? results.right.map((result) => result === true) : []
        }),
      ),
    ])
  }
}

/** Forgets the failures for which `send` gives true. */
async function clearing<K>(
  failures: Map<K, Failure>,
  send: (items: K[]) => Promise<boolean[]>,
): Promise<void> {
  if (failures.size === 0) return
  const sent = [...failures]
  const applied = await send(sent.map(([item]) => item))
  sent.forEach(
    ([item, failure], index) => applied[index] && failures.get(item) === failure && failures.delete(item),
  )
}
