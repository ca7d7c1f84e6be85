// The same reads in each ORM. Each begins with the line or two that track it.
import { PrismaPg } from '@prisma/adapter-pg'
import { eq, relations } from 'drizzle-orm'
import { drizzle } from 'drizzle-orm/node-postgres'
import { integer, pgTable, text } from 'drizzle-orm/pg-core'
import { Kysely, PostgresDialect } from 'kysely'
import { jsonArrayFrom } from 'kysely/helpers/postgres'
import pg from 'pg'
import { DataTypes, Sequelize } from 'sequelize'
import { DataSource, EntitySchema } from 'typeorm'
import type { PostgresDriver } from 'typeorm/driver/postgres/PostgresDriver.js'
import type { Feed } from '../../src/postgres/index.js'
import { cleanUp } from '../support/index.js'
import { PrismaClient } from './.cache/prisma/client.js'

export const SCHEMA = `
  CREATE TABLE category (id int PRIMARY KEY, name text NOT NULL);
  CREATE TABLE product (id int PRIMARY KEY, category_id int NOT NULL REFERENCES category, price int NOT NULL);
  CREATE INDEX ON product (category_id);
  ALTER TABLE product REPLICA IDENTITY FULL;
  INSERT INTO category VALUES (1, 'tea'), (2, 'pots'), (3, 'cups');
  INSERT INTO product VALUES (1, 1, 10), (2, 1, 10), (3, 2, 10)`

export interface Product {
  id: number
  price: number
}

export interface Queries {
  product(id: number): Promise<Product | null | undefined>
  list(category: number): Promise<Product[]>
  category(id: number): Promise<{ name: string; products: Product[] } | null | undefined>
  setPrice(id: number, price: number): Promise<unknown>
}

export interface Orm extends Queries {
  /** Rolls back if `work` rejects. */
  transaction<A>(work: (inside: Queries) => Promise<A>): Promise<A>
}

type Open = (feed: Pick<Feed, 'track'>, url: string, max: number) => Orm | Promise<Orm>

function poolOf(connectionString: string, max: number) {
  const pool = new pg.Pool({ connectionString, max })
  cleanUp(() => pool.end())
  return pool
}

const plain: Open = (feed, url, max) => {
  const pool = feed.track(poolOf(url, max))
  const queries = (db: pg.Pool | pg.PoolClient): Queries => {
    const rows = async (sql: string, ...values: unknown[]) => (await db.query(sql, values)).rows
    return {
      product: async (id) => (await rows('SELECT * FROM product WHERE id = $1', id))[0],
      list: (id) => rows('SELECT * FROM product WHERE category_id = $1', id),
      async category(id) {
        const found = await rows(
          'SELECT name, p.id, price FROM category c LEFT JOIN product p ON category_id = c.id WHERE c.id = $1',
          id,
        )
        return found[0] && { name: found[0].name, products: found.filter((row) => row.id !== null) }
      },
      setPrice: (id, price) => rows('UPDATE product SET price = $2 WHERE id = $1', id, price),
    }
  }
  return {
    ...queries(pool),
    async transaction(work) {
      const client = await pool.connect()
      await client.query('BEGIN')
      try {
        const result = await work(queries(client))
        await client.query('COMMIT')
        return result
      } catch (error) {
        await client.query('ROLLBACK')
        throw error
      } finally {
        client.release()
      }
    },
  }
}

const withDrizzle: Open = (feed, url, max) => {
  const category = pgTable('category', { id: integer().primaryKey(), name: text().notNull() })
  const product = pgTable('product', {
    id: integer().primaryKey(),
    categoryId: integer('category_id').notNull(),
    price: integer().notNull(),
  })
  const schema = {
    category,
    product,
    ofCategory: relations(category, ({ many }) => ({ products: many(product) })),
    ofProduct: relations(product, ({ one }) => ({
      category: one(category, { fields: [product.categoryId], references: [category.id] }),
    })),
  }
  const root = drizzle(feed.track(poolOf(url, max)), { schema })
  const queries = (db: Pick<typeof root, 'query' | 'select' | 'update'>): Queries => ({
    product: (id) => db.query.product.findFirst({ where: eq(product.id, id) }),
    list: (id) => db.select().from(product).where(eq(product.categoryId, id)),
    category: (id) => db.query.category.findFirst({ where: eq(category.id, id), with: { products: true } }),
    setPrice: (id, price) => db.update(product).set({ price }).where(eq(product.id, id)),
  })
  return { ...queries(root), transaction: (work) => root.transaction((db) => work(queries(db))) }
}

