// The transactions that the running code is inside.
import type { Copy } from '../../machine/model.js'
import { keyLabel, labelsOf, resourceLabel } from '../../machine/parts.js'
import { AsyncValue } from '../runtime/async-context.js'
import { CallerContext } from './caller-context.js'

/** The label of a write that reaches all resources. None has an empty name. */
export const EVERY_VALUE = resourceLabel('')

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
  /** The labels of the held writes. Inner and outer ones may be one transaction of the database, so they share these. */
  readonly #written: Set<string>

  constructor(owner: object) {
    const outer = currentTransaction(owner)
    this.owner = owner
    this.outside = outer?.outside ?? new CallerContext()
    this.#outer = outer
    this.#written = outer ? outer.#written : new Set()
  }

  /** Whether it is running, or belongs to one that is. */
  get open(): boolean {
    return this.running || this.#outer?.open === true
  }

  /** Whether a held write will reach the key, by its name, or by a tag or a part of its copy. */
  reaches(resource: string, id: string, copy: Copy | undefined): boolean {
    if (this.#written.size === 0) return false
    const own = [EVERY_VALUE, resourceLabel(resource), keyLabel(resource, id)]
    return own.concat((copy && labelsOf(copy.meta)) ?? []).some((label) => this.#written.has(label))
  }

  run<A>(work: () => A): A {
    return transactions.begin([this, ...(transactions.current ?? []).filter(({ running }) => running)], work)
  }

  hold(labels: readonly string[], send: () => Promise<unknown>): void {
    for (const label of labels) this.#written.add(label)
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
