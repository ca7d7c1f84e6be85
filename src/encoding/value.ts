// A resource's values between the loader, the store and readers, through its schema if it has one.
import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Decoder, Encoder, Errors } from 'io-ts'
import { CacheError } from '../machine/errors.js'
import { showPath } from './kinds.js'
import { share, UNSHAREABLE, unshare } from './sharing.js'
import { encodeValue, parseValue } from './wire.js'

/** An io-ts codec or a Standard Schema validator. */
export type ValueSchema = (Decoder<unknown, unknown> & Encoder<never, unknown>) | StandardSchemaV1

/** Both throw `InvalidValue`, and both give a shared value. A loaded one is decoded too, so hits equal misses. */
export interface ValueFormat {
  write(value: unknown): { readonly text: string; readonly bytes: number; readonly value: unknown }
  read(text: string): unknown
}

export const isValueSchema = (schema: unknown): schema is ValueSchema => {
  const { '~standard': standard, decode, encode } = Object(schema) as Record<string, unknown>
  return standard !== undefined || (typeof decode === 'function' && typeof encode === 'function')
}

/** The text behind each shared value that has to be decoded anew for every reader. */
const sources = new WeakMap<object, string>()

export function valueFormat(schema: ValueSchema | undefined): ValueFormat {
  const { encode, decode } = stagesOf(schema)
  const shared = (data: unknown, text: string): unknown => {
    const value = share(data == null ? data : decode(data))
    if (value !== UNSHAREABLE) return value
    const make = (): unknown => decode(parseValue(text))
    sources.set(make, text)
    return make
  }
  return {
    write(value) {
      try {
        const { text, bytes, data } = encodeValue(value == null ? value : encode(value))
        return { text, bytes, value: shared(data, text) }
      } catch (cause) {
        throw invalid('Encoding the value threw an error', cause)
      }
    },
    read(text) {
      try {
        return shared(parseValue(text), text)
      } catch (cause) {
        throw invalid('The stored text does not parse', cause)
      }
    },
  }
}

/** Whether two shared values hold the same data. */
export const sameValue = (a: unknown, b: unknown): boolean => Object.is(a, b) || textOf(a) === textOf(b)

function textOf(shared: unknown): unknown {
  if (typeof shared !== 'object' && typeof shared !== 'function') return [shared]
  try {
    return sources.get(shared as object) ?? encodeValue(unshare(shared)).text
  } catch {
    // A schema's output need not be storable. It then counts as different from everything.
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
