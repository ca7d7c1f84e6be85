import { firstValueFrom, fromEvent, isObservable, takeUntil } from 'rxjs'
import { clone } from '../../encoding/deserialize.js'
import type { TypeRegistry } from '../../encoding/registry.js'
import { CacheError } from '../../machine/errors.js'
import type { Copy, EncodedValue } from '../../machine/model.js'
import type { LoadOutcome } from '../api/events.js'
import type { ResourceSettings } from '../api/settings.js'
import type { Runtime } from '../runtime/runtime.js'
import type { Meter } from '../runtime/telemetry.js'
import type { LoadCaller } from './caller-context.js'
import type { Definition } from './definition.js'
import { LoadFailure, outcomesOfMany } from './load-many.js'
import type { Lineage } from './lineage.js'
import { LoadScope, type SlotHolder } from './load-scope.js'
import type { LoadWrappers } from './wrappers.js'

export interface LoaderDeps {
  readonly settings: ResourceSettings
  readonly types: TypeRegistry
  readonly commitWithinMs: number
  readonly wrappers: LoadWrappers
  readonly runtime: Runtime
  readonly meter: Meter
}

/** One key of a loader call. */
export interface KeyLoad {
  readonly id: string
  readonly key: unknown
  readonly caller: LoadCaller
  /** The keys of one call have the same. */
  readonly definition: Definition
  /** The copy that the load replaces, if the loader may see it. */
  readonly previous: Copy | undefined
  /** Nobody waits for its value, which is not stored. It is no load to the stats or to the adaptive limit. */
  readonly isSpare?: true
  /** The call whose outcome it is waiting for. */
  call: LoaderCall | undefined
  /** The loader is about to be called. False if the load has been given up instead. */
  beforeCall?(): boolean
  /** `ranFor` is the caller in whose async context the loader ran. */
  loaded(outcome: EncodedValue | CacheError, lineage: Lineage | undefined, ranFor: LoadCaller): void
}

/** Whoever gave the call its slot. */
export interface CallOwner extends SlotHolder {
  /** The loader has settled, or nobody wants its outcome any more. There is no duration if it was cut short. */
  end(durationMs: number | undefined, failed: boolean): void
  /** The call has ended with no outcome, and its keys are to be loaded in smaller calls. */
  readonly split?: (() => void) | undefined
}

const CALL = Symbol('call')

/** An AbortController is costly and most loaders ignore it, so it is made on first use. Spreading the context works. */
const LAZY_SIGNAL: PropertyDescriptor = {
  enumerable: true,
  get(this: { [CALL]: LoaderCall }) {
    return this[CALL].signal
  },
}

/** One call of `load` or `loadMany`, and the sorting of its outcome to the keys that it is for. */
export class LoaderCall {
  readonly scope: LoadScope
  readonly #deps: LoaderDeps
  readonly #loads: readonly KeyLoad[]
  readonly #definition: Definition
  readonly #owner: CallOwner
  #wanted: number
  #startedAt: number | undefined
  #controller: AbortController | undefined
  #onAbort: ((error: CacheError) => void) | undefined

  constructor(deps: LoaderDeps, loads: readonly KeyLoad[], owner: CallOwner) {
    this.scope = new LoadScope(deps.runtime, deps.commitWithinMs, owner)
    this.#deps = deps
    this.#loads = loads
    this.#definition = (loads[0] as KeyLoad).definition
    this.#owner = owner
    this.#wanted = loads.length
    for (const load of loads) load.call = this
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal
  }

