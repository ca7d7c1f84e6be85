import { forwardRef, Global, Inject, Injectable, Module, Scope, SetMetadata } from '@nestjs/common'
import { ContextIdFactory, LazyModuleLoader, REQUEST } from '@nestjs/core'
import { Test } from '@nestjs/testing'
import { describe, expect, test, vi } from 'vitest'
import { createCache, memoryStore } from '../../src/index.js'
import { Cached, FreshetCache, FreshetModule, Invalidates } from '../../src/nest/index.js'
import { cleanUp } from '../support/index.js'
import { build, MINUTE, provide, start } from './rig.js'

class Counter {
  runs = 0
  @Cached({ ...MINUTE, tags: ['count'] })
  async count() {
    return ++this.runs
  }
  @Invalidates({ method: 'count' })
  async reset() {}
}
const twice = async (counter: Counter) => [await counter.count(), await counter.count()]

describe('classes never share entries', () => {
  test('subclasses have their own, and invalidate their own', async () => {
    class Cats extends Counter {}
    class Dogs extends Counter {
      override runs = 10
    }
    const app = await start({ providers: [Cats, Dogs] })
    const both = () => Promise.all([app.get(Cats).count(), app.get(Dogs).count()])
    expect(await both()).toEqual([1, 11])
    await app.get(Dogs).reset()
    expect(await both()).toEqual([1, 12])
  })

  test('an override may be cached too, and call super', async () => {
    class Doubled extends Counter {
      @Cached(MINUTE)
      override async count() {
        return 2 * (await super.count())
      }
    }
    const doubled = await provide(Doubled)
    expect(await twice(doubled)).toEqual([2, 2])
    await doubled.reset()
    expect(await twice(doubled)).toEqual([4, 4])
  })

  test('two classes of one name stop the start', async () => {
    const make = () => class Users extends Counter {}
    await expect(start({ providers: [make(), make()] })).rejects.toThrow(/Two cached methods.*"Users.count"/)
  })

  test('so do two subclasses that inherit one `name`', async () => {
    class Base {
      @Cached({ ...MINUTE, name: 'rows' })
      async rows() {}
    }
    await expect(
      start({ providers: [class Cats extends Base {}, class Dogs extends Base {}] }),
    ).rejects.toThrow(/make `name` a function/)
  })

  test('a minified class needs a `name`, and a short name in ordinary source does not', async () => {
    const minified = (options: object) => {
      // oxlint-disable-next-line typescript/no-implied-eval
      const type = new Function('return class Xt{async find(){return 1}}')()
      const descriptor = Object.getOwnPropertyDescriptor(type.prototype, 'find')!
      Cached({ ...MINUTE, ...options })(type.prototype, 'find', descriptor)
      Object.defineProperty(type.prototype, 'find', descriptor)
      return provide<any>(type)
    }
    class Api {
      @Cached(MINUTE)
      async find() {
        return 1
      }
    }
    await expect(minified({})).rejects.toThrow(/Xt.find has no name, or a minified one/)
    expect([await (await minified({ name: 'a' })).find(), await (await provide(Api)).find()]).toEqual([1, 1])
  })

  test('a class that is provided twice stops the start, but an alias does not', async () => {
    await expect(start({ providers: [Counter, { provide: 'other', useClass: Counter }] })).rejects.toThrow(
      /Counter is provided more than once/,
    )
    const again = { provide: 'again', inject: [Counter], useFactory: (counter: Counter) => counter }
    const app = await start({ providers: [Counter, { provide: 'alias', useExisting: Counter }, again] })
    expect(await twice(app.get('alias'))).toEqual([1, 1])
  })

  test('a function as `name` says which instances share', async () => {
    let loads = 0
    class Rates {
      constructor(readonly region: string) {}
      @Cached({ ...MINUTE, name: (rates) => `rates.${rates.region}` })
      async rate() {
        return `${this.region} ${++loads}`
      }
    }
    const app = await start({
      providers: [
        { provide: 'a', useFactory: () => new Rates('eu') },
        { provide: 'b', useValue: new Rates('us') },
        { provide: 'c', useFactory: async () => new Rates('eu') },
      ],
    })
    const rate = (token: string) => app.get(token).rate()
    expect([await rate('a'), await rate('b'), await rate('c')]).toEqual(['eu 1', 'us 2', 'eu 1'])
  })
})

