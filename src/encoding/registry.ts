// The `types` option: which class instances a cache can carry, and how.
import { CacheError } from '../machine/errors.js'
import type { Options } from '../options/options.js'
import type { Types } from './types.js'

export interface RegisteredType {
  readonly name: string
  /** Whether it was given as a class alone, so that its data are its own properties. */
  readonly isClass?: true
  is(value: object): boolean
  encode(value: object): unknown
  /** `data` is a copy that nobody else holds. */
  decode(data: unknown): unknown
}

type Fields = Record<string, unknown>

const URL_TYPE: RegisteredType = {
  name: 'URL',
  is: (value) => value instanceof URL,
  encode: String,
  decode: (href) => new URL(href as string),
}

/** Private fields as they are written, or as compilers rewrite them, and the internals of built-in classes. */
const UNREACHABLE_STATE = /\.#[\p{L}_$]|_(classPrivateField|private)(Get|Set|Add|Init)|\[native code\]/u

export function hasUnreachableState(prototype: object | null): boolean {
  if (prototype === null || Object.getPrototypeOf(prototype) === null) return false
  const own = Object.hasOwn(prototype, 'constructor') && UNREACHABLE_STATE.test(String(prototype.constructor))
  return own || hasUnreachableState(Object.getPrototypeOf(prototype) as object | null)
}

export const codecExample = (name: string): string =>
  `\`${name}: { is: (x) => x instanceof ${name}, encode: (x) => data, decode: (data) => instance }\``

/** TypeORM puts a lazy relation's getter on the class and on each entity. To call it would start a query. */
const repeatsGetter = (instance: object, field: string | symbol): boolean =>
  !('value' in (Object.getOwnPropertyDescriptor(instance, field) as PropertyDescriptor)) &&
  field in Object.getPrototypeOf(instance)

/** Its data is an object of its own properties, or a pair of the enumerable ones and the others. */
const classType = (name: string, prototype: object): RegisteredType => ({
  name,
  isClass: true,
  is: (value) => Object.getPrototypeOf(value) === prototype,
  encode(value) {
    const shown = { ...value }
    const hidden = Reflect.ownKeys(value).filter(
      (field) => !Object.hasOwn(shown, field) && !repeatsGetter(value, field),
    )
    if (hidden.length === 0) return shown
    return [shown, Object.fromEntries(hidden.map((field) => [field, Reflect.get(value, field)]))]
  },
  decode(data) {
    const [shown, hidden] = (Array.isArray(data) ? data : [data]) as [Fields, Fields?]
    if (Object.getPrototypeOf(shown) !== Object.prototype)
      throw new TypeError(`A stored ${name} has no properties.`)
    for (const field in hidden)
      Object.defineProperty(shown, field, { value: hidden[field], writable: true, configurable: true })
    return Object.setPrototypeOf(shown, prototype) as unknown
  },
})

function typeOf(name: string, setting: unknown): RegisteredType {
  const refusal = (problem: string): CacheError =>
    new CacheError('InvalidOption', `Option \`types.${name}\` ${problem} ${codecExample(name)}.`)
  const given = Object(setting) as RegisteredType & { prototype?: object }
  if (typeof setting === 'function' && given.prototype) {
    if (!hasUnreachableState(given.prototype)) return classType(name, given.prototype)
    throw refusal(
      'is a class with private fields or a built-in base, so copying its properties would lose data. Write',
    )
  }
  if (!(['is', 'encode', 'decode'] as const).every((method) => typeof given[method] === 'function'))
    throw refusal('must be a class, or have three functions:')
  return {
    name,
    is: (value) => given.is(value),
    encode: (value) => given.encode(value),
    decode: (data) => given.decode(data),
  }
}

export class TypeRegistry {
  readonly #types: readonly RegisteredType[]

  /** Throws `InvalidOption`. */
  constructor(given: Types = {}) {
    this.#types = [...Object.entries(given).map(([name, setting]) => typeOf(name, setting)), URL_TYPE]
  }

  of(value: object): RegisteredType | undefined {
    for (const type of this.#types) if (type.is(value)) return type
    return undefined
  }

  find(name: string): RegisteredType | undefined {
    for (const type of this.#types) if (type.name === name) return type
    return undefined
  }

  /** Throws `InvalidValue`. */
  named(name: string): RegisteredType {
    const type = this.find(name)
    if (type) return type
    throw new CacheError('InvalidValue', `The type "${name.slice(0, 60)}" is not in \`types\`.`)
  }
}

const registries = new WeakMap<Types, TypeRegistry>()
const NO_TYPES: Types = {}

/** The registry of a `types` option. */
export function registryOf(types: Types = NO_TYPES): TypeRegistry {
  let registry = registries.get(types)
  if (!registry) registries.set(types, (registry = new TypeRegistry(types)))
  return registry
}

/** A copy of the `types` option, so that each cache or client has what the object held when it was made. */
export function typesIn(options: Options): Types | undefined {
  const isRecord = (setting: unknown): boolean =>
    typeof setting === 'object' && setting !== null && !Array.isArray(setting)
  const types = options.get<Types>('types', 'an object of classes by name, such as `{ Order }`', isRecord)
  return types && Object.freeze({ ...types })
}
