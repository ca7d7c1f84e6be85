import type { CacheError } from '../machine/errors.js'
import type { StoreTask } from '../store/port.js'
import type { Hub } from './hub.js'
import type { Keyspace } from './keyspace.js'

/** Beyond this many keys of a resource, or tags, whole resources are owed instead. */
const MOST_OWED = 10_000
const RETRY_MS = 1000

/** One failed write. A later failure replaces the object, so a replay that began before it does not clear it. */
interface Debt {
  readonly error: CacheError
}

/** Writes that the store did not take. They are replayed as invalidations, and until then their keys bypass it. */
export class Replay {
  readonly #hub: Hub
  readonly #keys = new Map<Keyspace, Map<string, Debt>>()
  readonly #resources = new Map<Keyspace, Debt>()
  readonly #tags = new Map<string, Debt>()
  #tagError: CacheError | undefined
  #cancelRetry: (() => void) | undefined
  #running: Promise<void> | undefined

  constructor(hub: Hub) {
    this.#hub = hub
  }

  get pending(): number {
    let count = this.#resources.size + this.#tags.size
    for (const keys of this.#keys.values()) count += keys.size
    return count
  }

  /** Why the store must not be asked about this key, if it may hold a value that was invalidated. */
  blocks(keyspace: Keyspace, id: string): CacheError | undefined {
    if (this.#tags.size > 0 && keyspace.policy.tagged) return this.#tagError
    return (this.#resources.get(keyspace) ?? this.#keys.get(keyspace)?.get(id))?.error
  }

  oweKey(keyspace: Keyspace, id: string, error: CacheError): void {
    const keys = this.#keys.get(keyspace) ?? new Map<string, Debt>()
    if (keys.size >= MOST_OWED || this.#resources.has(keyspace)) return this.oweAll(keyspace, error)
    this.#keys.set(keyspace, keys.set(id, { error }))
    this.#retryLater()
  }

  oweAll(keyspace: Keyspace, error: CacheError): void {
    this.#keys.delete(keyspace)
    this.#resources.set(keyspace, { error })
    this.#retryLater()
  }

  oweTag(tag: string, error: CacheError): void {
    this.#tagError = error
    if (this.#tags.size < MOST_OWED) this.#tags.set(tag, { error })
    else
      for (const keyspace of this.#hub.keyspaces.values())
        if (keyspace.policy.tagged) this.oweAll(keyspace, error)
    this.#retryLater()
  }

  /** Tries every owed write once. */
  async flush(): Promise<void> {
    await this.#running
    if (this.pending === 0) return
    if (!this.#running) {
      this.#running = this.#replay().then(() => {
        this.#running = undefined
        if (this.pending > 0) this.#retryLater()
      })
      this.#hub.handOver(this.#running)
    }
    await this.#running
  }

  stop(): void {
    this.#cancelRetry?.()
  }

  #retryLater(): void {
    if (this.#hub.closing) return
    const retry = (): void => {
      this.#cancelRetry = undefined
      void this.flush()
    }
    this.#cancelRetry ??= this.#hub.clock.timer(retry, RETRY_MS, true)
  }

  async #replay(): Promise<void> {
    const { session } = this.#hub
    const succeeds = async (task: StoreTask<void>): Promise<boolean> => (await task())._tag === 'Right'
    await Promise.all([
      ...pay(this.#resources, ({ space }) => succeeds(session.invalidateAll(space))),
      ...pay(this.#tags, (tag) => succeeds(session.invalidateTag(tag))),
      ...[...this.#keys].flatMap(([keyspace, keys]) =>
        pay(
          keys,
          (id) =>
            new Promise((paid) =>
              keyspace.gateway.writes.add({ id, kind: 'ended', done: (reply) => paid(reply === true) }),
            ),
        ),
      ),
    ])
  }
}

const pay = <K>(debts: Map<K, Debt>, attempt: (owed: K) => Promise<boolean>): Promise<void>[] =>
  [...debts].map(async ([owed, debt]) => {
    if ((await attempt(owed)) && debts.get(owed) === debt) debts.delete(owed)
  })
