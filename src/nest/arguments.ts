// The arguments of a call, as a key and as a copy. Nest's pipes make instances of DTO classes, which a key cannot hold.
import { isLive } from '../encoding/advice.js'
import { classOf, MAX_DEPTH, unkeyedPartOf, unusualKindOf, usualKindOf } from '../encoding/kinds.js'
import { TypeRegistry } from '../encoding/registry.js'
import { CacheError } from '../index.js'

/** A `data` class has only fields. An `opaque` one has state that its fields do not show, or a JSON form of its own. */
type ClassKind = 'data' | 'methods' | 'opaque'

const classKinds = new WeakMap<object, ClassKind>()

function hasMethods(prototype: object): boolean {
  const base = Object.getPrototypeOf(prototype) as object | null
  return (
    base !== null && (Reflect.ownKeys(prototype).some((name) => name !== 'constructor') || hasMethods(base))
  )
}

function classKindOf(prototype: object): ClassKind {
  if ('toJSON' in prototype || !Object.hasOwn(prototype, 'constructor')) return 'opaque'
  try {
    // A registry takes a class only if its own properties are all of its state.
    new TypeRegistry({ Dto: prototype.constructor as new () => object })
  } catch {
    return 'opaque'
  }
  return hasMethods(prototype) ? 'methods' : 'data'
}

function kindOf(part: object, types: TypeRegistry) {
  const usual = usualKindOf(part)
  if (usual) return usual
  if (types.of(part) || isLive(part)) return 'opaque'
  const kind = unusualKindOf(part)
  if (kind !== 'instance') return kind
  const prototype = Object.getPrototypeOf(part) as object
  if (!classKinds.has(prototype)) classKinds.set(prototype, classKindOf(prototype))
  return classKinds.get(prototype)
}

/** Copies arrays, Dates, plain objects and DTOs. The rest stays as it is, for the cache to take or refuse. */
function copy(part: unknown, types: TypeRegistry, asKey: boolean, depth: number): unknown {
  if (typeof part !== 'object' || part === null) return part
  if (depth > MAX_DEPTH)
    throw new CacheError('InvalidKey', 'An argument is circular. Use `key` to say what identifies the call.')
  const kind = kindOf(part, types)
  if ((kind === 'Date' || kind === 'array') && unkeyedPartOf(part, kind)) return part
  if (kind === 'Date') return new Date(part as Date)
  if (kind === 'array') return (part as unknown[]).map((item) => copy(item, types, asKey, depth + 1))
  if (kind !== 'object' && kind !== 'data' && kind !== 'methods') return part
  const fields: Record<PropertyKey, unknown> = { ...part }
  for (const name of Reflect.ownKeys(part)) {
    const value = copy(Reflect.get(part, name), types, asKey, depth + 1)
    if (Object.hasOwn(fields, name)) fields[name] = value
    else Object.defineProperty(fields, name, { value, writable: true, configurable: true, enumerable: asKey })
  }
  if (!asKey) return Object.setPrototypeOf(fields, Object.getPrototypeOf(part) as object | null)
  // Two classes with the same fields may behave differently.
  return kind === 'methods' ? { ...fields, '(class)': classOf(part) } : fields
}

/** The same data with plain objects in place of DTOs. */
export const asKey = (data: unknown, types: TypeRegistry): unknown => copy(data, types, true, 0)

export const copyOf = (args: unknown[], types: TypeRegistry): unknown[] =>
  copy(args, types, false, 0) as unknown[]
