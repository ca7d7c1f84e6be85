// Compiled against the installed package. The types of values: readonly data, class instances and `frozen`.
import type { NonEmptyArray } from 'fp-ts/lib/NonEmptyArray.js'
import {
  createCache,
  type DeepReadonly,
  type LoadContext,
  type Resource,
  type State,
  type Types,
} from 'freshet-cache'
import type { Observable } from 'rxjs'
import { z } from 'zod'

declare function served<A>(): DeepReadonly<A>

/* oxlint-disable no-unused-private-class-members */
declare class Decimal {
  private readonly toStringTag: string
  readonly d: number[]
  constructor(text: string)
  static isDecimal(this: void, value: unknown): value is Decimal
  plus(other: Decimal | number): Decimal
}
declare class Secret {
  #text: string
  hints: string[]
}
declare class Zoned {
  private constructor()
  protected zone: string
}
declare class Order {
  lines: { price: Decimal }[]
  total(): Decimal
}
declare abstract class Entity {
  protected constructor(id: number)
}
declare class Registry extends Map<string, number[]> {
  largest(): number
}

const cache = createCache({
  types: {
    Order,
    Zoned,
    Entity,
    Decimal: { is: Decimal.isDecimal, encode: String, decode: (text: string) => new Decimal(text) },
    Digits: { is: (value) => value instanceof Decimal, encode: (value: Decimal) => value.d, decode: Number },
  },
})
// @ts-expect-error `decode` is missing.
createCache({ types: { Decimal: { is: Decimal.isDecimal, encode: String } } })
// @ts-expect-error An instance is not a class.
createCache({ types: { Order: new Order() } })

// Instances keep their type.
is<Decimal>()(served<Decimal>())
is<Secret>()(served<Secret>())
is<Zoned>()(served<Zoned>())
is<Order>()(served<Order>())
is<Registry>()(served<Registry>())
is<URL>()(served<URL>())
const row = served<{ price: Decimal }>()
is<{ readonly price: Decimal }>()(row)
row.price.plus(row.price)

// Data is readonly.
is<readonly (readonly Order[])[]>()(served<Order[][]>())
is<readonly [1, { readonly a: 2 }, 3?]>()(served<[1, { a: 2 }, 3?]>())
is<ReadonlyMap<string, readonly number[]>>()(served<Map<string, number[]>>())
is<ReadonlySet<{ readonly a: 1 }>>()(served<Set<{ a: 1 }>>())
is<{ readonly [name: string]: readonly number[] }>()(served<Record<string, number[]>>())
is<{ readonly a: any; readonly b: unknown; readonly c?: never; readonly d: never }>()(
  served<{ a: any; b: unknown; c?: never; d: never }>(),
)
is<unknown>()(served<unknown>())
is<readonly { readonly a: 1 }[] & { readonly count: number }>()(served<{ a: 1 }[] & { count: number }>())
const filled = served<NonEmptyArray<{ a: 1 }>>()
is<{ readonly a: 1 }>()(filled[0])
is<1[]>()(filled.map(({ a }) => a))
type Json = string | number | null | Json[] | { [name: string]: Json }
is<DeepReadonly<Json>>()(served<{ json: Json }>().json)

// With `frozen: false`, everything has the loader's own type.
interface List {
  ids: number[]
}
declare const list: (id: number, signal?: AbortSignal) => Promise<List>
const lists = cache.define('a', {
  load: (id: number, { signal }) => list(id, signal),
  freshFor: (value) => (is<List>()(value), 1),
  shouldCache: (value) => (is<List>()(value), true),
  tags: (value) => value.ids.reverse(),
  frozen: false,
})
is<Promise<List>>()(lists.get(1))
is<Promise<List>>()(lists.refresh(1))
is<Promise<List[]>>()(lists.getMany([1]))
void lists
  .task(1)()
  .then((result) => result._tag === 'Right' && result.right.ids.reverse())
is<Observable<List>>()(lists.value$(1))
is<Observable<State<List>>>()(lists.state$(1))
is<State<List>>()(lists.peek(1))
is<Types | undefined>()(lists.codecs.types)
lists satisfies Resource<number, List>
lists satisfies Resource<number, List, List, List>

const batched = cache.define('b', {
  loadMany: (ids: number[]) => new Map([[0, ids]]),
  freshFor: 1,
  frozen: false,
})
is<Promise<number[] | undefined>>()(batched.get(1))
const checked = cache.define('c', {
  value: z.array(z.number()),
  load: (id: number, { previous }) => (is<number[] | undefined>()(previous), [id]),
  freshFor: 1,
  frozen: false,
})
is<Promise<number[]>>()(checked.get(1))
const annotated = cache.define('d', {
  load: (id: number, { previous }: LoadContext<List>) => list(previous?.ids[0] ?? id),
  freshFor: 1,
  frozen: false,
})
is<Promise<List>>()(annotated.get(1))

declare const flag: boolean
type Frozen = Promise<{ readonly ids: readonly number[] }>
is<Frozen>()(cache.define('e', { load: (id: number) => list(id), freshFor: 1, frozen: true }).get(1))
is<Frozen>()(cache.define('f', { load: (id: number) => list(id), freshFor: 1, frozen: flag }).get(1))
is<Frozen>()(cache.define('g', { load: (id: number) => list(id), freshFor: 1, frozen: undefined }).get(1))

// `set` takes what `get` gave, if the schema can encode it.
const value = z.object({
  at: z.codec(z.string(), z.date(), { decode: (text) => new Date(text), encode: String }),
})
const dated = cache.define('h', { value, load: (at: string) => ({ at }), freshFor: 1 })
void dated.get('a').then((got) => dated.set('a', got))
void dated.set('a', { at: 'the input' })
// @ts-expect-error This is neither input nor output.
void dated.set('a', { at: 1 })
// @ts-expect-error A loader returns the input.
cache.define('i', { value, load: (at: string) => ({ at: new Date(at) }), freshFor: 1 })
declare const oneWay: Pick<typeof value, '~standard'>
const decoded = cache.define('j', { value: oneWay, load: (at: string) => ({ at }), freshFor: 1 })
// @ts-expect-error This schema cannot encode.
void decoded.set('a', { at: new Date() })
