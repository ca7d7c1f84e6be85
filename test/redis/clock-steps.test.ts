// Redis's clock steps back. Records that are moved into the future look the same as those from before such a step.
import { expect, test } from 'vitest'
import { redisStore } from '../../src/redis/index.js'
import { fleetOn } from '../core/rig.js'
import { connect, startRedis } from '../support/index.js'

const server = await startRedis()
const STEP_US = 60_000_000

function shop(prefix: string) {
  const origin = { price: 100 }
  const start = fleetOn(() => redisStore(connect(server)), { prefix })
  const client = connect(server)
  function spawn() {
    const cache = start()
    const prices = cache.define('price', {
      load: (_id: number) => origin.price,
      freshFor: '1h',
      staleFor: '1h',
    })
    return { prices, pages: cache.define('page', { load: (id: number) => prices.get(id), freshFor: '1h' }) }
  }
  async function edit(key: string, change: (record: string) => string) {
    await client.set(`${prefix}:${key}`, change((await client.get(`${prefix}:${key}`)) as string), 'KEEPTTL')
  }
  const later = (time: string) => (Number.parseInt(time, 16) + STEP_US).toString(16)
  const stepBackAfter = (key: string) => edit(key, (record) => record.replace(/(?<=^F2).{13}/, later))
  return { origin, spawn, edit, stepBackAfter }
}

test.each([
  ['invalidate', (prices) => prices.invalidate(7).then(() => prices.get(7))],
  ['set', (prices) => prices.set(7, 444)],
  ['markStale', (prices) => prices.markStale(7)],
  ['refresh', (prices) => prices.refresh(7)],
])('a whole follows %s of a part from before the step', async (name, write) => {
  const { origin, spawn, stepBackAfter } = shop(name)
  await spawn().prices.get(7)
  await stepBackAfter('price:7')
  expect(await spawn().pages.get(7)).toBe(100)
  origin.price = 444
  await write(spawn().prices)
  expect(await spawn().pages.get(7)).toBe(444)
})

test('a value from before the step is not fresh once it is marked stale', async () => {
  const { origin, spawn, stepBackAfter } = shop('marked')
  await spawn().prices.get(7)
  await stepBackAfter('price:7')
  origin.price = 444
  await spawn().prices.markStale(7)
  expect(await spawn().prices.get(7, { fresh: true })).toBe(444)
})

test('a whole from before the step is not fresh once its part is stale', async () => {
  const { origin, spawn, stepBackAfter } = shop('whole')
  await spawn().pages.get(7)
  await stepBackAfter('page:7')
  origin.price = 444
  await spawn().prices.markStale(7)
  expect(await spawn().pages.get(7)).toBe(444)
})

test('a whole that does not name the records of its parts is judged by their stamps', async () => {
  const { origin, spawn, edit } = shop('unnamed')
  await spawn().pages.get(7)
  await edit('page:7', (record) => record.replace(/("7",\d+)[^\]]*/, '$1'))
  origin.price = 444
  expect(await spawn().pages.get(7)).toBe(100)
  const { prices } = spawn()
  await prices.invalidate(7)
  await prices.get(7)
  expect(await spawn().pages.get(7)).toBe(444)
})
