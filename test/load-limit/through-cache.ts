// Runs a workload through real caches on a virtual clock.
import { createCache } from '../../src/index.js'
import { virtualClock } from '../../src/testing/index.js'
import { seededRandom } from '../../src/testing/random.js'
import { originOf, type Outcome, type Workload } from './workload.js'

/** With `getOrSet`, a read's `resource` is 0 or 1, and chooses the first word of its key. */
export async function throughCache(
  { width, reads }: Workload,
  limited: boolean,
  api: 'define' | 'getOrSet' = 'define',
): Promise<Outcome[]> {
  const clock = virtualClock()
  const query = originOf(width, clock)
  const load = (id: number) =>
    new Promise((resolve, reject) =>
      query(reads[id], (failed) => (failed ? reject(new Error('no connection')) : resolve(id))),
    )
  const options = { clock, random: seededRandom(1), maxConcurrentLoads: limited ? undefined : Infinity }
  const caches: ReturnType<typeof createCache>[] = []
  const resources = new Map<string, { get(id: number): Promise<unknown> }>()

  function get(id: number): Promise<unknown> {
    const { process = 0, resource = 0 } = reads[id]
    const cache = (caches[process] ??= createCache(options))
    if (api === 'getOrSet')
      return cache.getOrSet([['quick', 'slow'][resource], id], () => load(id), { freshFor: '1h' })
    const name = `r${resource}p${process}`
    if (!resources.has(name)) resources.set(name, cache.define(name, { load, freshFor: '1h' }))
    return resources.get(name)!.get(id)
  }

  const outcomes = reads.map(async (read, id): Promise<Outcome> => {
    if (read.at > 0) await clock.sleep(read.at)
    const failed = await get(id).then(
      () => false,
      () => true,
    )
    return { read, ms: clock.now() - read.at, failed }
  })
  try {
    return await clock.run(Promise.all(outcomes))
  } finally {
    await clock.run(Promise.all(caches.map((cache) => cache.close({ drain: 0 }))))
  }
}
