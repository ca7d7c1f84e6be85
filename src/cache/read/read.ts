// One call of `get`, `getMany` or the like, from the keys that the local tier lacks to a value or an error for each.
import { clone } from '../../encoding/deserialize.js'
import type { TypeRegistry } from '../../encoding/registry.js'
import { invalidValue } from '../../encoding/value.js'
import { confirmedAt, deadAt } from '../../machine/copy.js'
import { CacheError, closedError } from '../../machine/errors.js'
import type { Answer, Copy, Need } from '../../machine/model.js'
import type { ReadSettings, ResourceSettings } from '../api/settings.js'
import { fits } from '../entry/call-terms.js'
import { CallerContext } from '../load/caller-context.js'
import { type Definition, keysPerLoad } from '../load/definition.js'
import type { LoadLimiter } from '../load/limiter.js'
import { currentLoad, type LoadScope } from '../load/load-scope.js'
import type { PrivateKey } from '../load/private-loads.js'
import { currentTransaction, type Transaction } from '../load/transaction-scope.js'
import { onAbort } from '../runtime/abort.js'
import { detached } from '../runtime/async-context.js'
import type { Runtime } from '../runtime/runtime.js'
import type { PendingTimer, Timers, TimerTarget } from '../runtime/timers.js'
import { KeyReader, type ParentRead, type ReaderDeps } from './key-reader.js'
import type { Sampling } from './sampling.js'

export interface ReadDeps extends ReaderDeps {
  readonly settings: ResourceSettings
  readonly definition: Definition
  readonly types: TypeRegistry
  readonly deadlines: Timers
  readonly sampling: Sampling<ReadDeps>
  readonly limiterOf: (id: string) => LoadLimiter
  readonly loadPrivately: (keys: readonly PrivateKey[], caller: CallerContext, definition: Definition) => void
}

/** Gets one outcome for each key, with the index that the key was added under. */
export interface Receiver {
  /** `mixed`: the value was built from two values of one part, because a write came between them. */
  value(shared: unknown, index: number, mixed: boolean): void
  error(error: CacheError, index: number): void
}

/** Whether the caller is inside a loader or a transaction. Its reads must then skip the fast path for local hits. */
export const needsTracking = (runtime: Runtime): boolean =>
  currentLoad() !== undefined || currentTransaction(runtime) !== undefined

/** Makes the value that a loader has read a part of its own. `copy` is absent if that value is not in the store. */
export function addPart(
  { settings, keys, client }: ReadDeps,
  load: LoadScope,
  id: string,
  copy: Copy | undefined,
): void {
  const { now, notices } = keys.context()
  load.partsRead?.add(settings.name, settings.version, id, copy, copy ? confirmedAt(copy, notices) : now)
  if (copy?.stamp && deadAt(copy) < now + load.commitWithinMs)
    client.keep(id, copy.meta.parts ?? [], load.commitWithinMs)
}

/** It owns what its keys share: the deadline, the signal and the caller's async context. */
export class Read implements ParentRead, TimerTarget {
  readonly deps: ReadDeps
  readonly definition: Definition
  readonly need: Need
  takesFallback = false
  readonly load = currentLoad()
  readonly transaction: Transaction | undefined
  readonly #settings: ReadSettings
  readonly #receiver: Receiver
  #context: CallerContext | undefined
  #readers: KeyReader[] | undefined
  #waiting = 0
  /** Whether a key of a nested read has failed, which ends that read. */
  #hasFailed = false
  #alone: KeyReader[] | undefined
  #deadlineAt = Infinity
  #timer: PendingTimer | undefined
  #stopListening: (() => void) | undefined

  constructor(deps: ReadDeps, settings: ReadSettings, receiver: Receiver, context?: CallerContext) {
    this.deps = deps
    const { load, entries = deps.definition.entries } = settings
    this.definition = load ? { load, loadMany: undefined, entries, atCallSite: true } : deps.definition
    this.need = settings.need
    this.transaction = currentTransaction(deps.runtime)
    this.#settings = settings
    this.#receiver = receiver
    this.#context = context
  }