describe('scopes', () => {
  @Injectable({ scope: Scope.REQUEST })
  class PerRequest extends Counter {}
  @Injectable({ scope: Scope.TRANSIENT })
  class Transient extends Counter {}
  @Injectable()
  class Dependent extends Counter {
    @Inject(REQUEST) request: unknown
  }

  test.each([PerRequest, Transient, Dependent])('$name needs a key', async (type) => {
    await expect(start({ providers: [type] })).rejects.toThrow(`needs a \`key\`, because ${type.name} is`)
    const unchecked = await build({ providers: [type] })
    await expect((await unchecked.resolve(type)).count()).rejects.toThrow('needs a `key`')
  })

  test('what a request-scoped or transient factory makes is cached too, and invalidates', async () => {
    let loads = 0
    class Made {
      @Cached({ ...MINUTE, key: () => 'one' })
      async count() {
        return ++loads
      }
      @Invalidates({ method: 'count' })
      async reset() {}
    }
    const made = (scope: Scope) => ({ provide: Made, scope, useFactory: () => new Made() })
    const app = await start({ providers: [made(Scope.REQUEST)] })
    const count = async () => (await app.resolve(Made)).count()
    expect([await count(), await count()]).toEqual([1, 1])
    await (await app.resolve(Made)).reset()
    expect(await count()).toBe(2)

    @Injectable()
    class Holder {
      constructor(readonly made: Made) {}
    }
    const holder = (await start({ providers: [made(Scope.TRANSIENT), Holder] })).get(Holder)
    expect([await holder.made.count(), await holder.made.count()]).toEqual([3, 3])
  })

  test('with a key, requests share entries, and each loads with its own instance', async () => {
    let loads = 0
    @Injectable()
    class Orders {
      constructor(@Inject(REQUEST) readonly request: { tenant: string }) {}
      @Cached({
        ...MINUTE,
        key(page) {
          return [this.request.tenant, page]
        },
      })
      async list(page: number): Promise<string> {
        return `${this.request.tenant} ${page} ${++loads}`
      }
      @Invalidates({ method: 'list', args: () => [1] })
      async add() {}
    }
    const app = await start({ providers: [Orders] })
    const as = (tenant: string) => {
      const context = ContextIdFactory.create()
      app.registerRequestByContextId({ tenant }, context)
      return app.resolve(Orders, context)
    }
    const lists = async () => [await (await as('north')).list(1), await (await as('south')).list(1)]
    expect(await lists()).toEqual(['north 1 1', 'south 1 2'])
    await (await as('south')).add()
    expect(await lists()).toEqual(['north 1 1', 'south 1 3'])
  })
})

describe('the life of an application', () => {
  test('two in one process have a cache each, and one outlives the other', async () => {
    const [first, second] = await Promise.all([
      start({ providers: [Counter] }),
      start({ providers: [Counter] }),
    ])
    second.get(Counter).runs = 10
    expect([await first.get(Counter).count(), await second.get(Counter).count()]).toEqual([1, 11])
    await second.close()
    expect(await first.get(Counter).count()).toBe(1)
    await expect(second.get(Counter).count()).rejects.toMatchObject({ _tag: 'Closed' })
  })

  test('it closes under fake timers', async () => {
    const app = await start({ providers: [Counter] })
    vi.useFakeTimers()
    cleanUp(() => vi.useRealTimers())
    await expect(app.close()).resolves.toBeUndefined()
  })

  test('a test may leave out init, and replace the cache', async () => {
    const cache = createCache()
    const app = await Test.createTestingModule({ imports: [FreshetModule.forRoot()], providers: [Counter] })
      .overrideProvider(FreshetCache)
      .useValue(cache)
      .compile()
    cleanUp(() => app.close())
    expect(await twice(app.get(Counter))).toEqual([1, 1])
    expect(cache.stats().resources['Counter.count'].loads).toBe(1)
  })

  test('an object that Nest did not create runs its methods uncached, and says so once', async () => {
    class Loose {
      runs = 0
      @Cached(MINUTE)
      async count() {
        return ++this.runs
      }
      @Invalidates({ tags: ['a'] })
      async reset() {}
    }
    const { logged } = await start({})
    expect(await twice(new Loose())).toEqual([1, 2])
    expect(logged).toEqual([expect.stringMatching('Loose.count ran without the cache')])
    await expect(new Loose().reset()).resolves.toBeUndefined()
  })

  class Seeder extends Counter {
    override runs = 10
    seeded = this.count().then(async (count) => [count, await this.seed()][0])
    @Invalidates({ tags: ['count'] })
    async seed() {}
  }
  const awaited = async () => {
    const seeder = new Seeder()
    await seeder.seeded
    return seeder
  }
  test.each([
    ['a constructor', Seeder],
    ['an async factory', { provide: Seeder, useFactory: awaited }],
  ])('%s may call both kinds of method, and its invalidation is not lost', async (_, provider) => {
    const store = memoryStore()
    const other = await provide(Counter, { store })
    await other.count()
    expect(await (await start({ providers: [provider] }, { store })).get(Seeder).seeded).toBe(11)
    await expect.poll(() => other.count()).toBe(2)
  })

  test('every hook of every module finds the cache open', async () => {
    const seen: Record<string, number[]> = {}
    const hooks = ['onModuleInit', 'onModuleDestroy', 'beforeApplicationShutdown', 'onApplicationShutdown']
    const userIn = (place: string) => {
      const type = Object.defineProperty(class extends Counter {}, 'name', { value: place })
      for (const hook of hooks)
        Reflect.set(type.prototype, hook, async function (this: Counter) {
          await new Promise(setImmediate)
          ;(seen[place] ??= []).push(...(await twice(this)))
          await this.reset()
        })
      return { provide: place, useFactory: () => new type() }
    }
    @Global()
    @Module({ providers: [userIn('global')] })
    class Shared {}
    @Module({ providers: [userIn('deep')] })
    class Deep {}
    @Module({ imports: [Deep] })
    class Feature {}
    const app = await start({ imports: [Shared, Feature], providers: [userIn('root')] })
    await app.close()
    const counts = [1, 1, 2, 2, 3, 3, 4, 4]
    expect(seen).toEqual({ global: counts, deep: counts, root: counts })
    await expect(app.get(FreshetCache).invalidateTag('a')).rejects.toMatchObject({ _tag: 'Closed' })
  })

  test('a lazy module, a circle of providers and a Proxy of an instance are cached too', async () => {
    @Injectable()
    class Hens extends Counter {
      constructor(@Inject(forwardRef(() => 'eggs')) readonly eggs: unknown) {
        super()
      }
    }
    @Injectable()
    class Eggs extends Counter {
      constructor(@Inject(forwardRef(() => Hens)) readonly hens: unknown) {
        super()
      }
    }
    @Module({ providers: [Counter] })
    class Lazy {}
    const app = await start({ providers: [Hens, { provide: 'eggs', useClass: Eggs }] })
    const lazy = await app.get(LazyModuleLoader).load(() => Lazy)
    for (const counter of [lazy.get(Counter), app.get('eggs'), new Proxy(app.get(Hens), {})])
      expect(await twice(counter)).toEqual([1, 1])
  })

  test('forRootAsync takes its options from a provider, which may have cached methods', async () => {
    class Config extends Counter {
      async createFreshetOptions() {
        await this.count()
        return { maxEntries: 0 }
      }
    }
    @Module({ providers: [Config], exports: [Config] })
    class ConfigModule {}
    const useFactory = (config: Config) => config.createFreshetOptions()
    for (const how of [{ inject: [Config], useFactory }, { useExisting: Config }]) {
      const imports = [FreshetModule.forRootAsync({ imports: [ConfigModule], ...how })]
      const app = await (await Test.createTestingModule({ imports }).compile()).init()
      expect(await twice(app.get(Config))).toEqual([2, 2])
      expect(app.get(FreshetCache).stats().local.entries).toBe(0)
      await app.close()
    }
  })
})

