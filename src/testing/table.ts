import type { Clock } from '../time/clock.js'
import type { Session, Store, StoreTask } from '../store/port.js'

export type CreateStore = (clock: Clock) => Store
export type Operation<A> = (session: Session) => StoreTask<A>

interface Logged {
  readonly atMs: number
  readonly prefix: string
  /** Without one, the prefix was opened for the first time. */
  readonly operation?: Operation<unknown>
}

/** A part of the server's data that can be lost as a whole. It logs its operations, so that a replica can repeat them. */
export class Table {
  readonly #create: CreateStore
  readonly #world: Clock
  readonly #aheadMs: number
  readonly #clock: Clock
  readonly #store: Store
  readonly #prefixes = new Set<string>()
  readonly #log: Logged[] = []
  #replayingAt: number | undefined

  constructor(create: CreateStore, world: Clock, aheadMs = 1) {
    this.#create = create
    this.#world = world
    this.#aheadMs = aheadMs
    this.#clock = { now: () => this.#now() + aheadMs, timer: (...args) => world.timer(...args) }
    this.#store = create(this.#clock)
  }

  open(prefix: string): Session {
    if (!this.#prefixes.has(prefix)) this.#log.push({ atMs: this.#now(), prefix })
    this.#prefixes.add(prefix)
    return this.#store.open({ prefix, clock: this.#clock })
  }

  note(prefix: string, operation: Operation<unknown>): void {
    this.#log.push({ atMs: this.#now(), prefix, operation })
  }

  /** A store makes generations from its time, so the empty table runs a millisecond ahead and repeats none. */
  emptied(): Table {
    return new Table(this.#create, this.#world, this.#aheadMs + 1)
  }

  /** A copy that has received the operations up to `untilMs`. */
  async replica(untilMs: number): Promise<Table> {
    const replica = new Table(this.#create, this.#world, this.#aheadMs)
    const sessions = new Map<string, Session>()
    for (const { atMs, prefix, operation } of this.#log) {
      replica.#replayingAt = atMs
      if (!operation) sessions.set(prefix, replica.open(prefix))
      else if (atMs <= untilMs) {
        replica.note(prefix, operation)
        await operation(sessions.get(prefix) as Session)()
      }
    }
    replica.#replayingAt = undefined
    for (const session of sessions.values()) session.close()
    return replica
  }

  #now(): number {
    return this.#replayingAt ?? this.#world.now()
  }
}