  start(background: boolean): void {
    if (this.#wanted > 0) this.scope.run(() => this.#run(background))
  }

  #run(background: boolean): void {
    const { settings, types, runtime } = this.#deps
    const loads = this.#loads
    const deliver = (outcomes: readonly unknown[]): void => this.#deliver(outcomes)
    this.#startedAt = runtime.clock.now()
    if (this.#definition.load && loads.length === 1) {
      return void this.#call(loads, background).then(
        (result) => deliver([result]),
        (cause: unknown) => deliver([LoadFailure.thrown(settings.name, cause)]),
      )
    }
    const loadMany = (some: readonly KeyLoad[]) => this.#call(some, background)
    void outcomesOfMany(loads, loadMany, settings.name, types).then(deliver)
  }

  /** The signal is only aborted for the last key of a batch. */
  abort(load: KeyLoad, error: CacheError): void {
    if (this.#startedAt !== undefined)
      this.#report(load, error._tag === 'LoadTimedOut' ? 'timedOut' : 'aborted', error, this.#elapsedMs())
    load.call = undefined
    if (--this.#wanted === 0) this.#giveUp(error)
  }

  /** Gives up a call for several keys, and has them loaded in smaller ones. False for any other call. */
  split(reason: CacheError): boolean {
    if (this.#loads.length < 2 || !this.#owner.split) return false
    for (const load of this.#loads) if (load.call === this) load.call = undefined
    this.#wanted = 0
    this.#giveUp(reason)
    this.#owner.split()
    return true
  }

  #giveUp(error: CacheError): void {
    this.scope.close()
    this.#onAbort?.(error)
    this.#controller ??= new AbortController()
    this.#controller.abort(error)
    this.#owner.end(error._tag === 'LoadTimedOut' ? this.#elapsedMs() : undefined, true)
  }

  #call(loads: readonly KeyLoad[], background: boolean): Promise<unknown> {
    const { wrappers, settings } = this.#deps
    if (this.#wanted === 0) return Promise.reject(this.signal.reason)
    if (wrappers.isEmpty) return this.#invoke(loads)
    const byWatch = loads[0]?.caller.kind === 'watch'
    const about = this.#withSignal({ resource: settings.name, keys: loads.length, background, byWatch })
    // A wrapper must see the end of a load that is given up, even if the loader never settles.
    return wrappers.around(
      about,
      () =>
        new Promise((resolve, reject) => {
          this.#onAbort = reject
          this.#invoke(loads).then(resolve, reject)
        }),
    )
  }

  #invoke(loads: readonly KeyLoad[]): Promise<unknown> {
    const { settings, types } = this.#deps
    const definition = this.#definition
    const { values } = definition.entries
    const deadline = Date.now() + settings.loadTimeoutMs
    if (loads[0]?.beforeCall?.() === false) return Promise.reject(this.signal.reason)
    try {
      // A loader may change its key, which must not change what the next load is given.
      const keys = loads.map(({ key }) => clone(key, types))
      let result: unknown
      if (definition.load && this.#loads.length === 1) {
        const copy = loads[0]?.previous
        result = definition.load(
          keys[0],
          this.#withSignal({ deadline, previous: copy && values.asLoaded(copy.value) }),
        )
      } else {
        const previous = new Map<unknown, unknown>()
        loads.forEach(
          ({ previous: copy }, index) => copy && previous.set(keys[index], values.asLoaded(copy.value)),
        )
        result = definition.loadMany?.(keys, this.#withSignal({ deadline, previous }))
      }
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

  #deliver(outcomes: readonly unknown[]): void {
    if (this.#wanted === 0) return
    const elapsedMs = this.#elapsedMs()
    const lineage = this.scope.close()
    this.#loads.forEach((load, index) => {
      if (load.call !== this) return
      load.call = undefined
      const outcome = outcomes[index]
      const encoded =
        outcome instanceof LoadFailure
          ? outcome.error
          : this.#definition.entries.encode('load', load.key, outcome, Math.ceil(elapsedMs))
      if (encoded instanceof CacheError) this.#report(load, 'failed', encoded, elapsedMs)
      else this.#report(load, 'loaded', undefined, elapsedMs)
      load.loaded(encoded, lineage, (this.#loads[0] as KeyLoad).caller)
    })
    this.#owner.end(elapsedMs, outcomes[0] instanceof LoadFailure)
  }

  #elapsedMs(): number {
    return this.#deps.runtime.clock.now() - (this.#startedAt ?? 0)
  }

  #report(
    { id, isSpare }: KeyLoad,
    outcome: LoadOutcome,
    error: CacheError | undefined,
    durationMs: number,
  ): void {
    if (isSpare) return
    const { meter } = this.#deps
    if (outcome === 'failed' || outcome === 'timedOut') meter.count('failedLoads', id)
    if (outcome !== 'aborted') meter.timeLoad(durationMs)
    meter.note('Load', id, { outcome, error, durationMs })
  }
}
