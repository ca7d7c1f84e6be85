// A resource's values between the loader, the store and readers, through its schema if it has one.
import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Decoder, Encoder, Errors } from 'io-ts'
import { CacheError } from '../machine/errors.js'
import type { Decoded } from '../machine/model.js'
import { clone } from './capture.js'
import { byteLength, showPath } from './kinds.js'
import { share, unshare } from './sharing.js'
import { decodeValue, encodeValue, parseValue } from './wire.js'

/** An io-ts codec or a Standard Schema validator. */
export type ValueSchema = (Decoder<unknown, unknown> & Encoder<never, unknown>) | StandardSchemaV1

/** Both throw `InvalidValue`, and both give a shared value. A loaded one is decoded too, so hits equal misses. */
export interface ValueFormat {
  write(value: unknown): Decoded & { readonly text: string }
  read(text: string): Decoded
  /** A shared value as a loader would return it. For a Standard Schema that is its input, before any transform. */
  asLoaded(shared: unknown): unknown
}

export const isValueSchema = (schema: unknown): schema is ValueSchema => {
  const { '~standard': standard, decode, encode } = Object(schema) as Record<string, unknown>
  return standard !== undefined || (typeof decode === 'function' && typeof encode === 'function')
}

/** Starts the text of a value that its codec encodes as `null` or `undefined`, which would otherwise mean "missing". */
const PRESENT = '='

/** A shared value that is not the data of its text, and keeps that text. */
type Derived = (() => unknown) & { readonly text: string }
const derived = (make: () => unknown, text: string): Derived => Object.assign(make, { text })

export function valueFormat(schema: ValueSchema | undefined): ValueFormat {
  const { encode, decode } = stagesOf(schema)
  const storesInput = schema !== undefined && '~standard' in schema
  const dataOf = (text: string): unknown =>
    parseValue(text.startsWith(PRESENT) ? text.slice(PRESENT.length) : text)

  function shared(data: unknown, text: string): unknown {
    if (!schema || (data == null && !text.startsWith(PRESENT))) return share(data)
    const decoded = decode(data)
    if (decoded === data && !storesInput) return share(data)
    let value: unknown
    try {
      // The schema's result may hold the application's own objects, which must not be frozen.
      value = share(clone(decoded))
    } catch {
      return derived(() => decodeAgain(text, decoded), text)
    }
    return storesInput ? derived(() => unshare(value), text) : value
  }

  /** Class instances can be neither copied nor frozen, so each reader has its own decoded. */
  function decodeAgain(text: string, first: unknown): unknown {
    try {
      return decode(dataOf(text))
    } catch {
      // A check that depends on the time has changed its mind. The value passed when it was cached.
      return first
    }
  }

  return {
    write(value) {
      try {
        const { text, bytes, data } = encodeValue(value == null ? value : encode(value))
        const marked = value != null && data == null ? PRESENT + text : text
        return { text: marked, bytes, value: shared(data, marked) }
      } catch (cause) {
        throw invalid('Encoding the value threw an error', cause)
      }
    },
    read(text) {
      try {
        return { value: shared(dataOf(text), text), bytes: byteLength(text) }
      } catch (cause) {
        throw invalid('The stored text does not parse', cause)
      }
    },
    asLoaded: (value) => (storesInput && isDerived(value) ? decodeValue(value.text) : unshare(value)),
  }
}

const isDerived = (shared: unknown): shared is Derived => typeof shared === 'function' && 'text' in shared

/** Whether two shared values hold the same data. */
export const sameValue = (a: unknown, b: unknown): boolean => Object.is(a, b) || textOf(a) === textOf(b)

function textOf(shared: unknown): unknown {
  if (isDerived(shared)) return shared.text
  try {
    return encodeValue(unshare(shared)).text
  } catch {
    // What a codec makes need not be storable. It then counts as different from everything.
    return [shared]
  }
}

const invalid = (problem: string, cause: unknown): CacheError =>
  cause instanceof CacheError ? cause : new CacheError('InvalidValue', `${problem}; see the cause.`, cause)

const same = (value: unknown): unknown => value

function stagesOf(schema: ValueSchema | undefined): Record<'encode' | 'decode', (value: unknown) => unknown> {
  if (!schema) return { encode: same, decode: same }
  if ('~standard' in schema) return { encode: same, decode: (data) => validated(schema, data) }
  return {
    encode: (value) => schema.encode(value as never),
    decode(data) {
      const result = schema.decode(data)
      if (result._tag === 'Right') return result.right
      throw new CacheError(
        'InvalidValue',
        `${describeMismatch('value', result.left)}, as the \`value\` codec requires.`,
      )
    },
  }
}

/** Says where data does not fit an io-ts codec, such as `key.id is not number`, without quoting it. */
export function describeMismatch(root: string, [first]: Errors): string {
  const context = first?.context ?? []
  // Unions and intersections add the index of a member to the context, which is no step in the value.
  const steps = context.filter((entry, index) => index > 0 && entry.actual !== context[index - 1]?.actual)
  const path = steps.map(({ key }) => (/^\d+$/.test(key) ? Number(key) : key))
  const expected = context.at(-1)?.type.name.slice(0, 200) ?? 'valid'
  return `${showPath(root, path)} is not ${expected}`
}

function validated(schema: StandardSchemaV1, data: unknown): unknown {
  const result = schema['~standard'].validate(data)
  if (result instanceof Promise) {
    result.catch(() => {})
    throw new CacheError(
      'InvalidValue',
      'The `value` schema threw or is asynchronous. Do such checks in the loader.',
    )
  }
  if (!result.issues) return result.value
  // A validator's own message may quote the value, so it is only in the cause.
  const path = (result.issues[0]?.path ?? []).map((segment) => {
    const step = typeof segment === 'object' ? segment.key : segment
    return typeof step === 'number' ? step : String(step)
  })
  throw new CacheError(
    'InvalidValue',
    `${showPath('value', path)} does not pass the \`value\` schema.`,
    result.issues,
  )
}
