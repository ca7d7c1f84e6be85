// A stored value for `--value`.
import { inspect } from 'node:util'
import { copyOf } from '../../encoding/deserialize.js'
import type { Entry } from '../../store/port.js'
import { ANY_TYPES, Instance } from '../keys/any-types.js'
import { printable } from '../printable.js'

/** Nothing, if its text is damaged. */
export function decoded({ text = '' }: Entry): { readonly data: unknown } | undefined {
  try {
    return { data: copyOf(text, ANY_TYPES) }
  } catch {
    return undefined
  }
}

/** All of it, since the wrong field may be anywhere. */
export const valueLines = (data: unknown): string[] =>
  inspect(data, { depth: Infinity, maxArrayLength: Infinity, maxStringLength: Infinity })
    .split('\n')
    .map(printable)

/** What JSON lacks becomes `{ $type, data }`, except that a Date is its text and `undefined` is `null`. */
export function valueJson(part: unknown): unknown {
  const typed = (type: string, data: unknown) => ({ $type: type, data: valueJson(data) })
  if (typeof part === 'bigint') return typed('BigInt', String(part))
  if (typeof part === 'number' && !Number.isFinite(part)) return typed('Number', String(part))
  if (typeof part !== 'object' || part === null || part instanceof Date) return part ?? null
  if (Array.isArray(part)) return part.map(valueJson)
  if (part instanceof Instance) return typed(part.type, part.data)
  if (part instanceof Map || part instanceof Set) return typed(part.constructor.name, [...part])
  if (part instanceof ArrayBuffer) return typed('ArrayBuffer', Buffer.from(part).toString('base64'))
  if (ArrayBuffer.isView(part))
    return typed(
      part.constructor.name,
      Buffer.from(part.buffer, part.byteOffset, part.byteLength).toString('base64'),
    )
  return Object.fromEntries(Object.entries(part).map(([name, field]) => [name, valueJson(field)]))
}
