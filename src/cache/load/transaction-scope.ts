// The transactions that the running code is inside.
import { AsyncValue } from '../runtime/async-context.js'
import { CallerContext } from './caller-context.js'

/** Innermost first. */
const transactions = new AsyncValue<readonly Transaction[]>()

export const currentTransaction = (owner: object): Transaction | undefined =>
  transactions.current?.find((each) => each.running && each.owner === owner)

/** One call of `cache.transaction`. An inner call has its own, since it may outlive the outer one. */
export class Transaction {
  /** Whether its function has yet to settle. */
  running = true
  /** Stands for the cache. */
  readonly owner: object
  /** The async context in which the outermost one was begun. */
  readonly outside: CallerContext
  /** Each sends one held write. */
  readonly writes: (() => Promise<unknown>)[] = []
  /** Jobs that must not run inside it. They run in `outside` once its writes are done. */
  readonly afterwards: (() => void)[] = []
  readonly #outer: Transaction | undefined
  readonly #outermost: Transaction
  #hasWritten = false

  constructor(owner: object) {
    const outer = currentTransaction(owner)
    this.owner = owner
    this.outside = outer?.outside ?? new CallerContext()
    this.#outer = outer
    this.#outermost = outer ? outer.#outermost : this
  }

  /** Whether it is running, or belongs to one that is. */
  get open(): boolean {
    return this.running || this.#outer?.open === true
  }

  /** Inner and outer ones may be the same transaction of the database, so a write in any of them counts. */
  get hasWritten(): boolean {
    return this.#outermost.#hasWritten
  }

  run<A>(work: () => A): A {
    return transactions.begin([this, ...(transactions.current ?? []).filter(({ running }) => running)], work)
  }

  hold(send: () => Promise<unknown>): void {
    this.#outermost.#hasWritten = true
    this.writes.push(send)
  }

  /** If an outer one is still running, that takes over the writes and the jobs. */
  end(): void {
    this.running = false
    transactions.end()
    let heir = this.#outer
    while (heir && !heir.running) heir = heir.#outer
    if (!heir) return
    for (const send of this.writes.splice(0)) heir.writes.push(send)
    for (const job of this.afterwards.splice(0)) heir.afterwards.push(job)
  }
}
