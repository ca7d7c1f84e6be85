// A class often has a `toJSON` to keep a field, such as a password's hash, out of responses. Stored instances have all their
// fields, so one that would reveal such a field is not sent.
import { registryOf, TypeRegistry } from '../encoding/registry.js'
import type { TypeCodec, Types } from '../encoding/types.js'
import { CacheError } from '../machine/errors.js'

function hiddenFieldOf(instance: { toJSON?: unknown }): string | undefined {
  if (typeof instance.toJSON !== 'function') return undefined
  const json: unknown = instance.toJSON()
  if (typeof json !== 'object' || json === null) return undefined
  return Object.entries(instance).find(
    ([field, value]) => value !== undefined && (json as Record<string, unknown>)[field] === undefined,
  )?.[0]
}

function guarded(name: string, type: TypeCodec): TypeCodec {
  const encodeIfShown = (instance: object): unknown => {
    const field = hiddenFieldOf(instance)
    if (field === undefined) return type.encode(instance)
    throw new CacheError(
      'InvalidValue',
      `The toJSON of ${name} leaves out "${field}", which would be sent. Expose a resource whose loader gives only public data.`,
    )
  }
  return { ...type, encode: encodeIfShown }
}

/** The types for values that go to a browser. One that has an `encode` of its own is trusted. */
export function typesForBrowsers(types: Types = {}): TypeRegistry {
  const stored = registryOf(types)
  const entries = Object.entries(types).map(([name, given]) =>
    typeof given === 'function' ? [name, guarded(name, stored.named(name))] : [name, given],
  )
  return new TypeRegistry(Object.fromEntries(entries) as Types)
}
