import { AsyncResource } from 'node:async_hooks'
import type { Clock } from '../time/clock.js'

/** The event loop of one simulated process. It can stall and crash, and its clock can be off. */
export class Host {
  readonly clock: Clock
  readonly #world: Clock
  /** What fell due during a stall. As in Node, overdue timers run before waiting I/O is read. */
  readonly #overdue: (() => void)[] = []
  readonly #unread: (() => void)[] = []
  #wakeMs = 0
  #stalled = false
  #crashed = false

  constructor(world: Clock, skewMs: number) {
    this.#world = world
    this.clock = { now: () => world.now() + skewMs, timer: (action, delayMs) => this.#timer(action, delayMs) }
  }

  get crashed(): boolean {
    return this.#crashed
  }

  /** Handles something from outside as soon as the event loop is free. */
  receive(action: () => void): void {
    this.#run(action, this.#unread)
  }

  stall(durationMs: number): void {
    this.#wakeMs = Math.max(this.#wakeMs, this.#world.now() + durationMs)
    if (!this.#stalled) this.#world.timer(() => this.#catchUp(), durationMs)
    this.#stalled = true
  }

  crash(): void {
    this.#crashed = true
  }

  #run(action: () => void, backlog: (() => void)[]): void {
    if (this.#crashed) return
    if (this.#stalled) backlog.push(AsyncResource.bind(action))
    else action()
  }

  #timer(action: () => void, delayMs: number): () => void {
    // A timer can still be cancelled while it is overdue.
    let live = true
    const fire = (): void => {
      if (live) action()
    }
    const cancel = this.#world.timer(() => this.#run(fire, this.#overdue), delayMs)
    return () => {
      live = false
      cancel()
    }
  }

  /** Runs one callback a turn, so that the promises of each settle before the next. */
  #catchUp(): void {
    if (this.#crashed) return
    const leftMs = this.#wakeMs - this.#world.now()
    const next = leftMs > 0 ? undefined : (this.#overdue.shift() ?? this.#unread.shift())
    this.#stalled = leftMs > 0 || next !== undefined
    if (this.#stalled) this.#world.timer(() => this.#catchUp(), leftMs)
    next?.()
  }
}
