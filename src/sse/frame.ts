// Serializes a key's states. The result, a frame, is shared by all streams that watch the key.
import { createHash } from 'node:crypto'
import type { TypeRegistry } from '../encoding/registry.js'
import type { ValueSchema } from '../encoding/schema.js'
import { valueToText } from '../encoding/wire.js'
import type { State } from '../machine/state.js'
import type { Payload, Status } from './protocol.js'

/** How a resource's values become text. */
export interface Encoding {
  readonly schema: ValueSchema | undefined
  readonly types: TypeRegistry
}

/** A state as it is sent. */
export interface Frame {
  /** The JSON of a `Status`. */
  readonly status: string
  /** `json` is the JSON of a `Payload`. */
  readonly value: { readonly digest: string; readonly json: string } | undefined
  /** It has neither a value nor an error. */
  readonly blank: boolean
}

/** Lists each field, so that only an error's tag can leave the process. */
const statusOf = (state: State<unknown>): Status => {
  switch (state._tag) {
    case 'Fresh':
      return { _tag: 'Fresh' }
    case 'Stale':
      return { _tag: 'Stale', reason: state.reason, error: state.error?._tag }
    case 'Refreshing':
      return { _tag: 'Refreshing', by: state.by }
    case 'Expired':
      return { _tag: 'Expired', loading: state.loading, error: state.error?._tag }
  }
}

/** Sends the value as readers see it, so Dates stay Dates. The codec is used only if that fails. */
const serialize = (value: unknown, { schema, types }: Encoding): Omit<Payload, 'digest'> => {
  try {
    return { text: valueToText(value, types) }
  } catch (error) {
    if (schema === undefined || '~standard' in schema) throw error
    return { text: valueToText(schema.encode(value as never), types), encoded: true }
  }
}

const pack = (value: unknown, encoding: Encoding): Frame['value'] => {
  const payload = serialize(value, encoding)
  const digest = createHash('sha256').update(payload.text).digest('base64url').slice(0, 16)
  return { digest, json: JSON.stringify({ digest, ...payload } satisfies Payload) }
}

const UNSENDABLE: Frame = {
  status: JSON.stringify({ _tag: 'Expired', loading: false, error: 'InvalidValue' } satisfies Status),
  value: undefined,
  blank: false,
}

/** Makes frames of one key's states, and remembers the last value because most changes keep it. */
export const framer = (encoding: Encoding, onUnsendable: (error: unknown) => void) => {
  let last: { readonly value: unknown; packed?: Frame['value'] } | undefined
  return (state: State<unknown>): Frame => {
    const status = JSON.stringify(statusOf(state))
    if (state._tag === 'Expired') return { status, value: undefined, blank: state.error === undefined }
    if (last === undefined || !Object.is(last.value, state.value)) {
      last = { value: state.value }
      try {
        last.packed = pack(state.value, encoding)
      } catch (error) {
        onUnsendable(error)
      }
    }
    return last.packed ? { status, value: last.packed, blank: false } : UNSENDABLE
  }
}
