// Compiled against the installed package. Keys, callbacks, the order of options, and types written by hand.
import type { TaskEither } from 'fp-ts/lib/TaskEither.js'
import {
  type CacheError,
  createCache,
  type DeepReadonly,
  type Resource,
  type ResourceOptions,
  type State,
} from 'freshet-cache'
import * as t from 'io-ts'
import type { Observable } from 'rxjs'

interface Token {
  readonly id: bigint
  readonly expiresAt: Date
}
declare const find: (id: number, signal?: AbortSignal) => Promise<Token | null>
declare const findAll: (ids: number[], signal?: AbortSignal) => Promise<Map<number, Token>>
const cache = createCache()

const tokens = cache.define('a', {
  load: (id: number, { signal }) => find(id, signal),
  freshFor: (token) => token.expiresAt,
  staleFor: (token) => (token.id > 0 ? token.expiresAt : '1m'),
  tags: (token, id) => [token.id, id, 'tokens'],
  shouldCache: (token, id) => (is<Token | null>()(token), is<number>()(id), true),
})
// @ts-expect-error `shouldCache` is synchronous.
cache.define('b', { load: (id: number) => id, freshFor: 1, shouldCache: async () => true })
// @ts-expect-error A fixed date would soon be in the past.
cache.define('c', { load: (id: number) => id, freshFor: new Date() })

is<Promise<void>>()(tokens.invalidateMany(new Set([1])))
// @ts-expect-error The key is a number.
void tokens.invalidateMany(['1'])
void cache.invalidateTag(1n)
void cache.invalidateTag(new Set(['a', 1, 1n]))
// @ts-expect-error This is no tag.
void cache.invalidateTag([null])

// Reads can be passed to `map`.
is<Promise<Token | null>[]>()([1].map(tokens.get))
is<Promise<Token | null>[]>()([1].map(tokens.refresh))
is<TaskEither<CacheError, Token | null>[]>()([1].map(tokens.task))
// @ts-expect-error A deadline goes in the options.
void tokens.get(1, 5000)
// @ts-expect-error The key is a number.
void ['1'].map(tokens.get)

// Only a loader with a key needs one.
const config = cache.define('d', { load: () => 'text', freshFor: 1 })
is<Promise<string>>()(config.get())
is<Promise<string>>()(config.get(undefined, { fresh: true }))
is<Observable<string>>()(config.value$())
is<State<string>>()(config.peek())
void Promise.all([config.invalidate(), config.markStale(), config.refresh()])
is<TaskEither<CacheError, string>>()(config.task())
is<Observable<State<string>>>()(config.state$())
void Promise.all([
  config.get('any'),
  config.get({ a: 1 }),
  config.get(1 as unknown),
  config.set('any', 'text'),
])
config satisfies Resource<unknown, string>
is<Promise<boolean>>()(
  cache.define('e', { load: (_: void, { signal }) => signal.aborted, freshFor: 1 }).get(),
)
// @ts-expect-error The key is required.
void tokens.get()
// @ts-expect-error The key is required.
void cache.define('f', { load: (key: unknown) => String(key), freshFor: 1 }).get()

// Callbacks may come before a loader whose parameters all have types.
const early = cache.define('g', {
  tags: (token, id) => [token.id, id],
  freshFor: (token) => token.expiresAt,
  shouldCache: (token) => (is<Token | null>()(token), true),
  load: (id: number) => find(id),
})
is<typeof tokens>()(early)
// Before any other loader, they need a schema or a type of their own, unless they do not use the value.
const earlier = cache.define('h', {
  tags: (_, id) => [JSON.stringify(id)],
  freshFor: 1,
  load: (id: number, { signal }) => find(id, signal),
})
is<typeof tokens>()(earlier)
const annotated = cache.define('h2', {
  freshFor: (token: Token) => token.expiresAt,
  load: (id: number, { signal }) => find(id, signal),
})
is<typeof tokens>()(annotated)
const named = cache.define('i', {
  tags: ({ name }) => [name],
  shouldCache: (value) => (is<{ readonly name: string } | null | undefined>()(value), true),
  value: t.type({ name: t.string }),
  load: (id: number, { signal }) => ({ name: `${id} ${signal.aborted}` }),
  freshFor: 1,
})
is<Promise<{ readonly name: string }>>()(named.get(1))

const both = cache.define('j', {
  load: async (id: number, { signal }) => (await find(id, signal)) ?? undefined,
  loadMany: (ids: number[], { signal }) => findAll(ids, signal),
  shouldCache: (token) => (is<Token | undefined>()(token), true),
  freshFor: (token) => token.expiresAt,
})
is<Resource<number, Token | undefined>>()(both)
// @ts-expect-error A loader is required.
cache.define('k', { freshFor: 1 })
// @ts-expect-error `loadMany` returns a Map.
cache.define('l', { loadMany: async (ids: number[]) => ids, freshFor: 1 })
// @ts-expect-error The loaders disagree.
cache.define('m', { load: (id: number) => id, loadMany: (ids: number[]) => findAll(ids), freshFor: 1 })
// @ts-expect-error The key codec does not fit the loader.
cache.define('n', { key: t.string, load: (id: number) => id, freshFor: 1 })

cache.define('s', {
  load: (id: number, { signal }) => find(id, signal),
  // @ts-expect-error The callback does not fit the loader.
  freshFor: (text: string) => text.length,
})

// Types written by hand, and generic code.
is<Resource<number, Token | null>>()(tokens)
is<typeof tokens>()(cache.define<number, Token | null>('o', { load: (id) => find(id), freshFor: 1 }))
is<typeof both>()(cache.define<number, Token>('p', { loadMany: (ids) => findAll(ids), freshFor: 1 }))
export const expected: Resource<number, string> = cache.define('t', {
  load: (id) => id.toFixed(),
  freshFor: 1,
})
export const chained: Resource<number, Token> = cache.define('u', {
  load: (id: number, { signal }) => find(id, signal).then((token) => token!),
  freshFor: 1,
})
export const chainedMany: Resource<number, Token | undefined> = cache.define('v', {
  loadMany: (ids: number[], { signal }) => findAll(ids, signal).then((found) => found),
  freshFor: 1,
})
export const chainedChecked: Resource<number, string> = cache.define('w', {
  value: t.string,
  load: (id: number, { signal }) => find(id, signal).then(String),
  freshFor: 1,
})
function cached<K, A>(load: (key: K) => Promise<A>, options: ResourceOptions<K, A>): Resource<K, A> {
  return cache.define('q', { load, ...options })
}
function read<K, A>(resource: Resource<K, A>, key: K): Promise<DeepReadonly<A>> {
  return resource.get(key)
}
is<Promise<Token | null>>()(
  read(
    cached((id: number) => find(id), { freshFor: 1 }),
    1,
  ),
)
