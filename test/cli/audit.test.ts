import { expect, test } from 'vitest'
import { audit } from '../../src/cli/audit/command.js'
import { UsageError } from '../../src/cli/outcome.js'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { cleanUp, closeNow, startCluster, startRedis } from '../support/index.js'
import { run } from './run.js'

const urlOf = ({ host, port }: { host: string; port: number }) => `redis://${host}:${port}`
const targetOf = (url: string) => ({ url, prefix: 'freshet', keyPrefix: undefined })
const quietly = () => {}

/** Two processes that keep serving a page of prices. Price 2 has changed since it was cached. */
async function shop(options: Parameters<typeof redisStore>[0]) {
  const prices = [10, 20, 30]
  const pages = [0, 1].map(() => {
    const cache = createCache({ store: redisStore(options) })
    cleanUp(() => closeNow(cache))
    const product = cache.memoize('product', (id: number) => ({ id, price: prices[id] }), { freshFor: '1h' })
    return cache.define('page', {
      load: () => Promise.all([0, 1, 2].map((id) => product(id))),
      freshFor: '1h',
    })
  })
  const read = () => Promise.all(pages.map(async (page) => (await page.get())[2].price))
  await read()
  prices[2] = 31
  const timer = setInterval(() => void read().catch(quietly), 20)
  cleanUp(() => clearInterval(timer))
  return read
}

test('on one Redis and on a Cluster, it finds a forgotten invalidation behind a page, and repairs it', async () => {
  const [one, node] = (
    await Promise.all([startRedis(), startCluster().then(({ primaries }) => primaries[0])])
  ).map(urlOf)
  const [readOne, readCluster] = await Promise.all([shop({ url: one }), shop({ cluster: [node] })])

  const [printed, outcome] = await Promise.all([
    run(['audit', one, '--for', '2s']),
    audit(targetOf(node), 'page', { for: '2s', values: true, repair: true }, quietly),
  ])

  expect(printed.code).toBe(1)
  expect(printed.stderr).toMatch(/s left: \d+ checked/)
  expect(printed.stdout).toMatch(
    /product +\d +1\n[^]*product .*2.*, [\d.]+ s old\n +value\.price\n[^]*2 processes\. 1 value differs/,
  )
  expect(await readOne()).toEqual([30, 30])
  expect(outcome).toMatchObject({
    ok: false,
    text: expect.stringMatching(/invalidated\n +value\.price: cached 30, loaded 31/),
  })
  await expect.poll(readCluster).toEqual([31, 31])
}, 60_000)

test('a mistyped resource gets a suggestion, and a bad flag is refused', async () => {
  const url = urlOf(await startRedis())
  await shop({ url })
  expect(await audit(targetOf(url), 'prodcut', {}, quietly)).toMatchObject({
    ok: false,
    text: expect.stringContaining('Did you mean "product"?'),
  })
  for (const flags of [{ for: '30' }, { for: '5ms' }, { rate: '0' }, { rate: 'many' }])
    await expect(audit(targetOf(url), undefined, flags, quietly)).rejects.toThrow(UsageError)
})
