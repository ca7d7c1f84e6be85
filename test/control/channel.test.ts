import { readFileSync } from 'node:fs'
import { hostname } from 'node:os'
import { expect, test } from 'vitest'
import { withFleet } from '../../src/cli/fleet.js'
import { REPORT } from '../../src/control/report/report.js'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { cleanUp, closeNow, startCluster, startRedis, until } from '../support/index.js'

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
const ALL_THREE = { until: (answers: readonly unknown[]) => answers.length === 3, waitMs: 10_000 }
const urlOf = ({ host, port }: { host: string; port: number }) => `redis://${host}:${port}`

async function expectReports(url: string, address: Parameters<typeof redisStore>[0]) {
  const target = { url, prefix: 'freshet', keyPrefix: undefined }
  for (let index = 0; index < 3; index++) {
    const cache = createCache({ store: redisStore(address) })
    cache.events$.subscribe()
    cleanUp(() => closeNow(cache))
    await cache
      .define('user', { load: (id: string) => id, freshFor: '1m', version: 2, originLag: 50 })
      .get(`secret${index}`)
    await cache.memoize('sum', (a: number) => a, { freshFor: '1m' })(1)
    for (let id = 0; id < 20; id++) await cache.getOrSet(`secret:${id}`, () => 1, { freshFor: '1m' })
  }

  const answers = await withFleet(target, async (other) => {
    await other.ask(REPORT, {}, ALL_THREE)
    return withFleet(target, (fleet) => fleet.ask(REPORT, {}))
  })

  expect(answers).toHaveLength(3)
  expect(JSON.stringify(answers)).not.toContain('secret')
  for (const { from, answer } of answers) {
    expect(from).toMatchObject({ host: hostname(), pid: process.pid, release: version })
    expect(answer?.store).toEqual({ healthy: true, pendingWrites: 0 })
    expect(answer?.resources).toMatchObject([
      {
        name: 'user',
        version: '2',
        definedBy: 'define',
        originLagMs: 50,
        activity: { misses: 1, loads: 1 },
      },
      { name: 'sum', definedBy: 'memoize' },
      { name: 'getOrSet', definedBy: 'getOrSet' },
    ])
    expect(answer?.resources[0].loadTimes).toEqual([[expect.any(Number), 1]])
  }
}

test('each process reports its resources and no key, and no command answers', async () => {
  const url = urlOf(await startRedis())
  await expectReports(url, url)
})

test('so it is on a Cluster, and all still answer while one primary is down', async () => {
  const { primaries } = await startCluster()
  const url = urlOf(primaries[0])
  await expectReports(url, { cluster: [url] })

  for (const { admin } of primaries) await admin.config('SET', 'cluster-require-full-coverage', 'no')
  await withFleet({ url, prefix: 'freshet', keyPrefix: undefined }, async (fleet) => {
    await fleet.ask(REPORT, {}, ALL_THREE)
    await primaries[2].kill()
    await until(() => !fleet.cache.stats().store.healthy)
    for (let round = 0; round < 5; round++) expect(await fleet.ask(REPORT, {}, ALL_THREE)).toHaveLength(3)
  })
})
