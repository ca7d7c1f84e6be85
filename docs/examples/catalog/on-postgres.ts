// The catalogue on PostgreSQL. There is no invalidation code: each value follows the SQL that loaded it.
import { setTimeout as sleep } from 'node:timers/promises'
import type { Cache } from 'freshet-cache'
import { follow } from 'freshet-cache/postgres'
import * as t from 'io-ts'
import pg from 'pg'
import {
  type Catalog,
  type Category,
  loadedNow,
  type Price,
  QUERY_MS,
  type Row,
  type Server,
} from './catalog.js'

export async function onPostgres(cache: Cache, url: string, { name, log }: Server): Promise<Catalog> {
  const feed = await follow(cache, { connection: url, slot: 'freshet_example' })
  const pool = feed.track(new pg.Pool({ connectionString: url }))
  pool.on('error', (error) => log(`PostgreSQL: ${error.message}`))
  const query = async <A extends object>(text: string, ...values: unknown[]) =>
    (await pool.query<A>(text, values)).rows

  const categories = cache.define('categories', {
    key: t.literal('all'),
    load: (_key: 'all') =>
      query<Category>(`SELECT category AS name, array_agg(id ORDER BY id) AS ids
        FROM freshet_example.product GROUP BY category ORDER BY min(id)`),
    freshFor: '1h',
  })

  const products = cache.define('product', {
    key: t.number,
    async load(id: number, { signal }) {
      log(`querying product ${id}`)
      const [row] = await query<Row>('SELECT * FROM freshet_example.product WHERE id = $1', id)
      await sleep(QUERY_MS, undefined, { signal })
      return row && { ...row, loaded: loadedNow(name) }
    },
    freshFor: '1h',
  })

  const priceRanges = cache.define('priceRange', {
    key: t.string,
    async load(category: string) {
      const [range] = await query<{ lowest: number; highest: number }>(
        `SELECT min(cents) AS lowest, max(cents) AS highest
          FROM freshet_example.product WHERE category = $1 GROUP BY category`,
        category,
      )
      return range
    },
    freshFor: '1h',
  })

  return {
    categories,
    products,
    priceRanges,
    async setPrice(id, { cents, version }) {
      await query(
        'UPDATE freshet_example.product SET cents = $1 WHERE id = $2 AND version = $3::float8',
        cents,
        id,
        version,
      )
      const [price] = await query<Price>(
        'SELECT cents, version FROM freshet_example.product WHERE id = $1',
        id,
      )
      // So that a page which is opened after the answer has the new price.
      const delayed = await feed.caughtUp({ deadline: '3s' }).then(
        () => false,
        () => true,
      )
      return price && { price, delayed }
    },
    async close() {
      await feed.close()
      await cache.close().finally(() => pool.end())
    },
  }
}
