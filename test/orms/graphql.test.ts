import 'reflect-metadata'
import { ApolloDriver } from '@nestjs/apollo'
import { Module } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { Args, Context, GraphQLModule, Query, ResolveField, Resolver } from '@nestjs/graphql'
import { ExpressAdapter } from '@nestjs/platform-express'
import { expect, test } from 'vitest'
import { Cached, FreshetModule, resourceOf } from '../../src/nest/index.js'
import { cleanUp } from '../support/index.js'

const MINUTE = { freshFor: '1m' } as const
const typeDefs = `
  type Book { id: Int, title: String, shop: String }
  type Query {
    above: String, below: String, wrapped: String, byId(id: Int): String, positional(id: Int): String
    books: [Book], mine: String, keyed: String
  }`

/** As decorators for tracing and transactions do, it hides the method's parameters. */
const Wrapped: MethodDecorator = (_prototype, _name, descriptor: PropertyDescriptor) => {
  const method = descriptor.value
  descriptor.value = function (...args: unknown[]) {
    return method.apply(this, args)
  }
}

@Resolver('Book')
class Books {
  loads = 0

  @Cached(MINUTE)
  @Query('above')
  async above() {
    return `load ${++this.loads}`
  }

  @Query('below')
  @Cached(MINUTE)
  async below() {
    return `load ${++this.loads}`
  }

  @Query('wrapped')
  @Cached(MINUTE)
  @Wrapped
  async wrapped() {
    return `load ${++this.loads}`
  }

  @Query('byId')
  @Cached(MINUTE)
  async byId(@Args('id') id: number) {
    return `${id}, load ${++this.loads}`
  }

  @Query('positional')
  @Cached(MINUTE)
  async positional(_root: unknown, { id }: { id: number }) {
    return `${id}, load ${++this.loads}`
  }

  @Query('books')
  books() {
    return [{ id: 1 }, { id: 2 }]
  }

  @ResolveField('title')
  @Cached(MINUTE)
  async title(book: { id: number }) {
    return `${book.id}, load ${++this.loads}`
  }

  @Query('mine')
  @Cached(MINUTE)
  async mine(@Context() { req }: any) {
    return req.headers.user
  }

  @Query('keyed')
  @Cached({ ...MINUTE, key: ({ req }) => req.headers.user })
  async keyed(@Context() { req }: any) {
    return `${req.headers.user}, load ${++this.loads}`
  }
}

@Module({
  imports: [
    FreshetModule.forRoot(),
    GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs, playground: false }),
  ],
  providers: [Books],
})
class AppModule {}

async function serve() {
  const app = await NestFactory.create(AppModule, new ExpressAdapter(), {
    logger: false,
    abortOnError: false,
  })
  cleanUp(() => app.close())
  await app.listen(0, '127.0.0.1')
  const url = `${await app.getUrl()}/graphql`
  async function ask(field: string, user = 'ann') {
    const headers = { 'content-type': 'application/json', user }
    const response = await fetch(url, {
      method: 'POST',
      headers,
      body: JSON.stringify({ query: `{ it: ${field} }` }),
    })
    const { data, errors } = await response.json()
    return errors?.[0].message ?? data.it
  }
  return { ask, books: app.get(Books) }
}

test.for(['above', 'below', 'wrapped'] as const)(
  'a query without arguments (%s) is cached, under the key of a plain call',
  async (name) => {
    const { ask, books } = await serve()
    expect([await ask(name), await ask(name), await books[name]()]).toEqual(['load 1', 'load 1', 'load 1'])
    await resourceOf(books, name).invalidate()
    expect(await ask(name)).toBe('load 2')
  },
)

test.for(['byId', 'positional'])('the arguments that a query declares (%s) are its key', async (name) => {
  const { ask } = await serve()
  const answers = []
  for (const id of [7, 8, 7]) answers.push(await ask(`${name}(id: ${id})`))
  expect(answers).toEqual(['7, load 1', '8, load 2', '7, load 1'])
})

test('a field is cached for each parent', async () => {
  const { ask } = await serve()
  for (let round = 0; round < 2; round++)
    expect(await ask('books { title }')).toEqual([{ title: '1, load 1' }, { title: '2, load 2' }])
})

test('a query that takes the context is refused with advice that works', async () => {
  const { ask } = await serve()
  expect(await ask('mine')).toMatch(/key\[0\].*The option `key`/)
  const answers = []
  for (const user of ['ann', 'bob', 'ann']) answers.push(await ask('keyed', user))
  expect(answers).toEqual(['ann, load 1', 'bob, load 2', 'ann, load 1'])
})
