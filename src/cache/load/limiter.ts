// Who may call the loader, and with whom: `maxConcurrentLoads`, its queues, and the batches of `loadMany`.
import type { ResourceSettings } from '../api/settings.js'
import type { CallerContext } from './caller-context.js'
import { type KeyLoad, LoaderCall, type LoaderDeps } from './loader-call.js'

/** A flight, as the limiter sees it. */
export interface LimitedLoad extends KeyLoad {
  readonly watched: boolean
  /** Whether anyone but a preload has joined it. */
  readonly hasCaller: boolean
  /** The batch in which it is queued, or waits for the store's reply. */
  batch: LoadBatch | undefined
  /** The batch whose loader call is to include it. */
  dueWith: LoadBatch | undefined
  /** It has left the queue, and holds a slot. */
  admitted(): void
}

/** In order of service. */
const PRIORITIES = ['caller', 'preload', 'refresh'] as const
type Priority = (typeof PRIORITIES)[number]

const DEFAULT_REFRESHES = 8
/** Further refreshes are dropped: their values are being served, and the next read asks again. */
const MOST_QUEUED_REFRESHES = 10_000

/** Flights that share a slot. They ask the store together, and those that get to load do so in one call. */
export interface LoadBatch {
  readonly caller: CallerContext
  readonly priority: Priority
  readonly members: LimitedLoad[]
  /** How many members are still queued, or without their reply. Those are the ones whose `batch` is this. */
  undecided: number
  state: 'queued' | 'asking' | 'deciding'
}

class Queue {
  #batches: LoadBatch[] = []
  #head = 0

  push(batch: LoadBatch): void {
    this.#batches.push(batch)
  }

  /** The oldest batch that still has members. */
  shift(): LoadBatch | undefined {
    let batch: LoadBatch | undefined
    while (this.#head < this.#batches.length && !batch?.undecided) batch = this.#batches[this.#head++]
    if (this.#head * 2 >= this.#batches.length) {
      this.#batches = this.#batches.slice(this.#head)
      this.#head = 0
    }
    return batch?.undecided ? batch : undefined
  }
}

export class LoadLimiter {
  running = 0
  readonly #deps: LoaderDeps
  readonly #settings: ResourceSettings
  readonly #limit: number
  readonly #refreshLimit: number
  readonly #queues = { caller: new Queue(), preload: new Queue(), refresh: new Queue() }
  readonly #queued = { caller: 0, preload: 0, refresh: 0 }
  /** The latest batches of each caller, or of the whole resource, which more flights may still join. */
  readonly #open = new WeakMap<object, Partial<Record<`${LoadBatch['state']} ${Priority}`, LoadBatch>>>()
  #taken = 0
  #takenByRefreshes = 0
  #admitting = false

  constructor(deps: LoaderDeps) {
    const { maxConcurrentLoads } = deps.settings
    this.#deps = deps
    this.#settings = deps.settings
    this.#limit = maxConcurrentLoads ?? Infinity
    this.#refreshLimit = maxConcurrentLoads ?? DEFAULT_REFRESHES
  }

  get queued(): number {
    return this.#queued.caller + this.#queued.preload + this.#queued.refresh
  }

