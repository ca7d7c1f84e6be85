// Invalidates the parts of the definitions that have changed. Only the reader of the slot does so.
import type { Database } from '../database.js'
import type { Announcer } from './announcer.js'
import { compare, type Definitions, readDefinitions } from './definitions.js'
import { ANY_CHANGE, ANY_DEFINITION, definitionId } from './names.js'
import type { PartRecords } from './records.js'

/** With very many tables a look is slow, and the regular ones then take no more than this share of the time. */
const MOST_BUSY_SHARE = 0.05

export class DefinitionWatch {
  readonly #database: Database
  readonly #publication: string
  readonly #records: PartRecords
  readonly #announcer: Announcer
  #known: Definitions | undefined
  #running: Promise<unknown> = Promise.resolve()
  #next: Promise<void> | undefined
  #restsUntil = 0

  constructor(database: Database, publication: string, records: PartRecords, announcer: Announcer) {
    this.#database = database
    this.#publication = publication
    this.#records = records
    this.#announcer = announcer
  }

  /** Names the definitions up to which everything has been invalidated. */
  get digest(): string {
    return this.#known?.digest ?? ''
  }

  /** Begins a turn. `digest` is the one that the reader before has left, if any has. */
  async resume(digest: string | undefined): Promise<void> {
    await this.#running
    const current = await readDefinitions(this.#database, this.#publication)
    this.#announcer.forgetTables()
    if (current.digest !== digest) await this.#records.invalidateAll()
    this.#known = current
  }

  /** Handles every change before the call. Those who ask during a look share the next one. */
  look(): Promise<void> {
    if (this.#next) return this.#next
    const next = (this.#next = this.#running.then(() => {
      this.#next = undefined
      return this.#look()
    }))
    this.#running = next.catch(() => undefined)
    return next
  }

  async lookIfDue(): Promise<void> {
    if (performance.now() >= this.#restsUntil) await this.look()
  }

  async #look(): Promise<void> {
    const beganAt = performance.now()
    const current = await readDefinitions(this.#database, this.#publication)
    this.#restsUntil = beganAt + (performance.now() - beganAt) / MOST_BUSY_SHARE
    const known = this.#known as Definitions
    if (current.digest === known.digest) return
    const { all, changed } = compare(known, current)
    const names = current.ofTheRest === known.ofTheRest ? changed : all
    // First, so that whatever was announced under an old name is covered.
    this.#announcer.forgetTables()
    await this.#records.invalidate([ANY_CHANGE, ANY_DEFINITION, ...names.map(definitionId)])
    this.#known = current
  }
}
