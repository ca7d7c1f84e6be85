import { expect, test } from 'vitest'
import { inspect } from '../../src/cli/inspect/command.js'
import { invalidate } from '../../src/cli/invalidate/command.js'
import { committed } from '../support/index.js'
import { startPostgres } from './server.js'
import { openTrackedShop, PRICE } from './track/tracked-shop.js'

const postgres = await startPostgres()

test('inspect shows the SQL that a value depends on, and which query read a whole table', async () => {
  const shop = await openTrackedShop(postgres)
  const { cache, pool, write } = await shop.start()
  const price = cache.memoize('price', async (id) => (await pool.query(PRICE, [id])).rows, { freshFor: '1h' })
  const load = async (id) => [await price(id), (await pool.query('SELECT avg(stars) FROM review')).rows]
  const page = cache.define('page', { freshFor: '1h', load })
  await page.getMany([1, 2])
  await committed(cache)
  const look = async () => (await inspect(shop.redis.url, ['page', '1'])).text
  expect((await invalidate(shop.redis.url, ['page', '2'], { deep: true })).data).toMatchObject({
    parts: ['freshet:price:~["2"]'],
  })
  expect(await look()).toMatch(
    /^page 1: Fresh.*SQL table public\.review: Unchanged\n[ │]+because of: SELECT avg/s,
  )
  await write('UPDATE product SET price = 11 WHERE id = 1')
  expect(await look()).toMatch(
    /^page 1: Expired.*price \[1]: Expired.*SQL rows public\.product\.id=1: Changed/s,
  )
})
