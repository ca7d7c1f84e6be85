// Which hits an audit loads: no more than its rate, and first those of keys that it has not checked.

const ROUND_MS = 1000
const MOST_VISITS = 10_000
/** A key that has been checked waits this long after a new key was turned away. */
const YIELD_MS = 2000
/** Keys that have been checked leave this share of a round to new ones. */
const KEPT_FOR_NEW = 0.4

/** What an audit remembers of a key. */
export interface Visit {
  at: number
  /** When the pass through its parts began. That can take several loads of it. */
  passAt: number
  /** The stamp of the last value that got a verdict, and whether that was reported. */
  stamp: number
  isReported: boolean
  isRunning: boolean
  /** It is a whole, and some of its parts are still to be loaded. */
  isUnfinished: boolean
}

const UNVISITED: Visit = {
  at: 0,
  passAt: 0,
  stamp: 0,
  isReported: false,
  isRunning: false,
  isUnfinished: false,
}

/** A round has `rate` loads, and the next begins a second after the last of them. So no second has more. */
export class Pace {
  readonly #rate: number
  readonly #random: () => number
  /** The least recent first. */
  readonly #visits = new Map<string, Visit>()
  #used = 0
  #lastLoadAt = -Infinity
  #turnedAwayAt = -Infinity

  constructor(rate: number, random: () => number) {
    this.#rate = rate
    this.#random = random
  }

  loadsLeft(now: number): number {
    if (now > this.#lastLoadAt + ROUND_MS) this.#used = 0
    return this.#rate - this.#used
  }

  noteLoad(now: number): void {
    this.#used = this.#rate - this.loadsLeft(now) + 1
    this.#lastLoadAt = now
  }

  endRound(): void {
    this.#used = this.#rate
  }

  isNew(label: string): boolean {
    const visit = this.#visits.get(label)
    return !visit || (visit.isUnfinished && !visit.isRunning)
  }

  isUnfinished(label: string): boolean {
    return this.#visits.get(label)?.isUnfinished === true
  }

  /** Whether the key is to be checked now, with `left` loads to go. */
  admits(label: string, now: number, left: number): boolean {
    if (this.isNew(label)) {
      if (left <= 0) this.#turnedAwayAt = now
      return left > 0
    }
    const hasRoom = left > Math.floor(KEPT_FOR_NEW * this.#rate) && now >= this.#turnedAwayAt + YIELD_MS
    // By chance, or else the same reader of a regular sequence would get every turn.
    return hasRoom && this.#isDue(label, now) && this.#random() < 0.5
  }

  /** Whether a pass through the parts of a whole, which began at `passAt`, has yet to check this one. */
  isLeftOf(label: string, passAt: number, now: number): boolean {
    return this.isNew(label) || ((this.#visits.get(label) as Visit).at < passAt && this.#isDue(label, now))
  }

  /** Whether the time has passed in which all known keys could have had their turn. */
  #isDue(label: string, now: number): boolean {
    const { at, isRunning } = this.#visits.get(label) as Visit
    return !isRunning && now >= at + ROUND_MS * Math.max(1, this.#visits.size / this.#rate)
  }

  visit(label: string, now: number): Visit {
    const visit = this.#visits.get(label) ?? { ...UNVISITED }
    if (!visit.isUnfinished) visit.passAt = now
    this.#visits.delete(label)
    this.#visits.set(label, Object.assign(visit, { at: now, isUnfinished: false }))
    if (this.#visits.size > MOST_VISITS) this.#visits.delete(this.#visits.keys().next().value as string)
    return visit
  }
}
