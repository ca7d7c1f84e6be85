// The resource behind a `@Cached` method. It has no loader of its own, because only a call has `this` and arguments.
import { defer, finalize, type Observable } from 'rxjs'
import { keyArgumentsOf } from '../encoding/arguments.js'
import { keyId } from '../encoding/key.js'
import { registryOf, type TypeRegistry } from '../encoding/registry.js'
import { type Cache, CacheError, type Resource } from '../index.js'
import { inResource } from '../machine/errors.js'
import { DEFINED_BY } from '../options/defined-by.js'
import { asKey, copyOf } from './arguments.js'
import type { CachedMethod } from './declarations.js'
import { assertReturnsItsResponse, mostArgumentsOf } from './handlers.js'
import { onlyValueOf } from './results.js'

/** One call of the method, which may be made later, or never. */
export interface Call {
  readonly key: unknown
  readonly load: () => unknown
}

const USE_KEY = 'The option `key` can pick what identifies the call.'

export class Entries {
  readonly resource: Resource<unknown, unknown>
  readonly #method: CachedMethod
  readonly #types: TypeRegistry
  readonly #keyArguments: (args: unknown[]) => unknown[]
  /** The calls of the subscribers, by id. A stream takes no loader, so the resource's looks here. */
  readonly #watched = new Map<string, Set<Call>>()
  /** A read may have joined the load of a subscriber who then leaves. */
  readonly #reading = new Set<Call>()

  constructor(cache: Cache, name: string, method: CachedMethod) {
    assertReturnsItsResponse(method)
    const define = cache.define as (name: string, options: object) => Resource<unknown, unknown>
    this.resource = define(name, {
      ...method.options,
      load: (key: unknown) => this.#reload(key),
      [DEFINED_BY]: method.key ? '@Cached with key' : '@Cached',
    })
    this.#method = method
    const keyArguments = keyArgumentsOf(method.original)
    const most = mostArgumentsOf(method)
    this.#keyArguments = (args) => keyArguments(args.length > most ? args.slice(0, most) : args)
    this.#types = registryOf(this.resource.codecs.types)
  }

  keyOf(instance: object, args: unknown[]): unknown {
    const { key } = this.#method
    const data = key ? key.apply(instance, args) : this.#keyArguments(args)
    try {
      return asKey(data, this.#types)
    } catch (error) {
      throw error instanceof CacheError ? inResource(this.resource.name, error) : error
    }
  }

  /** Throws `InvalidKey`. */
  idOf(key: unknown): string {
    if (key === undefined) throw this.#refusal('`key` returned undefined.')
    try {
      return keyId(key, this.#types)
    } catch (error) {
      const { message, cause } = error as CacheError
      throw this.#refusal(this.#method.key ? message : `${message} ${USE_KEY}`, cause)
    }
  }

  /** The method runs later than its call, and the caller may change an argument meanwhile. */
  callOf(instance: object, args: unknown[]): Call {
    const { original, key: hasKey } = this.#method
    const key = this.keyOf(instance, args)
    const run = (given: unknown[]): unknown =>
      onlyValueOf(original.apply(instance, given), this.resource.name)
    if (!hasKey) {
      const kept = copyOf(this.#keyArguments(args), this.#types)
      return { key, load: () => run(copyOf(kept, this.#types)) }
    }
    // These arguments may be connections or requests, which cannot be copied.
    const load = (): unknown => {
      if (this.idOf(this.keyOf(instance, args)) === this.idOf(key)) return run(args)
      throw this.#refusal(
        'The key changed between the call and its load. Do not change an argument after the call.',
      )
    }
    return { key, load }
  }

  /** Makes one read of the key, by `get` or `refresh`. */
  async read(how: 'get' | 'refresh', call: Call, signal?: AbortSignal): Promise<unknown> {
    const own = { ...call }
    this.#reading.add(own)
    try {
      return await this.resource[how](call.key, { load: call.load, signal })
    } catch (error) {
      // If this key is at fault, and not one that the method has read, `idOf` says so with more advice.
      if (error instanceof CacheError && error._tag === 'InvalidKey') this.idOf(call.key)
      throw error
    } finally {
      this.#reading.delete(own)
    }
  }

  /** Lets `call` load its key for as long as `stream` is subscribed to. */
  watch<A>(call: Call, stream: Observable<A>): Observable<A> {
    return defer(() => {
      const id = this.idOf(call.key)
      const own = { ...call }
      const calls = this.#watched.get(id) ?? new Set()
      this.#watched.set(id, calls.add(own))
      return stream.pipe(finalize(() => calls.delete(own) && calls.size === 0 && this.#watched.delete(id)))
    })
  }

  /** The oldest subscriber's, since the load runs in its async context. */
  #reload(key: unknown): unknown {
    const id = this.idOf(key)
    const [call] = this.#watched.get(id) ?? [...this.#reading].filter((each) => this.idOf(each.key) === id)
    if (call) return call.load()
    throw new CacheError(
      'Aborted',
      `The last subscriber of "${this.resource.name}" left before its load began.`,
    )
  }

  #refusal(problem: string, cause?: unknown): CacheError {
    return inResource(this.resource.name, new CacheError('InvalidKey', problem, cause))
  }
}
