// Which flights share a slot, and so a call of `loadMany`.
import type { ResourceSettings } from '../api/settings.js'
import type { KeyLoad } from './loader-call.js'

/** A flight, as the limiter sees it. */
export interface LimitedLoad extends KeyLoad {
  readonly watched: boolean
  /** The best priority among its readers. */
  readonly priority: Priority
  /** The batch in which it is queued, or waits for the store's reply. */
  batch: LoadBatch | undefined
  /** The batch whose loader call is to include it. */
  dueWith: LoadBatch | undefined
  /** It has left the queue, and holds a slot. */
  admitted(): void
}

/** In order of service. */
export const PRIORITIES = ['nested', 'caller', 'preload', 'refresh'] as const
export type Priority = (typeof PRIORITIES)[number]

/** Flights that share a slot. They ask the store together, and those that get to load do so in one call. */
export class LoadBatch {
  readonly priority: Priority
  /** When its first member asked for a slot. */
  readonly since: number
  readonly members: LimitedLoad[]
  /** How many members are still queued, or without their reply. Those are the ones whose `batch` is this. */
  undecided: number
  state: 'queued' | 'asking' | 'deciding'

  constructor(members: LimitedLoad[], state: LoadBatch['state'], priority: Priority, since: number) {
    this.priority = priority
    this.since = since
    this.members = members
    this.undecided = members.length
    this.state = state
  }
}

type Latest = Partial<Record<`${LoadBatch['state']} ${Priority}`, LoadBatch>>

/** The latest batches of each caller, or of each definition, which more flights may still join. */
export class OpenBatches {
  readonly #settings: ResourceSettings
  readonly #latest = new WeakMap<object, Latest>()

  constructor(settings: ResourceSettings) {
    this.#settings = settings
  }

  /** False if there is no such batch with room for it. */
  join(load: LimitedLoad, state: LoadBatch['state'], priority: Priority): boolean {
    const owner = this.#ownerOf(load)
    const batch = owner && this.#latest.get(owner)?.[`${state} ${priority}`]
    const size = batch?.state === state ? batch.undecided : 0
    if (!batch || size === 0 || size >= this.#settings.maxBatch) return false
    // A member that left to look again comes back in a new batch, so that none is listed twice.
    if (size < batch.members.length && batch.members.includes(load)) return false
    batch.members.push(load)
    batch.undecided++
    load.batch = batch
    return true
  }

  open(load: LimitedLoad, state: LoadBatch['state'], priority: Priority, now: number): LoadBatch {
    const batch = new LoadBatch(Array(load), state, priority, now)
    const owner = this.#ownerOf(load)
    if (owner) this.#latest.set(owner, { ...this.#latest.get(owner), [`${state} ${priority}`]: batch })
    return (load.batch = batch)
  }

  #ownerOf({ definition, caller }: LimitedLoad): object | undefined {
    if (!definition.loadMany) return undefined
    return this.#settings.batchAcrossCallers ? definition : caller
  }
}
