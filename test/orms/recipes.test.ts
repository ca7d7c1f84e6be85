// Runs the code that docs/recipes.md gives for each ORM, on a real database, and reads its values in a second process.
import 'reflect-metadata'
import { readFileSync } from 'node:fs'
import * as mikro from '@mikro-orm/postgresql'
import { PrismaPg } from '@prisma/adapter-pg'
import { drizzle } from 'drizzle-orm/node-postgres'
import { integer, pgTable } from 'drizzle-orm/pg-core'
import { eq } from 'drizzle-orm'
import { Kysely, PostgresDialect } from 'kysely'
import pg from 'pg'
import * as typeorm from 'typeorm'
import { describe, expect, test, vi } from 'vitest'
import * as freshet from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { startPostgres } from '../postgres/server.js'
import { openShop, poolOf } from '../postgres/shop.js'
import { cleanUp, closeNow, committed, startRedis } from '../support/index.js'
import { Prisma, PrismaClient } from './.cache/prisma/client.js'
import { SCHEMA } from './orms.js'

const postgres = await startPostgres()
const schema = `${SCHEMA}; CREATE TABLE invoice (id int PRIMARY KEY, total numeric NOT NULL); INSERT INTO invoice VALUES (1, 0.1)`
const manual = readFileSync(new URL('../../docs/recipes.md', import.meta.url), 'utf8')
const MINUTE = { freshFor: '1m' } as const

async function open() {
  const shop = await openShop(postgres, { schema })
  const redis = await startRedis()
  const query = vi.spyOn(pg.Client.prototype, 'query')
  cleanUp(() => query.mockRestore())
  function createCache(options = {}) {
    const cache = freshet.createCache({ ...options, store: redisStore(redis.url) })
    cleanUp(() => closeNow(cache))
    return cache
  }

  /** The constants of the code under `heading`, which sees `scope` and `createCache`. */
  function recipe(heading: string, scope: object) {
    const code = new RegExp(`^### ${heading}\\n.*?\`\`\`js\\n(.*?)\`\`\``, 'ms').exec(manual)[1]
    const names = [...code.matchAll(/^const (\w+)/gm)].map(([, name]) => name)
    const given = { createCache, ...scope }
    // oxlint-disable-next-line typescript/no-implied-eval
    return new Function(...Object.keys(given), `${code}; return { ${names.join()} }`)(...Object.values(given))
  }

  /** Checks what `read` gives in the process that loads and in another, and that only the first makes a query. */
  async function expectShared(heading, scope, read, expected) {
    const [a, b] = [recipe(heading, scope), recipe(heading, scope)]
    query.mockClear()
    expect(await read(a)).toEqual(expected)
    expect(query).toHaveBeenCalledTimes(1)
    await committed(a.cache)
    expect([await read(a), await read(b)]).toEqual([expected, expected])
    expect(query).toHaveBeenCalledTimes(1)
  }

  const refusalOf = (load, types = {}, key: unknown = 1) =>
    createCache({ types })
      .getOrSet(key, load, MINUTE)
      .then(
        () => 'none',
        (error) => error.message,
      )
  return { url: shop.url, shop, recipe, expectShared, refusalOf, query }
}

describe('TypeORM', () => {
  const { Column, Entity, FindOperator, In, JoinColumn, ManyToOne, Not, PrimaryColumn, Raw } = typeorm

  @Entity('category')
  class Category {
    @PrimaryColumn('int') id: number
    @Column('text') name: string
  }

  @Entity('product')
  class Product {
    @PrimaryColumn('int') id: number
    @Column('int') price: number
    @ManyToOne(() => Category, { lazy: true })
    @JoinColumn({ name: 'category_id' })
    category: Promise<Category>
  }

  async function start() {
    const opened = await open()
    const dataSource = new typeorm.DataSource({
      type: 'postgres',
      url: opened.url,
      entities: [Category, Product],
    })
    await dataSource.initialize()
    cleanUp(() => dataSource.destroy())
    return { ...opened, dataSource, scope: { dataSource, Product, Category, FindOperator } }
  }

  test('the recipe caches entities by their conditions, and leaves a lazy relation unloaded', async () => {
    const { expectShared, scope } = await start()
    const read = async ({ findProducts }) =>
      (await findProducts({ id: In([1, 2]) })).map((found) => [found instanceof Product, found.id])
    await expectShared('TypeORM', scope, read, [
      [true, 1],
      [true, 2],
    ])
  })

  test('each operator is a key of its own, and one with a function is refused', async () => {
    const { recipe, scope } = await start()
    const { findProducts } = recipe('TypeORM', scope)
    const { Between, LessThan, MoreThan, Or } = typeorm
    const ids = async (id) => (await findProducts({ id })).map((found) => found.id).join('')
    const operators = [
      In([1, 2]),
      Not(In([1, 2])),
      Between(2, 3),
      In([2]),
      MoreThan(2),
      LessThan(2),
      Or(In([1]), In([3])),
    ]
    expect(await Promise.all(operators.map(ids))).toEqual(['12', '3', '23', '2', '3', '1', '13'])
    await expect(ids(Raw((column) => `${column} = 1`))).rejects.toThrow(/_getSql is a function/)
  })

  test('a lazy relation of a cached entity loads on use, and one that was loaded is cached with it', async () => {
    const { recipe, scope, dataSource, query } = await start()
    const { cache, findProducts } = recipe('TypeORM', scope)
    const [product] = await findProducts({ id: 1 })
    expect((await product.category).name).toBe('tea')
    const load = async () => {
      const found = await dataSource.manager.findOneBy(Product, { id: 3 })
      return (await found.category, found)
    }
    await cache.getOrSet('with category', load, MINUTE)
    query.mockClear()
    const category = await (await cache.getOrSet('with category', load, MINUTE)).category
    expect([category instanceof Category, category.name, query.mock.calls]).toEqual([true, 'pots', []])
  })

  test('the messages lead there', async () => {
    const { refusalOf, dataSource } = await start()
    const load = () => dataSource.manager.find(Product, { where: { id: 1 }, relations: { category: true } })
    expect(await refusalOf(load)).toMatch(/value\[0\] is an instance of Product.*`types: \{ Product \}`/)
    expect(await refusalOf(load, { Product })).toMatch(/value\[0\].__category__ is .*`types: \{ Category \}`/)
    expect(await refusalOf(load, { Product, Category })).toBe('none')
    const key = { id: In([1, 2]) }
    expect(await refusalOf(load, {}, key)).toContain('key.id is an instance of FindOperator. Use plain data')
    expect(await refusalOf(load, { FindOperator }, key)).toContain('the class FindOperator alone cannot work')
  })
})

