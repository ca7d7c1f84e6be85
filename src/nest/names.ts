// Gives each cached method of an application a resource, under a name that nothing else uses.
import { type Cache, CacheError } from '../index.js'
import type { CachedMethod } from './declarations.js'
import { Entries } from './entries.js'

/** Where an instance comes from. */
export interface Origin {
  /** Whether its provider makes only this one instance. */
  readonly singleton: boolean
  /** Stands for the provider, if that is known. */
  readonly provider: object | undefined
}

interface Claim {
  readonly method: CachedMethod
  readonly type: object
  provider: object | undefined
  readonly entries: Entries
}

const refusal = (message: string): CacheError => new CacheError('InvalidOption', message)

/** A minifier gives such a name to another class in the next build, which would then read this one's values. */
const looksMinified = (type: { name: string }): boolean =>
  type.name === '' || (type.name.length <= 3 && !Function.prototype.toString.call(type).includes('\n'))

function nameOf(instance: object, { name, property, label }: CachedMethod): string {
  if (name !== undefined) return typeof name === 'function' ? name(instance) : name
  if (!looksMinified(instance.constructor)) return `${instance.constructor.name}.${String(property)}`
  throw refusal(
    `The class of ${label} has no name, or a minified one. Give @Cached a \`name\`, or keep class names in the build.`,
  )
}

export class Names {
  readonly #cache: Cache
  readonly #claims = new Map<string, Claim>()

  constructor(cache: Cache) {
    this.#cache = cache
  }

  /** Throws `InvalidOption` if the instance could get the values of another. */
  entriesOf(instance: object, method: CachedMethod, { singleton, provider }: Origin): Entries {
    if (!singleton && !method.key)
      throw refusal(
        `@Cached on ${method.label} needs a \`key\`, because ${instance.constructor.name} is request-scoped or ` +
          'transient, or depends on a provider that is request-scoped. Put in the key everything that the result ' +
          'depends on, such as the tenant or the user.',
      )
    const name = nameOf(instance, method)
    const type = instance.constructor
    let claim = this.#claims.get(name)
    if (!claim) {
      claim = { method, type, provider, entries: new Entries(this.#cache, name, method) }
      this.#claims.set(name, claim)
    }
    if (claim.method !== method || claim.type !== type)
      throw refusal(
        `Two cached methods have the name "${name}", so each would get the other's values. Give each its own ` +
          '`name`. In a base class, make `name` a function of the instance.',
      )
    claim.provider ??= provider
    if (provider && claim.provider !== provider && typeof method.name !== 'function')
      throw refusal(
        `${type.name} is provided more than once, so its instances would share the values of "${name}". Provide it ` +
          'in one module and export it, or make `name` a function of the instance.',
      )
    return claim.entries
  }
}
