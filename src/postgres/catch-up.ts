// `feed.caughtUp`. A process writes a mark to PostgreSQL's log. The reader of the slot meets it after all earlier commits,
// and makes a record of that name once it has invalidated them.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import * as E from 'fp-ts/lib/Either.js'
import type { Core } from '../cache/core.js'
import { CONFIRMED_MS } from '../machine/copy.js'
import { CacheError } from '../machine/errors.js'
import { systemClock } from '../time/clock.js'
import type { Database } from './database.js'
import { FeedError } from './errors.js'
import type { PartRecords } from './track/records.js'

/** A reader may die before it answers a mark, so a caller who still waits has another written. */
const REPEAT_MS = 1000
/** While this many marks are unanswered, new callers wait for the next repeat. */
const MOST_OPEN_MARKS = 8
const LONGEST_PAUSE_MS = 25
export const ANSWER_KEPT_MS = 10_000

interface Mark {
  readonly id: string
  readonly number: number
  readonly writtenAt: number
  answeredAt?: number
}

interface Waiter {
  /** The number of the first mark that was written after its call. */
  readonly needs: number
  settle(error?: Error): void
}

/** A mark reaches the readers of all slots of the database. */
export const isMarkOf = (slot: string, mark: string): boolean => mark.startsWith(`${slot} `)

const closed = (): FeedError => new FeedError('Closed', 'The feed is closed.')

export class CatchUp {
  readonly #core: Core
  readonly #database: Database
  readonly #records: PartRecords
  readonly #slot: string
  readonly #waiters = new Set<Waiter>()
  #marks: Mark[] = []
  #written = 0
  #running = false
  #closed = false
  #failure: unknown

  constructor(core: Core, database: Database, records: PartRecords, slot: string) {
    this.#core = core
    this.#database = database
    this.#records = records
    this.#slot = slot
  }

  wait(deadlineMs: number): Promise<void> {
    if (this.#closed) return Promise.reject(closed())
    return new Promise((resolve, reject) => {
      const waiter: Waiter = {
        needs: this.#written + 1,
        settle: (error) => {
          cancel()
          this.#waiters.delete(waiter)
          if (error) reject(error)
          else resolve()
        },
      }
      const late = (): CacheError =>
        new CacheError(
          'DeadlineExceeded',
          `The feed of slot "${this.#slot}" has not caught up within ${deadlineMs} ms.`,
          this.#failure,
        )
      const cancel = systemClock.timer(() => waiter.settle(late()), deadlineMs)
      this.#waiters.add(waiter)
      if (!this.#running) void this.#run()
    })
  }

  close(): void {
    this.#closed = true
    for (const waiter of this.#waiters) waiter.settle(closed())
  }

  async #run(): Promise<void> {
    this.#running = true
    for (let pauseMs = 1; this.#waiters.size > 0; pauseMs = Math.min(1.5 * pauseMs, LONGEST_PAUSE_MS)) {
      try {
        if (this.#wantsMark()) await this.#writeMark()
        await sleep(pauseMs)
        if (await this.#settleAnswered()) pauseMs = 1
      } catch (cause) {
        this.#failure = cause
        await sleep(LONGEST_PAUSE_MS * 4)
      }
    }
    this.#marks = []
    this.#failure = undefined
    this.#running = false
  }

  #wantsMark(): boolean {
    const latest = this.#marks.at(-1)
    if (!latest || performance.now() >= latest.writtenAt + REPEAT_MS) return true
    return (
      this.#marks.length < MOST_OPEN_MARKS && [...this.#waiters].some(({ needs }) => needs > latest.number)
    )
  }

  async #writeMark(): Promise<void> {
    const mark = {
      id: `${this.#slot} ${randomUUID()}`,
      number: ++this.#written,
      writtenAt: performance.now(),
    }
    await this.#database.writeMark(mark.id)
    const [oldest] = this.#waiters
    this.#marks = [...this.#marks, mark].filter(({ number }) => number >= (oldest?.needs ?? 0))
  }

  /** Gives whether any mark is done. */
  async #settleAnswered(): Promise<boolean> {
    const open = this.#marks.filter(({ answeredAt }) => answeredAt === undefined)
    const found = await this.#records.existing(open.map(({ id }) => id))
    if (found instanceof CacheError) throw found
    for (const mark of open) if (found.includes(mark.id)) mark.answeredAt = performance.now()
    // The notices of the invalidations may still be on their way here. Without a heartbeat, the copies must lapse.
    const hasHeardAll = found.length > 0 && E.toUnion(await this.#core.gateway.session.heartbeat()()) === true
    const doneBy = performance.now() - (hasHeardAll ? 0 : CONFIRMED_MS)
    const done = this.#marks.findLast(({ answeredAt = Infinity }) => answeredAt <= doneBy)
    if (!done) return false
    this.#marks = this.#marks.filter(({ number }) => number > done.number)
    for (const waiter of this.#waiters) if (waiter.needs <= done.number) waiter.settle()
    return true
  }
}
