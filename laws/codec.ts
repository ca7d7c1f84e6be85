import { inspect, isDeepStrictEqual } from 'node:util'
import type fc from 'fast-check'
import { isValueSchema, type ValueSchema } from '../src/encoding/schema.js'
import { type Cache, CacheError, createCache, memoryStore, type Resource, type Types } from '../src/index.js'
import { type Failure, planOf, search, type SearchOptions } from './search.js'
import type { CodecLaw } from './violation.js'

export interface CodecLawOptions<A> extends SearchOptions {
  /** Default: deep strict equality. */
  readonly equals?: ((a: A, b: A) => boolean) | undefined
  /** As in `createCache`. */
  readonly types?: Types | undefined
}

/** A fast-check arbitrary. The class is not named, as it is one type by `import` and another by `require`. */
interface Arbitrary<A> {
  generate(...args: never[]): { readonly value: A }
}

const show = (value: unknown): string => inspect(value, { depth: 8 })

/** Makes every change to a value that its holder is able to make. */
function vandalize(node: unknown, seen = new Set<unknown>()): void {
  if (typeof node !== 'object' || node === null || seen.has(node)) return
  seen.add(node)
  if (node instanceof Date) return void node.setTime(node.getTime() + 1)
  if (node instanceof Uint8Array) return void node.fill((node[0] ?? 0) + 1)
  if (node instanceof Map || node instanceof Set) {
    for (const child of node.values()) vandalize(child, seen)
    return node.clear()
  }
  for (const [name, child] of Object.entries(node)) {
    vandalize(child, seen)
    Reflect.set(node, name, 'changed')
  }
}

/** The first law that one value breaks on its way from a loader, through the store, to another process. */
async function trial(
  [here, there]: readonly Resource<number, unknown>[],
  key: number,
  given: unknown,
  keepsValue: boolean,
  equals: (a: unknown, b: unknown) => boolean,
): Promise<Failure | undefined> {
  const before = show(given)
  const broke = (law: CodecLaw, what: string): Failure => ({ law, explain: () => `${before}\n${what}` })
  let loaded: unknown
  try {
    loaded = await here!.get(key)
  } catch (error) {
    if (error instanceof CacheError) return broke('round-trip', `cannot be cached: ${error.message}`)
    throw error
  }
  if (show(given) !== before) return broke('isolation', `was changed by being cached, into ${show(given)}`)
  if (keepsValue && !equals(loaded, given)) return broke('round-trip', `comes back as ${show(loaded)}`)
  const stored = await there!.get(key).catch((error: unknown) => error)
  if (!equals(stored, loaded))
    return broke('hit-equals-miss', `is ${show(loaded)} from the loader and ${show(stored)} from the store`)
  vandalize(loaded)
  const again = await here!.get(key)
  return equals(again, stored)
    ? undefined
    : broke('isolation', `is ${show(again)} once another reader has changed it`)
}

/**
 * Checks that `runs` (200) generated values survive being cached under the `value` option `schema`, or under none
 * if that is `undefined`. `values` are what the loader returns. Rejects with a `LawViolation`.
 */
export async function checkCodecLaws<A>(
  schema: ValueSchema | undefined,
  values: Arbitrary<A>,
  options: CodecLawOptions<A> = {},
): Promise<void> {
  if (schema !== undefined && !isValueSchema(schema))
    throw new CacheError(
      'InvalidOption',
      'checkCodecLaws takes an io-ts codec, a Standard Schema validator or undefined.',
    )
  if (typeof (values as Partial<Arbitrary<A>> | undefined)?.generate !== 'function')
    throw new CacheError(
      'InvalidOption',
      'checkCodecLaws takes a fast-check arbitrary of the values that the loader returns.',
    )
  const plan = planOf(options, 200, ['equals', 'types'])
  const equals = (options.equals ?? isDeepStrictEqual) as (a: unknown, b: unknown) => boolean
  // A validator may transform its input, so only an io-ts codec must give back what it was given.
  const keepsValue = schema === undefined || !('~standard' in schema)
  const store = memoryStore()
  const { types } = options
  const caches = [createCache({ store, types }), createCache({ store, types })] as const
  let current: unknown
  let key = 0
  const define = (cache: Cache, load: (key: number) => unknown): Resource<number, unknown> =>
    cache.define('value', {
      value: schema,
      load,
      freshFor: '1h',
      missingFor: '1h',
    }) as Resource<number, unknown>
  const resources = [
    define(caches[0], () => current),
    define(caches[1], () => {
      throw new Error('The stored text did not decode.')
    }),
  ]
  try {
    await search(
      values as fc.Arbitrary<A>,
      (value) => trial(resources, key++, (current = value), keepsValue, equals),
      plan,
    )
  } finally {
    await Promise.all(caches.map((cache) => cache.close()))
  }
}