const withKysely: Open = (feed, url, max) => {
  const root = new Kysely<{
    category: { id: number; name: string }
    product: Product & { category_id: number }
  }>({
    dialect: new PostgresDialect({ pool: feed.track(poolOf(url, max)) }),
  })
  const queries = (db: typeof root): Queries => ({
    product: (id) => db.selectFrom('product').selectAll().where('id', '=', id).executeTakeFirst(),
    list: (id) => db.selectFrom('product').selectAll().where('category_id', '=', id).execute(),
    category: (id) =>
      db
        .selectFrom('category')
        .select((eb) => [
          'name',
          jsonArrayFrom(eb.selectFrom('product').selectAll().whereRef('category_id', '=', 'category.id')).as(
            'products',
          ),
        ])
        .where('id', '=', id)
        .executeTakeFirst(),
    setPrice: (id, price) => db.updateTable('product').set({ price }).where('id', '=', id).execute(),
  })
  return { ...queries(root), transaction: (work) => root.transaction().execute((db) => work(queries(db))) }
}

const withTypeOrm: Open = async (feed, url, max) => {
  const id = { type: 'int', primary: true } as const
  const category = new EntitySchema<any>({
    name: 'category',
    columns: { id, name: { type: 'text' } },
    relations: { products: { type: 'one-to-many', target: 'product', inverseSide: 'category' } },
  })
  const product = new EntitySchema<any>({
    name: 'product',
    columns: { id, price: { type: 'int' } },
    relations: { category: { type: 'many-to-one', target: 'category', joinColumn: { name: 'category_id' } } },
  })
  const source = await new DataSource({
    type: 'postgres',
    url,
    poolSize: max,
    entities: [category, product],
  }).initialize()
  feed.track((source.driver as PostgresDriver).master)
  cleanUp(() => source.destroy())
  const queries = (db: typeof source.manager): Queries => ({
    product: (id) => db.findOneBy(product, { id }),
    list: (id) => db.findBy(product, { category: { id } }),
    category: (id) => db.findOne(category, { where: { id }, relations: { products: true } }),
    setPrice: (id, price) => db.update(product, id, { price }),
  })
  return { ...queries(source.manager), transaction: (work) => source.transaction((db) => work(queries(db))) }
}

const withSequelize: Open = (feed, url, max) => {
  const sequelize = new Sequelize(url, {
    hooks: { afterConnect: (client) => void feed.track(client as pg.Client) },
    pool: { max },
    logging: false,
    define: { timestamps: false, freezeTableName: true },
  })
  cleanUp(() => sequelize.close())
  const category = sequelize.define<any>('category', { name: DataTypes.TEXT })
  const product = sequelize.define<any>('product', { price: DataTypes.INTEGER })
  category.hasMany(product, { foreignKey: 'category_id' })
  const queries = (options = {}): Queries => ({
    product: (id) => product.findByPk(id, options),
    list: (id) => product.findAll({ where: { category_id: id }, ...options }),
    category: (id) => category.findByPk(id, { include: product, ...options }),
    setPrice: (id, price) => product.update({ price }, { where: { id }, ...options }),
  })
  return {
    ...queries(),
    transaction: (work) => sequelize.transaction((transaction) => work(queries({ transaction }))),
  }
}

const withPrisma: Open = (feed, url, max) => {
  const prisma = new PrismaClient({ adapter: new PrismaPg(feed.track(poolOf(url, max))) })
  cleanUp(() => prisma.$disconnect())
  const queries = (db: Pick<typeof prisma, 'product' | 'category'>): Queries => ({
    product: (id) => db.product.findUnique({ where: { id } }),
    list: (id) => db.product.findMany({ where: { category_id: id } }),
    category: (id) => db.category.findUnique({ where: { id }, include: { products: true } }),
    setPrice: (id, price) => db.product.update({ where: { id }, data: { price } }),
  })
  return {
    ...queries(prisma),
    transaction: (work) =>
      prisma.$transaction((db) => work(queries(db)), { maxWait: 30_000, timeout: 30_000 }),
  }
}

export const ORMS = {
  pg: plain,
  Drizzle: withDrizzle,
  Kysely: withKysely,
  TypeORM: withTypeOrm,
  Sequelize: withSequelize,
  Prisma: withPrisma,
}