describe('Prisma', () => {
  async function start() {
    const opened = await open()
    const prisma = new PrismaClient({ adapter: new PrismaPg(poolOf(opened.url)) })
    cleanUp(() => prisma.$disconnect())
    return { ...opened, prisma }
  }

  test('the recipe caches a Decimal, and the computed fields of $extends', async () => {
    const { expectShared, prisma } = await start()
    const gross = { needs: { total: true }, compute: ({ total }) => total.times(2) }
    const scope = { Prisma, prisma: prisma.$extends({ result: { invoice: { gross } } }) }
    const read = async ({ findInvoice }) => {
      const invoice = await findInvoice(1)
      return [
        invoice.total.times(3).toString(),
        invoice.gross instanceof Prisma.Decimal,
        JSON.stringify(invoice),
      ]
    }
    await expectShared('Prisma', scope, read, ['0.3', true, '{"id":1,"total":"0.1","gross":"0.2"}'])
  })

  test('a result of $extends works in a key', async () => {
    const { refusalOf, prisma } = await start()
    const label = { needs: { id: true }, compute: ({ id }) => `#${id}` }
    const product = await prisma.$extends({ result: { product: { label } } }).product.findFirst()
    expect(await refusalOf(() => 1, {}, product)).toBe('none')
  })

  test('the messages name Decimal, and a computed method', async () => {
    const { refusalOf, prisma } = await start()
    expect(await refusalOf(() => prisma.invoice.findMany())).toMatch(
      /value\[0\].total is an instance of Decimal\..*`Decimal: \{ is:/,
    )
    const save = { needs: { id: true }, compute: () => () => {} }
    const extended = prisma.$extends({ result: { product: { save } } })
    expect(await refusalOf(() => extended.product.findMany())).toContain('value[0].save is a function')
  })
})

describe('MikroORM', () => {
  class Category {}
  class Product {}
  const id = { type: 'integer', primary: true }
  const entities = [
    new mikro.EntitySchema<any>({
      class: Category,
      properties: {
        id,
        name: { type: 'text' },
        products: { kind: '1:m', entity: () => Product, mappedBy: 'category' },
      },
    }),
    new mikro.EntitySchema<any>({
      class: Product,
      properties: { id, price: { type: 'integer' }, category: { kind: 'm:1', entity: () => Category } },
    }),
  ]

  async function start(driverOptions = {}, opened?) {
    opened ??= await open()
    const orm = await mikro.MikroORM.init({ clientUrl: opened.url, entities, ...driverOptions })
    cleanUp(() => orm.close())
    return { ...opened, orm }
  }

  test('the recipe caches an entity with its relation as plain data', async () => {
    const { expectShared, orm } = await start()
    await expectShared('MikroORM', { orm, Product, wrap: mikro.wrap }, ({ findProduct }) => findProduct(1), {
      id: 1,
      price: 10,
      category: { id: 1, name: 'tea' },
    })
  })

  test('the messages lead there, also if the class has been registered', async () => {
    const { refusalOf, orm } = await start()
    const load = () => orm.em.fork().findOne(Product, 1)
    expect(await refusalOf(load)).toContain(
      'value is an instance of Product. Let the loader return plain data',
    )
    expect(await refusalOf(load, { Product, Category })).toMatch(
      /value\.\w.* alone cannot work.*return plain data/,
    )
  })

  test('its queries can be tracked', async () => {
    const opened = await open()
    const { cache, follow } = opened.shop.app()
    const feed = await follow({})
    const pool = { afterCreate: (client, done) => done(null, feed.track(client)) }
    const { orm, recipe } = await start({ pool }, opened)
    const { findProduct } = recipe('MikroORM', { orm, Product, wrap: mikro.wrap, createCache: () => cache })
    await findProduct(1)
    await committed(cache)
    await opened.shop.sql('UPDATE product SET price = 20 WHERE id = 1')
    await feed.caughtUp({ deadline: '20s' })
    expect((await findProduct(1)).price).toBe(20)
  })
})

test('the recipe for Drizzle caches rows', async () => {
  const { expectShared, url } = await open()
  const product = pgTable('product', { id: integer().primaryKey(), price: integer() })
  const scope = { db: drizzle(poolOf(url)), product, eq }
  await expectShared('Drizzle', scope, ({ findProducts }) => findProducts(1), [{ id: 1, price: 10 }])
})

test('the recipe for Kysely caches a row', async () => {
  const { expectShared, url } = await open()
  const db = new Kysely({ dialect: new PostgresDialect({ pool: poolOf(url) }) })
  await expectShared('Kysely', { db }, ({ findProduct }) => findProduct(1), {
    id: 1,
    category_id: 1,
    price: 10,
  })
})
