import { snapshot } from '../runtime/async-context.js'

const SETTLED = Promise.resolve()

/** Whoever a load is for: one read, one `getMany` or one watch. A `nested` read is one that a loader makes. */
export interface LoadCaller {
  readonly kind: 'caller' | 'nested' | 'preload' | 'watch'
  /** Runs the job a microtask later, in the caller's async context. */
  run(job: () => void): void
}

/** The async context in which it is made. */
export class CallerContext implements LoadCaller {
  readonly kind: LoadCaller['kind']
  readonly #snapshot = snapshot()

  constructor(kind: LoadCaller['kind'] = 'caller') {
    this.kind = kind
  }

  run(job: () => void): void {
    void SETTLED.then(() => this.#snapshot.runInAsyncScope(job))
  }
}
