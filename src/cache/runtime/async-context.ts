// Which load and which transactions the running code belongs to.

/** A browser has none, and no async context either. It is not imported, so that the main entry bundles for one. */
const asyncHooks = (globalThis as Partial<typeof globalThis>).process?.getBuiltinModule?.('node:async_hooks')

export const hasAsyncContext = asyncHooks !== undefined

/** Runs a job in the async context in which this was made. */
export interface Snapshot {
  runInAsyncScope<Args extends unknown[], R>(job: (...args: Args) => R, self?: undefined, ...args: Args): R
}

const NO_SNAPSHOT: Snapshot = { runInAsyncScope: (job, _self, ...args) => job(...args) }

export const snapshot = (): Snapshot => (asyncHooks ? new asyncHooks.AsyncResource('Freshet') : NO_SNAPSHOT)

const atImport = snapshot()

/** Runs a job outside its caller's async context, so that background work joins no request's trace. */
export const detached = <R>(job: () => R): R => atImport.runInAsyncScope(job)

export interface PromiseHooks {
  /** `parent` is the promise that `promise` continues, by `then` or `await`. */
  init(promise: Promise<unknown>, parent: Promise<unknown> | undefined): void
  settled(promise: Promise<unknown>): void
  /** A job that will settle `promise` begins. */
  before(promise: Promise<unknown>): void
  after(): void
}

const NOTHING_TO_STOP = (): void => {}

/** Calls the hooks for every promise, until the function that it returns is called. Only Node can do that. */
export function watchPromises(hooks: PromiseHooks): () => void {
  if (!asyncHooks) return NOTHING_TO_STOP
  try {
    return process.getBuiltinModule('node:v8').promiseHooks.createHook(hooks) as () => void
  } catch {
    return NOTHING_TO_STOP
  }
}

/**
 * A value for each async context, such as the load that it belongs to. On Node 20 an `AsyncLocalStorage` slows every
 * promise of the process by a third, so it is switched off whenever no value is in use.
 */
export class AsyncValue<A> {
  readonly #storage = asyncHooks && new asyncHooks.AsyncLocalStorage<A | undefined>()
  #inUse = 0

  /** It may be one whose use has ended. */
  get current(): A | undefined {
    return this.#inUse === 0 ? undefined : this.#storage?.getStore()
  }

  /** The value is in use until `end` is called. */
  begin<R>(value: A, job: () => R): R {
    this.#inUse++
    return this.#storage ? this.#storage.run(value, job) : job()
  }

  /** Runs a job with no value, and with the rest of its async context. */
  without<R>(job: () => R): R {
    return this.#storage && this.current !== undefined ? this.#storage.run(undefined, job) : job()
  }

  end(): void {
    if (--this.#inUse > 0) return
    try {
      this.#storage?.disable()
    } catch {
      // workerd cannot switch it off, and has no need to.
    }
  }
}

/** The `LoadScope` that the running code belongs to. */
export const loadScopes = new AsyncValue<unknown>()
