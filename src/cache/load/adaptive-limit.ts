// The default limit on a resource's loads. As in TCP Vegas, it compares how long loads take with how long they take when
// the origin is not busy. It grows while they are as quick, and shrinks when they are waiting in a queue at the origin.
//
// Resources may share a pool, so one that measures its usual time while others are busy may be measuring their queue. If
// a neighbour then finds a queue, it keeps to the least limit for a few loads and measures again.

const FIRST_LIMIT = 16
const LEAST_LIMIT = 2
/** Loads may take half as long again as usual, or this much longer if that is more. */
const LEAST_SLACK_MS = 100
/** How many loads are judged together. */
const [LEAST_SAMPLES, MOST_SAMPLES] = [4, 64]
const SLOW_FAILURE_MS = 500
const LEAST_SILENCE_MS = 1000
/** A limit that is not in use halves in this time, since the origin may not bear it any more when the next flood comes. */
const HALF_LIFE_MS = 60_000

/** What the resources of one cache know of each other. */
export interface Neighbours {
  /** The slots that all of them have taken. */
  readonly taken: number
  /** Until then, resources whose usual time is in doubt are asked to measure it again. */
  measureUntil: number
  /** Until then, one of them finds the origin slow even at the least limit. */
  starvedUntil: number
}

export class AdaptiveLimit {
  #limit = FIRST_LIMIT
  readonly #neighbours: Neighbours
  /** How long a load takes when nothing is queued at the origin. */
  #usualMs = Infinity
  #inDoubt = false
  #measuringSince: number | undefined
  /** Since when every load has been slow. */
  #slowSince = Infinity
  #cutAt = -Infinity
  /** By how many slow failures outnumber good loads of late. */
  #failures = 0
  #lastMs = 0
  #heardAt = 0
  #usedAt = 0
  #count = 0
  #sum = 0
  #squares = 0

  constructor(neighbours: Neighbours) {
    this.#neighbours = neighbours
  }

  get value(): number {
    return Math.floor(this.#limit)
  }

  /** When `onSilence` is due, if loads are queued and none ends. */
  get silentAt(): number {
    return this.#heardAt + Math.max(LEAST_SILENCE_MS, 4 * this.#lastMs)
  }

  get #slackMs(): number {
    return Math.max(LEAST_SLACK_MS, this.#usualMs / 2)
  }

  /** A load asks for a slot while none is taken. */
  onFirstLoad(now: number): void {
    this.#hear(now)
    if (this.#usualMs === Infinity)
      this.#limit = this.#neighbours.taken >= FIRST_LIMIT ? 2 * LEAST_LIMIT : FIRST_LIMIT
  }

  /** The running loads are very slow or hung, and must not keep all the others waiting. */
  onSilence(now: number): void {
    this.#heardAt = this.#usedAt = now
    this.#limit += FIRST_LIMIT
  }

  /** `running` includes this load. `wanted` is whether others are waiting for a slot. */
  onLoad(now: number, durationMs: number, failed: boolean, running: number, wanted: boolean): void {
    if (running > this.#limit / 2) this.#usedAt = now
    this.#hear(now)
    this.#failures = Math.max(0, this.#failures + (!failed ? -1 : durationMs > SLOW_FAILURE_MS ? 1 : 0))
    if (this.#failures > FIRST_LIMIT && running > FIRST_LIMIT) return this.#startAgain()
    // A quick failure says nothing about the origin's queue.
    if (failed && !(durationMs > this.#usualMs)) return
    if (!failed) this.#lastMs = durationMs
    if (this.#inDoubt && wanted && now < this.#neighbours.measureUntil) {
      this.#measuringSince ??= now
      this.#limit = LEAST_LIMIT
    } else if (wanted && !failed) {
      // One more for each load doubles the limit in the time of a load. A little delay may be a queue, or may not.
      const neverQueued = this.#cutAt === -Infinity && running > 2 * FIRST_LIMIT
      if (durationMs <= this.#usualMs + this.#slackMs / 3) this.#limit += neverQueued ? 2 : 1
      else if (durationMs <= this.#usualMs + this.#slackMs)
        this.#limit += running / this.#neighbours.taken / 8
    }
    this.#sum += durationMs
    this.#squares += durationMs * durationMs
    if (++this.#count >= Math.min(MOST_SAMPLES, Math.max(LEAST_SAMPLES, running / 4)))
      this.#judge(now, running, wanted)
  }

  /** Most loads are timing out, so the usual time that was measured cannot be trusted. */
  #startAgain(): void {
    this.#limit = LEAST_LIMIT
    this.#usualMs = Infinity
    this.#failures = this.#count = this.#sum = this.#squares = 0
  }

  #hear(now: number): void {
    const halvings = Math.floor((now - this.#usedAt) / HALF_LIFE_MS)
    this.#heardAt = now
    if (halvings <= 0) return
    this.#limit = Math.max(FIRST_LIMIT, this.#limit / 2 ** halvings)
    this.#usedAt = now
  }

  #judge(now: number, running: number, wanted: boolean): void {
    const count = this.#count
    const meanMs = this.#sum / count
    // Twice the standard error, so that an origin whose times vary is not taken for a busy one.
    const errorMs = 2 * Math.sqrt(Math.max(0, this.#squares / count - meanMs * meanMs) / count)
    const othersBusy = this.#neighbours.taken - running > LEAST_LIMIT
    this.#count = this.#sum = this.#squares = 0
    if (this.#usualMs === Infinity) this.#inDoubt = othersBusy
    const alone = running <= LEAST_LIMIT && !othersBusy
    this.#usualMs = alone ? meanMs + errorMs : Math.min(this.#usualMs, meanMs + errorMs)
    if (this.#measuringSince !== undefined && now >= this.#measuringSince + 6 * meanMs) {
      this.#inDoubt = false
      this.#measuringSince = undefined
    }

    const slow = meanMs - errorMs >= this.#usualMs + this.#slackMs
    this.#slowSince = slow ? Math.min(this.#slowSince, now) : Infinity
    // A little delay, while a neighbour is starved, may be the same queue.
    this.#inDoubt ||=
      !slow && now < this.#neighbours.starvedUntil && meanMs - errorMs > this.#usualMs + this.#slackMs / 3
    // Loads that end soon after a cut began before it.
    if (!slow || now < this.#cutAt + 2 * meanMs) return
    if (othersBusy) this.#neighbours.measureUntil = now + 4 * meanMs
    if (running > LEAST_LIMIT && (wanted || running > FIRST_LIMIT)) {
      this.#limit = Math.max(LEAST_LIMIT, (Math.min(this.#limit, running) * this.#usualMs) / meanMs)
      this.#cutAt = now
    } else if (!othersBusy || now > this.#slowSince + 10 * meanMs) {
      // Fewer loads were no cure, so the origin has become slower.
      this.#usualMs = meanMs + errorMs
      this.#inDoubt = othersBusy
    } else if (wanted) this.#neighbours.starvedUntil = now + 4 * meanMs
  }
}
