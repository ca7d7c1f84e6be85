// DataLoader and its like run one batch in the async context of the first caller, so only that load sees the batch's reads.
// The others wait for a promise that this load makes or settles. That shows whose parts they must take too.
import { watchPromises } from '../runtime/async-context.js'

export interface Borrower {
  readonly open: boolean
  readonly hasParts: boolean
  borrowFrom(lender: this, through: Promise<unknown>): void
}

const LOAD = Symbol('load')
const BEFORE_PARTS = Symbol('beforeParts')

/**
 * Whether the promise settled before its load had read anything, as that of a connection does. Ask when the borrower
 * ends, since a promise that is resolved with another one settles a second time.
 */
export const lendsNothing = (promise: Promise<unknown> & { [BEFORE_PARTS]?: boolean }): boolean =>
  promise[BEFORE_PARTS] === true

/** A promise that has settled with such a value lends nothing, from the next microtask on. */
export function lendNothingIf(
  promise: Promise<unknown> & { [BEFORE_PARTS]?: boolean },
  holdsNoData: (value: unknown) => boolean,
): void {
  promise.then(
    (value) => (promise[BEFORE_PARTS] ||= holdsNoData(value)),
    () => undefined,
  )
}

/** The load that made a promise which has not settled yet, if one did. */
export const makerOf = (promise: Promise<unknown> & { [LOAD]?: object }): object | undefined => promise[LOAD]

/** Follows promises from one load to another, until the function that it returns is called. */
export function followPromises<Load extends Borrower>(currentLoad: () => Load | undefined): () => void {
  /** It has the load that settled it, or until then the one that made it. */
  type Marked = Promise<unknown> & { [LOAD]?: Load; [BEFORE_PARTS]?: boolean }
  /**
   * The load for whose promise the running job works, until that job makes a promise. When a promise is resolved with
   * another, a job calls `then` on that one, and from Node 24 on it does so in the async context of whoever resolved it.
   */
  let waiter: Load | undefined
  const borrow = (load: Load | undefined, parent: Marked | undefined): void => {
    const lender = parent?.[LOAD]
    if (load && lender && lender !== load) load.borrowFrom(lender, parent)
  }
  return watchPromises({
    before(promise: Marked) {
      waiter = promise[LOAD]
    },
    after() {
      waiter = undefined
    },
    init(promise: Marked, parent: Marked | undefined) {
      const load = currentLoad()
      if (load) promise[LOAD] = load
      borrow(load, parent)
      if (waiter !== load) borrow(waiter, parent)
      waiter = undefined
    },
    settled(promise: Marked) {
      const maker = promise[LOAD]
      if (!maker) return
      const load = currentLoad()
      promise[BEFORE_PARTS] = !maker.hasParts && !load?.hasParts
      if (!maker.open || !load || load === maker) return
      promise[LOAD] = load
      maker.borrowFrom(load, promise)
    },
  })
}
