// One Nest application: binds the instances of its providers to its cache.
import type { DiscoveryService, ModulesContainer } from '@nestjs/core'
import { ReplaySubject } from 'rxjs'
import type { Cache } from '../index.js'
import { bind, bindingOf, cachedMethod, logger } from './binding.js'
import { type CachedMethod, cachedMethodsOf, declaredFor } from './declarations.js'
import type { Entries } from './entries.js'
import { Names, type Origin } from './names.js'

/** Nest shows this text if the module is missing. */
export const APPLICATION = Symbol('FreshetModule.forRoot()')

type Provider = ReturnType<DiscoveryService['getProviders']>[number]

const isSingleton = (provider: Provider): boolean =>
  provider.isDependencyTreeStatic() && !provider.isTransient

/** It does not depend on the cache, so that the provider of the cache's options can have cached methods too. */
export class Application {
  readonly stopping$ = new ReplaySubject<void>(1)
  readonly #modules: ModulesContainer
  #open: { readonly cache: Cache; readonly names: Names } | undefined
  /** The instances that were created before the cache. */
  readonly #early: object[] = []
  readonly #binding = new Set<Promise<void>>()
  /** The scoped classes that `start` found, so that a request does not search the providers. */
  readonly #scoped = new WeakSet<object>()

  constructor(modules: ModulesContainer) {
    this.#modules = modules
  }

  open(cache: Cache): void {
    this.#open = { cache, names: new Names(cache) }
    cache.events$.subscribe((event) => {
      if (event._tag === 'Warning') logger.warn(event.message)
      if (event._tag === 'StoreHealth' && event.error) logger.warn(event.error.message)
    })
    for (const instance of this.#early.splice(0)) this.adopt(instance)
  }

  adopt(instance: object, origin?: Origin): void {
    if (!this.#open) return void this.#early.push(instance)
    const { cache, names } = this.#open
    const known = new Map<CachedMethod, Entries>()
    const entriesOf = (method: CachedMethod): Entries => {
      const entries =
        known.get(method) ?? names.entriesOf(instance, method, origin ?? this.#originOf(instance))
      known.set(method, entries)
      return entries
    }
    const done = bind(instance, {
      cache,
      methods: cachedMethodsOf(instance),
      stopping$: this.stopping$,
      entriesOf,
    })
    this.#binding.add(done)
    void done.finally(() => this.#binding.delete(done))
  }

  /** Adopts what factories and `useValue` provide, where Nest injects nothing, and fails on any wrong declaration. */
  async start(): Promise<void> {
    for (const provider of this.#providers()) {
      const singleton = isSingleton(provider)
      if (!singleton && provider.isFactory) this.#adoptFrom(provider)
      // For a scoped class this is a stand-in, whose constructor has not run.
      const instance = provider.instance as object
      if (declaredFor(instance).length === 0) continue
      const origin = { singleton, provider: singleton ? instance : provider }
      if (singleton) this.adopt(instance, origin)
      else this.#scoped.add(instance.constructor)
      this.#check(instance, origin)
    }
    await Promise.all(this.#binding)
  }

  #check(instance: object, origin: Origin): void {
    const methods = cachedMethodsOf(instance)
    for (const { invalidated } of declaredFor(instance))
      for (const property of invalidated) cachedMethod(methods, property, instance)
    for (const method of methods.values())
      if (origin.singleton || !method.key || typeof method.name !== 'function')
        this.#open?.names.entriesOf(instance, method, origin)
  }

  /** Nest has no hook for what a request-scoped or transient factory makes, so the factory is wrapped. */
  #adoptFrom(provider: Provider): void {
    const adopt = (made: object): object => {
      if (declaredFor(made).length > 0 && !bindingOf(made)) this.adopt(made, { singleton: false, provider })
      return made
    }
    const factory = provider.metatype as (...args: unknown[]) => object | Promise<object>
    provider.metatype = async (...args: unknown[]) => adopt(await factory(...args))
    for (const host of provider.getStaticTransientInstances()) adopt(host?.instance as object)
  }

  /** A method may be called before `start`, and a lazy module is loaded after it. */
  #originOf(instance: object): Origin {
    const singleton =
      !this.#scoped.has(instance.constructor) &&
      this.#providers().some((provider) => provider.instance === instance && isSingleton(provider))
    return { singleton, provider: singleton ? instance : undefined }
  }

  #providers(): Provider[] {
    return [...this.#modules.values()]
      .flatMap(({ providers, controllers, injectables, middlewares }) =>
        [providers, controllers, injectables, middlewares].flatMap((each) => [...each.values()]),
      )
      .filter((provider) => !provider.isAlias)
  }
}
