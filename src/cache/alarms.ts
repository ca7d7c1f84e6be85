import type { Clock } from '../store/clock.js'

export interface Sleeper {
  wake(): void
}

/** Everyone who wakes in one millisecond. */
export interface Alarm {
  readonly at: number
  readonly sleepers: Set<Sleeper>
  readonly cancel: () => void
}

/** Deadlines, renewals and lease ends. A burst of reads shares one timer of the clock, not one each. */
export class Alarms {
  readonly #clock: Clock
  readonly #byTime = new Map<number, Alarm>()

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** `at` is a whole millisecond. Nobody is woken at `Infinity`. */
  set(at: number, sleeper: Sleeper): Alarm | undefined {
    if (at === Infinity) return undefined
    const alarm = this.#byTime.get(at) ?? this.#create(at)
    alarm.sleepers.add(sleeper)
    return alarm
  }

  clear(alarm: Alarm | undefined, sleeper: Sleeper): void {
    if (!alarm?.sleepers.delete(sleeper) || alarm.sleepers.size > 0) return
    alarm.cancel()
    if (this.#byTime.get(alarm.at) === alarm) this.#byTime.delete(alarm.at)
  }

  #create(at: number): Alarm {
    const sleepers = new Set<Sleeper>()
    const ring = (): void => {
      this.#byTime.delete(at)
      for (const sleeper of sleepers) sleeper.wake()
    }
    const alarm = {
      at,
      sleepers,
      cancel: this.#clock.timer(ring, Math.max(0, Math.ceil(at - this.#clock.now()))),
    }
    this.#byTime.set(at, alarm)
    return alarm
  }
}
