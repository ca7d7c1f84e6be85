// test/orms/graphql.test.ts has resolvers, with the real packages.
import { IncomingMessage } from 'node:http'
import { Socket } from 'node:net'
import { Controller, Get, Next, Param, Res } from '@nestjs/common'
import { expect, test } from 'vitest'
import { Cached } from '../../src/nest/index.js'
import { MINUTE, provide, start } from './rig.js'

test.for([
  ['@Res()', Res()],
  ['@Res()', Res({ passthrough: true })],
  ['@Next()', Next()],
] as const)('a route that takes %s stops the start, also with `key`', async ([name, Parameter]) => {
  @Controller()
  class Pages {
    @Get()
    @Cached({ ...MINUTE, key: (id) => id })
    async show(@Param('id') _id: string, @Parameter _response: unknown) {}
  }
  await expect(start({ controllers: [Pages] })).rejects.toThrow(
    `@Cached cannot go on Pages.show, which takes ${name}. A hit does not run the method`,
  )
})

test('a request as an argument is refused with advice to use `key`', async () => {
  class Pages {
    @Cached(MINUTE)
    async show(_context: object) {}
  }
  const request = new IncomingMessage(new Socket())
  const { message } = await (await provide(Pages)).show({ request }).catch((error) => error)
  expect(message).toMatch(/key\[0\]\.request is an instance of IncomingMessage, which is not data.*`key`/)
  expect(message).not.toContain('`types`')
})

test('a testing module needs the `types` of the application', async () => {
  class Book {
    title = 'Tea'
  }
  class Books {
    @Cached(MINUTE)
    async find() {
      return new Book()
    }
  }
  await expect((await provide(Books)).find()).rejects.toThrow('`types: { Book }`')
  expect(await (await provide(Books, { types: { Book } })).find()).toBeInstanceOf(Book)
})
