import type { AsyncLocalStorage } from 'node:async_hooks'
import type { Cache, LoadContext, Resource } from '../../src/index.js'
import type { InTransaction, Load } from './history.js'
import { isWhole, type ResourceName, resourceOf } from './keys.js'
import { type Origin, OriginError, type Request } from './origin.js'
import { type Settings, settingsOfWholes } from './scenario.js'
import type { Thing } from './things.js'

/** The caller on whose behalf code runs. A database finds the open transaction in the same way. */
export type Contexts = AsyncLocalStorage<{
  readonly process: number
  readonly keys: readonly number[]
  readonly transaction: InTransaction | undefined
}>

type Things = Resource<number, Thing | undefined>
type Place = readonly [circle: string, length: number, at: number]
type NestedRead = (keys: readonly number[], load: Load) => Promise<boolean>

/** The resources that one process defines, and their loaders. */
export class Application {
  readonly #cache: Cache
  readonly #settings: Settings
  readonly #version: number
  readonly #origin: Origin
  readonly #contexts: Contexts | undefined
  readonly #read: NestedRead
  readonly #resources = new Map<ResourceName, Things>()
  #circles: Resource<Place, unknown> | undefined

  constructor(
    cache: Cache,
    settings: Settings,
    version: number,
    origin: Origin,
    contexts: Contexts | undefined,
    read: NestedRead,
  ) {
    this.#cache = cache
    this.#settings = settings
    this.#version = version
    this.#origin = origin
    this.#contexts = contexts
    this.#read = read
    this.#define('thing', settings)
  }

  defineWholes(): void {
    for (const name of ['list', 'page'] as const) this.#define(name, settingsOfWholes(this.#settings))
  }

  resourceOf(key: number): Things {
    return this.#resources.get(resourceOf(key))!
  }

  settingsOf(key: number): Settings {
    return isWhole(key) ? settingsOfWholes(this.#settings) : this.#settings
  }

  /** The loader of one key: the resource's own, or the one that a read brings. */
  loader(broughtBy?: string) {
    return (key: number, { signal, previous }: LoadContext): Promise<Thing | undefined> => {
      const request = { ...this.#request([key], signal, () => previous), broughtBy }
      if (isWhole(key)) return this.#origin.assemble(request, this.#read)
      return this.#origin.load(request).then(([result]) => {
        if (result instanceof OriginError) throw result
        return result
      })
    }
  }

  /** Reads the first of `length` keys, each of whose loaders reads the next, and the last the first. */
  circle(id: string, length: number): Promise<unknown> {
    const load = ([circle, of, at]: Place): Promise<unknown> =>
      this.#circles!.get([circle, of, (at + 1) % of])
    this.#circles ??= this.#cache.define('circle', { load, freshFor: '1h', loadTimeout: '1h' })
    return this.#circles.get([id, length, 0])
  }

  #request(keys: readonly number[], signal: AbortSignal, previous: Request['previous']): Request {
    const caller = this.#contexts?.getStore()
    return {
      keys,
      signal,
      previous,
      context: this.#contexts && (caller ?? 'none'),
      transaction: caller?.transaction,
    }
  }

  #define(name: ResourceName, settings: Settings): void {
    const { leaseFor: _lease, sharedLimit: _limit, tagged, batching, ...given } = settings
    const tags = tagged ? ({ tag }: { tag: number }) => [tag] : undefined
    const options = { ...given, version: this.#version, tags }
    if (!batching)
      return void this.#resources.set(name, this.#cache.define(name, { ...options, load: this.loader() }))
    this.#cache.events$.subscribe((event) => {
      if (
        event._tag === 'Load' &&
        event.resource === name &&
        (event.outcome === 'aborted' || event.outcome === 'timedOut')
      )
        this.#origin.givenUp(Number(event.key), event.durationMs)
    })
    const resource = this.#cache.define(name, {
      ...options,
      ...batching,
      loadMany: (keys: number[], { signal, previous }) =>
        this.#origin
          .load(this.#request(keys, signal, (key) => previous.get(key)))
          .then((results) => new Map(keys.map((key, index) => [key, results[index]]))),
    })
    this.#resources.set(name, resource)
  }
}
