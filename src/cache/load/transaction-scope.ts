// The transactions that the running code is inside.
import { AsyncValue } from '../runtime/async-context.js'
import type { CallerContext } from './caller-context.js'

export interface Transaction {
  /** Stands for the cache. */
  readonly owner: object
  open: boolean
  /** The async context in which it was begun. */
  readonly outside: CallerContext
  /** Each sends one held write. */
  readonly writes: (() => Promise<unknown>)[]
  /** Jobs that must not run inside it. They run in `outside` once its writes are done. */
  readonly afterwards: (() => void)[]
}

/** There is at most one open transaction for each cache. */
const transactions = new AsyncValue<readonly Transaction[]>()

export const currentTransaction = (owner: object): Transaction | undefined =>
  transactions.current?.find((each) => each.open && each.owner === owner)

export const beginTransaction = <A>(transaction: Transaction, work: () => A): A =>
  transactions.begin([transaction, ...(transactions.current ?? []).filter(({ open }) => open)], work)

export function endTransaction(transaction: Transaction): void {
  transaction.open = false
  transactions.end()
}
