import { isRight } from 'fp-ts/lib/Either.js'
import { ANY_TAG } from '../../encoding/tags.js'
import { CacheError } from '../../machine/errors.js'
import { EVERY_RESOURCE, type Part, type RecordScope, type Session } from '../../store/port.js'
import { detached } from '../runtime/async-context.js'
import type { Runtime } from '../runtime/runtime.js'
import type { StoreHealth } from './store-health.js'

/** Beyond this many keys of a resource, or tags, whole resources are invalidated instead. */
const MOST_KEPT = 10_000
const RETRY_MS = 1000
/** For this long after the store has stopped answering, a write waits for it. Later writes fail at once. */
const STALL_MS = 2750
const POLL_MS = 50

/** A later failure replaces the object, so a replay that began before it does not clear it. */
interface Failure {
  readonly error: CacheError
  /** For the repeat of a write after a failover, the time of that write. It is `Infinity` for any other write. */
  readonly before: number
}

/** One failure that covers the earlier ones too. */
const covering = (error: CacheError, before: number, earlier: Iterable<Failure | undefined>): Failure => {
  for (const failure of earlier) before = Math.max(before, failure?.before ?? 0)
  return { error, before }
}

/** Writes that the store did not take. They are replayed as invalidations, and until then their keys bypass it. */
export class FailedWrites {
  /** The resources that have tags. */
  readonly tagged = new Set<RecordScope>()
  /** The error of the latest one. */
  lastError: CacheError | undefined
  readonly #session: Session
  readonly #health: StoreHealth
  readonly #runtime: Runtime
  /** By the names of resources. */
  readonly #scopes = new Map<string, RecordScope>()
  readonly #keys = new Map<string, Map<string, Failure>>()
  readonly #resources = new Map<string, Failure>()
  readonly #tags = new Map<string, Failure>()
  #cancelRetry: (() => void) | undefined
  #running: Promise<void> | undefined
  #pause: Promise<void> | undefined

  constructor(session: Session, health: StoreHealth, runtime: Runtime) {
    this.#session = session
    this.#health = health
    this.#runtime = runtime
  }

