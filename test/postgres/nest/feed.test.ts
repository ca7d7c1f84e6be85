import { Inject, Injectable } from '@nestjs/common'
import pg from 'pg'
import { expect, test } from 'vitest'
import type { Cache } from '../../../src/index.js'
import { Cached, FreshetFeed } from '../../../src/nest/index.js'
import { follow } from '../../../src/postgres/index.js'
import { MINUTE, start } from '../../nest/rig.js'
import { committed } from '../../support/index.js'
import { startPostgres } from '../server.js'
import { openShop, poolOf } from '../shop.js'

const postgres = await startPostgres()

@Injectable()
class Prices {
  loads = 0
  atShutdown: unknown
  @Inject(pg.Pool) pool: pg.Pool
  @Inject(FreshetFeed) feed: FreshetFeed

  @Cached(MINUTE)
  async find(id: number) {
    this.loads++
    return (await this.pool.query('SELECT price FROM product WHERE id = $1', [id])).rows[0].price
  }

  async onApplicationShutdown() {
    this.atShutdown = this.feed.stats().consuming
  }
}

function startShop(shop, onCache = (_cache: Cache) => {}) {
  const pool = { provide: pg.Pool, inject: [FreshetFeed], useFactory: (feed) => feed.track(poolOf(shop.url)) }
  const feed = (cache: Cache) => (onCache(cache), follow(cache, { connection: shop.url, slot: shop.slot }))
  return start({ providers: [Prices, pool] }, { feed })
}

test('cached methods follow their SQL, and the feed closes after the last hook and before the cache', async () => {
  const shop = await openShop(postgres)
  let cache: Cache
  const app = await startShop(shop, (given) => (cache = given))
  const prices = app.get(Prices)
  const events = []
  prices.feed.events$.subscribe({
    next: (event) => events.push(event._tag),
    complete: () => events.push('end'),
  })
  expect([await prices.find(1), await prices.find(2)]).toEqual([10, 10])
  await committed(cache)
  await shop.sql('UPDATE product SET price = 20 WHERE id = 1')
  await prices.feed.caughtUp()
  expect([await prices.find(1), await prices.find(2), prices.loads]).toEqual([20, 10, 3])

  await app.close()
  expect([prices.atShutdown, events.at(-1), events.includes('Error')]).toEqual([true, 'end', false])
  await expect(cache.invalidateAll()).rejects.toMatchObject({ _tag: 'Closed' })
  await shop.released()
})

test('an application whose database is not set up fails with the SQL, and leaves its cache closed', async () => {
  const shop = await openShop(postgres, { publish: false })
  let cache: Cache
  await expect(startShop(shop, (given) => (cache = given))).rejects.toThrow('CREATE PUBLICATION')
  await expect(cache.invalidateAll()).rejects.toMatchObject({ _tag: 'Closed' })
})

test.each([
  ['the options of follow', { connection: postgres.url(), slot: 'shop' }],
  ['a function that gives nothing', () => undefined],
])('a feed option that is %s is refused with the right form', async (_, feed) => {
  await expect(start({}, { feed })).rejects.toThrow('(cache) => follow(cache,')
})

test('without the option, tracking is refused and not skipped', async () => {
  const app = await start({})
  expect(() => app.get(FreshetFeed).track({})).toThrow('needs an option of FreshetModule')
})
