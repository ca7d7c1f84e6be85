// What Nest does to the methods that it calls itself: routes, resolvers and the handlers of messages.
import { parameterCountOf } from '../encoding/arguments.js'
import { CacheError } from '../index.js'
import type { DecoratedMethod } from './declarations.js'

/** Nest loads `reflect-metadata`. */
export const metadata = Reflect as unknown as {
  getMetadata(key: unknown, target: object, property?: string | symbol): unknown
  getOwnMetadataKeys(target: object): unknown[]
  defineMetadata(key: unknown, value: unknown, target: object): void
}

/** Nest lists a route's parameters as `<kind>:<index>`. */
const RESPONDING_PARAMETERS = new Map([
  ['1', '@Res()'],
  ['2', '@Next()'],
])

/** Call it once all decorators have run. GraphQL gives these kinds to other parameters, so only a route is checked. */
export function assertReturnsItsResponse({ prototype, property, label }: DecoratedMethod): void {
  if (metadata.getMetadata('path', Reflect.get(prototype, property) as object) === undefined) return
  const parameters = metadata.getMetadata('__routeArguments__', prototype.constructor, property) ?? {}
  for (const parameter of Object.keys(parameters)) {
    const name = RESPONDING_PARAMETERS.get(parameter.split(':')[0] as string)
    if (name)
      throw new CacheError(
        'InvalidOption',
        `@Cached cannot go on ${label}, which takes ${name}. A hit does not run the method, so what it does to the ` +
          'response would not happen. Move the work to a @Cached method that returns the data, and call that.',
      )
  }
}

const isHandler = (method: object): boolean =>
  metadata.getOwnMetadataKeys(method).some((key) => /^(graphql|websockets):/.test(String(key)))

/**
 * How many arguments of a call can matter. Nest gives a resolver without decorated parameters its parent, arguments,
 * context and info, and a gateway its socket and message, whatever it declares.
 */
export function mostArgumentsOf({ prototype, property, original }: DecoratedMethod): number {
  if (!isHandler(Reflect.get(prototype, property) as object)) return Infinity
  // Another decorator's wrapper hides the parameters, but the compiler has listed them.
  const declared = metadata.getMetadata('design:paramtypes', prototype, property) as unknown[] | undefined
  return parameterCountOf(original) ?? (declared?.length === 0 ? 0 : Infinity)
}
