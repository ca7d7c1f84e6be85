// One call of `get`, `getMany` or the like, from the keys that the local tier lacks to a value or an error for each.
import { clone } from '../../encoding/deserialize.js'
import type { TypeRegistry } from '../../encoding/registry.js'
import { invalidValue } from '../../encoding/value.js'
import { CacheError, closedError } from '../../machine/errors.js'
import type { Need } from '../../machine/model.js'
import type { ReadSettings, ResourceSettings } from '../api/settings.js'
import { CallerContext } from '../load/caller-context.js'
import { onAbort } from '../runtime/abort.js'
import type { PendingTimer, Timers, TimerTarget } from '../runtime/timers.js'
import { KeyReader, type ParentRead, type ReaderDeps } from './key-reader.js'

export interface ReadDeps extends ReaderDeps {
  readonly settings: ResourceSettings
  readonly types: TypeRegistry
  readonly deadlines: Timers
}

/** Gets one outcome for each key, with the index that the key was added under. */
export interface Receiver {
  value(shared: unknown, index: number): void
  error(error: CacheError, index: number): void
}

/** It owns what its keys share: the deadline, the signal and the caller's async context. */
export class Read implements ParentRead, TimerTarget {
  readonly deps: ReadDeps
  readonly need: Need
  takesFallback = false
  readonly #settings: ReadSettings
  readonly #receiver: Receiver
  #context: CallerContext | undefined
  #readers: KeyReader[] | undefined
  #waiting = 0
  #deadlineAt = Infinity
  #timer: PendingTimer | undefined
  #stopListening: (() => void) | undefined

  constructor(deps: ReadDeps, settings: ReadSettings, receiver: Receiver, context?: CallerContext) {
    this.deps = deps
    this.need = settings.need
    this.#settings = settings
    this.#receiver = receiver
    this.#context = context
  }

  /** It is first asked for during the caller's own call. */
  get context(): CallerContext {
    return (this.#context ??= new CallerContext())
  }

  get #deadlineMs(): number {
    return this.#settings.deadlineMs ?? 2 * this.deps.settings.loadTimeoutMs
  }

  add(id: string, key: unknown, index: number): this {
    // The caller may change its key object afterwards, and the loader would then load the wrong thing for this id.
    const reader = new KeyReader(this, id, clone(key, this.deps.types), index)
    if (this.#readers) this.#readers.push(reader)
    else this.#readers = [reader]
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
    // The keys of one call reach the store together, so that those it lacks share a call of `loadMany`.
    const together = settings.loadMany ? settings.maxBatch : 1
    for (let index = 0; index < readers.length; index++)
      readers[index]?.start(index + 1 < readers.length && (index + 1) % together !== 0)
    if (this.#waiting === 0) return this

    this.#context ??= new CallerContext()
    const now = Math.ceil(runtime.clock.now())
    const softMs = this.need === 'any' ? (settings.softTimeoutMs ?? Infinity) : Infinity
    this.#deadlineAt = now + this.#deadlineMs
    this.#timer = deadlines.set(Math.min(now + softMs, this.#deadlineAt), this)
    if (signal?.aborted) this.abort()
    else if (signal) this.#stopListening = onAbort(signal, () => this.abort())
    return this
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

  settle(index: number, shared: unknown, error: CacheError | undefined): void {
    if (--this.#waiting === 0) {
      this.deps.deadlines.clear(this.#timer)
      this.#stopListening?.()
    }
    if (error) return this.#receiver.error(error, index)
    try {
      this.#receiver.value(shared, index)
    } catch (cause) {
      this.#receiver.error(invalidValue("Making the reader's copy of the value threw an error", cause), index)
    }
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