  get count(): number {
    let count = this.#resources.size + this.#tags.size - Number(this.#tags.has(ANY_TAG))
    for (const keys of this.#keys.values()) count += keys.size
    return count
  }

  /** Why the store must not be asked about this key, if it may hold a value that was invalidated. */
  blocks(scope: RecordScope, id: string): CacheError | undefined {
    if (this.lastError === undefined) return undefined
    return this.#tags.size > 0 && this.tagged.has(scope)
      ? this.lastError
      : this.#failureOf(scope.resource, id)?.error
  }

  /** Whether one of them is a write of the part, or may be. */
  concerns({ resource, id, tagging }: Part): boolean {
    if (this.lastError === undefined) return false
    return this.#failureOf(resource, id) !== undefined || !!tagging?.tags.some((tag) => this.#tags.has(tag))
  }

  owesResource(resource: string): boolean {
    return this.#resources.has(resource)
  }

  /** Too many tags are owed as their resources. */
  owesTags(): boolean {
    return this.#tags.size > 0 || [...this.tagged].some(({ resource }) => this.owesResource(resource))
  }

  addKey(scope: RecordScope, id: string, error: CacheError, before = Infinity): void {
    const keys = this.#keys.get(scope.resource) ?? new Map<string, Failure>()
    if (keys.size >= MOST_KEPT || this.#resources.has(scope.resource))
      return this.addResource(scope, error, before)
    this.#scopes.set(scope.resource, scope)
    this.#keys.set(scope.resource, keys.set(id, covering(error, before, [keys.get(id)])))
    this.lastError = error
    this.#retryLater()
  }

  addResource(scope: RecordScope, error: CacheError, before = Infinity): void {
    const { resource } = scope
    const earlier = [this.#resources.get(resource), ...(this.#keys.get(resource)?.values() ?? [])]
    this.#scopes.set(resource, scope)
    this.#keys.delete(resource)
    this.#resources.set(resource, covering(error, before, earlier))
    this.lastError = error
    this.#retryLater()
  }

  addTags(tags: readonly string[], error: CacheError, before = Infinity): void {
    this.lastError = error
    if (this.#tags.size + tags.length <= MOST_KEPT + 1)
      for (const tag of tags) this.#tags.set(tag, covering(error, before, [this.#tags.get(tag)]))
    else for (const scope of this.tagged) this.addResource(scope, error, before)
    this.#retryLater()
  }

  /** What becomes of a write that has just been added: no error, if the store has only stalled and then takes it. */
  async outcomeOf(error: CacheError, isOwed?: () => boolean): Promise<CacheError | undefined> {
    const until = this.#health.downAt + STALL_MS
    const taken = error._tag === 'StoreUnavailable' && (await this.drain(until, isOwed))
    return taken ? undefined : error
  }

  /** Replays them while `isOwed`, until the clock reads `until` or the cache has closed. It says whether the store took them. */
  async drain(until: number, isOwed = (): boolean => this.count > 0): Promise<boolean> {
    const { clock, lifecycle } = this.#runtime
    for (;;) {
      if (this.#health.reachable) await this.replay()
      if (!isOwed()) return true
      if (clock.now() >= until || lifecycle.state === 'closed') return false
      await (this.#pause ??= new Promise<void>((resume) => clock.timer(resume, POLL_MS)).then(() => {
        this.#pause = undefined
      }))
    }
  }

  /** Tries each of them once. */
  async replay(): Promise<void> {
    await this.#running
    if (this.count === 0) return
    if (!this.#running) {
      this.#running = this.#send().then(() => {
        this.#running = undefined
        if (this.count > 0) this.#retryLater()
        else if (this.#tags.size === 0) this.lastError = undefined
      })
      this.#runtime.handOver?.(this.#running)
    }
    await this.#running
  }

  stop(): void {
    this.#cancelRetry?.()
  }

  #failureOf(resource: string, id: string): Failure | undefined {
    return (
      this.#resources.get(resource) ??
      this.#resources.get(EVERY_RESOURCE) ??
      this.#keys.get(resource)?.get(id)
    )
  }

  #retryLater(): void {
    if (this.#runtime.lifecycle.state === 'closed') return
    const retry = (): void => {
      this.#cancelRetry = undefined
      void this.replay()
    }
    this.#cancelRetry ??= detached(() => this.#runtime.clock.timer(retry, RETRY_MS, true))
  }

  async #send(): Promise<void> {
    const session = this.#session
    const scopeOf = (resource: string): RecordScope => this.#scopes.get(resource) as RecordScope
    await Promise.all([
      clearing(this.#resources, (names, before) =>
        Promise.all(
          names.map(async (name, index) =>
            isRight(await session.invalidateAll(scopeOf(name), before?.[index])()),
          ),
        ),
      ),
      clearing(this.#tags, async (tags, before) => {
        const result = await session.invalidateTags(tags, before)()
        return tags.map(() => isRight(result))
      }),
      ...Array.from(this.#keys, ([resource, keys]) =>
        clearing(keys, async (ids, before) => {
          const results = await session.invalidate(scopeOf(resource), 'ended', ids, before)()
          return isRight(results) ? results.right.map((result) => !(result instanceof CacheError)) : []
        }),
      ),
    ])
  }
}

/** Forgets the failures for which `send` gives true. Repeats are sent apart from other writes, with their times. */
async function clearing<K>(
  failures: Map<K, Failure>,
  send: (items: K[], before: number[] | undefined) => Promise<boolean[]>,
): Promise<void> {
  const clear = async (repeats: boolean): Promise<void> => {
    const sent = [...failures].filter(([, { before }]) => before < Infinity === repeats)
    if (sent.length === 0) return
    const times = repeats ? sent.map(([, { before }]) => before) : undefined
    const applied = await send(
      sent.map(([item]) => item),
      times,
    )
    sent.forEach(
      ([item, failure], index) => applied[index] && failures.get(item) === failure && failures.delete(item),
    )
  }
  await Promise.all([clear(false), clear(true)])
}
