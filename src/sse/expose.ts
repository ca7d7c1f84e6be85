import { isRight } from 'fp-ts/lib/Either.js'
import type { Decoder } from 'io-ts'
import type { Observable } from 'rxjs'
import { keyId } from '../encoding/key.js'
import { Options } from '../options/options.js'
import { registryOf } from '../encoding/registry.js'
import { describeMismatch } from '../encoding/schema.js'
import type { DeepReadonly, Resource } from '../index.js'
import { CacheError } from '../machine/errors.js'
import type { State } from '../machine/state.js'
import type { Encoding } from './frame.js'
import { typesForBrowsers } from './hidden-fields.js'
import { keyFromText } from './key-text.js'

/** A key from a request that has passed its codec. Nothing has been read for it yet. */
export interface Target<Req> {
  readonly id: string
  /** A method, so that `authorize` may take a framework's subtype of the request. */
  authorize(request: Req): unknown
  readonly state$: () => Observable<State<unknown>>
  readonly encoding: Encoding
}

/** A resource that browsers may watch. `Req` is the request that its `authorize` takes. */
export interface Exposed<Req, K = unknown, A = unknown> {
  /** Takes the key's text from a request. Throws `InvalidKey`. */
  readonly target: (keyText: string) => Target<Req>
  /** Never set. It carries the types to `connect`. */
  readonly types?: { readonly key: K; readonly value: A }
}

interface Guarded {
  is(input: unknown): boolean
  encode(key: unknown): unknown
}

const decodeKey = <K>(codec: Decoder<unknown, K> & Partial<Guarded>, input: unknown): K => {
  // The client sends a `K`, such as a Date, but the codec may expect its encoded form. Such input is encoded and
  // then decoded, because `is` alone would skip what `decode` does, such as dropping unknown properties.
  const decoded = codec.decode(codec.encode && codec.is?.(input) ? codec.encode(input) : input)
  if (isRight(decoded)) return decoded.right
  throw new CacheError('InvalidKey', `${describeMismatch('key', decoded.left)}.`)
}

/**
 * Lets browsers watch a resource, which must have a `key` codec. `authorize` is called for every key of every
 * request, before anything is read or loaded. Only `true` allows the key.
 */
export function expose<Req, K, A, I>(
  resource: Resource<K, A, I, unknown>,
  options: { readonly authorize: (request: Req, key: K) => boolean | PromiseLike<boolean> },
): Exposed<Req, K, DeepReadonly<A>> {
  const codec = resource.codecs.key
  if (codec === undefined) {
    throw new CacheError(
      'InvalidOption',
      `Resource "${resource.name}" cannot be exposed: give its define() a "key" codec, to check the keys that browsers send.`,
    )
  }
  if (!new Options(options, 'expose', ['authorize']).callback('authorize')) {
    throw new CacheError(
      'InvalidOption',
      `Resource "${resource.name}" cannot be exposed without "authorize". For public data, pass () => true.`,
    )
  }
  const types = registryOf(resource.codecs.types)
  const encoding = { schema: resource.codecs.value, types: typesForBrowsers(resource.codecs.types) }
  return {
    target(keyText) {
      const key = decodeKey(codec, keyFromText(keyText, types))
      return {
        id: keyId(key, types),
        authorize: (request) => options.authorize(request, key),
        state$: () => resource.state$(key),
        encoding,
      }
    },
  }
}
