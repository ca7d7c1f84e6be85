// DataLoader and its like run one batch in the async context of the first caller, so only that load sees the batch's reads.
// The others wait for a promise that this load makes or settles. That shows whose parts they must take too.
import { watchPromises } from '../runtime/async-context.js'

export interface Borrower {
  readonly open: boolean
  borrowFrom(lender: this): void
}

const LOAD = Symbol('load')

/** Follows promises from one load to another, until the function that it returns is called. */
export function followPromises<Load extends Borrower>(currentLoad: () => Load | undefined): () => void {
  /** It has the load that settled it, or until then the one that made it. */
  type Marked = Promise<unknown> & { [LOAD]?: Load }
  return watchPromises({
    init(promise: Marked, parent: Marked | undefined) {
      const load = currentLoad()
      if (!load) return
      promise[LOAD] = load
      const lender = parent?.[LOAD]
      if (lender && lender !== load) load.borrowFrom(lender)
    },
    settled(promise: Marked) {
      const maker = promise[LOAD]
      if (!maker?.open) return
      const load = currentLoad()
      if (!load || load === maker) return
      promise[LOAD] = load
      maker.borrowFrom(load)
    },
  })
}
