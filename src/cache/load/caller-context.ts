/** A browser has none, and no async context either. It is not imported, so that the main entry bundles for one. */
const asyncHooks = (globalThis as Partial<typeof globalThis>).process?.getBuiltinModule?.('node:async_hooks')

const SETTLED = Promise.resolve()

/** The async context of whoever a load is for: one read, one `getMany` or one watch. */
export class CallerContext {
  readonly kind: 'caller' | 'preload' | 'watch'
  readonly #scope = asyncHooks && new asyncHooks.AsyncResource('FreshetCaller')

  constructor(kind: CallerContext['kind'] = 'caller') {
    this.kind = kind
  }

  /** Runs the job a microtask later, in the context in which this was made. */
  run(job: () => void): void {
    const scope = this.#scope
    void SETTLED.then(scope ? () => scope.runInAsyncScope(job) : job)
  }
}
