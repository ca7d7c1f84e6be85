// The default limit on loads. Most origins have uneven times, but in a queue even the quickest load is slow (as in CoDel).
//
// 1. Start small, and smaller still if the cache is busy, since its resources may share a pool.
// 2. Each quick load adds to the limit, which doubles it in the time of a load. After a cut it adds less.
// 3. A round of loads halves it if most fail slowly, or if none is quick and many more are queued.
// 4. A cut is an experiment. If the next round is no quicker, the origin itself is slow: accept that, and undo the cut.
// 5. Long loads give few signals, so the limit also doubles while none ends, and when one overtakes most of the others.
// 6. What the origin bore long ago is forgotten.

const FIRST_LIMIT = 8
/** So few loads in the whole cache are not what troubles an origin, and no cut goes below them. */
const HARMLESS_LOADS = 4
/** The limit grows to this multiple of the demand, so that steady traffic does not queue when the origin slows down. */
const HEADROOM = 4
/** A load is quick if it takes this much longer than usual, or this many times as long. */
const [SLACK_MS, SLACK_FACTOR] = [75, 1.25]
/** Until a first round has shown the usual time. A longer one may be the queue that other processes have made. */
const FIRST_QUICK_MS = 200
/** What one very quick load can add. */
const MOST_GROWTH = 32
/** The share of the usual growth that is left after a cut. */
const CAREFUL_SHARE = 0.4
/** A round has as many loads as are running, within these bounds. */
const [LEAST_ROUND, MOST_ROUND] = [6, 20]
const MOST_FAILING_SHARE = 0.6
/** A cut has helped if loads then take less than this share of their time before it. */
const HELPED_SHARE = 0.9
/** An instant load beside longer ones did not go to the origin. A long one that overtakes others shows its width. */
const [INSTANT_MS, LONG_LOAD_MS] = [2, 400]
const SILENCE_MS = 1500
/** Between further doublings. A silent origin that is known to be quick has stalled, and gets `SILENCE_MS` each time. */
const SILENCE_STEP_MS = 200
/** A queue is a backlog once its oldest load has waited this long, and for this many times the usual time. */
const [BACKLOG_MS, BACKLOG_LOADS] = [2000, 4]
const HALF_LIFE_MS = 60_000

/** How things stood when a load began. */
export interface LoadStart {
  readonly at: number
  /** With this load. */
  readonly running: number
  readonly ended: number
  readonly cuts: number
}

const newRound = () => ({ loads: 0, quick: 0, slowFailures: 0, totalMs: 0, totalRunning: 0 })

export class AdaptiveLimit {
  /** When `onSilence` is due, if loads are queued and none ends. */
  silentAt = 0
  readonly #takenByOthers: () => number
  #limit = FIRST_LIMIT
  /** How long a load takes when nothing is queued at the origin. */
  #usualMs: number | undefined
  #round = newRound()
  /** The cut that the present round is to judge. */
  #cut: { readonly fromLimit: number; readonly fromMs: number; readonly others: number } | undefined
  #cuts = 0
  /** Whether there has been a cut since the resource was last idle. */
  #careful = false
  #heardAt = 0
  #ended = 0

  /** `takenByOthers` counts the slots that the cache's other limits have given out. */
  constructor(takenByOthers: () => number) {
    this.#takenByOthers = takenByOthers
  }