describe('mistakes stop the start', () => {
  test('no FreshetModule', async () => {
    await expect(Test.createTestingModule({ providers: [Counter] }).compile()).rejects.toThrow(
      /Counter.*FreshetModule\.forRoot/s,
    )
  })

  test('FreshetModule twice', async () => {
    await expect(start({ imports: [FreshetModule.forRoot({ prefix: 'b' })] })).rejects.toThrow(
      /imported twice/,
    )
  })

  test('a bad lifetime', async () => {
    class Wrong {
      @Cached({ freshFor: 'soon' as any })
      async find() {}
    }
    await expect(provide(Wrong)).rejects.toThrow(/`freshFor` of resource "Wrong.find"/)
  })

  test('@Invalidates names a method that is not cached', async () => {
    class Wrong extends Counter {
      @Invalidates({ method: 'cuont' })
      async write() {}
    }
    await expect(provide(Wrong)).rejects.toThrow('Wrong.cuont is not a @Cached method')
  })

  const method = () => ({ value: async () => {} })
  test.each<[RegExp, any, unknown[]]>([
    [/`ttl` of @Cached on Object.find is unknown/, Cached({ ttl: 5 } as any), [{}, 'find', method()]],
    [/`key`.*a function/, Cached({ ...MINUTE, key: '#id' as any }), [{}, 'find', method()]],
    [/`method`.*is required/, Invalidates({}), [{}, 'find', method()]],
    [/not static/, Cached(MINUTE), [Counter, 'find', method()]],
    [/goes on a method/, Cached(MINUTE), [{}, 'field']],
    [/experimentalDecorators/, Cached(MINUTE), [method().value, { kind: 'method' }]],
  ])('%s', (message, decorate, args) => expect(() => decorate(...args)).toThrow(message))
})

test('a method keeps its name, its length and the metadata of decorators on either side', () => {
  class Stacked {
    @SetMetadata('above', 1)
    @Cached(MINUTE)
    @SetMetadata('between', 2)
    @Invalidates({ tags: ['a'] })
    @SetMetadata('below', 3)
    async find(_id: number) {}
  }
  const find = Reflect.get(Stacked.prototype, 'find')
  expect(['above', 'between', 'below'].map((key) => Reflect.getMetadata(key, find))).toEqual([1, 2, 3])
  expect([find.name, find.length]).toEqual(['find', 1])
})
