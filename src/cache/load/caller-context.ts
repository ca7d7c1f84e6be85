import { snapshot } from '../runtime/async-context.js'
import type { Definition } from './definition.js'

const SETTLED = Promise.resolve()

/** Whoever a load is for: one read, one `getMany` or one watch. A `nested` read is one that a loader makes. */
export interface LoadCaller {
  readonly kind: 'caller' | 'nested' | 'preload' | 'watch'
  /** Without one, the resource's first definition applies. */
  readonly definition: Definition | undefined
  /** Whether its read is over, so that what its loader needs may be gone. */
  readonly hasLeft: boolean
  /** Runs the job a microtask later, in the caller's async context. */
  run(job: () => void): void
}

/** Whether its loader came with a read that has returned, and so must not be called. */
export const isOrphan = ({ hasLeft, definition }: LoadCaller): boolean =>
  hasLeft && definition?.atCallSite === true

/** The async context in which it is made. */
export class CallerContext implements LoadCaller {
  readonly kind: LoadCaller['kind']
  readonly definition: Definition | undefined
  hasLeft = false
  readonly #snapshot = snapshot()

  constructor(kind: LoadCaller['kind'] = 'caller', definition?: Definition) {
    this.kind = kind
    this.definition = definition
  }

  run(job: () => void): void {
    void SETTLED.then(() => this.#snapshot.runInAsyncScope(job))
  }
}
