// The link from an instance to the cache of its application. It is on the instance, as a process may hold several applications.
import { Logger } from '@nestjs/common'
import type { Observable } from 'rxjs'
import { type Cache, CacheError } from '../index.js'
import type { CachedMethod } from './declarations.js'
import type { Entries } from './entries.js'

export interface Binding {
  readonly cache: Cache
  readonly methods: ReadonlyMap<string | symbol, CachedMethod>
  /** Emits when the application begins to shut down. */
  readonly stopping$: Observable<void>
  entriesOf(method: CachedMethod): Entries
}

type Job = (binding: Binding) => Promise<void>

export const logger = new Logger('Freshet')

const BINDING = Symbol('binding')
/** An object that Nest did not create is never bound, and must not collect jobs for ever. */
const MOST_WAITING = 10_000
const waiting = new WeakMap<object, Job[]>()

export const bindingOf = (instance: object | undefined): Binding | undefined =>
  (instance as { [BINDING]?: Binding } | undefined)?.[BINDING]

/** Resolves when the jobs that waited for this are done. */
export async function bind(instance: object, binding: Binding): Promise<void> {
  // A property, unlike a WeakMap, is also found through a Proxy of the instance.
  Object.defineProperty(instance, BINDING, { value: binding, configurable: true })
  const jobs = waiting.get(instance) ?? []
  waiting.delete(instance)
  // Nest may have more properties to inject.
  await Promise.resolve()
  await Promise.all(jobs.map((job) => job(binding)))
}

/** Runs the job now, or leaves it for `bind`. A constructor or a factory cannot wait for that. */
export async function whenBound(instance: object, job: Job): Promise<void> {
  const binding = bindingOf(instance)
  if (binding) return job(binding)
  const jobs = waiting.get(instance) ?? []
  if (jobs.length < MOST_WAITING) jobs.push(job)
  waiting.set(instance, jobs)
}

export function cachedMethod(
  methods: Binding['methods'],
  property: string | symbol,
  owner: object,
): CachedMethod {
  const method = methods.get(property)
  if (method) return method
  throw new CacheError(
    'InvalidOption',
    `${owner.constructor.name}.${String(property)} is not a @Cached method.`,
  )
}
