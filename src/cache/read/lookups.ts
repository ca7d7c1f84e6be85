// The start of every read of one key: from the caller's key to a local hit, or else to a `Read`.
import { isProbablyOwnId, keyId } from '../../encoding/key.js'
import { unshare } from '../../encoding/shared.js'
import { CacheError, inResource, thrownFor } from '../../machine/errors.js'
import { takesCalls } from '../../options/defined-by.js'
import type { ReadSettings } from '../api/settings.js'
import type { CallTerms } from '../entry/call-terms.js'
import { NO_HIT } from '../local/copies.js'
import { type Handle, handleOf, isOwnHandle } from '../local/handle.js'
import { needsTracking, Read, type ReadDeps, type Receiver } from './read.js'

class PromiseReceiver implements Receiver {
  readonly #resolve: (value: unknown) => void
  readonly #reject: (error: unknown) => void

  constructor(resolve: (value: unknown) => void, reject: (error: unknown) => void) {
    this.#resolve = resolve
    this.#reject = reject
  }

  value(shared: unknown): void {
    this.#resolve(unshare(shared))
  }

  error(error: CacheError): void {
    this.#reject(thrownFor(error))
  }
}

export function lookupsOf(reads: ReadDeps) {
  const { settings, types, copies, runtime, sampling } = reads
  /** `get()` without a key is refused if there is only `loadMany`, or if `load` declares exactly one parameter. */
  const needsKey = settings.load === undefined || settings.load.length === 1
  const isCall = takesCalls(settings.definedBy)

  /** Throws `InvalidKey`. */
  function idOf(key: unknown): string {
    try {
      if (key === undefined && needsKey)
        throw new CacheError('InvalidKey', 'key is undefined, and the loader takes a key.')
      return keyId(key, types, isCall)
    } catch (error) {
      throw inResource(settings.name, error as CacheError)
    }
  }

  /** Text is not checked, because text that is not valid finds no copy. */
  const handleFor = (key: unknown): Handle =>
    isOwnHandle(key) ? key : handleOf(isProbablyOwnId(key) ? key : idOf(key))

  /** A shared value, or `NO_HIT`. */
  const hit = (handle: Handle, signal: AbortSignal | null | undefined, terms?: CallTerms): unknown =>
    sampling.active?.wants(reads, handle, terms?.audit ?? settings.audit) ||
    signal?.aborted ||
    needsTracking(runtime)
      ? NO_HIT
      : copies.hit(handle, terms)

  /** Reads a key that the local tier could not answer. */
  function readOne(key: unknown, handle: Handle, reading: ReadSettings, receiver: Receiver): void {
    new Read(reads, reading, receiver).add(isProbablyOwnId(key) ? idOf(key) : String(handle), key, 0).start()
  }

  const promiseOf = (key: unknown, handle: Handle, reading: ReadSettings): Promise<unknown> =>
    new Promise((resolve, reject) => readOne(key, handle, reading, new PromiseReceiver(resolve, reject)))

  return { idOf, handleFor, hit, readOne, promiseOf }
}
