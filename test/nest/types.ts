// Compiled, not run. The callbacks take their types from the method that is decorated.
import { type Observable, of } from 'rxjs'
import { expectTypeOf } from 'vitest'
import { Cached, type FreshetFeed, FreshetModule, Invalidates, resourceOf } from '../../src/nest/index.js'
import { type Feed, follow } from '../../src/postgres/index.js'

FreshetModule.forRoot({ feed: (cache) => follow(cache, { connection: 'postgres://shop', slot: 'shop' }) })
expectTypeOf<keyof FreshetFeed>().toEqualTypeOf<keyof Feed>()

export class Users {
  readonly region = 'eu'

  @Cached({
    name: (users) => users.region,
    freshFor: (user) => user.ttl,
    tags: (user, [id, full]) => {
      expectTypeOf([user, id, full] as const).toEqualTypeOf<
        readonly [{ ttl: number }, number, boolean | undefined]
      >()
      return [id]
    },
  })
  async find(_id: number, _full?: boolean) {
    return Math.random() < 1 ? { ttl: 1 } : null
  }

  @Cached({
    freshFor: '1m',
    key: (query) => ({ text: query.text }),
    tags: (names, key) => [names[0], key.text],
  })
  search(_query: { text: string }, _connection: unknown): Observable<string[]> {
    return of([])
  }

  @Cached({ freshFor: '1m' })
  private async hidden<A>(value: A): Promise<A> {
    return value
  }

  // @ts-expect-error A method that returns a plain value cannot wait for the cache.
  @Cached({ freshFor: '1m' })
  count() {
    return 1
  }

  // @ts-expect-error `find` takes a number.
  @Invalidates({ method: 'find', args: (name) => [name] })
  @Invalidates({ method: 'find', args: (name) => [name.length] })
  @Invalidates({ method: 'hidden', args: (name) => [name], tags: (name) => [name.trim()] })
  async rename(name: string) {
    return this.hidden(name)
  }

  live() {
    expectTypeOf(resourceOf(this, 'search').value$).returns.toEqualTypeOf<Observable<string[]>>()
    // @ts-expect-error It is not a method.
    resourceOf(this, 'region')
    return resourceOf(this, 'find').invalidate(7)
  }
}
