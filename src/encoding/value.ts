// A resource's values between the loader, the store and readers, through its schema if it has one.
import { CacheError } from '../machine/errors.js'
import { copyOf, share } from './deserialize.js'
import type { TypeRegistry } from './registry.js'
import { decodeWith, inputFor, type ValueSchema } from './schema.js'
import { serialize } from './serialize.js'
import { unshare } from './shared.js'
import { isMissing, present } from './tokens.js'

/** A shared value that a schema has made, and that keeps the text of the data that it was made from. */
type Derived = (() => unknown) & { readonly source: string }

const derived = (make: () => unknown, source: string): Derived => Object.assign(make, { source })
const isDerived = (shared: unknown): shared is Derived => typeof shared === 'function' && 'source' in shared
const isObject = (value: unknown): value is object => typeof value === 'object' && value !== null

export class ValueFormat {
  readonly #schema: ValueSchema | undefined
  readonly #types: TypeRegistry
  readonly #frozen: boolean
  /** A validator's input is what is stored, whereas a codec encodes its own. */
  readonly #storesInput: boolean
  /** The input behind each object that readers have been given, for a validator that cannot work backwards. */
  readonly #inputs = new WeakMap<object, string>()
  /** Whether any output so far could not be encoded. An optional part may hold the only transform. */
  #isOneWay = false

  constructor(schema: ValueSchema | undefined, types: TypeRegistry, frozen: boolean) {
    this.#schema = schema
    this.#types = types
    this.#frozen = frozen
    this.#storesInput = schema !== undefined && '~standard' in schema
  }

  /** The text to store for what a loader returned. */
  encode(loaded: unknown): string {
    const schema = this.#schema
    if (!schema || '~standard' in schema || loaded == null) return serialize(loaded, this.#types)
    return present(serialize(schema.encode(loaded as never), this.#types))
  }

  /** The same for the argument of `set`, which may also be what a validator gave to a reader. */
  encodeForSet(value: unknown): string {
    const schema = this.#schema
    if (!schema || !('~standard' in schema) || value == null) return this.encode(value)
    const known = isObject(value) ? this.#inputs.get(value) : undefined
    if (known && sameValue(value, unshare(this.decode(known)), this.#types)) return known
    return present(serialize((inputFor(schema, value) ?? { data: value }).data, this.#types))
  }

  /** The shared value. A loaded value is decoded too, so that hits equal misses. */
  decode(text: string): unknown {
    const schema = this.#schema
    if (!schema || isMissing(text)) return this.#share(text)
    if (this.#storesInput || !this.#frozen) return this.#shareOutput(this.#output(text), text)
    // Most codecs only check their input and return it, so it is built frozen at once.
    const shared = share(text, this.#types)
    const data = unshare(shared)
    let output: unknown
    try {
      output = decodeWith(schema, data)
    } catch {
      // The codec may have tried to change its input.
      output = this.#output(text)
    }
    return output === data && data != null ? shared : this.#shareOutput(output, text)
  }

  /** A shared value as a loader would return it. For a validator that is its input, before any transform. */
  asLoaded(shared: unknown): unknown {
    return unshare(this.#storesInput && isDerived(shared) ? this.#share(shared.source) : shared)
  }

  same(a: unknown, b: unknown): boolean {
    return sameValue(a, b, this.#types)
  }

  #share(text: string): unknown {
    const types = this.#types
    if (this.#frozen) return share(text, types)
    // The copy that shows the text to be sound goes to the first reader.
    let spare = copyOf(text, types)
    if (!isObject(spare)) return spare
    let shared: unknown
    return () => {
      const copy = spare ?? unshare((shared ??= share(text, types, 'mutable')))
      spare = undefined
      return copy
    }
  }

  #output(text: string): unknown {
    return decodeWith(this.#schema as ValueSchema, copyOf(text, this.#types))
  }

  /** The output may hold the application's own objects, which must not be frozen, so a copy of it is shared. */
  #shareOutput(output: unknown, source: string): unknown {
    const schema = this.#schema as ValueSchema
    let shared: unknown
    let text: string | undefined
    try {
      shared = this.#share((text = serialize(output, this.#types)))
    } catch {
      shared = this.#decodedForEachReader(source, output)
    }
    if (!('~standard' in schema)) return shared == null ? derived(() => shared, source) : shared
    if (typeof shared !== 'function') this.#noteInput(shared, source)
    else if (text !== source && (this.#isOneWay ||= inputFor(schema, output) === undefined))
      return derived(() => this.#noteInput(unshare(shared), source), source)
    return derived(() => unshare(shared), source)
  }

  /** For output with instances of classes that are not registered, which can be neither copied nor frozen. */
  #decodedForEachReader(source: string, first: unknown): Derived {
    return derived(() => {
      try {
        return this.#output(source)
      } catch {
        // A time-dependent check in the schema now fails. The value passed when it was cached, so serve it.
        return first
      }
    }, source)
  }

  #noteInput(output: unknown, source: string): unknown {
    if (isObject(output)) this.#inputs.set(output, source)
    return output
  }
}

/** Whether two shared values hold the same data. */
export const sameValue = (a: unknown, b: unknown, types: TypeRegistry): boolean =>
  Object.is(a, b) || textOf(a, types) === textOf(b, types)

function textOf(shared: unknown, types: TypeRegistry): unknown {
  if (isDerived(shared)) return shared.source
  try {
    return serialize(unshare(shared), types)
  } catch {
    // What a codec makes need not be storable. It then counts as different from everything.
    return [shared]
  }
}

/** An `InvalidValue` for whatever a codec, a validator or a type has thrown. */
export const invalidValue = (problem: string, cause: unknown): CacheError =>
  cause instanceof CacheError
    ? new CacheError('InvalidValue', cause.message, cause.cause)
    : new CacheError('InvalidValue', `${problem}; see the cause.`, cause)
