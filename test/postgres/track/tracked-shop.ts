// A shop whose application has no invalidation code.
import pg from 'pg'
import { createCache } from '../../../src/index.js'
import { follow } from '../../../src/postgres/index.js'
import { redisStore } from '../../../src/redis/index.js'
import { cleanUp, closeNow, connect } from '../../support/index.js'
import { openShop } from '../shop.js'

export const SCHEMA = `
  CREATE TABLE product (id int PRIMARY KEY, tenant text, category int, price int);
  CREATE TABLE review (id int PRIMARY KEY, product int REFERENCES product, stars int);
  ALTER TABLE product REPLICA IDENTITY FULL; ALTER TABLE review REPLICA IDENTITY FULL;
  INSERT INTO product SELECT id, 'tenant ' || id % 2, (id + 1) / 2, 10 FROM generate_series(1, 6) id;
  INSERT INTO review SELECT id, id, 3 FROM generate_series(1, 6) id`

export const PRICE = 'SELECT price FROM product WHERE id = $1'

export async function openTrackedShop(postgres, { schema = SCHEMA, ...rest } = {}) {
  const shop = await openShop(postgres, { schema, ...rest })

  /** One process. `query(text, ...values)` is cached for an hour, and `loads` lists its loads. */
  async function start({
    store = redisStore(connect(shop.redis)),
    cacheOptions = {},
    poolOptions = {},
    ...options
  } = {}) {
    const cache = createCache({ store, ...cacheOptions })
    cleanUp(() => closeNow(cache))
    const feed = await follow(cache, { connection: shop.url, slot: shop.slot, ...options })
    cleanUp(() => feed.close())
    const warnings = []
    feed.events$.subscribe((event) => event._tag === 'Warning' && warnings.push(event.message))
    const pool = feed.track(new pg.Pool({ connectionString: shop.url, ...poolOptions }))
    pool.on('error', () => undefined)
    cleanUp(() => pool.end())
    const loads = []
    let defined = 0
    const cached = (load, options = {}) =>
      cache.memoize(`cached${++defined}`, load, { freshFor: '1h', ...options })
    const query = cached(
      async (text, ...values) => (loads.push([text, ...values]), (await pool.query(text, values)).rows),
    )
    const write = async (text) => {
      await shop.sql(text)
      await feed.caughtUp()
    }
    return {
      cache,
      feed,
      pool,
      warnings,
      loads,
      cached,
      query,
      write,
      /** Which of the calls the write has made load again, by their places. */
      reloadedBy: async (text, calls) => {
        for (const call of calls) await query(...call)
        await write(text)
        const reloaded = []
        for (const [place, call] of calls.entries()) {
          const before = loads.length
          await query(...call)
          if (loads.length > before) reloaded.push(place)
        }
        return reloaded
      },
    }
  }

  return { ...shop, start }
}

export async function withClient(pool, work) {
  const client = await pool.connect()
  try {
    return await work(client)
  } finally {
    client.release()
  }
}
