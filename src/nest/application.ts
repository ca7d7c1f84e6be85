// One Nest application: binds the instances of its providers to its cache.
import type { ModulesContainer } from '@nestjs/core'
import { ReplaySubject } from 'rxjs'
import type { Cache } from '../index.js'
import { bind, cachedMethod, logger } from './binding.js'
import { type CachedMethod, cachedMethodsOf, declaredFor } from './declarations.js'
import type { Entries } from './entries.js'
import { Names, type Origin } from './names.js'

/** Nest shows this text if the module is missing. */
export const APPLICATION = Symbol('FreshetModule.forRoot()')

const isSingleton = (wrapper: { isDependencyTreeStatic(): boolean; isTransient: boolean }): boolean =>
  wrapper.isDependencyTreeStatic() && !wrapper.isTransient

/** It does not depend on the cache, so that the provider of the cache's options can have cached methods too. */
export class Application {
  readonly stopping$ = new ReplaySubject<void>(1)
  readonly #modules: ModulesContainer
  #open: { readonly cache: Cache; readonly names: Names } | undefined
  /** The instances that were created before the cache. */
  readonly #early: object[] = []
  readonly #binding = new Set<Promise<void>>()
  /** What `start` found, so that a request does not search the providers. */
  readonly #singletons = new WeakSet<object>()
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

  adopt(instance: object): void {
    if (!this.#open) return void this.#early.push(instance)
    const { cache, names } = this.#open
    const known = new Map<CachedMethod, Entries>()
    const entriesOf = (method: CachedMethod): Entries => {
      const entries = known.get(method) ?? names.entriesOf(instance, method, this.#originOf(instance))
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
    for (const wrapper of this.#providers()) {
      // For a scoped provider this is a stand-in, whose constructor has not run.
      const instance = wrapper.instance as object
      const declared = declaredFor(instance)
      if (declared.length === 0) continue
      const singleton = isSingleton(wrapper)
      if (singleton) {
        this.#singletons.add(instance)
        this.adopt(instance)
      } else this.#scoped.add(instance.constructor)
      const methods = cachedMethodsOf(instance)
      for (const { invalidated } of declared)
        for (const property of invalidated) cachedMethod(methods, property, instance)
      for (const method of methods.values())
        if (singleton || !method.key || typeof method.name !== 'function')
          this.#open?.names.entriesOf(instance, method, {
            singleton,
            provider: singleton ? instance : wrapper,
          })
    }
    await Promise.all(this.#binding)
  }

  /** A method may be called before `start`, and a lazy module is loaded after it. */
  #originOf(instance: object): Origin {
    const singleton =
      this.#singletons.has(instance) ||
      (!this.#scoped.has(instance.constructor) &&
        this.#providers().some((wrapper) => wrapper.instance === instance && isSingleton(wrapper)))
    return { singleton, provider: singleton ? instance : undefined }
  }

  #providers() {
    return [...this.#modules.values()]
      .flatMap(({ providers, controllers, injectables, middlewares }) =>
        [providers, controllers, injectables, middlewares].flatMap((wrappers) => [...wrappers.values()]),
      )
      .filter((wrapper) => !wrapper.isAlias)
  }
}