  /** It is first asked for during the caller's own call. */
  get context(): CallerContext {
    return (this.#context ??= new CallerContext(this.load ? 'nested' : 'caller', this.definition))
  }

  get isPart(): boolean {
    return this.load !== undefined && this.#settings.tracked && this.deps.settings.tracked
  }

  get audit(): number | false {
    return (this.#settings.terms?.audit as number | false | undefined) ?? this.deps.settings.audit
  }

  get #deadlineMs(): number {
    return this.#settings.deadlineMs ?? 2 * this.deps.settings.loadTimeoutMs
  }

  add(id: string, key: unknown, index: number): this {
    // The caller may change its key object afterwards, and the loader would then load the wrong thing for this id.
    const reader = new KeyReader(this, id, clone(key, this.deps.types), index)
    if (this.#readers) this.#readers.push(reader)
    // V8 would come to allocate a literal in the old generation; see `docs/design.md`.
    else this.#readers = Array(reader)
    this.#waiting++
    return this
  }

  /** Sends the keys on their way. Some may be answered before it returns. */
  start(): this {
    const { runtime, settings, deadlines } = this.deps
    const { signal } = this.#settings
    const readers = this.#readers ?? []
    const refusal = !runtime.lifecycle.admitsReads
      ? closedError()
      : signal?.aborted
        ? this.#aborted()
        : undefined
    if (refusal) {
      for (const reader of readers) reader.refuse(refusal)
      return this
    }
    // The caller is a loader of another cache, which will not hear of later writes. So the copy is checked first.
    if (this.isPart && this.load?.owner !== runtime)
      for (const { id } of readers) this.deps.keys.hear(id, 'doubted')
    // The keys of one call reach the store together, so that those it lacks share a call of `loadMany`.
    const together = keysPerLoad(this.definition, settings)
    for (let index = 0; index < readers.length; index++)
      readers[index]?.start(index + 1 < readers.length && (index + 1) % together !== 0)
    if (this.#waiting === 0) return this

    this.#context = this.context
    if (!this.#hasFailed) this.load?.beginWait(readers)
    const now = Math.ceil(runtime.clock.now())
    const softMs = this.need === 'any' ? (settings.softTimeoutMs ?? Infinity) : Infinity
    this.#deadlineAt = now + this.#deadlineMs
    this.#timer = deadlines.set(Math.min(now + softMs, this.#deadlineAt), this)
    if (signal?.aborted) this.abort()
    else if (signal) this.#stopListening = onAbort(signal, () => this.abort())
    return this
  }

  accepts(copy: Copy): boolean {
    const { terms } = this.#settings
    return !terms || fits(terms, copy, Math.floor(this.deps.runtime.clock.now()))
  }

  loadAlone(reader: KeyReader): void {
    if ((this.#alone ??= []).push(reader) === 1)
      this.context.run(() =>
        this.deps.loadPrivately(this.#alone?.splice(0) ?? [], this.context, this.definition),
      )
  }

  abort(): void {
    if (this.#waiting > 0) this.#failAll(this.#aborted())
  }

  onTimer(): void {
    if (this.#timer?.at === this.#deadlineAt) return this.#failAll(this.#late())
    this.takesFallback = true
    this.#timer = this.deps.deadlines.set(this.#deadlineAt, this)
    for (const reader of this.#readers ?? []) reader.fallBack()
  }

  objection(): CacheError | undefined {
    const { lifecycle, clock } = this.deps.runtime
    if (!lifecycle.admitsReads) return closedError()
    return clock.now() >= this.#deadlineAt ? this.#late() : undefined
  }

  settle(reader: KeyReader, shared: unknown, error: CacheError | undefined, hit?: Answer['hit']): void {
    const { load, deps } = this
    // A transaction sees rows that nobody else does.
    deps.sampling.active?.served(
      this,
      reader.id,
      reader.key,
      hit?.stale === false && !this.transaction ? reader.copy : undefined,
    )
    if (load?.owner === deps.runtime && this.isPart) {
      if (error) load.partsRead?.addFailure(deps.keys.labelsOfFailure(reader.id))
      else addPart(deps, load, reader.id, reader.copy)
    }
    if (--this.#waiting === 0) {
      deps.deadlines.clear(this.#timer)
      this.#stopListening?.()
      if (this.#context) this.#context.hasLeft = true
    }
    if (this.#hasFailed) return
    // The loader goes on after the last value or the first error, and needs its slot back for that.
    this.#hasFailed = error !== undefined && this.isPart
    if (load && (this.#waiting === 0 || this.#hasFailed))
      load.endWait(this.#readers ?? [], () => this.#deliver(reader, shared, error))
    else this.#deliver(reader, shared, error)
    // The first error ends a `getMany`.
    if (error && this.definition.atCallSite && this.#waiting > 0 && this.#context?.hasLeft === false)
      this.#leave(error)
  }

  /** Loads share requests to the store, so a reply may come in the async context of another, which must lend no parts. */
  #deliver(reader: KeyReader, shared: unknown, error: CacheError | undefined): void {
    if (this.load && this.load !== currentLoad()) detached(() => this.#receive(reader, shared, error))
    else this.#receive(reader, shared, error)
  }

  #receive({ index, mixed }: KeyReader, shared: unknown, error: CacheError | undefined): void {
    if (error) return this.#receiver.error(error, index)
    try {
      this.#receiver.value(shared, index, mixed)
    } catch (cause) {
      this.#receiver.error(invalidValue("Making the reader's copy of the value threw an error", cause), index)
    }
  }

  #leave(error: CacheError): void {
    this.context.hasLeft = true
    this.#failAll(error)
  }

  #failAll(error: CacheError): void {
    for (const reader of this.#readers ?? []) reader.fail(error)
  }

  #late(): CacheError {
    const { name } = this.deps.settings
    return new CacheError(
      'DeadlineExceeded',
      `A read of "${name}" passed its deadline of ${this.#deadlineMs} ms.`,
    )
  }

  #aborted(): CacheError {
    return new CacheError(
      'Aborted',
      `A read of "${this.deps.settings.name}" was aborted.`,
      this.#settings.signal?.reason,
    )
  }
}
