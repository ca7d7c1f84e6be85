// Watches the server and the setup, and invalidates everything whenever changes may have gone unsent.
import { hash } from 'node:crypto'
import type { Database, Server, Slot } from './database.js'
import { FeedError, isOutage } from './errors.js'
import type { FeedCap } from './feed-cap.js'
import type { Invalidator } from './invalidator.js'
import type { Settings } from './options.js'
import type { Reporter } from './reporter.js'
import { checkSetup, columnWarnings, LIMIT_WAL } from './setup.js'

const UNLIMITED_WAL = `If no process reads the slot, its WAL can fill PostgreSQL's disk. Run:\n\n${LIMIT_WAL.join('\n')}\n`

export class Monitor {
  /** Names the followed tables and their columns, as they were at the last check. */
  schema = ''
  readonly #database: Database
  readonly #settings: Settings
  readonly #invalidator: Invalidator
  readonly #reporter: Reporter
  readonly #cap: FeedCap
  #setup: 'unchecked' | 'right' | 'wrong' = 'unchecked'
  /** The position of the unread slot for which everything has been invalidated. Reading it may keep failing. */
  #freshAt: string | null | undefined

  constructor(
    database: Database,
    settings: Settings,
    invalidator: Invalidator,
    reporter: Reporter,
    cap: FeedCap,
  ) {
    this.#database = database
    this.#settings = settings
    this.#invalidator = invalidator
    this.#reporter = reporter
    this.#cap = cap
  }

  /** Gives the server, and the slot. Throws if the setup is wrong. `pid` is that of this feed's own stream. */
  async look(pid?: number): Promise<{ server: Server; slot: Slot }> {
    const server = await this.#database.server().catch((error: unknown) => {
      this.#reporter.measure(undefined)
      // A server that refuses the feed's role still takes the application's writes.
      if (isOutage(error as FeedError)) this.#cap.lift()
      else this.#cap.noteLag()
      throw error
    })
    this.#reporter.measure(server)
    // The process that has the slot checks the setup for all.
    const checked =
      this.#setup === 'right' && server.slot?.pid && server.slot.pid !== pid ? server.slot : undefined
    const slot = checked ?? (await this.#check(server))
    this.#cap.noteLag()
    return { server, slot }
  }

  /**
   * Nobody knows what changed before a slot was made. This must come before the slot is read, which would hide from
   * the next process that it was new. Gives whether it was.
   */
  async coverIfNew(slot: Slot): Promise<boolean> {
    if (!slot.unread || slot.confirmed === this.#freshAt) return false
    await this.#invalidator.invalidateAll('newSlot')
    // The slot then stops being `unread`, even if no row ever changes.
    await this.#database.writeMark('')
    this.#freshAt = slot.confirmed
    return true
  }

  /** If the slot is unread after this, the server has crashed, which can undo commits whose values were cached. */
  noteRead(): void {
    this.#freshAt = undefined
  }

  async #check(server: Server): Promise<Slot> {
    const before = this.#setup
    const { slot, tables } = await checkSetup(this.#database, server, this.#settings).catch(
      async (error: unknown) => {
        if (!(error instanceof FeedError) || error._tag !== 'SetupNeeded') throw error
        this.#setup = 'wrong'
        this.#cap.noteBroken()
        // A process that starts with a wrong option must not empty the cache of the others.
        const missed = before === 'right' || (before === 'unchecked' && server.slot?.lost)
        // If it fails, the cache replays it. The fault in the setup is the error to report.
        if (missed) await this.#invalidator.invalidateAll('setup').catch(() => undefined)
        throw error
      },
    )
    if (before !== 'right' && !server.limitsWal)
      this.#reporter.emit({ _tag: 'Warning', message: UNLIMITED_WAL })
    if (before !== 'right')
      for (const message of columnWarnings(tables, this.#settings))
        this.#reporter.emit({ _tag: 'Warning', message })
    const schema = tables.map(({ oid, schema, name, entries, columnRevisions }) => [
      oid,
      schema,
      name,
      entries,
      columnRevisions,
    ])
    // The routes change first, so that whatever the old ones passed over is covered.
    this.#invalidator.route(tables)
    this.schema = hash('sha256', JSON.stringify(schema), 'base64url')
    if (before === 'wrong') await this.#invalidator.invalidateAll('setup')
    this.#setup = 'right'
    return slot
  }
}
