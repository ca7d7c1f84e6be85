import { systemClock } from '../time/clock.js'
import type { InTurn } from './turns.js'

/** At most one timer for each name. */
export class Timers<Name> {
  readonly #running = new Map<Name, () => void>()
  readonly #inTurn: InTurn

  constructor(inTurn: InTurn) {
    this.#inTurn = inTurn
  }

  /** If this timer is already running, it keeps its time. */
  start(name: Name, delayMs: number, action: () => void): void {
    if (this.#running.has(name)) return
    const fire = (): void => {
      this.#running.delete(name)
      this.#inTurn(action)
    }
    this.#running.set(name, systemClock.timer(fire, delayMs))
  }

  stop(name: Name): void {
    this.#running.get(name)?.()
    this.#running.delete(name)
  }

  stopAll(): void {
    for (const name of this.#running.keys()) this.stop(name)
  }
}
