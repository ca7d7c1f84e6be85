// What the decorators have declared on each class. It is the same for every application in the process.
import type { Returns } from './results.js'

export type Method = (this: object, ...args: unknown[]) => unknown

export interface DecoratedMethod {
  readonly prototype: object
  readonly property: string | symbol
  /** `Class.method`, for messages. */
  readonly label: string
  readonly original: Method
  readonly returns: Returns
}

export interface CachedMethod extends DecoratedMethod {
  readonly name: string | ((instance: object) => string) | undefined
  readonly key: Method | undefined
  /** The options that go to `define`. */
  readonly options: object
}

interface Declared {
  readonly cached: Map<string | symbol, CachedMethod>
  /** The methods that `@Invalidates` names. */
  readonly invalidated: Set<string | symbol>
}

const byPrototype = new WeakMap<object, Declared>()

export function declaredOn(prototype: object): Declared {
  const declared = byPrototype.get(prototype) ?? { cached: new Map(), invalidated: new Set() }
  byPrototype.set(prototype, declared)
  return declared
}

/** What an object's class and its base classes declare, base classes first. It reads no property of the object. */
export function declaredFor(instance: unknown): Declared[] {
  if (typeof instance !== 'object' || instance === null) return []
  const own = byPrototype.get(instance)
  return [...declaredFor(Object.getPrototypeOf(instance)), ...(own ? [own] : [])]
}

/** Where a subclass decorates a method again, only its own declaration counts. */
export const cachedMethodsOf = (instance: object): ReadonlyMap<string | symbol, CachedMethod> =>
  new Map(declaredFor(instance).flatMap(({ cached }) => [...cached]))
