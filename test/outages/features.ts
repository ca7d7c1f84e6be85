import { lastValueFrom } from 'rxjs'
import { expect } from 'vitest'
import { until } from '../support/index.js'
import { keys, type Database, type Shop } from './shop.js'

/** Sooner than a lease ends or a copy is reconfirmed, so only a notice can have done it. */
const BY_NOTICE_MS = 1200

/** Uses every feature across two caches, with keys that start with `name`. */
export async function expectEveryFeature(a: Shop, b: Shop, database: Database, name = 'k') {
  const key = `${name}-one`
  const release = database.hold()
  const first = a.prices.get(key)
  await until(() => database.loadsOf(key) === 1)
  const waits = b.cache.stats().resources.price!.leaseWaits
  const second = b.prices.get(key, { deadline: BY_NOTICE_MS })
  await until(() => b.cache.stats().resources.price!.leaseWaits > waits)
  release()
  expect(await Promise.all([first, second])).toEqual([100, 100])
  expect(database.loadsOf(key)).toBe(1)

  const seen = b.watch(key)
  await a.prices.set(key, 1)
  await until(() => seen.at(-1) === 1, BY_NOTICE_MS)
  for (const [i, write] of (['invalidate', 'markStale', 'refresh'] as const).entries()) {
    database.prices.set(key, 2 + i)
    await a.prices[write](key)
    await until(() => seen.at(-1) === 2 + i, BY_NOTICE_MS)
  }

  const many = keys(30, name)
  const all = (price: number) => many.map(() => price)
  const reprice = (price: number) => many.forEach((key) => database.prices.set(key, price))
  const callsOf = () => database.calls.filter((call) => call.some((key) => many.includes(key)))
  await lastValueFrom(a.batched.warm(many))
  expect(await b.batched.getMany(many)).toEqual(all(100))
  expect(callsOf().map((call) => call.length)).toEqual([30])

  reprice(5)
  await a.batched.invalidateAll()
  expect(await a.batched.getMany(many)).toEqual(all(5))
  await until(async () => (await b.batched.getMany(many)).every((price) => price === 5), BY_NOTICE_MS)

  expect(await b.tagged.getMany(many)).toEqual(all(5))
  reprice(6)
  await a.cache.invalidateTag(`tag:${many[0]}`)
  expect(await a.tagged.getMany(many)).toEqual([6, ...all(5).slice(1)])
  await a.cache.invalidateTag('every')
  await until(async () => (await b.tagged.getMany(many)).every((price) => price === 6), BY_NOTICE_MS)
}

/** The 3 s of bounded-lag, and a moment to load and to notice. */
export const LAG_MS = 3300

/** Writes in every way while `deafen` keeps notices from `reader`, whose readers and watchers must catch up. */
export async function expectToCatchUp(writer: Shop, reader: Shop, database: Database, deafen: () => unknown) {
  const name = (key: string) => `${key}-${database.calls.length}`
  const [set, ended, tagged, all] = [name('set'), name('ended'), name('tagged'), name('all')]
  const read = () =>
    Promise.all([
      reader.prices.get(set),
      reader.prices.get(ended),
      reader.tagged.get(tagged),
      reader.batched.get(all),
    ])
  const watched = [reader.watch(`${set}!`), reader.watch(`${tagged}!`, reader.tagged)]
  const everything = async () => [...(await read()), ...watched.map((seen) => seen.at(-1))]
  await until(async () => (await everything()).every((price) => price === 100))

  await deafen()
  for (const key of [ended, tagged, `${tagged}!`, all]) database.prices.set(key, 444)
  await Promise.all([
    writer.prices.set(set, 444),
    writer.prices.set(`${set}!`, 444),
    writer.prices.invalidate(ended),
    writer.cache.invalidateTag('every'),
    writer.batched.invalidateAll(),
  ])
  await until(async () => (await everything()).every((price) => price === 444), LAG_MS)
}
