// The `value` option: an io-ts codec or a Standard Schema validator, behind one interface.
import type { StandardSchemaV1 } from '@standard-schema/spec'
import type { Decoder, Encoder, Errors } from 'io-ts'
import { CacheError } from '../machine/errors.js'
import { isPromise, showPath } from './kinds.js'

/** An io-ts codec or a Standard Schema validator. */
export type ValueSchema = (Decoder<unknown, unknown> & Encoder<never, unknown>) | StandardSchemaV1

export const isValueSchema = (schema: unknown): schema is ValueSchema => {
  const { '~standard': standard, decode, encode } = Object(schema) as Record<string, unknown>
  return standard !== undefined || (typeof decode === 'function' && typeof encode === 'function')
}

/** What readers get for stored data. Throws `InvalidValue`. */
export function decodeWith(schema: ValueSchema, data: unknown): unknown {
  if ('~standard' in schema) return validated(schema, data)
  const result = schema.decode(data)
  if (result._tag === 'Right') return result.right
  const problem = describeMismatch('value', result.left)
  throw new CacheError('InvalidValue', `${problem}, as the \`value\` codec requires.`)
}

/** The input that gives `output`, if the validator can work backwards from it, as zod's can. */
export function inputFor(schema: StandardSchemaV1, output: unknown): { readonly data: unknown } | undefined {
  const zod = schema as { safeEncode?(output: unknown): { success: boolean; data: unknown } }
  try {
    const result = zod.safeEncode?.(output)
    return result?.success ? result : undefined
  } catch {
    // It has a transform that goes only one way.
    return undefined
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
  if (isPromise(result)) {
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
