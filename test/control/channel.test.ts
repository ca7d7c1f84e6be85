import { readFileSync } from 'node:fs'
import { hostname } from 'node:os'
import { describe, expect, test } from 'vitest'
import { withFleet } from '../../src/cli/fleet.js'
import { REPORT } from '../../src/control/report/report.js'
import { createCache } from '../../src/index.js'
import { redisStore } from '../../src/redis/index.js'
import { cleanUp, closeNow, startCluster, startRedis } from '../support/index.js'

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'))
const urlOf = ({ host, port }: { host: string; port: number }) => `redis://${host}:${port}`

describe.each([
  ['one Redis', async () => urlOf(await startRedis()), (url: string) => ({ url })],
  [
    'a Cluster',
    async () => urlOf((await startCluster()).primaries[0]),
    (url: string) => ({ cluster: [url] }),
  ],
])('on %s', (_, start, optionsOf) => {
  test('each process reports its resources and no key, and no command answers', async () => {
    const url = await start()
    const target = { url, prefix: 'freshet', keyPrefix: undefined }
    for (let index = 0; index < 3; index++) {
      const cache = createCache({ store: redisStore(optionsOf(url)) })
      cleanUp(() => closeNow(cache))
      await cache
        .define('user', { load: (id: string) => id, freshFor: '1m', version: 2, originLag: 50 })
        .get(`secret${index}`)
      await cache.memoize('sum', (a: number) => a, { freshFor: '1m' })(1)
      for (let id = 0; id < 20; id++) await cache.getOrSet(`secret:${id}`, () => 1, { freshFor: '1m' })
    }

    const answers = await withFleet(target, async (other) => {
      await other.ask(REPORT, {}, { until: (some) => some.length === 3, waitMs: 10_000 })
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
  })
})
