import type { Clock } from '../store/clock.js'

export interface Sleeper {
  wake(): void
}

/** One sleeper's place in the ring of those who wake in the same millisecond. */
export class Alarm {
  readonly at: number
  readonly sleeper: Sleeper | undefined
  before: Alarm = this
  after: Alarm = this

  constructor(at: number, sleeper: Sleeper | undefined) {
    this.at = at
    this.sleeper = sleeper
  }
}

/** A timer of the clock. Its ring begins and ends at `head`, which has no sleeper. */
interface Bell {
  readonly head: Alarm
  readonly cancel: () => void
}

/** Deadlines, renewals and lease ends. A burst of reads shares one timer of the clock, not one each. */
export class Alarms {
  readonly #clock: Clock
  readonly #bells = new Map<number, Bell>()

  constructor(clock: Clock) {
    this.#clock = clock
  }

  /** `at` is a whole millisecond. Nobody is woken at `Infinity`. */
  set(at: number, sleeper: Sleeper): Alarm | undefined {
    if (at === Infinity) return undefined
    const { head } = this.#bells.get(at) ?? this.#create(at)
    const alarm = new Alarm(at, sleeper)
    alarm.before = head.before
    alarm.after = head
    head.before.after = alarm
    head.before = alarm
    return alarm
  }

  /** An alarm that has rung, or been cleared, may be cleared again. */
  clear(alarm: Alarm | undefined): void {
    if (!alarm || alarm.after === alarm) return
    const { before, after } = alarm
    before.after = after
    after.before = before
    alarm.before = alarm.after = alarm
    const bell = before === after ? this.#bells.get(alarm.at) : undefined
    if (bell?.head !== before) return
    bell.cancel()
    this.#bells.delete(alarm.at)
  }

  #create(at: number): Bell {
    const head = new Alarm(at, undefined)
    const ring = (): void => {
      this.#bells.delete(at)
      for (let alarm = head.after; alarm !== head; alarm = head.after) {
        this.clear(alarm)
        alarm.sleeper?.wake()
      }
    }
    const bell = { head, cancel: this.#clock.timer(ring, Math.max(0, Math.ceil(at - this.#clock.now()))) }
    this.#bells.set(at, bell)
    return bell
  }
}
