import { firstValueFrom, fromEvent, isObservable, takeUntil } from 'rxjs'
import { clone } from '../encoding/capture.js'
import { keyId } from '../encoding/key.js'
import { classOf } from '../encoding/kinds.js'
import { CacheError } from '../machine/errors.js'
import type { Keyspace } from './keyspace.js'
import { productOf } from './product.js'
import type { Run } from './run.js'

const CALL = Symbol('call')

/** An AbortController is costly and most loaders ignore it, so it is made on first use. Spreading the context works. */
const LAZY_SIGNAL: PropertyDescriptor = {
  enumerable: true,
  get(this: { [CALL]: LoaderCall }) {
    return this[CALL].signal
  },
}

/** One call of `load` or `loadMany`, and the sorting of its outcome to the flights that it is for. */
export class LoaderCall {
  readonly #keyspace: Keyspace
  readonly #runs: readonly Run[]
  readonly #onEnd: () => void
  #wanted: number
  #startedAt: number | undefined
  #controller: AbortController | undefined
  #onAbort: ((error: CacheError) => void) | undefined

  /** `onEnd` is called once, when the loader has settled or nobody wants its outcome any more. */
  constructor(keyspace: Keyspace, runs: readonly Run[], onEnd: () => void) {
    this.#keyspace = keyspace
    this.#runs = runs
    this.#onEnd = onEnd
    this.#wanted = runs.length
    for (const run of runs) run.call = this
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal
  }

