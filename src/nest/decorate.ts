// What both decorators do: replace the method, keep what other decorators put on it, and ask Nest for the application.
import { Inject } from '@nestjs/common'
import { CacheError } from '../index.js'
import { APPLICATION, type Application } from './application.js'
import { bindingOf, logger } from './binding.js'
import type { DecoratedMethod, Method } from './declarations.js'
import { metadata } from './handlers.js'
import { returnsOf } from './results.js'

/** A decorator for the method `M` of the class `This`. */
export type Decorator<This, M> = (
  prototype: This,
  property: string | symbol,
  descriptor: TypedPropertyDescriptor<M>,
) => void

/** Nest sets this property on each instance that it constructs, in any scope. */
function injectApplication(prototype: object): void {
  if (APPLICATION in prototype) return
  Object.defineProperty(prototype, APPLICATION, {
    set(this: object, application: Application) {
      application.adopt(this)
    },
  })
  Inject(APPLICATION)(prototype, APPLICATION)
}

export function decorator<This, M>(
  name: string,
  replace: (method: DecoratedMethod) => Method,
): Decorator<This, M> {
  return (prototype, property, descriptor) => {
    if (typeof prototype !== 'object' || prototype === null || typeof descriptor?.value !== 'function')
      throw new CacheError(
        'InvalidOption',
        `${name} goes on a method that is not static, and needs \`experimentalDecorators\`, as Nest does.`,
      )
    const original = descriptor.value as Method
    const label = `${prototype.constructor.name}.${String(property)}`
    const returns = returnsOf(original, metadata.getMetadata('design:returntype', prototype, property))
    const call = replace({ prototype, property, label, original, returns })
    let warned = false
    function replacement(this: object, ...args: unknown[]): unknown {
      if (!warned && !bindingOf(this)) {
        warned = true
        logger.warn(
          `${label} ran without the cache: Nest has not finished creating the object, or did not create it.`,
        )
      }
      return call.apply(this, args)
    }
    // `@Get`, `@UseGuards` and `@SetMetadata` keep their metadata on the function itself.
    for (const key of metadata.getOwnMetadataKeys(original))
      metadata.defineMetadata(key, metadata.getMetadata(key, original), replacement)
    Object.defineProperties(replacement, {
      name: { value: original.name },
      length: { value: original.length },
    })
    descriptor.value = replacement as M
    injectApplication(prototype)
  }
}