  get value(): number {
    return Math.floor(this.#limit)
  }

  /** Whether a wait this long shows a queue that is not about to clear. */
  isBacklog(waitedMs: number): boolean {
    return waitedMs > Math.max(BACKLOG_MS, BACKLOG_LOADS * (this.#usualMs ?? 0))
  }

  /** A load asks for a slot while none is taken. */
  onFirstLoad(now: number): void {
    this.#hear(now, 0)
    this.#careful = false
    if (this.#takenByOthers() < FIRST_LIMIT) this.#limit = Math.max(this.#limit, FIRST_LIMIT)
    else if (this.#ended === 0) this.#limit = 1
  }

  onSilence(now: number): void {
    const stalled = (this.#usualMs ?? Infinity) < SILENCE_MS
    this.#limit *= 2
    this.silentAt = now + (stalled ? SILENCE_MS : SILENCE_STEP_MS)
  }

  onStart(now: number, running: number): LoadStart {
    return { at: now, running, ended: this.#ended, cuts: this.#cuts }
  }

  onCancel(): void {
    this.#ended++
  }

  /** `running` includes this load, and `queued` counts those that wait for a slot. */
  onEnd(now: number, start: LoadStart, failed: boolean, running: number, queued: number): void {
    this.#hear(now, running)
    const ms = now - start.at
    // At least this many began before it and are still running. A queue is served in order, so they are not in one.
    const overtaken = start.running - 1 - (this.#ended++ - start.ended)
    const showsWidth = !failed && ms > LONG_LOAD_MS && overtaken > running / 2
    if (showsWidth) this.#limit = Math.max(this.#limit, 2 * overtaken)
    const skippedOrigin = overtaken > 0 && ms < INSTANT_MS
    if (skippedOrigin || start.cuts < this.#cuts) return

    const quick = showsWidth || ms <= this.#quickMs
    // Several very quick loads fit into the slack. That says little if others take longer.
    const growth = failed || overtaken > 0 ? 1 : clamp(SLACK_MS / 2 / ms, 1, MOST_GROWTH)
    if (quick && this.#limit < HEADROOM * (running + queued))
      this.#limit += this.#careful ? growth * CAREFUL_SHARE : growth

    // An origin that refuses at once says nothing about its usual time.
    if (failed && ms < SLACK_MS) return
    const round = this.#round
    round.loads++
    round.totalMs += ms
    round.totalRunning += start.running
    if (quick) round.quick++
    if (failed && ms > LONG_LOAD_MS) round.slowFailures++
    const leastLoads = this.#usualMs === undefined ? 1 : LEAST_ROUND
    if (round.loads >= clamp(running, leastLoads, MOST_ROUND)) this.#endRound(running, queued)
  }

  get #quickMs(): number {
    const usualMs = this.#usualMs
    return usualMs === undefined ? FIRST_QUICK_MS : Math.max(usualMs + SLACK_MS, usualMs * SLACK_FACTOR)
  }

  #endRound(running: number, queued: number): void {
    const { loads, quick, slowFailures, totalMs, totalRunning } = this.#round
    const meanMs = totalMs / loads
    const cut = this.#cut
    const halve = (fromMs: number): void => {
      this.#cut = { fromLimit: this.#limit, fromMs, others: this.#takenByOthers() }
      this.#cuts++
      this.#careful = true
      // The limit has grown since these loads began, so start from the number that ran then.
      const tooMany = Math.min(this.#limit, running, totalRunning / loads)
      this.#limit = Math.max(1, HARMLESS_LOADS - this.#takenByOthers(), tooMany / 2)
    }
    this.#round = newRound()
    this.#cut = undefined

    // A timeout hides how long the queue is, so this cut is never undone.
    if (slowFailures > loads * MOST_FAILING_SHARE) return halve(Infinity)
    const isFirst = this.#usualMs === undefined
    this.#usualMs = Math.min(this.#usualMs ?? Infinity, meanMs)
    if (quick > 0 || isFirst) return
    // The cut proves nothing if other resources have filled the room that it made.
    if (cut && meanMs > cut.fromMs * HELPED_SHARE && this.#takenByOthers() <= cut.others) {
      this.#usualMs = meanMs
      this.#limit = Math.max(this.#limit, cut.fromLimit)
    } else if (queued > running / 2) halve(meanMs)
  }

  #hear(now: number, running: number): void {
    const kept = 0.5 ** ((now - this.#heardAt) / HALF_LIFE_MS)
    const inUse = Math.max(FIRST_LIMIT, HEADROOM * running)
    if (this.#limit > inUse) this.#limit = Math.max(inUse, this.#limit * kept)
    this.#heardAt = now
    this.silentAt = now + SILENCE_MS
  }
}

const clamp = (value: number, least: number, most: number): number => Math.min(most, Math.max(least, value))