  start(background: boolean): void {
    if (this.#wanted === 0) return
    const { hub, settings } = this.#keyspace
    this.#startedAt = hub.clock.now()
    const single = settings.load !== undefined && this.#runs.length === 1
    const load = () =>
      hub.wrappers.length === 0 ? this.#invoke(single) : this.#invokeWrapped(single, background)
    load().then(
      (result) => this.#deliver(single ? [result] : this.#match(result)),
      (cause: unknown) => this.#deliver(this.#forAll(this.#failed(cause))),
    )
  }

  /** The signal is only aborted for the last key of a batch. */
  abort(run: Run, error: CacheError): void {
    if (this.#startedAt !== undefined)
      this.#report(run, error._tag === 'LoadTimedOut' ? 'timedOut' : 'aborted', error, this.#elapsedMs())
    run.call = undefined
    if (--this.#wanted > 0) return
    this.#onAbort?.(error)
    this.#controller ??= new AbortController()
    this.#controller.abort(error)
    this.#onEnd()
  }

  async #invokeWrapped(single: boolean, background: boolean): Promise<unknown> {
    const { hub, settings } = this.#keyspace
    const byWatch = this.#runs[0]?.party.kind === 'watch'
    const call = this.#withSignal({ resource: settings.name, keys: this.#runs.length, background, byWatch })
    let outcome: Promise<unknown> | undefined
    // A wrapper must see the end of a load that is given up, even if the loader never settles.
    let load = (): Promise<unknown> => {
      outcome = new Promise((resolve, reject) => {
        this.#onAbort = reject
        this.#invoke(single).then(resolve, reject)
      })
      outcome.catch(() => {})
      return outcome
    }
    for (const wrapper of hub.wrappers) {
      const inner = load
      load = async () => wrapper(call, inner)
    }
    await load()
    if (!outcome)
      throw new CacheError('InvalidOption', 'A function that was given to `wrapLoads` did not call `load`.')
    return outcome
  }

  #invoke(single: boolean): Promise<unknown> {
    const { settings, format } = this.#keyspace
    const previousOf = ({ cell: { fallback } }: Run) => fallback && format.asLoaded(fallback.value)
    const contextWith = <P>(previous: P) =>
      this.#withSignal({ deadline: Date.now() + settings.loadTimeoutMs, previous })
    try {
      // A loader may change its key, which must not change what the next load is given.
      const keys = this.#runs.map(({ cell }) => clone(cell.key))
      const result = single
        ? settings.load?.(keys[0], contextWith(previousOf(this.#runs[0] as Run)))
        : settings.loadMany?.(
            keys,
            contextWith(
              new Map(
                this.#runs.flatMap((run, index) =>
                  run.cell.fallback ? [[keys[index], previousOf(run)] as const] : [],
                ),
              ),
            ),
          )
      if (!isObservable(result)) return Promise.resolve(result)
      return firstValueFrom(result.pipe(takeUntil(fromEvent(this.signal, 'abort'))))
    } catch (cause) {
      return Promise.reject(cause)
    }
  }

  #withSignal<A extends object>(fields: A & { [CALL]?: LoaderCall }): A & { readonly signal: AbortSignal } {
    fields[CALL] = this
    return Object.defineProperty(fields, 'signal', LAZY_SIGNAL) as A & { readonly signal: AbortSignal }
  }

  /** Finds each key's outcome in what `loadMany` returned. */
  #match(result: unknown): unknown[] {
    const refuse = (problem: string): Failed[] => {
      const error = this.#keyspace.blame(new CacheError('InvalidValue', `\`loadMany\` ${problem}.`))
      return this.#forAll(new Failed(error))
    }
    if (Object.prototype.toString.call(result) !== '[object Map]') {
      return refuse(`must return a Map from key to value, and returned ${shapeOf(result)}`)
    }
    const outcomes = new Map<string | undefined, unknown>(this.#runs.map(({ cell }) => [cell.id, undefined]))
    for (const [key, outcome] of result as Map<unknown, unknown>) {
      const id = idOrNothing(key)
      // The Map is probably keyed by the wrong thing, so the keys that it leaves out must not be cached as missing.
      if (!outcomes.has(id))
        return refuse('returned a key that it was not asked for. Key the Map by the keys it is given')
      outcomes.set(id, isError(outcome) ? this.#failed(outcome) : outcome)
    }
    return this.#runs.map(({ cell }) => outcomes.get(cell.id))
  }

  #forAll(failed: Failed): Failed[] {
    return this.#runs.map(() => failed)
  }

  #failed(cause: unknown): Failed {
    return new Failed(
      new CacheError('LoadFailed', `The loader of "${this.#keyspace.settings.name}" failed.`, cause),
    )
  }

  #deliver(outcomes: readonly unknown[]): void {
    if (this.#wanted === 0) return
    const elapsedMs = this.#elapsedMs()
    const loadMs = Math.ceil(elapsedMs)
    this.#runs.forEach((run, index) => {
      if (run.call !== this) return
      run.call = undefined
      const outcome = outcomes[index]
      const product =
        outcome instanceof Failed ? outcome.error : productOf(this.#keyspace, run.cell.key, outcome, loadMs)
      if (product instanceof CacheError) this.#report(run, 'failed', product, elapsedMs)
      else this.#report(run, 'loaded', undefined, elapsedMs)
      run.loaded(product)
    })
    this.#onEnd()
  }

  #elapsedMs(): number {
    return this.#keyspace.hub.clock.now() - (this.#startedAt ?? 0)
  }

  #report(
    { cell }: Run,
    outcome: 'loaded' | 'failed' | 'timedOut' | 'aborted',
    error: CacheError | undefined,
    durationMs: number,
  ): void {
    const { meter } = this.#keyspace
    if (outcome === 'failed' || outcome === 'timedOut') meter.counts.failedLoads++
    meter.note('Load', cell.id, { outcome, error, durationMs })
  }
}

/** Sets a failure apart from any value that a loader can return. */
class Failed {
  readonly error: CacheError
  constructor(error: CacheError) {
    this.error = error
  }
}

const isError = (outcome: unknown): boolean =>
  outcome instanceof Error || Object.prototype.toString.call(outcome) === '[object Error]'

const shapeOf = (result: unknown): string =>
  result == null
    ? String(result)
    : `a value of type ${typeof result === 'object' ? classOf(result) : typeof result}`

function idOrNothing(key: unknown): string | undefined {
  try {
    return keyId(key)
  } catch {
    return undefined
  }
}
