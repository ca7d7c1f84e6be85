import { setImmediate } from 'node:timers/promises'
import {
  ConfigurableModuleBuilder,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
} from '@nestjs/common'
import { ModulesContainer } from '@nestjs/core'
import { type Cache, CacheError, type CacheOptions, createCache } from '../index.js'
import { APPLICATION, Application } from './application.js'
import { FreshetFeed, type StartFeed, startFeed } from './feed.js'

/* oxlint-disable typescript/no-unsafe-declaration-merging -- The class is only a token. */
/** The application's cache. Name it as the type of a constructor's parameter, and Nest injects it. */
export abstract class FreshetCache {}
export interface FreshetCache extends Cache {}

/** The options of `createCache`, and `feed`. */
export interface FreshetModuleOptions extends CacheOptions {
  /** `(cache) => follow(cache, { connection, slot })`. The module starts it, provides it as `FreshetFeed` and closes it. */
  readonly feed?: StartFeed | undefined
}

/** Stands at the other end of the order in which Nest calls hooks. */
class FreshetShutdownModule {}

const HOOKS = Symbol('Freshet hooks')
const OPTIONS = Symbol('Freshet options')

/**
 * Other providers may use the cache in any hook, so it must start first and close last. Nest sorts modules by their
 * `distance`; version 10 shuts them down in that order, and later ones in reverse. So one module goes to each end, and
 * the second of them to shut down closes the cache.
 */
function hooksOf(modules: ModulesContainer, application: Application, cache: Cache, feed: FreshetFeed) {
  const own = [...modules.values()].filter(({ metatype }) => metatype === FreshetModule)
  if (own.length > 1)
    throw new CacheError(
      'InvalidOption',
      'FreshetModule is imported twice. Import it once, in the root module.',
    )
  for (const module of modules.values()) {
    if (module.metatype === FreshetModule) module.distance = Infinity
    if (module.metatype === FreshetShutdownModule) module.distance = -Infinity
  }
  application.open(cache)
  let shutdowns = 0
  return {
    onModuleInit: () => application.start(),
    async beforeApplicationShutdown() {
      application.stopping$.next()
      // The server closes next, and would wait seconds for a connection whose response ends just after that.
      await setImmediate()
    },
    onApplicationShutdown: async () => {
      if (++shutdowns > 1) await feed.close().finally(() => cache.close())
    },
  }
}

const otherEnd = ({ onApplicationShutdown }: ReturnType<typeof hooksOf>) => ({ onApplicationShutdown })

const { ConfigurableModuleClass } = new ConfigurableModuleBuilder<FreshetModuleOptions>({
  optionsInjectionToken: OPTIONS,
  // Nest 10 would take two imports with different options for one.
  alwaysTransient: true,
})
  .setFactoryMethodName('createFreshetOptions')
  .build()

function cacheOf(options: FreshetModuleOptions | undefined): Cache {
  if (!options || !Object.hasOwn(options, 'feed')) return createCache(options)
  const { feed: _, ...rest } = options
  return createCache(rest)
}

const withCache = ({ imports = [], providers = [] }: DynamicModule): DynamicModule => ({
  module: FreshetModule,
  global: true,
  imports: [
    ...imports,
    {
      module: FreshetShutdownModule,
      providers: [{ provide: otherEnd, inject: [HOOKS], useFactory: otherEnd }],
    },
  ],
  providers: [
    ...providers,
    { provide: FreshetCache, inject: [OPTIONS], useFactory: cacheOf },
    {
      provide: FreshetFeed,
      inject: [FreshetCache, OPTIONS],
      useFactory: (cache: Cache, options?: FreshetModuleOptions) => startFeed(cache, options?.feed),
    },
    {
      provide: APPLICATION,
      inject: [ModulesContainer],
      useFactory: (modules: ModulesContainer) => new Application(modules),
    },
    {
      provide: HOOKS,
      inject: [ModulesContainer, APPLICATION, FreshetCache, FreshetFeed],
      useFactory: hooksOf,
    },
  ],
  exports: [FreshetCache, FreshetFeed, APPLICATION, HOOKS],
})

/** Gives every module of an application one cache, and closes it after their shutdown hooks. */
export class FreshetModule {
  /** Takes the options of `createCache`, and `feed`. */
  static forRoot(options: FreshetModuleOptions = {}): DynamicModule {
    return FreshetModule.forRootAsync({ useFactory: () => options })
  }

  /** Takes `useFactory` with `inject`, or `useClass` or `useExisting`, and the `imports` that they need. */
  static forRootAsync(
    options: ConfigurableModuleAsyncOptions<FreshetModuleOptions, 'createFreshetOptions'>,
  ): DynamicModule {
    return withCache(ConfigurableModuleClass.registerAsync(options))
  }
}
