// Compiled against the installed package. Each line fails to compile if inference is lost.
import * as TE from 'fp-ts/lib/TaskEither.js'
import {
  type CacheError,
  createCache,
  deadline,
  fromTaskEither,
  type LoadContext,
  type State,
} from 'freshet-cache'
import { redisStore } from 'freshet-cache/redis'
import * as t from 'io-ts'
import type { Cluster, Redis } from 'ioredis'
import { type Observable, of } from 'rxjs'
import { z } from 'zod'

interface Product {
  id: number
  sizes: string[]
  at: Date
}
type Frozen = { readonly id: number; readonly sizes: readonly string[]; readonly at: Date }
declare const find: (id: number, signal?: AbortSignal) => Promise<Product | null>
declare const client: Redis | Cluster
const cache = createCache({ store: redisStore(client) })

const products = cache.define('a', {
  load: (id: number, { signal }) => find(id, signal),
  freshFor: (product) => product.sizes.length,
  tags: (product, id) => [product.id, id],
})
is<Promise<Frozen | null>>()(products.get(1))
is<Promise<(Frozen | null)[]>>()(products.getMany([1]))
is<TE.TaskEither<CacheError, Frozen | null>>()(products.task(1))
is<Observable<Frozen | null>>()(products.value$(1).pipe(deadline('1s')))
is<Observable<State<Frozen | null>>>()(products.state$(1))
// @ts-expect-error The key is a number.
void products.get('1')
// @ts-expect-error This is no product.
void products.set(1, { id: 1 })
// @ts-expect-error There is no such option.
cache.define('b', { load: (id: number) => id, freshFor: 1, stalFor: 1 })

is<Promise<number>>()(cache.define('c', { load: (id: number) => of(id), freshFor: 1 }).get(1))
is<Promise<string>>()(
  cache.define('d', { load: fromTaskEither((id: number) => TE.right(`${id}`)), freshFor: 1 }).get(1),
)
is<Promise<boolean>>()(
  cache
    .define('e', { load: fromTaskEither((_: number, { signal }) => TE.right(signal.aborted)), freshFor: 1 })
    .get(1),
)

const many = cache.define('f', {
  loadMany: async (ids: number[], { signal }) =>
    new Map(ids.map((id) => [id, signal.aborted ? new Error() : `${id}`])),
  freshFor: (text) => text.length,
})
is<Promise<string | undefined>>()(many.get(1))

const Named = t.type({ name: t.string })
const named = cache.define('g', {
  value: Named,
  key: t.number,
  load: async (id: number, { previous }) => (id > 0 ? { name: previous?.name ?? '' } : undefined),
  freshFor: ({ name }) => name.length,
})
is<Promise<{ readonly name: string } | undefined>>()(named.get(1))
// @ts-expect-error The loader does not fit the codec.
cache.define('h', { value: Named, load: (id: number) => ({ name: id }), freshFor: 1 })

const lengths = cache.define('i', {
  value: z.string().transform((text) => text.length),
  load: (id: number) => `${id}`,
  freshFor: 1,
})
is<Promise<number>>()(lengths.get(1))
void lengths.set(1, 'the input')

const revalidated = cache.define('j', {
  load: async (id: number, { previous }: LoadContext<Product>) => previous ?? (await find(id)),
  freshFor: 1,
})
void revalidated.get(1).then((product) => product?.at.getTime())