  /** Gets the flight a slot for its next request, if that takes no waiting. */
  claim(load: LimitedLoad, urgent: boolean): boolean {
    if (load.batch?.state === 'asking') return true
    this.leave(load)
    const priority = priorityOf(load, urgent)
    if (this.#join(load, 'asking', priority)) return true
    // Where there is no limit, the queue only gathers batches.
    const limited = priority === 'refresh' || this.#limit < Infinity
    const behindOthers =
      limited && PRIORITIES.slice(0, PRIORITIES.indexOf(priority) + 1).some((each) => this.#queued[each] > 0)
    if (behindOthers || !this.#hasRoom(priority)) return false
    this.#take(priority, 1)
    this.#startBatch(load, 'asking', priority)
    return true
  }

  /** Queues the flight, or moves it up. It is told when it has a slot. False if it was not worth queueing. */
  enqueue(load: LimitedLoad, urgent: boolean): boolean {
    const priority = priorityOf(load, urgent)
    if (
      load.batch?.state === 'queued' &&
      PRIORITIES.indexOf(load.batch.priority) <= PRIORITIES.indexOf(priority)
    )
      return true
    this.leave(load)
    if (priority === 'refresh' && !load.watched && this.#queued.refresh >= MOST_QUEUED_REFRESHES) return false
    if (!this.#join(load, 'queued', priority)) {
      this.#queues[priority].push(this.#startBatch(load, 'queued', priority))
      this.#queued[priority]++
    }
    this.#admitSoon()
    return true
  }

  /** The flight will load, with the slot that it holds. */
  start(load: LimitedLoad): void {
    load.dueWith = load.batch
    this.leave(load)
  }

  /** The flight has no use for its slot, or its place in the queue. */
  leave(load: LimitedLoad): void {
    const { batch } = load
    if (!batch) return
    load.batch = undefined
    batch.undecided--
    if (batch.state === 'queued') {
      if (batch.undecided === 0) this.#queued[batch.priority]--
      return
    }
    batch.state = 'deciding'
    if (batch.undecided === 0) this.#launch(batch)
  }

  #launch(batch: LoadBatch): void {
    const { members, caller, priority } = batch
    const loads = members.filter((load) => load.dueWith === batch)
    if (loads.length === 0) return this.#free(priority)
    const { lifecycle } = this.#deps.runtime
    this.running++
    lifecycle.runningLoads++
    const call = new LoaderCall(this.#deps, loads, () => {
      this.running--
      lifecycle.runningLoads--
      this.#free(priority)
    })
    caller.run(() => call.start(priority !== 'caller'))
  }

  #batchOwner(load: LimitedLoad): object | undefined {
    const { loadMany, batchAcrossCallers } = this.#settings
    if (!loadMany) return undefined
    return batchAcrossCallers ? this : load.caller
  }

  #join(load: LimitedLoad, state: LoadBatch['state'], priority: Priority): boolean {
    const owner = this.#batchOwner(load)
    const batch = owner && this.#open.get(owner)?.[`${state} ${priority}`]
    const size = batch?.state === state ? batch.undecided : 0
    if (!batch || size === 0 || size >= this.#settings.maxBatch) return false
    // A member that left to look again comes back in a new batch, so that none is listed twice.
    if (size < batch.members.length && batch.members.includes(load)) return false
    batch.members.push(load)
    batch.undecided++
    load.batch = batch
    return true
  }

  #startBatch(load: LimitedLoad, state: LoadBatch['state'], priority: Priority): LoadBatch {
    const batch: LoadBatch = { caller: load.caller, priority, members: [load], undecided: 1, state }
    const owner = this.#batchOwner(load)
    if (owner) this.#open.set(owner, { ...this.#open.get(owner), [`${state} ${priority}`]: batch })
    return (load.batch = batch)
  }

  #hasRoom(priority: Priority): boolean {
    return (
      this.#taken < this.#limit && (priority !== 'refresh' || this.#takenByRefreshes < this.#refreshLimit)
    )
  }

  #take(priority: Priority, count: 1 | -1): void {
    this.#taken += count
    if (priority === 'refresh') this.#takenByRefreshes += count
  }

  #free(priority: Priority): void {
    this.#take(priority, -1)
    if (this.queued > 0) this.#admitSoon()
  }

  /** Not at once, so that the other replies of a batch can join the same batch. */
  #admitSoon(): void {
    if (this.#admitting) return
    this.#admitting = true
    void Promise.resolve().then(() => {
      this.#admitting = false
      for (const priority of PRIORITIES) this.#admit(priority)
    })
  }

  #admit(priority: Priority): void {
    while (this.#hasRoom(priority)) {
      const batch = this.#queues[priority].shift()
      if (!batch) return
      this.#queued[priority]--
      this.#take(priority, 1)
      batch.state = 'asking'
      for (const load of batch.members) if (load.batch === batch) load.admitted()
    }
  }
}

function priorityOf(load: LimitedLoad, urgent: boolean): Priority {
  if (!urgent) return 'refresh'
  return load.caller.kind === 'preload' && !load.hasCaller ? 'preload' : 'caller'
}
