// Who may call the loader, and when: the limits on loads, and their queues.
import type { ResourceSettings } from '../api/settings.js'
import type { PendingTimer, Timers, TimerTarget } from '../runtime/timers.js'
import { AdaptiveLimit } from './adaptive-limit.js'
import { type LimitedLoad, LoadBatch, OpenBatches, PRIORITIES, type Priority } from './batches.js'
import type { LoadCaller } from './caller-context.js'
import { type CallOwner, type KeyLoad, LoaderCall, type LoaderDeps } from './loader-call.js'
import { Queue } from './queue.js'
import { type CacheSlots, type Contender, Slots } from './slots.js'

/** Refreshes at once, where there is no limit. */
const DEFAULT_REFRESHES = 8
/** Further refreshes are dropped: their values are being served, and the next read asks again. */
const MOST_QUEUED_REFRESHES = 10_000

const newQueue = () => new Queue<LoadBatch>(({ state, undecided }) => state === 'queued' && undecided > 0)

export class LoadLimiter implements Contender, TimerTarget {
  running = 0
  readonly #deps: LoaderDeps
  readonly #settings: ResourceSettings
  readonly #timers: Timers
  readonly #own = new Slots()
  readonly #shared: CacheSlots
  /** There is one unless the resource or the cache has `maxConcurrentLoads`. */
  readonly #adaptive: AdaptiveLimit | undefined
  readonly #queues = { nested: newQueue(), caller: newQueue(), preload: newQueue(), refresh: newQueue() }
  readonly #queued = { nested: 0, caller: 0, preload: 0, refresh: 0 }
  /** Loads whose nested reads have ended, and that need their slots back. */
  readonly #resuming = new Queue<() => void>(() => true)
  #resumingCount = 0
  readonly #batches: OpenBatches
  #takenByRefreshes = 0
  #silenceTimer: PendingTimer | undefined

  constructor(deps: LoaderDeps, shared: CacheSlots, timers: Timers) {
    this.#deps = deps
    this.#settings = deps.settings
    this.#shared = shared
    this.#timers = timers
    this.#batches = new OpenBatches(deps.settings)
    if ((deps.settings.maxConcurrentLoads ?? shared.limit) === undefined)
      this.#adaptive = new AdaptiveLimit(() => shared.taken - this.#own.taken)
  }

  get limit(): number {
    return (
      this.#adaptive?.value ??
      Math.min(this.#settings.maxConcurrentLoads ?? Infinity, this.#shared.limit ?? Infinity)
    )
  }

  get queued(): number {
    const { nested, caller, preload, refresh } = this.#queued
    return nested + caller + preload + refresh
  }

  get idle(): boolean {
    return this.#own.taken + this.queued + this.#resumingCount === 0
  }

  /** Whether no load of the cache is queued, and half of each limit is free. */
  get hasSpareSlot(): boolean {
    const shared = this.#shared
    return (
      shared.contenders.size === 0 &&
      this.#own.taken < this.limit / 2 &&
      shared.taken < (shared.limit ?? Infinity) / 2
    )
  }

  get #now(): number {
    return this.#deps.runtime.clock.now()
  }

