// Compiled, never run, by package.test.ts.
import type { IncomingMessage } from 'node:http'
import express, { type Request as ExpressRequest } from 'express'
import * as t from 'io-ts'
import type { Observable } from 'rxjs'
import { expectTypeOf } from 'vitest'
import { connect } from '../../src/client/index.js'
import { createCache } from '../../src/index.js'
import { useResource } from '../../src/react/index.js'
import { expose, fetchHandler, nodeHandler } from '../../src/sse/index.js'

const cache = createCache()
const products = cache.define('product', {
  key: t.number,
  load: (id: number) => ({ id, at: new Date() }),
  freshFor: 1,
})
const names = cache.define('name', { key: t.string, load: (id: string) => id, freshFor: 1 })
type Product = { readonly id: number; readonly at: Date }

const live = nodeHandler({
  product: expose(products, {
    authorize(request, id) {
      expectTypeOf(request).toEqualTypeOf<IncomingMessage>()
      expectTypeOf(id).toEqualTypeOf<number>()
      return true
    },
  }),
  name: expose(names, { authorize: () => true }),
})
const fetching = fetchHandler({
  name: expose(names, { authorize: (request, id) => request.headers.get('user') === id }),
})
expectTypeOf(fetching(new Request('/'))).toEqualTypeOf<Promise<Response>>()
express().all('/a', live)
express().all(
  '/b',
  nodeHandler({
    product: expose(products, { authorize: () => true }),
    name: expose(names, { authorize: (request: ExpressRequest, id) => request.get('user') === id }),
  }),
)
// @ts-expect-error authorize is required
expose(products, {})
// @ts-expect-error a resource must be exposed
nodeHandler({ products })

const client = connect<typeof live>('/live')
expectTypeOf(client.resource('product').value$(1)).toEqualTypeOf<Observable<Product>>()
expectTypeOf(connect<typeof fetching>('/').resource('name').value$('a')).toEqualTypeOf<Observable<string>>()
expectTypeOf(connect<{ n: { key: string; value: 1 } }>('/').resource('n').value$('a')).toEqualTypeOf<
  Observable<1>
>()
expectTypeOf(connect('/').resource('any').value$('a')).toEqualTypeOf<Observable<unknown>>()
// @ts-expect-error not exposed
client.resource('secret')
// @ts-expect-error the key is a number
client.resource('product').state$('1')

expectTypeOf(useResource(client.resource('product'), 1).value).toEqualTypeOf<Product | undefined>()
expectTypeOf(useResource(products, undefined).value).toEqualTypeOf<Product | undefined>()
// @ts-expect-error the key is a number
useResource(products, '1')

// In a process, `frozen: false` gives each reader a copy. A client shares one value, so it stays readonly.
const lists = cache.define('list', { key: t.number, load: (id: number) => [id], freshFor: 1, frozen: false })
expectTypeOf(useResource(lists, 1).value).toEqualTypeOf<number[] | undefined>()
const listing = fetchHandler({ list: expose(lists, { authorize: (_, id) => id > 0 }) })
expectTypeOf(connect<typeof listing>('/').resource('list').value$(1)).toEqualTypeOf<
  Observable<readonly number[]>
>()