  /** Gets the flight a slot for its next request, if that takes no waiting. */
  claim(load: LimitedLoad, urgent: boolean): boolean {
    if (load.batch?.state === 'asking') return true
    this.leave(load)
    const priority = priorityOf(load, urgent)
    if (this.#batches.join(load, 'asking', priority)) return true
    if (this.idle) this.#adaptive?.onFirstLoad(this.#now)
    if (this.#isBehindOthers(priority) || !this.#hasRoom(priority)) return false
    this.#take(priority, 1)
    this.#batches.open(load, 'asking', priority, this.#now)
    return true
  }

  /** Queues the flight, or moves it up. It is told when it has a slot. False if it was not worth queueing. */
  enqueue(load: LimitedLoad, urgent: boolean): boolean {
    const priority = priorityOf(load, urgent)
    const { batch } = load
    if (batch?.state === 'queued' && PRIORITIES.indexOf(batch.priority) <= PRIORITIES.indexOf(priority)) {
      // A new reader makes it the newest, or else a hot key could wait for as long as the backlog lasts.
      if (this.#servesNewest(batch.priority)) this.#queues[batch.priority].push(batch)
      return true
    }
    this.leave(load)
    if (priority === 'refresh' && !load.watched && this.#queued.refresh >= MOST_QUEUED_REFRESHES) return false
    if (!this.#batches.join(load, 'queued', priority)) {
      this.#queues[priority].push(this.#batches.open(load, 'queued', priority, this.#now))
      this.#queued[priority]++
    }
    this.#contend()
    return true
  }

  /** The flight will load, with the slot that it holds. The loader is called once every member of its batch has left. */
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
      if (batch.undecided === 0 && this.#dequeued(batch) === 0) this.#contend()
      return
    }
    batch.state = 'deciding'
    if (batch.undecided === 0) this.#launch(batch)
  }

  /** Runs a spare load. The caller has seen `hasSpareSlot`. */
  runSpare(load: KeyLoad): void {
    this.#take('preload', 1)
    this.#call([load], load.caller, 'preload')
  }

  admitOne(priority: Priority): boolean {
    const admitted =
      this.#hasRoom(priority) &&
      (priority === 'nested' && this.#resumingCount > 0 ? this.#resumeOne() : this.#admit(priority))
    this.#updateContention()
    return admitted
  }

  onTimer(): void {
    const now = this.#now
    this.#silenceTimer = undefined
    if (this.#adaptive && now >= Math.floor(this.#adaptive.silentAt)) this.#adaptive.onSilence(now)
    this.#contend()
  }

  /** Under overload some readers must wait in vain, and serving them in order would make all of them slow. */
  #servesNewest(priority: Priority): boolean {
    if (!this.#adaptive || priority === 'preload' || priority === 'refresh') return false
    const { oldest } = this.#queues[priority]
    return oldest !== undefined && this.#adaptive.isBacklog(this.#now - oldest.since)
  }

  #admit(priority: Priority): boolean {
    const queue = this.#queues[priority]
    const batch = this.#servesNewest(priority) ? queue.pop() : queue.shift()
    if (!batch) return false
    this.#dequeued(batch)
    this.#take(batch.priority, 1)
    batch.state = 'asking'
    for (const load of batch.members) if (load.batch === batch) load.admitted()
    return true
  }

  /** Returns how many batches of this priority are still queued. At 0 it clears the queue, to free cancelled batches. */
  #dequeued({ priority }: LoadBatch): number {
    const left = --this.#queued[priority]
    if (left === 0) this.#queues[priority].clear()
    return left
  }

  #resumeOne(): true {
    this.#resumingCount--
    this.#resuming.shift()?.()
    return true
  }

  #launch(batch: LoadBatch): void {
    const { members, priority } = batch
    const loads = members.filter((load) => load.dueWith === batch)
    const caller = loads[0]?.caller
    if (!caller) return this.#free(priority)
    const { lifecycle } = this.#deps.runtime
    this.running++
    lifecycle.runningLoads++
    const start = this.#adaptive?.onStart(this.#now, this.running)
    this.#call(loads, caller, priority, {
      end: (durationMs, failed) => {
        if (durationMs === undefined) this.#adaptive?.onCancel()
        else if (start) this.#adaptive?.onEnd(this.#now, start, failed, this.running, this.queued)
        this.running--
        lifecycle.runningLoads--
      },
      split: () => this.#relaunchInHalves(batch),
    })
  }

  /** Calls the loader with a slot that has been taken, and frees that afterwards. */
  #call(
    loads: readonly KeyLoad[],
    caller: LoadCaller,
    priority: Priority,
    owner?: Pick<CallOwner, 'end' | 'split'>,
  ): void {
    let paused = false
    let ended = false
    const pause = (on: boolean): void => {
      if (paused === on || ended) return
      paused = on
      this.#own.paused += on ? 1 : -1
      this.#shared.paused += on ? 1 : -1
      this.#shared.admitSoon()
    }
    const call: LoaderCall = new LoaderCall(this.#deps, loads, {
      pause: () => pause(true),
      resume: (then) =>
        this.#resume(() => {
          pause(call.scope.isWaiting)
          then()
        }),
      end: (durationMs, failed) => {
        pause(false)
        ended = true
        owner?.end(durationMs, failed)
        this.#free(priority)
      },
      split: owner?.split,
    })
    caller.run(() => call.start(priority === 'preload' || priority === 'refresh'))
  }

  /** The flights hold their leases already, so each half only waits for a slot, as a nested read does. */
  #relaunchInHalves(batch: LoadBatch): void {
    const loads = batch.members.filter((load) => load.dueWith === batch)
    const middle = loads.length >> 1
    for (const members of [loads.slice(0, middle), loads.slice(middle)]) {
      const half = new LoadBatch(members, batch.state, batch.priority, batch.since)
      for (const load of members) load.dueWith = half
      this.#resume(() => {
        this.#take(half.priority, 1)
        this.#launch(half)
      })
    }
  }

  #resume(then: () => void): void {
    if (this.#resumingCount === 0 && this.#hasRoom('nested')) return then()
    this.#resuming.push(then)
    this.#resumingCount++
    this.#contend()
  }

  /** Where there is no limit, the queue only gathers batches. */
  #isBehindOthers(priority: Priority): boolean {
    if (this.#shared.contenders.size === 0 || (priority !== 'refresh' && this.limit === Infinity))
      return false
    if (this.#resumingCount > 0) return true
    for (const other of PRIORITIES) {
      if (this.#queued[other] > 0) return true
      if (other === priority) break
    }
    return false
  }

  #hasRoom(priority: Priority): boolean {
    const { limit } = this
    const nested = priority === 'nested'
    if (!this.#own.hasRoom(limit, nested) || !this.#shared.hasRoom(this.#shared.limit ?? Infinity, nested))
      return false
    if (priority !== 'refresh') return true
    // Refreshes leave half of an adaptive limit to the callers who wait.
    const refreshLimit = this.#adaptive ? limit / 2 : (this.#settings.maxConcurrentLoads ?? limit)
    return this.#takenByRefreshes < (refreshLimit === Infinity ? DEFAULT_REFRESHES : refreshLimit)
  }

  #take(priority: Priority, count: 1 | -1): void {
    this.#own.taken += count
    this.#shared.taken += count
    if (priority === 'refresh') this.#takenByRefreshes += count
  }

  #free(priority: Priority): void {
    this.#take(priority, -1)
    this.#shared.admitSoon()
  }

  #contend(): void {
    this.#updateContention()
    this.#shared.admitSoon()
  }

  #updateContention(): void {
    if (this.queued + this.#resumingCount > 0) {
      this.#shared.contenders.add(this)
      if (this.#adaptive) this.#silenceTimer ??= this.#timers.set(Math.floor(this.#adaptive.silentAt), this)
    } else {
      this.#shared.contenders.delete(this)
      this.#timers.clear(this.#silenceTimer)
      this.#silenceTimer = undefined
    }
  }
}

const priorityOf = (load: LimitedLoad, urgent: boolean): Priority => (urgent ? load.priority : 'refresh')
